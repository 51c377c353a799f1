import carbon_frames
import pyarrow as pa
import pytest

import headrace as hr


@pytest.fixture(scope="session")
def url(tmp_path_factory):
    return carbon_frames.write(tmp_path_factory.mktemp("carbon") / "frames")


@pytest.fixture(scope="session")
def plain(tmp_path_factory):
    """Ten rows with no Unischema, whose columns are not in the order of their names."""
    folder = tmp_path_factory.mktemp("carbon") / "plain"
    columns = {
        "text": [f"é{n}" for n in range(10)],
        "id": pa.array(range(10), pa.int32()),
        "id2": [n / 2 for n in range(10)],
        "pair": [[n, -n] for n in range(10)],
    }
    hr.write_carbon(folder, pa.table(columns))
    return folder.as_uri()
