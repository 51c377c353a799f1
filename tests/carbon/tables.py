"""Tables to read, and ways to change them."""

import json
import shutil
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

import headrace as hr
from headrace._formats.carbon.writing import thrift as out
from headrace._formats.columnar import thrift

SAMPLES = Path(__file__).resolve().parent / "samples"
FROM_THE_SDK = sorted(path.parent for path in SAMPLES.glob("*/expected.parquet"))


def copied(source, folder):
    return Path(shutil.copytree(source, folder / source.name, copy_function=shutil.copyfile))


def expected(table):
    return pq.read_table(table / "expected.parquet")


def data_file(table):
    return min(Path(table).rglob("*.carbondata"))


def exactly(table):
    """Floats as their bits, and dates as numbers, since Python lacks some."""

    def bits(kind):
        if pa.types.is_floating(kind) or pa.types.is_temporal(kind):
            return pa.int32() if kind.bit_width == 32 else pa.int64()
        if pa.types.is_struct(kind):
            return pa.struct([field.with_type(bits(field.type)) for field in kind])
        if pa.types.is_map(kind):
            return pa.map_(bits(kind.key_type), bits(kind.item_type))
        return pa.list_(bits(kind.value_type)) if pa.types.is_list(kind) else kind

    return [
        (name, column.type, [v for c in column.chunks for v in c.view(bits(c.type)).to_pylist()])
        for name, column in zip(table.column_names, table.columns, strict=True)
    ]


def ids(files, **options):
    """By both readers, which must agree."""
    found = hr.read_carbon(files, columns=["id"], **options)["id"].to_pylist()
    dataset = hr.CarbonDataset(files, columns=["id"], **options)
    assert [row["id"] for row in dataset] == found
    assert "filters" in options or len(dataset) == len(found)
    return found


def delete(file, rows, time=1):
    """`rows` are by blocklet and page."""
    details = {
        f"{blocklet}_{page}": {"id": str(blocklet), "pageId": page, "deletedRows": list(own)}
        for (blocklet, page), own in rows.items()
    }
    delta = file.with_name(f"{file.name.rpartition('-')[0]}-{time}.deletedelta")
    delta.write_text(json.dumps({"blockletDetailsMap": details}))
    return delta


def edit_json(path, change):
    content = json.loads(path.read_text())
    change(content)
    path.write_text(json.dumps(content))


def _encoded(value):
    if isinstance(value, dict):
        return out.record({id: _encoded(value[id]) for id in sorted(value)})
    if isinstance(value, list):
        parts = list(map(_encoded, value))
        return out.items(out.BOOL if not parts or parts[0][0] <= 2 else parts[0][0], parts)
    return {bool: out.flag, int: out.i64, bytes: out.binary}[type(value)](value)


def edit_file(path, change):
    """`change(header, footer)` edits the two in place. All that lies between keeps its bytes."""
    data = path.read_bytes()
    at = int.from_bytes(data[-8:])
    (header, start), (footer, _) = thrift.parse(data), thrift.parse(data, at)
    change(header, footer)
    shift = len(top := _encoded(header)[1]) - start
    for blocklet in footer[4]:
        blocklet[2] = [offset + shift for offset in blocklet[2]]
        blocklet[5] += shift
    path.write_bytes(top + data[start:at] + _encoded(footer)[1] + (at + shift).to_bytes(8))
