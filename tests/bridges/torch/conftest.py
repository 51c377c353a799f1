import warnings

import pytest


@pytest.fixture(autouse=True)
def _more_workers_than_cores():
    warnings.filterwarnings("ignore", "This DataLoader will create")
    warnings.filterwarnings("ignore", "This process .* is multi-threaded")
