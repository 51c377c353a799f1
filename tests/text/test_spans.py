import sys

import numpy as np
import pytest

from headrace._core.spans import Spans
from headrace._kernel import lines as kernel


def spans(buffer, *bounds):
    return Spans(buffer, *np.array(bounds, np.int64).T)


def test_rows_are_cut_and_gathered():
    block = spans(b"ab--c-def", (0, 2), (4, 4), (4, 5), (6, 9))
    assert block.elements() == [b"ab", b"", b"c", b"def"]
    assert block.cut(1, 3).elements() == [b"", b"c"]
    assert block.take(np.array([3, 0, 3])).columns().tolist() == [b"def", b"ab", b"def"]
    assert block.cut(2, 4).nbytes == len(b"c-def") + 2 * 16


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
