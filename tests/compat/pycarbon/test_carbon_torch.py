import numpy as np
import pytest
from petastorm_frames import IDS, row

import headrace as hr
from headrace.compat.pycarbon.reader import make_data_loader, make_reader

torch = pytest.importorskip("torch")


def batches(url, fields=None, *arguments, is_batch=False):
    reader = make_reader(url, shuffle=False, schema_fields=fields, is_batch=is_batch)
    with make_data_loader(reader, *arguments) as loader:
        found = list(loader)
    assert reader.stopped
    return found


def test_batches_are_dicts_and_the_short_last_one_is_kept(url):
    found = batches(url, ["zone", "price", "i"], 25)
    assert [batch["id"].tolist() for batch in found] == [IDS[:25], IDS[25:50], IDS[50:]]
    last = found[-1]
    assert list(last) == ["id", "image", "price", "zone"]
    assert torch.equal(last["image"][2], torch.from_numpy(row(52)["image"]))
    assert (last["price"], last["zone"]) == ([row(n)["price"] for n in IDS[50:]], ["b"] * 10)
    assert batches(url, ["id"], 50, len) == [50, 10]


def test_the_sdks_unischema_dataset(shared):
    folder = shared / "fixtures/carbon/pycarbon_unischema"
    (batch,) = batches(folder.as_uri(), ["i", "ma"], 12)
    with np.load(folder / "expected_decoded.npz") as expected:
        for name in ("image1", "mask", "matrix"):
            np.testing.assert_array_equal(batch[name], [expected[f"{name}.{n}"] for n in range(12)])


def test_arrays_are_widened(tmp_path):
    wide = {"int8": torch.int16, "uint16": torch.int32, "uint32": torch.int64, "bool": torch.uint8}
    values = {name: np.array([-1, 0]).astype(name) for name in wide}
    fields = [
        hr.UnischemaField(n, v.dtype.type, (2,), hr.NdarrayCodec()) for n, v in values.items()
    ]
    hr.write_dataset(tmp_path / "a", [values], hr.Unischema("Wide", fields), format="carbon")
    (batch,) = batches((tmp_path / "a").as_uri())
    for name, dtype in wide.items():
        assert (batch[name].dtype, batch[name].tolist()) == (dtype, [values[name].tolist()])


def test_a_batch_reader_is_cut_into_rows(plain):
    found = batches(plain, ["id$", "pair"], 4, is_batch=True)
    assert [batch["pair"].shape for batch in found] == [(4, 2), (4, 2), (2, 2)]
    assert found[-1]["id"].tolist() == [8, 9]


def test_what_makes_no_tensor(url, plain):
    with pytest.raises(TypeError, match="'note' holds None"):
        batches(url, ["note"])
    with pytest.raises(TypeError, match="'text' holds strings"):
        batches(plain, is_batch=True)
