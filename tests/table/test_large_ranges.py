"""A large local file is read in splits of several blocks, which the kernel reads in pieces."""

import numpy as np
import pytest

import headrace as hr
from headrace._core.settings import tuned

ROWS = 400_000


@pytest.mark.parametrize("end", ["\n", "\r\n", "\r"])
def test_odd_lines_anywhere_lose_no_row(tmp_path, end):
    lines = [f"{n}  {n % 977}.25  {'0' * (n % 13)}7" for n in range(ROWS)]
    lines[0] += " " * 300  # The room for the rows is guessed from this one.
    lines[50_000] += " " * 400_000
    lines[150_000] = "1 2 x"
    lines[250_000] += f"{end}# a comment{end}"
    (path := tmp_path / "large.txt").write_bytes(end.join(lines).encode())
    n = np.delete(np.arange(ROWS), 150_000)
    expected = np.column_stack([n, n % 977 + 0.25, np.full(len(n), 7)])

    rows = hr.TableDataset(path)
    with tuned(threads=1):
        with pytest.raises(hr.FormatError, match=r"large\.txt:150001"):
            list(rows.batch(ROWS))
        with iter(batches := rows.ignore_errors().batch(110_000)) as first:
            found, state = [next(first), next(first)], first.state_dict()
    with iter(batches) as second:
        second.load_state_dict(state)
        np.testing.assert_array_equal(np.concatenate([*found, *second]), expected)
