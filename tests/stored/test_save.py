import os
import shutil
import threading
from decimal import Decimal
from pathlib import Path

import numpy as np
import pytest
from stored.elements import KINDS, numbers, of_kind, plain

import headrace as hr
from headrace import Dataset
from headrace._core.settings import tuned
from headrace.testing import assert_resumes

FILE = Path("saved", "data.headrace")


def saved(dataset, block_bytes=1 << 20, **options):
    with tuned(block_bytes=block_bytes):
        dataset.save("saved", **options)
    return Dataset.load("saved")


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize(("block_bytes", "compression"), [(1, None), (1 << 20, "GZIP")])
def test_every_kind_of_element_comes_back(kind, block_bytes, compression):
    dataset = of_kind(kind)
    loaded = saved(dataset, block_bytes, compression=compression)
    assert plain(loaded) == plain(dataset)
    assert (loaded.element_spec, len(loaded)) == (dataset.element_spec, 9)


def test_windows_lines_and_batches_come_back():
    Path("lines").write_bytes(b"a\0\n\nb\n" * 5)
    lines = hr.TextLineDataset("lines")
    for dataset in lines, lines.enumerate().window(4, 2), lines.batch(5), lines.map(len).batch(5):
        loaded = saved(dataset)
        assert plain(loaded) == plain(dataset)
        assert loaded.element_spec == dataset.element_spec


def test_the_spec_covers_rows_that_a_guess_would_miss():
    loaded = saved(Dataset.range(50).map(lambda x: np.zeros(2 + (x == 40), "f4")))
    assert loaded.element_spec == hr.TensorSpec([None], "f4")


def test_elements_with_no_common_spec_are_kept():
    dataset = Dataset.range(12).map(lambda x: [(x,), {"a": x}, np.int8(x)][x % 3])
    loaded = saved(dataset)
    assert plain(loaded) == plain(dataset)
    with pytest.raises(hr.SpecError, match="its elements share none"):
        _ = loaded.element_spec


def test_a_generator_that_runs_once_loses_nothing():
    once = iter(range(20))
    assert numbers(saved(Dataset.from_generator(lambda: once))) == list(range(20))


def test_an_empty_dataset_keeps_its_spec():
    dataset = Dataset.range(0).batch(2).enumerate()
    loaded = saved(dataset)
    assert (list(loaded), len(loaded), loaded.element_spec) == ([], 0, dataset.element_spec)
    by_shard = Dataset.load("saved", reader_func=lambda shards: shards.flat_map(lambda x: x))
    assert (list(by_shard), by_shard.element_spec) == ([], dataset.element_spec)


def test_load_reads_nothing_until_asked_and_then_the_latest_save():
    loaded = Dataset.load("saved")
    derived = loaded.map(abs).shuffle(3).batch(2)
    assert "batch" in repr(derived)
    with pytest.raises(FileNotFoundError, match="saved"):
        list(loaded)
    for size in 3, 5:
        Dataset.range(size).save("saved")
        assert (len(loaded), numbers(loaded)) == (size, list(range(size)))


def test_load_can_wait_for_a_save():
    saving = threading.Timer(0.1, Dataset.range(3).save, ["saved"])
    saving.start()
    assert numbers(Dataset.load("saved", wait=True)) == [0, 1, 2]
    saving.join()


def test_element_spec_is_checked():
    Dataset.range(4).batch(2, drop_remainder=True).save("saved")
    loose = hr.TensorSpec([None], np.int64)
    assert Dataset.load("saved", loose).element_spec == loose
    assert len(list(Dataset.load("saved", loose))) == 2
    with pytest.raises(hr.SpecError, match=r"does not fit.*int32"):
        list(Dataset.load("saved", hr.TensorSpec([2], np.int32)))


def test_compression_shrinks_and_elements_are_the_consumers_own():
    dataset, sizes = Dataset.from_tensor_slices(np.zeros((100, 100))), []
    for compression in None, "GZIP":
        loaded = saved(dataset, compression=compression)
        next(iter(loaded))[:] = 1
        assert not np.any(list(loaded))
        sizes.append(FILE.stat().st_size)
    assert sizes[0] > 80_000 > 10 * sizes[1]


def test_shards():
    pairs = Dataset.range(30).enumerate()
    with tuned(queue_bytes=64):
        loaded = saved(pairs, 48, shard_func=lambda i, x: 7 - x % 3)
    assert [x for _, x in loaded] == [*range(2, 30, 3), *range(1, 30, 3), *range(0, 30, 3)]
    firsts = Dataset.load("saved", reader_func=lambda s: s.flat_map(lambda shard: shard.take(1)))
    assert ([x for _, x in firsts], firsts.inputs) == ([2, 1, 0], ())
    assert_resumes(loaded)
    assert_resumes(
        Dataset.load("saved", reader_func=lambda s: s.shuffle(3).interleave(lambda x: x))
    )


def test_resume():
    assert_resumes(saved(of_kind("ragged nest", 12), 700).repeat(2))
    assert_resumes(saved(Dataset.range(30), 56).partition(2, 1).shuffle(4))


def test_a_state_knows_its_file():
    with iter(saved(Dataset.range(9))) as iterator:
        next(iterator)
        state = iterator.state_dict()
    shutil.copytree("saved", "moved")
    (resumed := iter(Dataset.load("moved"))).load_state_dict(state, check_files=False)
    assert numbers(resumed) == list(range(1, 9))
    resumed = iter(saved(Dataset.range(1, 30)))
    with pytest.raises(hr.StateError, match="files have changed"):
        resumed.load_state_dict(state)
    resumed.load_state_dict(state, check_files=False)
    with pytest.raises(hr.StateError, match="written again"):
        next(resumed)


def damage(at):
    data = bytearray(FILE.read_bytes())
    data[at] ^= 1
    FILE.write_bytes(data)


def test_partition_and_resume_read_only_their_own_blocks():
    loaded = saved(Dataset.range(100), 80)
    for count in 1, 3, 7, 120:
        shares = [loaded.partition(count, index) for index in range(count)]
        assert [x for share in shares for x in share] == list(range(100))
        assert sum(map(len, shares)) == 100
    with iter(loaded) as iterator:
        assert next(x for x in iterator if x == 54)
        state = iterator.state_dict()
    damage(40)
    assert numbers(loaded.partition(2, 1).partition(2, 0)) == list(range(50, 75))
    (resumed := iter(loaded)).load_state_dict(state, check_files=False)
    assert numbers(resumed) == list(range(55, 100))
    assert numbers(loaded.ignore_errors()) == list(range(10, 100))
    assert_resumes(loaded.take(4))


@pytest.mark.parametrize("compression", [None, "GZIP"])
def test_every_cut_and_every_changed_byte_is_an_error(compression):
    loaded = saved(Dataset.range(20), 80, compression=compression)
    data = FILE.read_bytes()
    for at in range(len(data)):
        for damaged in data[:at], data[:at] + bytes([data[at] ^ 4]) + data[at + 1 :]:
            FILE.write_bytes(damaged)
            with pytest.raises(hr.FormatError, match=r"data\.headrace"):
                list(loaded)


def test_a_newer_version_is_refused():
    loaded = saved(Dataset.range(2))
    FILE.write_bytes(b"HEADRACE\2" + FILE.read_bytes()[9:])
    with pytest.raises(hr.FormatError, match=r"version 2.*Upgrade"):
        len(loaded)


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda x: {"a": x, "b": (x, Decimal(1))}, r"field \['b'\]\[1\] holds .* Decimal"),
        (lambda x: Dataset.range(1).map(lambda y: y), "the element holds .* function"),
        (lambda x: {Decimal(1): x}, "key"),
    ],
)
def test_what_needs_pickle_is_refused(make, message):
    with pytest.raises(hr.ArgumentTypeError, match=message):
        Dataset.range(9).map(make).save("saved")
    assert os.listdir("saved") == []


def test_a_failure_leaves_the_earlier_save():
    loaded = saved(Dataset.range(3))
    with pytest.raises(ZeroDivisionError):
        Dataset.range(5).map(lambda x: 1 // (3 - int(x))).save("saved")
    assert (numbers(loaded), os.listdir("saved")) == ([0, 1, 2], [FILE.name])


def test_other_files_are_left_alone():
    os.mkdir("saved")
    others = [Path("saved", name) for name in ("notes", ".x.partial", "old.headrace")]
    for path in others:
        path.write_text("mine")
    saved(saved(Dataset.range(3)).map(abs))
    FILE.write_text("mine")
    with pytest.raises(hr.ArgumentError, match="did not write this file"):
        Dataset.range(3).save("saved")
    assert {path.read_text() for path in (*others, FILE)} == {"mine"}


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda d: d.save("p", "LZ9"), "compression"),
        (lambda d: d.save(""), "path"),
        (lambda d: d.repeat().save("p"), "no end"),
        (lambda d: d.save("p", shard_func=3), "shard_func"),
        (lambda d: d.save("p", shard_func=lambda x: 0.5), "shard_func"),
        (lambda d: d.save("p", checkpoint_args=1), "checkpoint_args"),
        (lambda d: d.load("p", element_spec=np.int64), "element_spec"),
        (lambda d: d.load("p", reader_func=lambda shards: 1), "reader_func"),
        (lambda d: d.snapshot("p", compression=True), "compression"),
        (lambda d: d.cache(3), "path"),
    ],
)
def test_wrong_arguments(call, message):
    with pytest.raises(hr.HeadraceError, match=message):
        call(Dataset.range(2))
