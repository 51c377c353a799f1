import fsspec
import pytest


@pytest.fixture(params=["local", "remote"])
def put(request, tmp_path):
    """Writes a file to a local folder or to a store in memory, and gives its path."""
    top = str(tmp_path) if request.param == "local" else f"memory://{tmp_path.name}"

    def write(name, data):
        with fsspec.open(f"{top}/{name}", "wb") as file:
            file.write(data)
        return f"{top}/{name}"

    yield write
    if request.param == "remote":
        fsspec.filesystem("memory").rm(top, recursive=True)
