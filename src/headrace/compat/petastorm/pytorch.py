"""A reader's rows in batches of PyTorch's tensors."""

from headrace.compat._torch import BatchedDataLoader as BatchedDataLoader
from headrace.compat._torch import DataLoader as DataLoader
from headrace.compat._torch import InMemBatchedDataLoader as InMemBatchedDataLoader
from headrace.compat._torch import decimal_friendly_collate as decimal_friendly_collate
