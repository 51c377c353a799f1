"""Arrow files that pyarrow writes, with columns of any type."""

from datetime import date, datetime, timedelta
from decimal import Decimal
from pathlib import Path

import pyarrow as pa


def write(columns, path="a.arrow", rows=None, stream=False, **options):
    """`columns` may be a list of record batches."""
    batches = columns if isinstance(columns, list) else pa.table(columns).to_batches(rows)
    schema = batches[0].schema if batches else pa.table(columns).schema
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    new = pa.ipc.new_stream if stream else pa.ipc.new_file
    with new(str(path), schema, options=pa.ipc.IpcWriteOptions(**options)) as writer:
        for batch in batches:
            writer.write_batch(batch)
    return path


def _text(chance):
    return "".join(chance.choices("ab\0é字😀", k=chance.choice([0, 1, 4, 12, 30])))


LEAVES = {
    pa.null(): lambda chance: None,
    pa.bool_(): lambda chance: chance.random() < 0.5,
    pa.int8(): lambda chance: chance.randint(-128, 127),
    pa.uint64(): lambda chance: chance.getrandbits(64),
    pa.float64(): lambda chance: chance.random(),
    pa.date32(): lambda chance: date.fromordinal(chance.randint(1, 10**6)),
    pa.timestamp("us"): lambda chance: datetime.min + timedelta(chance.random() * 10**6),
    pa.decimal128(9, 2): lambda chance: Decimal(chance.randrange(10**6)) / 100,
    pa.binary(3): lambda chance: chance.randbytes(3),
    pa.binary(): lambda chance: chance.randbytes(chance.randrange(5)),
    pa.binary_view(): lambda chance: chance.randbytes(chance.randrange(20)),
    pa.string(): _text,
    pa.large_string(): _text,
    pa.string_view(): _text,
    pa.dictionary(pa.int16(), pa.string()): _text,
    pa.dictionary(pa.uint16(), pa.int8()): lambda chance: chance.randrange(4),
}
_LISTS = [pa.list_, pa.large_list, pa.list_view, pa.large_list_view]


def random_type(chance, depth=2):
    if not depth or chance.random() < 0.4:
        return chance.choice(list(LEAVES))
    one, other = random_type(chance, depth - 1), random_type(chance, depth - 1)
    return chance.choice(
        [
            *(make(one) for make in _LISTS),
            pa.list_(one, chance.randint(1, 3)),
            pa.struct({"a": one, "b": other}),
            pa.map_(pa.string(), one),
        ]
    )


def _value(chance, kind, nulls):
    if chance.random() < nulls:
        return None
    if kind in LEAVES:
        return LEAVES[kind](chance)
    if pa.types.is_struct(kind):
        return {field.name: _value(chance, field.type, nulls) for field in kind}
    count = getattr(kind, "list_size", chance.randrange(4))
    if pa.types.is_map(kind):
        return [(_text(chance), _value(chance, kind.item_type, nulls)) for _ in range(count)]
    return [_value(chance, kind.value_type, nulls) for _ in range(count)]


def random_table(chance, types, rows):
    nulls = chance.choice([0, 0.05, 0.3])
    arrays = [pa.array([_value(chance, t, nulls) for _ in range(rows)], t) for t in types]
    return pa.table(arrays, [f"c{at}" for at in range(len(arrays))])
