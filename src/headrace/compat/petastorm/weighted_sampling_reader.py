"""Drawing from several readers."""

from headrace.compat._reader.weighted import WeightedSamplingReader

__all__ = ["WeightedSamplingReader"]
