import sys
import warnings

import pytest


@pytest.fixture(scope="session", autouse=True)
def ray():
    from examples.local_ray import local_ray

    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # Ray leaves files open, and has news for its users.
        with local_ray(cpus=2):
            yield sys.modules["ray"]


@pytest.fixture
def tasks_of():
    """The read tasks of what `to_ray` made. Run here, hundreds of plans take only seconds."""
    return lambda made: made._logical_plan.dag.datasource.get_read_tasks(1)
