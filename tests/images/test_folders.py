from pathlib import Path

import numpy as np
import pytest
from images.pictures import distance, passing, saved, scene, write_folders

import headrace as hr
from headrace._formats import whole_files
from headrace.testing import assert_resumes


@pytest.fixture
def top(tmp_path):
    return write_folders(tmp_path / "train")


def test_files_and_labels(top):
    for name in "README.md", "0.xml", "Thumbs.db", "._0.jpeg", "notes.json":
        (top / "cat" / name).write_text("no image")
    (top / "dog" / "deep").mkdir()
    for name in "deep/a.JPG", "no-suffix":
        (top / "dog" / name).write_bytes(saved(scene()))
    images = hr.ImageFolderDataset(top)
    assert (len(images), images.class_names) == (14, ["cat", "dog"])
    assert images.element_spec == (hr.TensorSpec((), hr.string), hr.TensorSpec((), np.int32))
    for (data, label), path in zip(images, images.file_paths, strict=True):
        assert (data, label) == (Path(path).read_bytes(), "/dog/" in path)
    ordered = hr.ImageFolderDataset(top, class_names=["dog", "bird", "cat"])
    assert np.bincount([label for _, label in ordered]).tolist() == [8, 0, 6]


def test_a_file_is_read_only_when_its_turn_comes(top, monkeypatch):
    read, contents_of = [], whole_files.contents_of
    monkeypatch.setattr(whole_files, "contents_of", lambda p: read.extend(p) or contents_of(p))
    images = hr.ImageFolderDataset(top)
    augmented = images.decode_images(0, size=(4, 4), flip=True)
    for shuffled in images.shuffle(12), images.global_shuffle(), augmented.shuffle(12):
        read.clear()
        assert len(list(shuffled.take(3))) == len(read) == 3
    read.clear()
    assert len(list(images.shuffle(12, seed=0).batch(4).for_rank(0, 2))) * 2 == len(read) == 6


def test_it_resumes_and_is_stored(top):
    def made():
        images = hr.ImageFolderDataset(top).shuffle(7, seed=0)
        return images.decode_images(0, size=(4, 4), crop="random_resized", seed=1).batch(5)

    assert_resumes(made)
    np.testing.assert_equal(list(hr.Dataset.from_json(made().to_json())), list(made()))


@pytest.mark.parametrize(
    "between",
    [
        lambda images: images,
        lambda images: images.filter(lambda *_: True).shuffle(5).cache(),
        lambda images: images.map(lambda data, label: (bytes(bytearray(data)), label)),
    ],
)
def test_an_error_names_its_file(top, between):
    images = hr.ImageFolderDataset(top)
    cut, empty, gone = top / "cat/2.jpeg", top / "dog/1.jpeg", top / "dog/3.jpeg"
    cut.write_bytes(cut.read_bytes()[:-99])
    empty.write_bytes(b"")
    gone.unlink()
    found, errors = passing(between(images.ignore_errors()).decode_images(0, size=4, flip=True))
    assert (len(found), errors[0].split(". ")[0]) == (9, f"{cut}: the JPEG is cut short or damaged")
    assert passing(images)[1] == [f"{empty}: the file is empty", f"{gone}: no such file or folder"]


def test_equal_bad_files_are_told_apart(top):
    for path in (paths := [top / "cat/1.jpeg", top / "dog/1.jpeg"]):
        path.write_text("<html>Not found</html>")
    _, errors = passing(hr.ImageFolderDataset(top).decode_images(0, size=4))
    assert [error.split(": ")[0] for error in errors] == list(map(str, paths))


def test_the_validation_split_is_that_of_tables(top):
    options = {"validation_split": 1 / 3, "subset": "both", "split_seed": 4}
    images = hr.image_dataset_from_directory(top, verbose=False, **options)
    tables = hr.table_dataset_from_directory(top, **options)
    assert [part.file_paths for part in images] == [part.file_paths for part in tables]
    assert [len(part.file_paths) for part in images] == [8, 4]


METHODS = "nearest", "bicubic", "area", "lanczos3", "lanczos5", "gaussian", "mitchellcubic"


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"image_size": (17, 80), "label_mode": "categorical", "batch_size": 5},
        {"label_mode": "binary", "color_mode": "grayscale", "batch_size": None},
        {"label_mode": None, "color_mode": "rgba", "data_format": "channels_first"},
        {"labels": None, "crop_to_aspect_ratio": True},
        {"labels": [2, 0, 1] * 4, "pad_to_aspect_ratio": True, "label_mode": "categorical"},
        {"class_names": ["dog", "cat"], "image_size": 9},
        *({"interpolation": name, "image_size": (70, 13)} for name in METHODS),
    ],
    ids=str,
)
def test_beside_keras(tmp_path, capsys, options):
    keras = pytest.importorskip("keras")
    top = write_folders(tmp_path, format="PNG")
    (top / "cat/0").mkdir()
    (top / "cat/0.png").rename(top / "cat/0/a.png")
    (top / "cat/link").symlink_to(top / "dog")
    options = {"image_size": (24, 20), "shuffle": False} | options
    theirs = keras.utils.image_dataset_from_directory(top, **options)
    printed = capsys.readouterr().out
    ours = hr.image_dataset_from_directory(top, **options)
    assert capsys.readouterr().out == printed
    assert ours.file_paths == theirs.file_paths
    assert ours.class_names == (theirs.class_names or [])
    for found, expected in zip(ours, theirs.as_numpy_iterator(), strict=True):
        if isinstance(expected, tuple):
            np.testing.assert_array_equal(found[1], expected[1], strict=True)
            found, expected = found[0], expected[0]
        assert found.dtype == np.float32
        # libpng weighs the colours a little differently, and TensorFlow's bicubic has a table.
        limit = {"grayscale": 1, "bicubic": 0.1}.get(
            options.get("color_mode", options.get("interpolation")), 0.01
        )
        assert distance(found, expected) < limit


def test_links_and_mistakes(top):
    (top / "cat/link").symlink_to(top / "dog")
    (top / "wolf").symlink_to(top / "dog")
    for follow, count in (False, 18), (True, 24):
        assert len(hr.image_dataset_from_directory(top, follow_links=follow).file_paths) == count
    for options, message in [
        ({"label_mode": "binary"}, "needs two classes"),
        ({"labels": [0, 1]}, "a number for each of the 12 files"),
        ({"labels": [1, 2] * 6, "label_mode": "categorical"}, "from 0 to 1"),
        ({"interpolation": "cubic"}, "must be one of"),
        ({"crop_to_aspect_ratio": True, "pad_to_aspect_ratio": True}, "but not both"),
    ]:
        with pytest.raises(hr.ArgumentError, match=message):
            hr.image_dataset_from_directory(top, **options)
