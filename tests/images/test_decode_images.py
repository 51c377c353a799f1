import io
import pickle

import ml_dtypes
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from images.pictures import distance, passing, png_of, resized, saved, scene, shown
from PIL import Image

import headrace as hr
from headrace import Dataset
from headrace._core.settings import tuned
from headrace._images.transform import Transform
from headrace._kernel import image as kernel
from headrace.testing import assert_resumes

RANDOM = {"size": (8, 10), "crop": "random_resized", "flip": True, "seed": 3}


def one(data, **options):
    (image,) = Dataset.from_tensors(data).decode_images(**options)
    return image


def files(count=12):
    jpegs = [saved(scene(24, 32, seed)) for seed in range(count)]
    return Dataset.from_tensor_slices((jpegs, np.arange(count)))


def by_label(dataset):
    return {int(label): image.tobytes() for image, label in dataset}


@pytest.fixture
def decoded(monkeypatch):
    """The number of images in each call of the kernel."""
    counts, fill = [], Transform.fill

    def counted(self, options, files, *rest):
        counts.append(len(files))
        return fill(self, options, files, *rest)

    monkeypatch.setattr(Transform, "fill", counted)
    return counts


@pytest.mark.parametrize("size", [(1, 1), (7, 90), (20, 20), (48, 64), (111, 97)])
@pytest.mark.parametrize("format", ["JPEG", "PNG"])
def test_pixels_are_pillows(decoder, format, size):
    for stored in 1, 3:
        data = saved(scene(channels=stored), format)
        for channels, mode in (1, "L"), (3, "RGB"), (4, "RGBA"):
            ours, theirs = one(data, size=size, channels=channels), resized(shown(data, mode), size)
            assert np.abs(ours.squeeze().astype(int) - theirs.squeeze()).max() <= 1


@pytest.mark.parametrize("side", [40, 20, 9])
def test_line_art_that_is_made_much_smaller(decoder, side):
    data = saved(Image.fromarray((np.indices((333, 477)) % 9).all(axis=0)).convert("RGB"))
    assert distance(one(data, size=(side, side)), resized(shown(data), (side, side))) < 1
    centre = shown(data).crop((72, 0, 405, 333))
    assert distance(one(data, size=(side, side), crop="center"), resized(centre, (side, side))) < 1


@pytest.mark.parametrize(
    "options", [{"subsampling": n} for n in range(3)] + [{"progressive": True}]
)
def test_a_crop_of_a_jpeg_is_that_of_its_pixels(options):
    """Only the crop is decoded, in the file's own orientation."""
    for orientation in range(1, 9):
        jpeg = saved(scene(75, 99, orientation), orientation=orientation, **options)
        both = [Dataset.from_tensors(d).repeat(6) for d in (jpeg, saved(shown(jpeg), "PNG"))]
        ours, theirs = (
            np.stack(list(d.decode_images(**RANDOM | {"size": (30, 20)}))) for d in both
        )
        assert np.abs(ours.astype(int) - theirs).max() <= (orientation > 1)


def test_an_ordinary_jpeg_needs_no_python():
    if not kernel.JPEG_LIBRARY:
        pytest.skip("this build has no libjpeg-turbo")
    kinds = {}, {"progressive": True}, {"restart_marker_rows": 1}, {"optimize": True}
    jpegs = [saved(scene(70, 90, channels=n), **kind) for kind in kinds for n in (1, 3)] * 8
    options = kernel.Options(2, (0.01, 1), (0.5, 2), True, 0, 0, False, [1] * 4, [0] * 4)
    out = np.empty((len(jpegs), 3, 3, 3), np.uint8)
    assert kernel.from_jpegs(options, jpegs, np.arange(len(jpegs)), out) == []


def test_random_boxes_follow_torchvisions_rule():
    """Each pixel holds its own row and column."""
    height, width, count = 150, 200, 600
    data = png_of(
        np.indices((height, width, 1), np.uint8)[..., 0].transpose(1, 2, 0)[..., [0, 1, 1]]
    )
    options = {"size": (200, 200), "crop": "random_resized", "flip": True, "seed": 0}
    images = Dataset.from_tensors(data).repeat(count).decode_images(scale=(0.1, 0.5), **options)
    top, bottom, a, b = np.array([[*i[[0, -1], 0, 0], *i[0, [0, -1], 1]] for i in images], int).T
    heights, widths = bottom - top + 1, abs(a - b) + 1
    areas, ratios = heights * widths / height / width, np.log(widths / heights) / np.log(4 / 3)
    np.testing.assert_allclose(np.quantile(areas, [0, 0.5, 1]), [0.1, 0.3, 0.5], atol=0.02)
    np.testing.assert_allclose(np.quantile(ratios, [0, 0.5, 1]), [-1, 0, 1], atol=0.12)
    assert 0.44 < (a > b).mean() < 0.56
    assert (top.min(), bottom.max(), a.min(), a.max()) == (0, height - 1, 0, width - 1)
    # Where no box of that ratio fits, it is the largest centred one.
    (image,) = Dataset.from_tensors(data).decode_images(scale=(1, 1), ratio=(4, 4), **options)
    assert image[[0, -1], 0, 0].tolist() == [50, 99]


@pytest.mark.parametrize("dtype", [np.float32, np.float16, ml_dtypes.bfloat16, np.float64])
@pytest.mark.parametrize("layout", ["hwc", "chw"])
def test_normalising(decoder, dtype, layout):
    mean, std = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)
    for data in saved(scene()), saved(scene(), orientation=6), saved(scene(), "PNG"):
        for options in RANDOM, {"flip": True, "seed": 1}:
            expected = (one(data, **options) / 255 - mean) / std
            found = one(data, mean=mean, std=std, dtype=dtype, layout=layout, **options)
            assert found.dtype == dtype
            found = found.astype(float).transpose((1, 2, 0) if layout == "chw" else (0, 1, 2))
            np.testing.assert_allclose(found, expected, 1e-2 if dtype(0).nbytes == 2 else 0, 1e-6)


def test_without_a_size_it_is_decode_image(decoder):
    wide = png_of(np.arange(0, 60_000, 10_000, np.uint16).reshape(2, 3, 1))
    kinds = [saved(scene(), orientation=8), saved(scene(9, 9, channels=4), "PNG"), wide]
    for options in {}, {"channels": 4}, {"channels": 1, "dtype": np.uint16}:
        found = Dataset.from_tensor_slices(kinds).decode_images(**options)
        assert found.element_spec.shape[:2] == (None, None)
        for image, data in zip(found, kinds, strict=True):
            expected = hr.decode_image(data, **{"dtype": np.uint8} | options)
            np.testing.assert_array_equal(image, expected, strict=True)


def test_hidden_colours_do_not_spread():
    pixels = np.array([[[255, 0, 0, 255], [0, 255, 0, 0]]] * 2, np.uint8)
    assert one(saved(pixels, "PNG"), size=(1, 1), channels=4).ravel().tolist() == [255, 0, 0, 128]


def test_a_mask_keeps_its_classes_and_follows_its_image():
    classes = scene(channels=1) // 64 * 80
    (mask := Image.fromarray(classes[..., 0])).putpalette(scene(1, 256).tobytes())
    options = RANDOM | {"size": (96, 96)}
    images = Dataset.from_tensors(saved(classes, "PNG")).repeat(5).decode_images(**options)
    masks = Dataset.from_tensors(saved(mask, "PNG")).repeat(5)
    for image, labels in Dataset.zip(images, masks.decode_images(channels=0, **options)):
        assert set(np.unique(labels)) <= {0, 80, 160, 240}
        assert distance(image[..., :1], labels) < 15


def test_two_fields_with_one_seed_get_one_crop():
    pairs = files().map(lambda data, _: (data, data))
    for image, other in pairs.decode_images(0, **RANDOM).decode_images(1, **RANDOM).shuffle(3):
        np.testing.assert_array_equal(image, other)


@pytest.mark.parametrize("channels", [0, 1])
def test_padding_is_zeros(channels):
    image = one(saved(np.full((2, 8), 7, np.uint8), "PNG"), size=8, crop="pad", channels=channels)
    assert image[:, 0, 0].tolist() == [0, 0, 0, 7, 7, 0, 0, 0]


def test_a_hugging_face_dataset_of_paths(tmp_path):
    datasets = pytest.importorskip("datasets")

    (path := tmp_path / "a.png").write_bytes(saved(scene(), "PNG"))
    paths = datasets.Dataset.from_dict({"image": [str(path)] * 2})
    rows = Dataset.from_source(paths.cast_column("image", datasets.Image(decode=False)))
    assert rows.decode_images("image", size=4).element_spec["image"].shape == (4, 4, 3)
    np.testing.assert_array_equal(hr.decode_image(rows[0]["image"]), scene())
    with pytest.raises(hr.SpecError, match="Decode before batch"):
        list(rows.batch(2).decode_images("image", size=4))


def test_draws_depend_on_nothing_but_the_seed_the_epoch_and_the_position():
    def made():
        return files().decode_images(0, **RANDOM)

    expected = by_label(made())
    with tuned(threads=1, block_bytes=64):
        assert by_label(made()) == expected
    for world in 2, 3:
        ranks = (made().batch(6).for_rank(rank, world).unbatch() for rank in range(world))
        assert by_label(row for rank in ranks for row in rank) == expected
    assert by_label(made().shuffle(5)) == by_label(made().global_shuffle()) == expected
    assert by_label(pickle.loads(pickle.dumps(made()))) == expected
    assert by_label(Dataset.from_json(made().to_json())) == expected
    assert by_label(made().iterator(epoch=1)) != expected
    assert_resumes(lambda: made().shuffle(4, seed=0).batch(5).repeat(2))
    assert_resumes(lambda: files().filter(lambda _, n: n % 3).decode_images(0, size=4).batch(3))


def test_only_the_rows_that_are_used_are_decoded(decoded):
    images = files(24).decode_images(0, **RANDOM).shuffle(24, seed=0)
    assert len(list(images.batch(8).for_rank(1, 4))) == 3
    assert sum(decoded) == 6
    decoded.clear()
    assert len(list(images.take(2))) == sum(decoded) == 2


def test_a_batch_is_filled_in_place_and_is_the_consumers(monkeypatch):
    jpegs = [saved(scene(seed=seed)) for seed in range(8)] * 25
    source = Dataset.from_tensor_slices([*jpegs[:3], b"bad", *jpegs[3:]])
    batches = source.decode_images(size=(96, 96)).ignore_errors().batch(8)
    expected = np.stack([one(data, size=(96, 96)) for data in jpegs[:8]])
    joins, join = [], hr._core.values.join_leaves
    monkeypatch.setattr(hr._core.values, "join_leaves", lambda *a: joins.append(1) or join(*a))
    with tuned(threads=2):
        kept = []
        for number, batch in enumerate(batches):
            np.testing.assert_array_equal(batch, expected)
            batch[:] = number
            kept.append(batch[2, 5] if number % 2 else None)
    assert all((row == number).all() for number, row in enumerate(kept) if row is not None)
    assert len(kept) == 25
    assert len(joins) <= 6


def test_damage_is_found_outside_the_crop_and_loses_one_image(decoder):
    good = saved(scene(400, 40))
    end = len(good) - 300
    for bad in good[:end], good[:end] + good[-2:], good[: end - 500] + good[end:]:
        rows = Dataset.from_tensor_slices({"jpg": [good, bad, good], "__key__": ["a", "b", "c"]})
        for options in {"size": (8, 8), "crop": "center"}, RANDOM, {}:
            found, errors = passing(rows.decode_images("jpg", **options))
            assert [row["__key__"] for row in found] == [b"a", b"c"]
            assert [error.split(": ")[0] for error in errors] == ["b.jpg"]


def test_hugging_faces_parquet(tmp_path):
    datasets = pytest.importorskip("datasets")

    pixels = [scene(20 + n, 30, n) for n in range(5)]
    table = {"image": list(map(Image.fromarray, pixels)), "label": list(range(5))}
    datasets.Dataset.from_dict(table).to_parquet(path := tmp_path / "train.parquet")
    assert pq.read_table(path)["image"][0]["path"].as_py() is None
    rows = hr.ParquetDataset(path)
    (raw,) = rows.shuffle(5).batch(5)
    assert raw["image"]["path"].tolist() == [b""] * 5
    (batch,) = (batches := rows.decode_images("image", size=(8, 8)).batch(5))
    assert batches.element_spec["image"] == hr.TensorSpec((None, 8, 8, 3), np.uint8)
    for image, own in zip(batch["image"], pixels, strict=True):
        assert distance(image, resized(Image.fromarray(own), (8, 8))) < 1
    np.testing.assert_array_equal(hr.decode_image(next(iter(rows))["image"]), pixels[0])


def test_hugging_faces_cells(tmp_path):
    (path := tmp_path / "a.png").write_bytes(data := saved(scene(), "PNG"))
    cells = [
        (data, None),
        (None, str(path)),
        (data[:99], "cut.png"),
        (None, "http://x/a"),
        (b"??", None),
    ]
    column = [dict(zip(("bytes", "path"), cell, strict=True)) for cell in cells] + [None]
    pq.write_table(pa.table({"image": column}), table := tmp_path / "t.parquet")
    found, errors = passing(hr.ParquetDataset(table).decode_images("image", size=(48, 64)))
    assert [distance(row["image"], Image.open(io.BytesIO(data))) for row in found] == [0, 0]
    starts = (
        "cut.png: the PNG is cut",
        "http://x/a: the row has no bytes",
        f"{table}: row 4: this is not",
    )
    assert all(map(str.startswith, errors, starts))
    assert "is None. Leave such rows out" in errors[3]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"field": None}, r"Name one of \[0, 1\] with field="),
        ({"field": 1}, "needs the bytes of a file"),
        ({"field": "jpg"}, "there is no field 'jpg'"),
        ({"crop": "center"}, "crop needs the size"),
        ({"size": (4, 0)}, "must be 1 or more"),
        ({"size": (1 << 15, 1 << 15)}, "more than the limit"),
        ({"size": (4, 4, 3)}, r"must be \(height, width\)"),
        ({"mean": 0.5}, "needs a float dtype"),
        ({"mean": (124, 116, 104), "dtype": "float32"}, "Divide both by 255"),
        ({"std": (1, 1), "dtype": "float32"}, "2 numbers for channels=3"),
        ({"std": 0, "dtype": "float32"}, "cannot be 0"),
        ({"scale": (1, 0.5)}, "must be .least, most"),
        ({"layout": "nchw"}, "must be one of"),
    ],
)
def test_mistakes_are_refused_at_once(options, message):
    with pytest.raises(hr.HeadraceError, match=message):
        files(1).decode_images(**{"field": 0} | options)
