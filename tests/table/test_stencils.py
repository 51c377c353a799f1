"""Rows of one printf format take a path of their own, which must not show."""

import os
import random

import numpy as np
import pytest

import headrace as hr
from headrace._core.blocks import Failure
from headrace._formats.table.reader import TableFormat, TableReader
from headrace._storage.files import File


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("digits", range(1, 12))
@pytest.mark.parametrize("padded", [True, False])
def test_they_read_as_python_reads_them(write, digits, dtype, padded):
    rng = np.random.default_rng(digits)
    values = rng.normal(size=(1500, 3)) * 10.0 ** rng.integers(-46, 37, (1500, 3))
    values[::97] = 0.0, -0.0, 16777217  # The last lies halfway between two float32s.
    rows = [[f"{value:{padded * (digits + 7)}.{digits}e}" for value in row] for row in values]
    table = hr.read_table(write("".join("  ".join(row) + "\n" for row in rows)), dtype=dtype)
    assert table.tobytes() == np.array([list(map(float, row)) for row in rows], dtype).tobytes()


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("digits", range(1, 16))
def test_fixed_decimals_read_as_python_reads_them(write, digits, dtype):
    rng = np.random.default_rng(digits)
    values = rng.normal(size=(900, 4)) * 10.0 ** rng.integers(-3, min(16 - digits, 7), (900, 4))
    rows = [[f"{value:.{digits}f}" for value in row] for row in values]
    # Each has a point where the others do, or takes that of the cell before it for its own.
    odd = ["-0." + "0" * digits, "+1." + "5" * digits, "." + "5" * digits, "-." + "5" * digits]
    odd += ["7" * max(min(digits - 1, 6), 1), "-" + "3" * min(digits, 6), "0" * 256 + "1.5", "1e1"]
    for number, cell in enumerate(odd):
        rows[100 * number + 50][1:3] = "1.", cell
    table = hr.read_table(write("".join(" ".join(row) + "\n" for row in rows)), dtype=dtype)
    assert table.tobytes() == np.array([list(map(float, row)) for row in rows], dtype).tobytes()


def damaged_table(rng):
    digits, width = rng.randrange(1, 11), rng.choice([1, 2, 5, 40])
    delimiter, end = (
        rng.choice([" ", "  ", "\t", " \t", ",", " , ", ";", "|"]),
        rng.choice(["\n", "\r\n"]),
    )
    form = rng.choice(["% .*e", "%.*E", "%+.*e", "%.*e", '"% .*e"' if delimiter == "," else "%.*e"])
    form = rng.choice([form, form, "%.*f"])
    low, label = (
        -9 * (form != "%.*E"),
        rng.choice(["", "", "", f"run-07{delimiter}", f"-7{delimiter}"]),
    )
    lines = []
    for number in range(1200):
        values = [rng.randint(low, 9) * 10.0 ** rng.randrange(3) for _ in range(width)]
        line = label + delimiter.join(form % (digits, value) for value in values) + end
        if number > 100 and rng.random() < 0.012:
            at = rng.randrange(len(line))
            line = line[:at] + rng.choice('+,-./09: \teED#"\0\n\r') + line[at + 1 :]
        elif number % 400 == 399:
            line = line.replace("+0", "+9")
        lines.append(line)
    columns = rng.choice([None, [-1], [width // 2, 0]])
    if label:
        columns = [column % width + 1 for column in columns or range(width)]
    return "".join(lines), {"columns": columns, "dtype": rng.choice(["f2", "f4", "f4", "f8", "i4"])}


@pytest.mark.parametrize("seed", range(90))
@pytest.mark.sweep(4)
def test_one_wrong_byte_is_seen(write, each_instruction_set, seed):
    content, options = damaged_table(random.Random(seed))
    path = write(content)

    def read():
        rows = []
        for item in TableReader(File(path), TableFormat.of(**options)).read(
            0, os.path.getsize(path)
        ):
            rows += [str(item.error)] if isinstance(item, Failure) else map(bytes, item.data)
        return rows

    results = each_instruction_set(read)
    assert sum(type(row) is bytes for row in results["scalar"]) > 1100
    assert results == dict.fromkeys(results, results["scalar"])
