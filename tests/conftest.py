import gc
import os
from collections import Counter
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

from headrace._lazy import load_all

pytest.register_assert_rewrite("tensorflow_parity.libraries")

# Some libraries look for a cloud metadata service or an accelerator unless told not to.
os.environ.update(
    NO_GCE_CHECK="true",
    AWS_EC2_METADATA_DISABLED="true",
    TPU_SKIP_MDS_QUERY="1",
    RAY_USAGE_STATS_ENABLED="0",
    HF_DATASETS_OFFLINE="1",
    TF_CPP_MIN_LOG_LEVEL="2",
)
# An S3 client that a test forgets to point at its own server must still stay on this machine.
os.environ["AWS_ENDPOINT_URL"] = "http://127.0.0.1:0"
os.environ.setdefault("JAX_PLATFORMS", "cpu")
os.environ["XLA_FLAGS"] = "--xla_force_host_platform_device_count=4"

settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    suppress_health_check=[HealthCheck.function_scoped_fixture, HealthCheck.too_slow],
)
settings.load_profile("seeded")

# The frameworks make millions of objects that live for good, and each full collection visits all.
gc.disable()


def pytest_collection_finish():
    load_all()  # Or a test that counts bytes or memory would count those of an import.
    gc.freeze()
    gc.enable()


def pytest_addoption(parser):
    parser.addoption("--thin-sweeps", action="store_true", help="run only some cases of each test")
    parser.addoption("--no-frameworks", action="store_true", help="skip a test that needs one")


@pytest.hookimpl(wrapper=True)
def pytest_runtest_call(item):
    try:
        return (yield)
    except ModuleNotFoundError as error:
        framework = error.name in ("torch", "tensorflow", "keras", "jax", "transformers", "ray")
        if framework and item.config.getoption("--no-frameworks"):
            pytest.skip(f"it needs {error.name}")
        raise


def pytest_collection_modifyitems(config, items):
    seen = Counter()

    def wanted(item):
        if item.get_closest_marker("slow"):
            return True
        seen[item.function] += 1
        mark = item.get_closest_marker("sweep")
        return seen[item.function] % (mark.args[0] if mark else 4) == 1

    if config.getoption("--thin-sweeps"):
        items[:] = filter(wanted, items)


@pytest.fixture(scope="session", autouse=True)
def _cache_folder(tmp_path_factory):
    os.environ["HEADRACE_CACHE"] = str(tmp_path_factory.mktemp("cache"))


@pytest.fixture(scope="session")
def shared():
    """Other people's files, which are never copied into the project."""
    folder = Path(__file__).parents[2] / "shared"
    if not (folder / "fixtures").is_dir():
        pytest.skip("needs the folder ../shared, with real files that we may not copy")
    return folder
