"""pycarbon's API, with no JVM. Put `headrace.compat.` before `pycarbon` in each import."""

# ruff: noqa: F403
from headrace.compat.pycarbon.core.carbon_dataset_metadata import *
from headrace.compat.pycarbon.core.carbon_reader import *
from headrace.compat.pycarbon.core.carbon_tf_utils import *
from headrace.compat.pycarbon.integration.pytorch import *
from headrace.compat.pycarbon.reader import *

# Each submodule lists its own names. The submodules themselves are left out.
__all__ = sorted(name for name, value in vars().items() if callable(value))
