"""The loaders of text folders and of time series, beside Keras's."""

import tracemalloc

import numpy as np
import pytest
from tensorflow_parity.libraries import plain, plain_spec

import headrace as hr

keras = pytest.importorskip("keras")
SERIES = np.arange(60.0).reshape(20, 3)


@pytest.fixture
def reviews(tmp_path):
    texts = {
        "bad/2.txt": "é\r\nb\n",
        "bad/10.TXT": "",
        "good/in/1.txt": "fine",
        "good/z.txt": "z\0",
    }
    for name, text in (texts | {"good/notes.md": "no"}).items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_bytes(text.encode())
    return tmp_path


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"label_mode": "binary", "batch_size": 3},
        {"label_mode": "categorical", "class_names": ["good", "bad"]},
        {"labels": None, "max_length": 1},
        {"labels": [1, 0, 0, 1], "batch_size": None},
    ],
)
def test_text_folders(reviews, options):
    ours = hr.text_dataset_from_directory(reviews, shuffle=False, **options)
    theirs = keras.utils.text_dataset_from_directory(reviews, shuffle=False, **options)
    assert list(map(plain, ours)) == list(map(plain, theirs))
    assert plain_spec(ours.element_spec) == plain_spec(theirs.element_spec)


def test_the_subsets_of_text_folders_are_disjoint(reviews):
    both = hr.text_dataset_from_directory(reviews, validation_split=0.5, subset="both", seed=0)
    texts = [text for part in both for text, _ in part.unbatch()]
    assert sorted(texts) == [b"", b"fine", b"z\0", "é\r\nb\n".encode()]


def test_a_byte_order_mark_is_no_part_of_a_text(tmp_path):
    (tmp_path / "a.txt").write_text("one", "utf-8-sig")
    (tmp_path / "b.txt").write_text("two", "utf-16")
    texts = iter(hr.text_dataset_from_directory(tmp_path, None, batch_size=None, shuffle=False))
    assert next(texts) == b"one"
    with pytest.raises(hr.FormatError, match=r"b\.txt:1: this is UTF-16"):
        next(texts)


@pytest.mark.parametrize(
    ("data", "targets", "options"),
    [
        (SERIES, None, {}),
        (SERIES, SERIES[4:, 0], {"batch_size": 5}),
        (SERIES[:, 0].tolist(), list(range(20)), {"sequence_stride": 3, "sampling_rate": 2}),
        (
            np.asfortranarray(SERIES),
            SERIES,
            {"start_index": 2, "end_index": 15, "batch_size": None},
        ),
        (SERIES.astype(str), None, {"sampling_rate": 6}),
        (SERIES, SERIES, {"sampling_rate": 7}),
    ],
)
def test_time_series(data, targets, options):
    ours = hr.timeseries_dataset_from_array(data, targets, 4, **options)
    theirs = list(
        map(plain, keras.utils.timeseries_dataset_from_array(data, targets, 4, **options))
    )
    assert list(map(plain, ours)) == [plain(ours[at]) for at in range(len(ours))] == theirs


def test_a_frame_and_a_series_go_by_position():
    frame = pytest.importorskip("pandas").DataFrame(SERIES, index=range(20, 0, -1))
    ours = hr.timeseries_dataset_from_array(frame, frame[0], 2, start_index=3)
    theirs = hr.timeseries_dataset_from_array(SERIES[3:], SERIES[3:, 0], 2)
    assert list(map(plain, ours)) == list(map(plain, theirs))


def test_shuffled_windows_keep_their_targets_and_are_not_all_copied():
    series = np.arange(200_000)
    tracemalloc.start()
    windows = hr.timeseries_dataset_from_array(series, series[500:], 500, shuffle=True, seed=0)
    (first, targets), (later, _) = next(iter(windows)), next(iter(windows))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 20 << 20
    assert (first == targets[:, None] + np.arange(-500, 0)).all()
    assert np.ptp(targets) > 100_000
    assert (first != later).any()
