import sys

import numpy as np
import pytest

import headrace as hr
from headrace._core.settings import tuned
from headrace._core.spans import Spans
from headrace._kernel import lines as kernel
from headrace._plan.cursor import Cursor
from headrace._plan.epochs import next_run


def spans(buffer, *bounds):
    return Spans(buffer, *np.array(bounds, np.int64).T)


def test_rows_are_cut_and_gathered():
    block = spans(b"ab--c-def", (0, 2), (4, 4), (4, 5), (6, 9))
    assert block.elements() == [b"ab", b"", b"c", b"def"]
    assert block.cut(1, 3).elements() == [b"", b"c"]
    assert block.take(np.array([3, 0, 3])).columns().tolist() == [b"def", b"ab", b"def"]
    assert block.cut(2, 4).nbytes == len(b"cdef") + 2 * 16


def test_gathered_rows_let_go_of_the_buffer_and_no_object_leaks():
    buffer = b"abc" * 1000 + bytes(1)
    holders = sys.getrefcount(buffer)
    (row,) = spans(buffer, (0, 3)).take(np.array([0])).elements()
    assert sys.getrefcount(buffer) == holders
    fresh = bytes(3)
    assert sys.getrefcount(row) == sys.getrefcount(fresh)


@pytest.mark.parametrize("bounds", [(-1, 2), (2, 1), (0, 4), (4, 4)])
def test_a_span_outside_its_buffer_is_refused(bounds):
    with pytest.raises(IndexError):
        spans(b"abc", bounds).columns()


def test_the_kernel_writes_only_where_there_is_room():
    with pytest.raises(TypeError, match="object array"):
        spans(b"abc", (0, 1)).write_to(np.zeros(1, np.int64))
    with pytest.raises(ValueError, match="one length"):
        spans(b"abc", (0, 1), (1, 2)).write_to(np.empty(1, object))
    for text in (b"a\nb\nc\n", b"a\nb\nc"):
        starts, ends = np.zeros(5, np.int64), np.zeros(2, np.int64)
        assert kernel.find_lines(text, starts, ends) == 2
        assert (starts.tolist(), ends.tolist()) == ([0, 2, 0, 0, 0], [1, 3])


def test_counting_does_not_overflow_on_a_run_of_newlines():
    assert [kernel.count_lines(b"\n" * size) for size in range(600)] == list(range(600))


@pytest.mark.parametrize(("bounds", "place"), [((0, 4), 0), ((2, 1), 0), ((0, 2), 2), ((0, 1), -1)])
def test_a_copy_stays_within_both_buffers(bounds, place):
    with pytest.raises(IndexError):
        spans(b"abc", bounds).copy_to(np.empty(3, np.uint8), np.array([place]))


@pytest.mark.parametrize("longest", [40, 2000])
def test_only_short_strings_stay_in_one_buffer(longest, tmp_path):
    lines = [b"%d" % n * (n * 7 % longest // 3) for n in range(999)]
    (tmp_path / "a").write_bytes(b"\n".join(lines) + b"\n")

    def stages(source):
        mixed = hr.Dataset.range(2).interleave(lambda _: source, 2)
        return mixed.shuffle(50, seed=1).cache().repeat(2)

    dataset = stages(hr.TextLineDataset(tmp_path / "a"))
    with tuned(block_bytes=1 << 13):
        assert list(dataset) == list(stages(hr.Dataset.from_tensor_slices(lines)))
        with next_run(dataset._node).scope() as run, Cursor(dataset._node, run) as cursor:
            kinds = {type(block) for block, _ in iter(lambda: cursor.pull(100), None)}
    assert (kinds == {Spans}) == (longest == 40)
