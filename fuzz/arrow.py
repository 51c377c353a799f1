"""Arrow files and streams, read in order and by number."""

from itertools import islice
from pathlib import Path
from random import Random

import pyarrow as pa

import headrace as hr
from fuzz.mutation import changed_bytes

_TABLE = pa.table(
    {
        "n": [1, 2, 3, 4],
        "text": ["a", None, "bé", ""],
        "ids": [[1], [], [2, 3], [4]],
        "pair": pa.array([[1.0, 2.0]] * 4, pa.list_(pa.float32(), 2)),
        "box": [{"on": True, "tags": ["x"]}] * 4,
        "kind": pa.array(["u", "v", "u", "u"]).dictionary_encode(),
        "view": pa.array(["short", "longer than twelve bytes"] * 2, pa.string_view()),
    }
)
_MOST_ROWS = 64


class Fuzzer:
    def __init__(self) -> None:
        self._seeds = []
        for writer in pa.ipc.new_file, pa.ipc.new_stream:
            for codec in None, None, "zstd", "lz4":
                for table in _TABLE, _TABLE.select(["n", "text", "ids"]):
                    sink, options = (
                        pa.BufferOutputStream(),
                        pa.ipc.IpcWriteOptions(compression=codec),
                    )
                    with writer(sink, table.schema, options=options) as file:
                        file.write_table(table, 3)
                    self._seeds.append(sink.getvalue().to_pybytes())

    def attempt(self, chance: Random) -> None:
        Path("mutant.arrow").write_bytes(changed_bytes(chance, chance.choice(self._seeds)))
        dataset = hr.ArrowDataset("mutant.arrow")
        list(islice(dataset.global_shuffle(0) if chance.random() < 0.5 else dataset, _MOST_ROWS))
