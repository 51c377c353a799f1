import json
import os
import shutil
from pathlib import Path

import datasets
import numpy as np
import pytest
from arrow.test_types import assert_shuffles

import headrace as hr


def made(start=0, stop=30):
    numbers = range(start, stop)
    features = {
        "n": datasets.Value("int64"),
        "label": datasets.ClassLabel(names=["no", "yes"]),
        "ids": datasets.Sequence(datasets.Value("int32")),
        "grid": datasets.Array2D((2, 3), "float32"),
        "chat": [{"role": datasets.Value("string"), "content": datasets.Value("string")}],
    }
    columns = {
        "n": numbers,
        "label": [n % 2 for n in numbers],
        "ids": [list(range(n % 5)) for n in numbers],
        "grid": [np.full((2, 3), n) for n in numbers],
        "chat": [[{"role": "user", "content": f"é{n}"}] for n in numbers],
    }
    return datasets.Dataset.from_dict(columns, datasets.Features(features))


def numbers(files):
    return [int(row["n"]) for row in hr.ArrowDataset(files)]


def test_a_saved_dataset_has_the_rows_that_datasets_loads():
    made().shuffle(0).save_to_disk("saved", num_shards=3)
    dataset = hr.ArrowDataset("saved")
    for ours, theirs in zip(dataset, datasets.load_from_disk("saved"), strict=True):
        (message,) = theirs.pop("chat")
        assert {key: texts[0] for key, texts in ours.pop("chat").items()} == message
        assert {name: value.tolist() for name, value in ours.items()} == theirs
    assert next(iter(dataset.padded_batch(4)))["grid"].shape == (4, 2, 3)
    assert_shuffles(dataset)


def test_only_the_files_of_the_state_are_data_and_in_its_order():
    made(100, 130).save_to_disk("saved", num_shards=2)
    made().save_to_disk("saved", num_shards=3)
    datasets.load_from_disk("saved").map(lambda row: {"n": -1}).shuffle(0)
    assert len(list(Path("saved").glob("cache-*.arrow"))) == 2
    state = json.loads(Path("saved/state.json").read_text())
    state["_data_files"].reverse()
    Path("saved/state.json").write_text(json.dumps(state))
    expected = list(datasets.load_from_disk("saved")["n"])
    assert expected[::10] == [20, 10, 0]
    for files in "saved", "saved/", "saved/*", ".", hr.Dataset.from_tensors("saved"):
        assert numbers(files) == expected
    assert sorted(numbers("saved/*.arrow")) == [*range(30), *range(100, 130)]
    os.remove("saved/data-00001-of-00003.arrow")
    with pytest.raises(hr.MissingFileError, match="lists 'data-00001-of-00003"):
        numbers("saved")


def test_splits_are_not_mixed():
    datasets.DatasetDict(train=made(), test=made(30, 35)).save_to_disk("all/both")
    for files in "all/both", "all/both/*", "all":
        with pytest.raises(hr.ArgumentError, match=r"\['train', 'test'\].* 'all/both/train'"):
            numbers(files)
    assert numbers("all/both/train") == list(range(30))
    assert numbers(["all/both/train", "all/both/test"]) == list(range(35))


def test_nor_are_those_in_the_cache_of_load_dataset():
    for split, n in ("train", 1), ("test", 2):
        Path(f"{split}.csv").write_text(f"n\n{n}\n")
    files = {"train": "train.csv", "test": "test.csv"}
    loaded = datasets.Dataset.from_csv(files, cache_dir="cache")
    folder = Path(loaded["train"].cache_files[0]["filename"]).parent
    with pytest.raises(hr.ArgumentError, match=r"\['train', 'test'\]") as caught:
        numbers(folder)
    assert numbers(str(caught.value).split("'")[-2]) == [1]


def test_rows_that_a_file_of_indices_chooses_are_refused():
    made().save_to_disk("saved")
    shutil.copy("saved/data-00000-of-00001.arrow", "saved/indices.arrow")
    assert numbers("saved") == list(range(30))
    state = json.loads(Path("saved/state.json").read_text())
    state["_indices_data_files"] = [{"filename": "indices.arrow"}]
    Path("saved/state.json").write_text(json.dumps(state))
    with pytest.raises(hr.FormatError, match="flatten_indices"):
        numbers("saved")


def test_a_saved_dataset_with_no_rows():
    made(0, 0).save_to_disk("saved")
    with pytest.raises(hr.MissingFileError, match="the dataset has no rows"):
        numbers("saved")
