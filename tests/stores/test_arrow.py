import json
from pathlib import Path

import numpy as np
import pyarrow as pa
import pytest
from arrow.tables import write

import headrace as hr

TABLE = pa.table(
    {
        "n": range(4000),
        "word": pa.array(["a", "é"] * 2000).dictionary_encode(),
        "blob": [np.random.default_rng(0).bytes(1000)] * 4000,
    }
)


def test_a_saved_folder_on_each_store(store, tmp_path):
    for name, start, compression in ("b", 0, None), ("a", 20, "zstd"), ("stray", 40, None):
        path = write(TABLE.slice(start, 20), tmp_path / name, 3, True, compression=compression)
        store.put(f"saved/{name}.arrow", path.read_bytes())
    state = {"_data_files": [{"filename": "b.arrow"}, {"filename": "a.arrow"}]}
    store.put("saved/state.json", json.dumps(state).encode())
    dataset = hr.ArrowDataset(f"{store.url}/saved/", storage_options=store.options)
    assert list(dataset) == TABLE.slice(0, 40).to_pylist()
    assert sorted(row["n"] for row in dataset.global_shuffle(0)) == list(range(40))


@pytest.mark.parametrize("stream", [False, True])
def test_a_store_sends_the_headers_and_then_each_wanted_column_once(web, tmp_path, stream):
    web.files["a.arrow"] = data = Path(write(TABLE, tmp_path / "a", 500, stream)).read_bytes()
    narrow = hr.ArrowDataset(f"{web.url}/a.arrow", columns=["n", "word"])
    assert [row["n"] for row in narrow] == list(range(4000))
    assert web.sent() < len(data) / 5
    web.log.clear()
    shuffled = hr.ArrowDataset(f"{web.url}/a.arrow").global_shuffle(0, buffer_bytes=1 << 21)
    assert sorted(row["n"] for row in shuffled) == list(range(4000))
    assert len(data) * 0.9 < web.sent() < len(data) * 1.3
    assert len(web.log) < 30
