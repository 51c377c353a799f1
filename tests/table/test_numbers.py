"""Every way to parse, against exact arithmetic."""

import random
from decimal import Decimal
from fractions import Fraction

import ml_dtypes
import numpy as np
import pytest

import headrace as hr
from headrace._core.blocks import Failure
from headrace._formats.table.reader import TableFormat
from headrace._storage.files import File

FLOATS = [np.float16, ml_dtypes.bfloat16, np.float32, np.float64]
INTEGERS = [np.dtype(f"{kind}{size}") for kind in "iu" for size in (1, 2, 4, 8)]


def rounded(text, dtype):
    """The bits of the nearest value, ties to even. None on overflow."""
    info = ml_dtypes.finfo(dtype)
    value = abs(Fraction(text))
    binade = value.numerator.bit_length() - value.denominator.bit_length()
    binade = max(binade - (value < Fraction(2) ** binade), info.minexp) if value else info.minexp
    units = round(value / Fraction(2) ** (binade - info.nmant))
    bits = ((binade - info.minexp) << info.nmant) + units
    if bits >= ((1 << info.nexp) - 1) << info.nmant:
        return None
    return bits | text.startswith("-") << (info.bits - 1)


def whole(text, dtype):
    value = Fraction(text)
    fits = value.denominator == 1 and np.iinfo(dtype).min <= value <= np.iinfo(dtype).max
    return int(value) % (1 << 8 * dtype.itemsize) if fits else None


@pytest.fixture
def check(write, each_instruction_set):
    def check(texts, dtype, expect):
        # Vectors are as wide as the longest cell near by, so like lengths must come together.
        texts = sorted(texts, key=len)
        path = write(
            "# The first bytes of a text always take the slow path.\n0\n" + "\n".join(texts)
        )
        expected = [(text, expect(text, dtype)) for text in texts]

        def read():
            format = TableFormat.of(dtype=dtype, delimiter=r"\s+", comments="# ", header=False)
            bits = []
            for item in format.open(File(path)).stream(1 << 20):
                failed = isinstance(item, Failure)
                bits += (
                    [None] if failed else item.data.view(f"u{item.data.itemsize}")[:, 0].tolist()
                )
            return list(zip(texts, bits[1:], strict=True))

        for name, found in each_instruction_set(read).items():
            assert [(f, e) for f, e in zip(found, expected, strict=True) if f != e] == [], name

    return check


def any_number(rng, most_exponent):
    def digits():
        return "".join(rng.choices("0000123456789", k=rng.choice([0, 1, 1, 2, 3, 4, 7, 8, 12, 17])))

    before, after = digits(), digits()
    text = f"{before}.{after}" if rng.random() < 0.8 else before
    text = rng.choice(["", "", "-", "+"]) + (text if text.strip(".") else "0")
    if rng.random() < 0.5:
        spec = rng.choice(["+03d", "+03d", "d", "+04d"])
        text += f"{rng.choice('eE')}{rng.randint(-most_exponent, most_exponent):{spec}}"
    return text


@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.sweep(2)
def test_floats_of_any_form(check, dtype):
    rng = random.Random(0)
    most = int(ml_dtypes.finfo(dtype).maxexp * 0.302) + 12
    check([any_number(rng, rng.choice([2, most])) for _ in range(6000)], dtype, rounded)


@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.sweep(3)
def test_floats_beside_midpoints(check, dtype):
    rng = random.Random(1)
    info = ml_dtypes.finfo(dtype)
    least, most, full = info.minexp, info.maxexp - 1, 1 << info.nmant
    places = [(least, 0), (least, 1), (least, full - 1), (least, full), (most, 2 * full - 1)]
    for _ in range(400):
        binade = rng.choice([rng.randint(least, most), rng.randint(-8, min(most, 60))])
        places.append((binade, rng.randrange(full, 2 * full)))
    texts = []
    for binade, units in places:
        power = binade - info.nmant - 1
        digits = (2 * units + 1) * (2**power if power >= 0 else 5**-power)
        texts.append(f"{digits}e{min(power, 0)}")
        for kept in (5, 9, 11, 16, 17, 19, 24, len(str(digits)) + 30):
            cut = int(str(digits).ljust(kept, "0")[:kept])
            exponent = min(power, 0) + len(str(digits)) - kept
            for near in (cut - 1, cut, cut + 1):
                mantissa, _, scale = f"{Decimal(f'{near}e{exponent}'):e}".partition("e")
                texts.append(f"{mantissa}e{int(scale):+03d}")
    check(texts, dtype, rounded)


@pytest.mark.parametrize("spec", ["%r", "%.18e", "%16.8e", "%.4f", "%g"])
def test_printed_doubles_read_as_python_reads_them(write, each_instruction_set, spec):
    rng = np.random.default_rng(2)
    values = rng.standard_normal((800, 7)) * 10.0 ** rng.integers(-9, 9, (800, 7))
    cells = [[spec % value for value in row] for row in values.tolist()]
    path = write("\n".join(map(",".join, cells)))
    for table in each_instruction_set(lambda: hr.read_table(path, dtype=np.float64)).values():
        assert table.tolist() == [list(map(float, row)) for row in cells]


@pytest.mark.parametrize("dtype", INTEGERS)
@pytest.mark.sweep(3)
def test_integers(check, dtype):
    rng = random.Random(3)
    info = np.iinfo(dtype)
    values = [edge + step for edge in (info.min, 0, info.max, 2**64) for step in (-1, 0, 1)]
    values += [rng.randint(info.min, info.max) >> rng.randrange(info.bits) for _ in range(300)]
    texts = [form.format(v) for v in values for form in ("{}", "{:+025}", "{}.0", "{}0e-1", "{}.5")]
    check([*texts, "-0", *(any_number(rng, 20) for _ in range(300))], dtype, whole)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.sweep(2)
def test_only_numbers_are_numbers(check, dtype):
    rng = random.Random(4)
    texts = []
    for _ in range(4000):
        text = any_number(rng, 9)
        at = rng.randrange(len(text) + 1)
        texts.append(text[:at] + rng.choice("-+..ex/:,\x01µ") + text[at + rng.randrange(2) :])

    def expect(text, dtype):
        try:
            size = abs(float(text))
        except ValueError:
            return None
        if size in (0, np.inf):
            # Its exponent may be far too large for a Fraction.
            return None if size else rounded(str(float(text)), dtype)
        return rounded(text, dtype)

    check([*texts, *[".", "-", "-.", "e+01", ".e+01", "-e+01", "1e", "1e+"] * 40], dtype, expect)


def test_exponents_of_any_size(write):
    path = write(f"1e-{'9' * 30} 0e{'9' * 30} 0.{'0' * 5000}1e5001 1{'0' * 5000}e-5000")
    assert hr.read_table(path).tolist() == [[0, 0, 1, 1]]


@pytest.mark.parametrize(
    ("text", "dtype", "says"),
    [
        ("1.5", np.int32, "whole number.*float"),
        ("nan", np.int64, "whole number"),
        ("256", np.uint8, "overflow of uint8"),
        ("65520", np.float16, "overflow of float16"),
        ("1e309", np.float64, "overflow of float64"),
    ],
)
def test_says_why_a_number_does_not_fit(write, text, dtype, says):
    with pytest.raises(hr.FormatError, match=f":2: field 1 .*{says}"):
        hr.read_table(write(f"1\n{text}\n"), dtype=dtype)


def test_a_value_that_only_rounds_to_a_missing_one_is_kept(write, each_instruction_set):
    path = write("-999 -999.00001 -9.99e+02 1\n" * 50)
    for table in each_instruction_set(lambda: hr.read_table(path, na_values=-999)).values():
        np.testing.assert_array_equal(table, [[np.nan, -999, np.nan, 1]] * 50)
