"""The pickles of a Parquet dataset's schema and indexes, changed by instruction and by byte."""

import pickle
import pickletools
from collections import defaultdict
from decimal import Decimal
from itertools import pairwise
from random import Random

import numpy as np

import headrace as hr
from fuzz.mutation import EDGES, changed_bytes
from headrace._schema import spark
from headrace._schema.stored import _ALLOWED, dump_schema, load_indexes, load_schema

_KEYS = [
    *(1, 2**70, 0.5, "é", b"\xff", None, Decimal("0.10"), np.uint64(2**63), np.float32(1.5)),
    *(np.str_("é"), np.bytes_(b"a"), np.datetime64("2020-01-02"), np.timedelta64(3, "s"), np.True_),
]
_VALUES = [
    *(*_KEYS, *EDGES, -1, 0, True, "", "\ud800", (), [], {}, set(), float("nan"), float("inf")),
    *(Decimal("sNaN"), Decimal("1e999999"), np.datetime64("NaT"), np.timedelta64(1, "Y"), 1j),
    *(np.dtype("U0"), np.dtype("M8"), np.dtype(">f2"), np.complex64(1), np.longdouble(1)),
    *("M8", "m8", "Y", "generic", ".png", "_name", "_fields", "__class__", "DecimalType", "a.b"),
]


def _body(value: object, protocol: int = 3) -> bytes:
    return pickletools.optimize(pickle.dumps(value, protocol))[2:-1]


def _instance(name: str, state: bytes) -> bytes:
    return b"c%s\n%s\n)\x81%sb" % (*name.encode().rsplit(b".", 1), state)


def _dict(**parts: bytes) -> bytes:
    return b"}(%su" % b"".join(_body(key) + part for key, part in parts.items())


def _schemas() -> list[bytes]:
    field = hr.UnischemaField
    fields = [
        field("ok", np.bool_, ()),
        field("cost", Decimal, (), hr.ScalarCodec(spark.DecimalType(5, 2)), True),
        field("image", np.uint8, (None, 4), hr.CompressedImageCodec("jpeg", 90)),
        field("words", np.str_, (300,), hr.NdarrayCodec()),
    ]
    # As petastorm writes under pyspark.
    kind = _instance("pyspark.sql.types.DecimalType", _body({"precision": 9, "scale": 1}))
    codec = _instance("petastorm.codecs.ScalarCodec", _dict(_spark_type=kind))
    values = b"(" + _body("n") + _body(np.dtype("M8[ms]")) + b")" + codec + b"\x88t"
    calls = [
        b"cpyspark.serializers\n_restore\n(VUnischemaField\n)%stR" % values,
        b"ccopy_reg\n_reconstructor\n(cpetastorm.unischema\nUnischemaField\nN%stR" % values,
    ]
    states = [_dict(_name=_body("S"), _fields=_dict(n=call)) for call in calls]
    return [
        *(dump_schema(hr.Unischema("S", [one])) for one in fields),
        *(_instance("petastorm.unischema.Unischema", state) + b"." for state in states),
    ]


def _indexes() -> list[bytes]:
    kinds = [("SingleFieldIndexer", defaultdict(set, {key: {0, 7}})) for key in _KEYS]
    return [
        _dict(i=_instance(f"petastorm.etl.rowgroup_indexers.{name}", _body(state, protocol))) + b"."
        for name, data in [*kinds, ("FieldNotNullIndexer", {np.int64(3), 4})]
        for state in [{"_column_name": "c", "_index_data": data}]
        for protocol in (3, 5)
    ]


def _instructions(pickled: bytes) -> list[bytes]:
    starts = [start for _, _, start in pickletools.genops(pickled)]
    return [pickled[start:stop] for start, stop in pairwise([*starts, None])]


class Fuzzer:
    def __init__(self) -> None:
        self._seeds = {load_schema: _schemas(), load_indexes: _indexes()}
        for load, seeds in self._seeds.items():
            for seed in seeds:
                load(seed)
        self._pieces = [
            list(map(_body, _VALUES)),
            [b"c%s\n%s\n" % (module.encode(), name.encode()) for module, name in sorted(_ALLOWED)],
            [opcode.code.encode("latin-1") for opcode in pickletools.opcodes]
            + [b"q\0", b"h\0"] * 9,
        ]

    def attempt(self, chance: Random) -> None:
        load, seeds = chance.choice(list(self._seeds.items()))
        steps = _instructions(chance.choice(seeds))
        for _ in range(chance.choice([1, 1, 1, 2, 4])):
            at = chance.randrange(len(steps))
            piece = chance.choice(chance.choice([*self._pieces, self._pieces[0], steps]))
            steps[at] = chance.choice(
                [piece, piece, piece, piece + steps[at], b"", changed_bytes(chance, steps[at])]
            )
        loaded = load(b"".join(steps))
        repr(loaded)
        if load is load_indexes:
            for index in loaded.values():
                index.get_row_group_indexes(chance.choice(_KEYS))
