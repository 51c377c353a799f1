import pytest

import headrace as hr
from headrace._core.settings import tuned


@pytest.fixture
def write(tmp_path):
    def write(content, name="t.csv"):
        path = tmp_path / name
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return str(path)

    return write


@pytest.fixture
def outcomes():
    """Each row as a tuple of Python values, and each error as its message without the folder."""

    def outcomes(dataset, **settings):
        found = []
        with tuned(**settings), iter(dataset) as rows:
            while True:
                try:
                    row = next(rows)
                except StopIteration:
                    return found
                except hr.FormatError as error:
                    found.append(str(error).partition(":")[2])
                else:
                    found.append(tuple(v if type(v) is bytes else v.item() for v in row.values()))

    return outcomes


@pytest.fixture
def read(write):
    """The whole of a text as one batch."""

    def read(content, **options):
        return hr.CsvDataset(write(content), **options).batch(1 << 30).get_single_element()

    return read
