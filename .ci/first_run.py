"""What a new user does first, run by installs.py in an empty folder. An argument names an extra."""

import os
import re
import runpy
import subprocess
import sys
import threading
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from importlib import import_module
from pathlib import Path

import numpy as np
from PIL import Image

import headrace as hr

ROOT = Path(__file__).resolve().parents[1]
TABLE = "spectra/flat/0.txt"


def command(*arguments):
    program = Path(sys.prefix, "bin/headrace")
    return subprocess.run([program, *arguments], check=True, stdout=subprocess.PIPE).stdout


def assert_is_the_table(found, dtype=np.float32):
    np.testing.assert_array_equal(found, np.loadtxt(TABLE, dtype), strict=True)


def main_job():
    package = Path(hr.__file__).parent
    assert package.is_relative_to(sys.prefix), package
    assert (package / "py.typed").is_file()
    for binding in ROOT.glob("native/*/bind.cpp"):
        import_module(f"headrace._kernel.{binding.parent.name}")
        assert (package / "_kernel" / f"{binding.parent.name}.pyi").is_file(), binding

    for example in re.findall(r"```python\n(.*?)```", (ROOT / "README.md").read_text(), re.DOTALL):
        exec(example, {})
    assert_is_the_table(hr.read_table(TABLE))
    assert b"hr.table_dataset_from_directory(" in command("inspect", "spectra")
    command("convert", TABLE, "table.npy")
    assert_is_the_table(np.load("table.npy"), np.float64)
    command("convert", TABLE, "table.parquet")
    assert re.search(rb"rows +500\n", command("stats", "table.parquet"))


def images():
    Path("plain/grey").mkdir(parents=True)
    Image.new("RGB", (50, 40), (90, 90, 90)).save("plain/grey/0.jpg")
    ((image, _),) = hr.ImageFolderDataset("plain").decode_images(0, size=(8, 8))
    np.testing.assert_array_equal(image, np.full((8, 8, 3), 90, np.uint8), strict=True)


def libjpeg():
    assert b"by libjpeg-turbo" in command("--version")


def no_jpeg():
    assert b"by Pillow" in command("--version")


def http():
    with ThreadingHTTPServer(("127.0.0.1", 0), SimpleHTTPRequestHandler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        assert_is_the_table(hr.read_table(f"http://127.0.0.1:{server.server_port}/{TABLE}"))
        server.shutdown()


def s3():
    import s3fs

    options = {"key": "dummy-key", "secret": "dummy-secret"}
    options["endpoint_url"] = os.environ["AWS_ENDPOINT_URL"]
    store = s3fs.S3FileSystem(**options)
    store.mkdir("bucket")
    store.put(TABLE, "bucket/table.txt")
    assert_is_the_table(hr.read_table("s3://bucket/table.txt", storage_options=options))


def gcs():
    """Only the class: an instance would look for Google's credentials on the network."""
    import fsspec

    assert fsspec.get_filesystem_class("gs").__module__.startswith("gcsfs.")


def pandas():
    from headrace.compat.petastorm import TransformSpec, make_batch_reader

    url = Path("table.parquet").resolve().as_uri()
    with make_batch_reader(url, transform_spec=TransformSpec(lambda df: df.head(7))) as reader:
        assert [len(batch[0]) for batch in reader] == [7]


def plot():
    command("plot", TABLE, "table.png")
    assert Path("table.png").read_bytes().startswith(b"\x89PNG")


def ray():
    with runpy.run_path(ROOT / "examples/local_ray.py")["local_ray"](cpus=1):
        spread = hr.TableDataset(TABLE).map(lambda row: {"x": row}).to_ray(partitions=1)
        assert_is_the_table(next(iter(hr.Dataset.from_ray(spread).batch(500)))["x"])


if __name__ == "__main__":
    main_job()
    images()
    for extra in sys.argv[1:]:
        for job in (
            [http, s3, gcs, pandas, plot]
            if extra == "all"
            else [globals()[extra.replace("-", "_")]]
        ):
            job()
