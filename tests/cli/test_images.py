from pathlib import Path

import numpy as np
import pyarrow.parquet as pq
import pytest
from images.pictures import png_of, saved, scene, write_folders, write_tar
from matplotlib.figure import Figure

import headrace as hr
from headrace._cli import run
from headrace._images.reading import JPEG_LIBRARY


@pytest.fixture
def pets():
    write_folders(Path("pets"), files=3)
    Path("pets/cat/cut.jpg").write_bytes(saved(scene())[:-50])
    Path("pets/dog/wide.png").write_bytes(png_of(np.ones((30, 50, 3), np.uint16)))
    return "pets"


@pytest.fixture
def shard():
    images = [saved(scene(seed=n)) for n in range(4)] + [b"<html>"]
    parts = (
        (f"{n}.{e}", d)
        for n, i in enumerate(images)
        for e, d in (("jpg", i), ("cls", b"%d" % (n % 2)))
    )
    write_tar("a-0.tar", parts)
    return "a-{0..0}.tar"


@pytest.fixture
def drawn(monkeypatch):
    """The title and the pixels of each panel."""
    figures, save = [], Figure.savefig
    monkeypatch.setattr(Figure, "savefig", lambda f, *a, **k: figures.append(f) or save(f, *a, **k))

    def of(path, *flags):
        assert run(["plot", path, "grid.png", *flags]) == 0
        assert Path("grid.png").read_bytes().startswith(b"\x89PNG")
        return {p.get_title(): [i.get_array() for i in p.images] for p in figures[-1].axes}

    return of


def test_the_version_names_the_decoder(output):
    assert (JPEG_LIBRARY or "Pillow") in output("--version").splitlines()[1]


def test_inspect_a_folder(pets, report, output):
    found = report("inspect", pets)
    assert (found["format"], found["images"], found["widths"]) == ("images", 8, "46 to 50")
    assert found["sizes"][0] == {"size": "50 x 30", "images": 3}
    assert [tuple(row.values()) for row in found["modes"]] == [
        ("JPEG", "RGB", 6),
        ("PNG", "RGB, 16 bits", 1),
    ]
    assert [(row["class"], row["files"]) for row in found["classes"]] == [("cat", 4), ("dog", 4)]
    assert found["bad"] == [
        {"cannot be decoded": "pets/cat/cut.jpg", "why": "the JPEG is cut short or damaged"}
    ]
    assert len(eval(found["call"])) == 8
    assert "pets/cat/cut.jpg  the JPEG is cut short or damaged" in output("inspect", pets)


def test_files_without_classes(pets, report):
    for path, count in ("pets/dog", 4), ("pets/*/0.jpeg", 2), ("pets/cat/1.jpeg", 1):
        assert (
            (found := report("inspect", path))["images"] == len(list(eval(found["call"]))) == count
        )


def test_stray_files_do_not_decide(pets, report):
    Path("pets/old.tar").write_bytes(b"")
    Path("pets/cover.jpg").write_bytes(saved(scene()))
    assert report("inspect", pets)["notes"] == ["it leaves out the images in no class folder: 1"]
    Path("pets/dog/sub").mkdir()
    Path("pets/cover.jpg").rename("pets/dog/sub/cover.jpg")
    Path("pets/dog/0.txt").write_text("a caption")
    assert report("inspect", "pets/dog")["images"] == 5


def test_the_other_commands(pets, report, output):
    assert report("head", pets, "-n", "1")["rows"] == [
        ["pets/cat/0.jpeg", "cat", "JPEG", "RGB", 50, 30]
    ]
    assert [(c["max"], c["nan"]) for c in report("stats", pets)["columns"]] == [(50, 1), (36, 1)]
    output("convert", pets, "pets.parquet")
    table = pq.read_table("pets.parquet").to_pydict()
    assert list(zip(table["image"], table["label"], strict=True)) == list(
        hr.ImageFolderDataset(pets)
    )


def test_inspect_a_shard(shard, report):
    found = report("inspect", shard)
    assert (found["format"], found["samples"], found["undecodable"]) == ("webdataset", 5, 1)
    assert found["classes"] == [{"class": "0", "samples": 3}, {"class": "1", "samples": 2}]
    assert found["bad"][0]["cannot be decoded"] == "4.jpg"
    Path("cut.tar").write_bytes(Path("a-0.tar").read_bytes()[:9000])
    assert "ends early" in str(report("inspect", "cut.tar")["errors"])


def test_a_grid_of_a_folder(pets, drawn, capsys):
    panels = drawn(pets)
    np.testing.assert_array_equal(
        panels["dog\n1.jpeg"][0], hr.decode_image(Path("pets/dog/1.jpeg").read_bytes())
    )
    assert (len(panels), panels["cat\ncut.jpg"]) == (8, [])
    assert "cut.jpg: the JPEG is cut short or damaged" in capsys.readouterr().err


def test_a_grid_of_an_augmented_shard(shard, drawn):
    flags = "--images", "2", "--size", "10,12", "--crop", "random_resized", "--flip"
    panels = drawn(shard, *flags)
    assert {title: image.shape for title, (image,) in panels.items()} == {
        "0\n0.jpg": (10, 12, 3),
        "1\n1.jpg": (10, 12, 3),
    }
    assert (drawn(shard, *flags, "--seed", "1")["0\n0.jpg"][0] != panels["0\n0.jpg"][0]).any()


def test_a_grid_of_a_saved_batch(drawn, error):
    batch = np.stack([scene(seed=n) for n in range(2)]).transpose(0, 3, 1, 2) / 127.5 - 1
    np.savez("batch.npz", images=batch, labels=[7, 3])
    (image,) = drawn("batch.npz")["3\nrow 1.images"]
    np.testing.assert_allclose(image, scene(seed=1) / 255)
    assert "are for image files" in error("plot", "batch.npz", "a.png", "--flip")
