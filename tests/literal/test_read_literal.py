import random
import tracemalloc

import numpy as np
import pytest
from compressors import COMPRESSORS
from hypothesis import example, given
from hypothesis import strategies as st

import headrace as hr
from headrace._core.settings import tuned

NAN = np.nan
CLEAN = "f32[2,3]{1,0}\n(0, 0): 1.5\n(1, 2): -inf\n(1, 0): 0x1.8p3\n"
ARRAY = np.array([[1.5, NAN, NAN], [12, NAN, -np.inf]], np.float32)


def same(found, expected):
    np.testing.assert_array_equal(found, expected, strict=True)


@pytest.mark.parametrize("block_bytes", [1, 7, 1 << 20])
@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        CLEAN.rstrip(),
        CLEAN.upper(),
        CLEAN.replace(" ", ""),
        CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        "\ufeff" + CLEAN,
        "\ufeff\r\n \n" + CLEAN.replace("\n", "\n\n \t\n"),
        "".join(f" {c}\t" if c in "[]{}(),:\n" else c for c in CLEAN),
        CLEAN.replace("{1,0}", ""),
        CLEAN.replace("{1,0}", "{0,1}"),
        CLEAN.replace("{1,0}", "{1,0:T(8,128)S(1)}"),
        CLEAN.replace("[2", "[<=2"),
        CLEAN.replace("(1, 2)", "(+1, 002)"),
    ],
)
def test_spellings_of_one_literal(read, text, block_bytes):
    with tuned(block_bytes=block_bytes):
        same(read(text), ARRAY)


@pytest.mark.parametrize("suffix", COMPRESSORS)
def test_compressed(tmp_path, suffix):
    path = tmp_path / f"a.txt{suffix}"
    path.write_bytes(COMPRESSORS[suffix](CLEAN.encode()))
    same(hr.read_literal(path), ARRAY)
    same(hr.read_literal(path.rename(tmp_path / "bare"), compression_type=suffix[1:]), ARRAY)
    path.write_bytes(COMPRESSORS[suffix](CLEAN.encode())[:-3])
    with pytest.raises(hr.FormatError, match="cut short"):
        hr.read_literal(path)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("f32[]\n(): 2.5", np.float32(2.5)),
        ("f64[]{}", np.float64(NAN)),
        ("s8[2,0,3]", np.empty((2, 0, 3), np.int8)),
        ("pred[4]\n(0): true\n(1): False\n(2): 1\n(3): 0", np.array([True, False, True, False])),
        ("c64[2]\n(0): ( 1.5 , -0x2 )", np.array([1.5 - 2j, complex(NAN, NAN)], np.complex64)),
        ("u64[1]\n(0): 18446744073709551615", np.array([2**64 - 1], np.uint64)),
        ("s64[2]\n(0): -9223372036854775808\n(1): 1e3", np.array([-(2**63), 1000])),
        # Through a double, these would land on a midpoint and then go down.
        ("f32[]\n(): 16777217.0000000001", np.float32(16777218)),
        ("f32[]\n(): 0x1.00000100000000000000001p0", np.float32(1 + 2**-23)),
        ("f16[2]\n(0): 0x1p-25\n(1): 0x1.01p-25", np.array([0, 2**-24], np.float16)),
    ],
)
def test_values(read, text, expected):
    same(read(text), expected)


DIGITS = st.text("0123456789abcdefF8000", max_size=20)


@given(DIGITS.filter(bool), DIGITS, st.integers(-1160, 1030))
@example("1", "fffffffffffff8", 1023)
@example("1", "8", -1074)
@example("1", "", -1075)
def test_hexadecimal_floats_are_pythons(read, whole, fraction, power):
    text = f"-0x{whole}.{fraction}p{power}"
    try:
        expected = float.fromhex(text)
    except OverflowError:
        with pytest.raises(hr.FormatError, match="within the range of f64"):
            read(f"f64[]\n(): {text}")
    else:
        assert read(f"f64[]\n(): {text}").item().hex() == expected.hex()


@pytest.mark.parametrize("threads", [1, 4])
def test_the_last_of_a_repeated_cell_wins(read, threads):
    places = np.random.default_rng(0).integers(0, (200, 300), (100_000, 2)).tolist()
    expected = np.full((200, 300), -1, np.int32)
    for value, (row, column) in enumerate(places):
        expected[row, column] = value
    text = "".join(f"({row}, {column}): {value}\n" for value, (row, column) in enumerate(places))
    with tuned(block_bytes=5000, threads=threads):
        same(read("s32[200,300]\n" + text, fill_value=-1), expected)


def test_cells_that_are_not_listed(read):
    with pytest.raises(hr.FormatError, match=r"a.txt:1: the cell \(0, 1\) and 1 more .*fill_value"):
        read("s32[2,2]\n(0, 0): 1\n(0, 0): 1\n(1, 1): 1\n(1, 1): 1")
    with pytest.raises(hr.FormatError, match=r"the cell \(\) is not listed"):
        read("pred[]")
    same(read(CLEAN, fill_value=0), np.where(np.isnan(ARRAY), 0, ARRAY))
    same(read("f32[2]\n(0): nan", fill_value=np.float32(3)), np.array([NAN, 3], np.float32))
    same(read("pred[2]\n(0): false", fill_value=True), np.array([False, True]))
    assert read("bf16[2]\n(0): 1", fill_value=0.5).tolist() == [1, 0.5]
    large = read("u8[3000000]\n(2999998): 1", fill_value=7)
    assert np.flatnonzero(large != 7).tolist() == [2999998]


@pytest.mark.parametrize(
    ("name", "value"),
    [("u8", 256), ("u8", -1), ("s32", 1.5), ("s32", NAN), ("pred", 2), ("f16", 1e6), ("f32", 1j)],
)
def test_a_fill_value_must_fit(read, name, value):
    with pytest.raises(hr.ArgumentError, match=f"fill_value=.*{name}"):
        read(f"{name}[1]", fill_value=value)


@pytest.mark.parametrize(
    ("name", "line", "message"),
    [
        ("f32", "0, 0): 1", r"'\(' to start"),
        ("f32", "(0, 0: 1", r"'\)' after"),
        ("c64", "(0, 0: (1, 2)", r"'\)' after"),
        ("f32", "(0, 0) 1", "':' after"),
        ("f32", "(0, 1.0): 1", "an integer .* dimension 1, and found '1.0'"),
        ("f32", "(, 1): 1", "an integer .* found nothing"),
        ("f32", "(0): 1", "2 coordinates"),
        ("f32", "(0 0): 1", "2 coordinates"),
        ("f32", "(0, 0, 0): 1", "2 coordinates"),
        ("f32", "(0, 3): 1", "a coordinate from 0 to 2 in dimension 1"),
        ("f32", "(-1, 0): 1", "a coordinate from 0 to 1 in dimension 0"),
        ("f32", f"({2**64}, 0): 1", "a coordinate from 0 to 1"),
        ("f32", "(0, 0):", "a value of f32.* nothing"),
        ("f32", "(0, 0): 1,5", "a value of f32.* '1,5'"),
        ("f32", "(0, 0): 1 (0, 1): 2", "a value of f32"),
        ("f32", "(0, 0): 0x", "a value of f32"),
        ("f32", "(0, 0): 0x1p", "a value of f32"),
        ("f32", "(0, 0): nan(0x", "a value of f32"),
        ("f32", "(0, 0): nan(0x0)", "a value of f32"),
        ("f32", "(0, 0): nan(0x800000)", "a value of f32"),
        ("f32", "(0, 0): 1e39", "a value within the range of f32"),
        ("u8", "(0, 0): 256", "a value of u8, an integer from 0 to 255"),
        ("s8", "(0, 0): 1.5", "a value of s8, an integer from -128 to 127"),
        ("pred", "(0, 0): truer", "a value of pred, such as true"),
        ("c64", "(0, 0): (1, 2, 3)", r"a value of c64, such as \(1.5, -2\)"),
    ],
)
def test_bad_cells(read, name, line, message):
    good = f"(1, 1): {'(1, 1)' if name == 'c64' else 1}\n"
    for around in (0, 50):
        with pytest.raises(hr.FormatError, match=f"a.txt:{around + 2}: expected {message}"):
            read(f"{name}[2,3]\n{good * around}{line}\n{good * around}")


@pytest.mark.parametrize("end", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize("block_bytes", [1, 100, 1 << 20])
def test_the_first_bad_line_is_named_however_the_file_is_cut(read, end, block_bytes):
    lines = ["", "f32[100000]", *["(1): 2", ""] * 100, "bad", *["(1): 2", "worse"] * 100]
    with tuned(block_bytes=block_bytes, threads=3), pytest.raises(hr.FormatError, match=":203: "):
        read(end.join(lines))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "empty"),
        ("(0): 1", "a shape such as"),
        ("(f32[2], s32[])", "tuple"),
        ("f8e5m2[2]", "one of the types pred, .*'f8e5m2'"),
        ("f32[-1]", "size of a dimension"),
        ("f32[2,]", "size of a dimension"),
        ("f32[2,3]{0,0}", "layout"),
        (f"f32[{'1,' * 64}1]", "at most 64"),
        (f"f32[0,{2**62}]", "larger than any array"),
        (CLEAN.encode("utf-16"), "UTF-16"),
    ],
)
def test_bad_shapes(read, text, message):
    with pytest.raises(hr.FormatError, match=f"a.txt:1: .*{message}"):
        read(text)


def test_limits(read):
    tracemalloc.start()
    try:
        with pytest.raises(hr.FormatError, match=r"a.txt:1: .*4,000,000,000 bytes.*max_bytes"):
            read("f32[1000,1000,1000]")
        assert tracemalloc.get_traced_memory()[1] < 10 << 20
    finally:
        tracemalloc.stop()
    same(read(CLEAN, max_bytes=24), ARRAY)
    with pytest.raises(hr.FormatError, match="max_bytes"):
        read(CLEAN, max_bytes=23)
    with pytest.raises(hr.FormatError, match=r"a.txt:5: .*a line of over"):
        read(CLEAN + "(0, 0): 1" + " " * (3 << 20) + "2\n")


@pytest.mark.parametrize(
    ("name", "value"),
    [("f32", "-1.25e+01"), ("s16", "-120"), ("pred", "true"), ("c128", "(1.5, -2e3)")],
)
def test_a_damaged_line_reads_the_same_alone_and_among_others(read, name, value):
    """The kernel takes a quicker way through the middle of a text."""

    def outcome(text):
        try:
            return read(f"{name}[20,30]\n{text}", fill_value=0).tobytes()
        except hr.FormatError as error:
            return str(error).partition(": expected")[2]

    chance, others = random.Random(0), f"(0, 0): {value}\n"
    for _ in range(300):
        line = list(f"(12, 25): {value}")
        for _ in range(chance.randint(1, 2)):
            at = chance.randrange(len(line))
            line[at : at + chance.randint(0, 1)] = chance.choice(["", *"(),: .-+e09x\r\0é"])
        line = "".join(line)
        alone = outcome(f"{others}{line}\n{others}")
        assert outcome(f"{others * 20}{line}\n{others * 20}") == alone, line
