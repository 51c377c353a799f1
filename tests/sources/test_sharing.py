"""Memory maps and strings are not copied for each worker."""

import os
import pickle
import re
import sys
from pathlib import Path

import numpy as np
import pytest
from torch.utils.data import DataLoader

import headrace as hr
from headrace import Dataset
from headrace._ops import memory
from headrace._plan.stored.fingerprint import Fingerprint
from headrace.testing import assert_resumes

ROWS = np.arange(1 << 20).reshape(-1, 256)


def mapped(mode="r", rows=ROWS):
    np.save("rows.npy", rows)
    return np.load("rows.npy", mmap_mode=mode)


def whole(dataset):
    return next(iter(dataset.batch(ROWS.size)))


@pytest.mark.parametrize("make", [Dataset.from_tensor_slices, Dataset.from_source])
@pytest.mark.parametrize(
    "view", [lambda a: a, np.asarray, lambda a: a[::-2, 3:], lambda a: a[100:].view("u4").T]
)
@pytest.mark.parametrize("order", "CF")
def test_a_memory_map_is_pickled_by_reference(make, view, order):
    rows = np.asarray(ROWS, order=order)
    source = mapped("r", rows)
    source, rows = (view(a if order == "C" else a.T) for a in (source, rows))
    pickled = pickle.dumps(make(source).take(9000))
    again = pickle.dumps(pickle.loads(pickled))
    assert max(len(pickled), len(again)) < 2000
    np.testing.assert_array_equal(whole(pickle.loads(again)), rows)


class Windows:
    def __init__(self, rows):
        self.rows = rows

    def __len__(self):
        return len(self.rows)

    def __getitem__(self, index):
        return self.rows[index]


def test_so_is_one_that_a_source_holds_or_that_is_being_written():
    rows = mapped("r+")
    rows[0] = -1
    for dataset in Dataset.from_source(Windows(rows)), Dataset.from_tensor_slices(rows):
        assert len(pickled := pickle.dumps(dataset)) < 3000
        assert (pickle.loads(pickled)[0] == -1).all()


def replace_file():
    changed = ROWS.copy()
    changed[1000, 7] = 0
    np.save("new.npy", changed)
    os.replace("new.npy", "rows.npy")


@pytest.mark.parametrize("change", [replace_file, lambda: os.remove("rows.npy")])
def test_a_map_whose_file_is_gone_is_pickled_by_value(change):
    dataset = Dataset.from_tensor_slices(mapped())
    change()
    np.testing.assert_array_equal(whole(pickle.loads(pickle.dumps(dataset))), ROWS)


def test_so_is_a_copy_on_write_map():
    rows = mapped("c")
    rows[1000, 7] = -1
    assert pickle.loads(pickle.dumps(Dataset.from_tensor_slices(rows)))[1000][7] == -1


@pytest.mark.parametrize("other", [ROWS + 1, ROWS[:9]])
def test_a_pickle_notices_another_file(other):
    pickled = pickle.dumps(Dataset.from_tensor_slices(mapped()))
    np.save("rows.npy", other)
    with pytest.raises(hr.FileChangedError, match=r"rows\.npy: this memory map has changed"):
        pickle.loads(pickled)


@pytest.mark.slow
def test_spawned_workers_map_the_file():
    batches = Dataset.from_tensor_slices(mapped()).batch(1024).to_torch()
    loader = DataLoader(batches, None, num_workers=1, multiprocessing_context="spawn")
    np.testing.assert_array_equal(np.concatenate(list(loader)), ROWS)


def texts():
    words = [f"é'\0{n}" * (n % 3) for n in range(5000)]
    return Dataset.from_tensor_slices({"text": words, "n": np.arange(5000), "x": [[b"x"]] * 5000})


def test_packed_strings_are_the_same_dataset(monkeypatch):
    def seen(dataset):
        batches = dataset.shuffle(50, seed=0).batch(700)
        known = iter(dataset).state_dict(), Fingerprint(dataset).digest, dataset.to_json()
        return known, dataset.element_spec, repr(dataset[-1]), [b["text"].tolist() for b in batches]

    packed = texts()
    assert_resumes(packed.global_shuffle(0).batch(999))
    copies = pickle.loads(pickle.dumps(packed)), Dataset.from_json(packed.to_json())
    monkeypatch.setattr(memory, "_MANY_STRINGS", 10**9)
    assert [seen(each) for each in (packed, *copies)] == [seen(texts())] * 3


def test_a_state_still_watches_the_files_that_packed_strings_name():
    Path("a.txt").write_text("1\n")
    dataset = Dataset.from_tensor_slices(["a.txt"] * 5000)
    state = iter(dataset).state_dict()
    Path("a.txt").write_text("22\n")
    with pytest.raises(hr.StateError, match="files have changed"):
        iter(dataset).load_state_dict(state)


def private_bytes():
    return 1024 * int(
        re.findall(r"Private_Dirty: +(\d+)", Path("/proc/self/smaps_rollup").read_text())[0]
    )


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
def test_strings_stay_shared_in_a_forked_process():
    batches = Dataset.from_tensor_slices([f"{n:0200}" for n in range(200_000)]).batch(500)
    read, write = os.pipe()
    if not (child := os.fork()):
        try:
            before, iterator = private_bytes(), iter(batches)
            rows = sum(map(len, iterator))
            iterator.state_dict()
            os.write(write, b"%d %d" % (rows, private_bytes() - before))
        finally:
            os._exit(0)
    os.close(write)
    with open(read) as pipe:
        rows, copied = map(int, pipe.read().split())
    os.waitpid(child, 0)
    assert rows == 200_000
    assert copied < 15 << 20
