"""The API of pycarbon 0.1.0, with no JVM or Spark.

Put `headrace.compat.` before `pycarbon` in each import. The readers and loaders are those of
`headrace.compat.petastorm` over CarbonData, with blocklets for row groups.

**As in pycarbon, and unlike petastorm:**

- Fields come sorted by name, except in a `Unischema` that you make.
- A regex in `schema_fields` need only match the start of a name, except within an `NGram`.
- `make_carbon_reader` on a table with no `Unischema` raises `RuntimeError`, as does a second pass
  over a TensorFlow dataset without `reset()`. In a graph, the latter is an `OpError`.
- `cache_type="memory-cache"` keeps all rows until `cleanup()` or `stop()`, whatever
  `cache_size_limit` says, and gives each epoch its own copy.

**Unlike pycarbon:**

- `cur_shard` and `shard_count` work. Fewer blocklets than shards raise `NoDataAvailableError`.
- `blocklet_selector` works, and raises `ValueError` if it needs an index that is not stored.
- The pools `"process"` and `"dummy"`, an NGram in `make_dataset`, and structs in batches work.
- `schema_fields` that match nothing raise `ValueError`.
- `make_data_loader` counts rows in `batch_size`, also over a batch reader.
- `cache_properties` takes any of its five keys, and no others.
- Readers take `seed`, and have `state_dict` and `load_state_dict`.

**Stores.** `key`, `secret`, `endpoint`, `proxy` and `proxy_port` become the storage options of an
S3 URL, and never appear in messages. `s3a://` needs the first three, and an endpoint with no scheme
uses HTTPS. Only those five settings of an `obs_client` are used. Other URLs go through fsspec.

**Not provided:**

- For `materialize_dataset_carbon`, use `hr.write_dataset(..., format="carbon")`.
- For a ModelArts `.manifest`, name the table's folder, or give `hr.CarbonDataset` the files.
- For the Java wrappers in `pycarbon.sdk`, use `hr.write_carbon`, `hr.read_carbon` and
  `hr.CarbonDataset`. `skip` and `take` replace pagination, and `element_spec` the schema reader.
- For the private TensorFlow type helpers, use `schema_to_tf_dtypes`, and `sanitize` and `tf_dtype`
  from `headrace.bridges.tensorflow`.
"""

# ruff: noqa: F403
from headrace.compat.pycarbon.core.carbon_dataset_metadata import *
from headrace.compat.pycarbon.core.carbon_reader import *
from headrace.compat.pycarbon.core.carbon_tf_utils import *
from headrace.compat.pycarbon.integration.pytorch import *
from headrace.compat.pycarbon.reader import *

# Each submodule lists its own names. The submodules themselves are left out.
__all__ = sorted(name for name, value in vars().items() if callable(value))
