"""A program that goes past each limit under caps on memory and time, and prints the errors."""

import contextlib
import functools
import io
import json
import lzma
import os
import resource
import struct
import sysconfig
import tarfile
import threading
import zipfile
import zlib
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from carbon.tables import edit_file
from images.pictures import saved
from records.wire import header

import headrace as hr
from headrace._cli import run
from headrace._schema import stored
from headrace._schema.stored import COMMON, HIDDEN_KEY

MIB, GIB = 1 << 20, 1 << 30
D = hr.Dataset


def file(name, content=b"", size=None):
    """Past its content it is a hole, which takes no room."""
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    Path(name).write_bytes(content)
    os.truncate(name, size or len(content))
    return name


def nested(count, wrap, inner):
    return functools.reduce(lambda value, _: wrap(value), range(count), inner)


def holding_itself(container, key):
    container[key] = container
    return container


def xz_with_large_dictionary():
    data = bytearray(lzma.compress(b"a\n", preset=0))
    data[16] = 33  # 384 MiB.
    data[20:24] = struct.pack("<I", zlib.crc32(data[12:20]))
    return data


def ladder_of_links():
    """Two links on each of 30 levels make a billion paths."""
    for level in range(30):
        os.mkdir(str(level))
        for name in "ab":
            os.symlink(f"../{level + 1}", f"{level}/{name}")
    file("30/a.txt")
    return "0"


class Endless(BaseHTTPRequestHandler):
    """Each folder holds another, and one has a very long page."""

    def do_GET(self):
        link, blanks = b'<a href="next/">next</a>', 257 * MIB * self.path.startswith("/long")
        self.send_response(200)
        self.send_header("Content-Type", "text/html")
        self.send_header("Content-Length", len(link) + blanks)
        self.end_headers()
        self.wfile.write(link)
        with contextlib.suppress(ConnectionError):
            for _ in range(blanks // MIB):
                self.wfile.write(b" " * MIB)

    def log_message(self, *_):
        pass


def from_server(folder):
    with ThreadingHTTPServer(("127.0.0.1", 0), Endless) as server:
        threading.Thread(target=server.serve_forever, args=(0.005,), daemon=True).start()
        try:
            list(hr.TextLineDataset(f"http://127.0.0.1:{server.server_port}/{folder}/"))
        finally:
            server.shutdown()


def parquet_with(keys):
    os.mkdir("data")
    pq.write_table(table := pa.table({"n": [1]}), "data/a.parquet")
    with pq.ParquetWriter(f"data/{COMMON}", table.schema, store_schema=False) as writer:
        writer.add_key_value_metadata(keys)
    return "data"


def decode(codec, cell):
    codec.decode(hr.UnischemaField("x", np.uint8, (None, None), codec), cell)


def npz_that_claims(size):
    with zipfile.ZipFile(cell := io.BytesIO(), "w") as archive:
        archive.writestr("arr.npy", b"")
        archive.getinfo("arr.npy").file_size = size
    return cell.getvalue()


def wide_array():
    np.lib.format.open_memmap("wide.npy", "w+", np.uint8, (1, 2**30 + 1))
    return "wide.npy"


def png_that_claims(side):
    field = hr.UnischemaField("x", np.uint8, (1, 1), codec := hr.CompressedImageCodec())
    cell = bytearray(codec.encode(field, np.zeros((1, 1), np.uint8)))
    cell[16:24] = struct.pack(">II", side, side)
    cell[29:33] = struct.pack(">I", zlib.crc32(cell[12:29]))
    return bytes(cell)


def schema_with_rank(rank):
    schema = hr.Unischema("s", [hr.UnischemaField("n", np.int8, (1,) * rank, hr.NdarrayCodec())])
    return {stored.SCHEMA_KEY: stored.dump_schema(schema)}


def carbon(column=(1,), **options):
    hr.write_carbon("table", pa.table({"n": column}), **options)
    return next(Path("table").glob("*.carbondata"))


def edited_carbon(change):
    edit_file(path := carbon(), change)
    hr.read_carbon(path)


def carbon_starting(top, size=None):
    hr.read_carbon(file("a.carbondata", top + bytes(64), size))


def with_rows(count):
    return lambda _, footer: (
        footer.update({1: count}),
        footer[4][0].update({1: count, 7: [count]}),
    )


def page_that_claims(size):
    """A Zstandard frame starts with the size that it expands to."""
    path = carbon([np.random.default_rng(0).bytes(1 << 17)], compression="zstd")
    data = path.read_bytes()
    at = data.index(b"\x28\xb5\x2f\xfd\xa0") + 5
    path.write_bytes(data[:at] + struct.pack("<I", size) + data[at + 4 :])
    hr.read_carbon(path)


def huge_delta():
    path = carbon()
    file(path.with_name(f"{path.name.rpartition('-')[0]}-1.deletedelta"), size=GIB + 1)
    hr.read_carbon("table")


def one_value(size):
    buffers = [None, pa.py_buffer(np.int32([0, size])), pa.py_buffer(bytes(size))]
    return pa.Array.from_buffers(pa.binary(), 1, buffers)


def write_rows(rows=(), **options):
    fields = [hr.UnischemaField("n", np.int8, ()), hr.UnischemaField("part", np.str_, ())]
    hr.write_dataset("data", rows, hr.Unischema("s", fields), **options)


def write_record(size):
    with hr.TFRecordWriter("a.tfrecord") as writer:
        writer.write(bytes(size))


def jpeg_of_scans(count):
    data = saved(np.zeros((8, 8), np.uint8))
    at = data.index(b"\xff\xda")
    return data[:at] + data[at:-2] * count + data[-2:]


def read_shard(kind, size):
    first, large = tarfile.TarInfo("a.txt"), tarfile.TarInfo("b.txt")
    large.type, large.size = kind, size
    headers = first.tobuf() + large.tobuf(tarfile.GNU_FORMAT)
    list(hr.WebDataset(file("a.tar", headers, size + 2048)))


def plot_classes(count):
    for label in range(count):
        file(f"classes/{label}/a.txt", b"1 2\n3 4\n")
    with contextlib.redirect_stderr(io.StringIO()) as told:
        assert run(["plot", "classes", "a.png"]) == 1
    raise hr.ArgumentError(told.getvalue())


# By the first two cells of their row in docs/limits.md: a part of the error, and ways to get it.
CASES = {
    ("A line of text", "256 MiB"): (
        "limit of 268,435,456 bytes",
        lambda: hr.read_text(file("a.txt", size=64 * GIB)),
    ),
    ("A JSON record", "256 MiB"): (
        "limit of 268,435,456 bytes",
        lambda: list(hr.JsonDataset(file("a.jsonl", b'{"a": "', size=64 * GIB))),
        lambda: list(hr.JsonDataset(file("a.json", b'[{"a": "', size=64 * GIB))),
    ),
    ("Nesting in a JSON record", "128 levels"): (
        "a.jsonl:1: .* limit of 128",
        lambda: list(hr.JsonDataset(file("a.jsonl", b'{"a":' + b"[" * 10**7))),
        lambda: list(
            hr.JsonDataset(file("a.jsonl", b'{"a":' * 129 + b"1" + b"}" * 129), columns=["b"])
        ),
    ),
    ("A line of a table", "128 MiB"): (
        "limit of 128 MiB",
        lambda: hr.read_table(file("a.txt", size=64 * GIB)),
    ),
    ("Columns of a table", "4,194,304"): (
        "4,194,304 columns",
        lambda: hr.read_table(file("a.txt", b"1 1\n" * 20 + b"1 " * (2**22 + 1))),
    ),
    ("Titles and headers above a table", "1,000 lines"): (
        "1000 lines",
        lambda: hr.read_table(file("a.txt", b"some words\n" * 1001 + b"1 2\n")),
    ),
    ("A row of CSV", "under 32 MiB"): (
        "limit of 33,554,432 bytes",
        lambda: list(hr.CsvDataset(file("a.csv", b"a,b\n1,2\n3," + b"x" * (32 * MIB)))),
    ),
    ("Columns of CSV", "524,288"): (
        "limit of 524,288 columns",
        lambda: list(hr.CsvDataset(file("a.csv", b"a," * 524_288 + b"a\n"))),
    ),
    ("The array in a literal", "2 GiB, or `max_bytes`"): (
        "max_bytes",
        lambda: hr.read_literal(file("a.txt", b"u8[%d]\n" % (2 * GIB + 1))),
    ),
    ("Dimensions of a literal", "64"): (
        "at most 64 dimensions",
        lambda: hr.read_literal(file("a.txt", b"u8[1%b]\n" % (b",1" * 64))),
    ),
    ("A line of a literal", "1 MiB"): (
        "over 1,048,576 bytes",
        lambda: hr.read_literal(file("a.txt", b"u8[1]\n(0): ", 64 * GIB)),
    ),
    ("A binary record, read or written", "1 GiB"): (
        "1,073,741,824",
        lambda: list(hr.TFRecordDataset(file("a.tfrecord", header(GIB + 1), 64 * GIB))),
        lambda: hr.FixedLengthRecordDataset(file("a.bin"), GIB + 1),
        lambda: write_record(GIB + 1),
    ),
    ("Memory to decode xz", "256 MiB"): (
        "Memory usage limit",
        lambda: hr.read_text(file("a.xz", xz_with_large_dictionary())),
    ),
    ("A gzip header", "1 MiB"): (
        "gzip header is longer",
        lambda: hr.read_text(file("a.gz", b"\x1f\x8b\x08\x08" + b"x" * (2 << 20))),
    ),
    ("Paths to one link in a folder", "1,000"): (
        "more than 1,000 paths",
        lambda: list(hr.TextLineDataset(ladder_of_links())),
    ),
    ("Folders on a store that lists them one by one", "32 deep"): (
        "nest over 32 deep",
        lambda: from_server("deep"),
    ),
    ("A web server's index page", "256 MiB"): ("over 256 MiB", lambda: from_server("long")),
    ("JSON in a table's metadata", "Python's recursion limit"): (
        "damaged",
        lambda: list(hr.ParquetDataset(parquet_with({HIDDEN_KEY: b"[" * 10**6}))),
        lambda: (parquet_with({HIDDEN_KEY: b"[" * 10**6}), write_rows(mode="append")),
        lambda: (parquet_with({HIDDEN_KEY: b"[" * 10**6}), write_rows(format="carbon")),
    ),
    ("Pixels of an image", "268,435,456, as in 16,384 x 16,384"): (
        "limit is 268,435,456",
        lambda: hr.decode_image(b"P5 16384 16385 255 "),
    ),
    ("Scans of a JPEG", "256"): (
        "limit of 256",
        lambda: hr.decode_image(jpeg_of_scans(10**5)),
    ),
    ("An image file, or a sample of a shard", "1 GiB"): (
        "limit (of|is) 1,073,741,824",
        lambda: list(hr.ImageFolderDataset(Path(file("a/b/c.jpg", size=64 * GIB)).parents[1])),
        lambda: read_shard(tarfile.REGTYPE, 64 * GIB),
    ),
    ("A file of `read_file` or `text_dataset_from_directory`", "1 GiB"): (
        "limit of 1,073,741,824",
        lambda: hr.read_file(file("a.txt", size=64 * GIB)),
    ),
    ("A tensor of `parse_tensor`", "256 MiB, or 32 times its string if that is more"): (
        "limit is 256 MiB",
        lambda: hr.parse_tensor(b"\x08\x04\x12\x08\x12\x06\x08\x80\x80\x80\x80\x7f", np.uint8),
    ),
    ("Rows of one record by `ValueRowIds`", "1,048,576"): (
        "limit of 1,048,576",
        lambda: hr.parse_single_example(
            hr.encode_example({"x": 2**40}),
            {"x": hr.RaggedFeature(int, None, [hr.RaggedFeature.ValueRowIds("x")])},
        ),
    ),
    ("An extended tar header", "16 MiB"): (
        "over 16 MiB",
        lambda: read_shard(tarfile.XHDTYPE, GIB),
    ),
    ("Paths from braces", "1,000,000"): (
        "limit of 1,000,000 paths",
        lambda: hr.WebDataset("{0..999999999999}.tar"),
    ),
    ("A codec's decoded image or `.npz` array", "256 MiB, or 32 times its cell if that is more"): (
        "limit is 256 MiB",
        lambda: decode(hr.CompressedNdarrayCodec(), npz_that_claims(256 * MIB + 1)),
        lambda: decode(hr.CompressedImageCodec(), png_that_claims(2**14 + 1)),
    ),
    ("A `.npy` header", "10,000 bytes"): (
        "longer than 10,000 bytes",
        lambda: decode(hr.NdarrayCodec(), b"\x93NUMPY\1\0\x10\x27" + b" " * 10_000),
    ),
    ("A row of an array file", "1 GiB"): (
        "must have 1 to 1,073,741,824",
        lambda: list(hr.NpyDataset(wide_array())),
    ),
    ("A stored `Unischema`", "16 MiB"): (
        "limit is 16,777,216",
        lambda: list(hr.ParquetDataset(parquet_with({stored.SCHEMA_KEY: bytes(16 * MIB + 1)}))),
    ),
    ("Dimensions of its fields", "64"): (
        "more than 64 dimensions",
        lambda: list(hr.ParquetDataset(parquet_with(schema_with_rank(65)))),
    ),
    ("Stored row-group indexes", "128 MiB"): (
        "limit is 134,217,728",
        lambda: stored.load_indexes(bytes(128 * MIB + 1)),
    ),
    ("A CarbonData header or footer", "256 MiB"): (
        "over 256 MiB",
        lambda: carbon_starting(b"\x15\x06\x18\x80\x80\x80\x80\x04", 64 * GIB),
    ),
    ("Its structures", "32 deep, with 16,777,216 values"): (
        "too deeply|too many values",
        lambda: carbon_starting(b"\x1c" * 34),
        lambda: carbon_starting(b"\x15\x06\x19\xf3\x81\x80\x80\x08", 32 * MIB),
    ),
    ("A CarbonData column", "48 deep, and 30 to write"): (
        "nest over 48 deep|more than 30 deep",
        lambda: edited_carbon(lambda top, _: top.update({2: [top[2][0] | {1: 20, 10: 1}] * 50})),
        lambda: carbon(nested(31, lambda inner: [inner], [1])),
    ),
    ("Rows of a CarbonData page", "1,048,576"): (
        "over 1048576 rows",
        lambda: edited_carbon(with_rows(2**20 + 1)),
    ),
    ("One column of it, expanded", "256 MiB, or 256 times its stored size, up to 2 GiB"): (
        "limit of 256 MiB or 256 times",
        lambda: page_that_claims(256 * MIB + 1),
    ),
    ("A CarbonData index, delta or status file", "1 GiB"): ("up to 1 GiB", huge_delta),
    ("A value written to CarbonData", "128 MiB"): (
        "over 128 MiB",
        lambda: carbon(one_value(128 * MIB + 1)),
    ),
    ("Text appended to a column of its type `string`", "32,000 bytes"): (
        "32,000 bytes",
        lambda: (carbon(["a"]), carbon(["a" * 32_001], mode="append")),
    ),
    ("The name of a column written to CarbonData", "8,000 bytes"): (
        "over 8,000 bytes",
        lambda: hr.write_carbon("table", pa.table({"n" * 8001: [1]})),
    ),
    ("`row_group_size_mb`, `blocklet_size_mb`", "1,024"): (
        "1,?024",
        lambda: write_rows(row_group_size_mb=1025),
        lambda: carbon(blocklet_size_mb=1025),
    ),
    ("`file_size_mb`", "2,048"): ("2,?048", lambda: carbon(file_size_mb=2049)),
    ("The name of a partition's folder", "255 bytes"): (
        "over 255 bytes",
        lambda: write_rows([{"n": 1, "part": "x" * 251}], partition_by="part"),
    ),
    ("A chain of stages", "500"): (
        "500 stages",
        lambda: nested(500, lambda dataset: dataset.skip(0), D.range(1)),
    ),
    ("A value in a plan's JSON or a saved dataset", "64 deep"): (
        "64 levels deep",
        lambda: D.from_tensors(nested(65, lambda inner: (inner,), 1)).to_json(),
        lambda: D.from_tensors(nested(65, lambda inner: (inner,), 1)).save("saved"),
    ),
    ("A list that becomes an array", "64 deep"): (
        "64 deep",
        lambda: D.from_tensors(nested(65, lambda inner: [inner], 1)),
        lambda: D.from_tensors(holding_itself([0], 0)),
    ),
    ("An `NGram` window", "1,000,000 rows"): (
        "1,000,000 rows",
        lambda: hr.NGram({0: ["t"], 1_000_000: ["t"]}, 1, "t"),
    ),
    ("Classes in a `plot`", "200"): ("takes 200", lambda: plot_classes(201)),
}


def refusal(attempt):
    try:
        attempt()
    except Exception as error:
        return isinstance(error, hr.HeadraceError), f"{type(error).__name__}: {error}"[:1000]
    return False, "It was not refused."


def main():
    # The allocator of a free-threaded Python reserves 1 GiB at a time, and keeps it.
    most = (5 if sysconfig.get_config_var("Py_GIL_DISABLED") else 2) * GIB
    resource.setrlimit(resource.RLIMIT_DATA, (most, most))
    resource.setrlimit(resource.RLIMIT_CPU, (60, 60))
    found = {}
    for row, ((what, _), (_, *attempts)) in enumerate(CASES.items()):
        for number, attempt in enumerate(attempts):
            os.mkdir(folder := f"{row}-{number}")
            with contextlib.chdir(folder):
                found[f"{what} {number}"] = refusal(attempt)
    print(json.dumps(found))


if __name__ == "__main__":
    main()
