import numpy as np
import pytest

import headrace as hr

SCHEMA = hr.Unischema(
    "S", [hr.UnischemaField("id", np.int64, ()), hr.UnischemaField("k", np.str_, ())]
)


def test_writing_appending_and_overwriting(writable):
    url = f"{writable.url}/data"

    def write(ids, **options):
        rows = [{"id": i, "k": "a/b" if i % 2 else "c d"} for i in ids]
        hr.write_dataset(url, rows, SCHEMA, storage_options=writable.options, **options)
        return [row["id"] for row in hr.ParquetDataset(url, storage_options=writable.options)]

    assert write([0, 1], partition_by="k") == [1, 0]
    with pytest.raises(hr.ExistingFileError):
        write([2])
    assert write([2, 3], mode="append") == [1, 3, 0, 2]
    assert write([4, 5], mode="overwrite") == [4, 5]
