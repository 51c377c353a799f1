"""`to_jax`: elements as `jax.Array`s."""

from __future__ import annotations

from contextlib import suppress
from functools import cache, partial
from typing import Any

import numpy as np

from headrace._core import nests
from headrace._core.arrays import ALIGNMENT, WORTH_ALIGNING, Array, aligned
from headrace._core.errors import ArgumentError, ArgumentTypeError, MissingPackageError, SpecError
from headrace._core.packages import needing
from headrace._core.ragged import RaggedTensor
from headrace._core.sparse import SparseTensor
from headrace._core.tensors import are_tensors, on_host, stacked
from headrace._core.values import Optional
from headrace._ops.ranks.for_rank import with_same_shapes
from headrace._plan.handle import Handle, wrap
from headrace._plan.iterator import DatasetIterator
from headrace.bridges._fit import narrowed, ragged_refusal
from headrace.bridges._moving import OnDevices, indivisible

with needing("jax", "to_jax"):
    import jax
    import jax.experimental
    import jax.extend
    from jax.sharding import NamedSharding, PartitionSpec, Sharding
    from jaxlib import xla_client

# It was experimental in older versions.
_enable_x64 = (jax if hasattr(jax, "enable_x64") else jax.experimental).enable_x64

_only_on = cache(jax.sharding.SingleDeviceSharding)

_WIDEST = (
    ", JAX's widest by default. Scale it in a map, or "
    'set jax.config.update("jax_enable_x64", True)'
)


class JaxDataset(OnDevices):
    """What `to_jax` returns. Its docstring has the rules."""

    def __init__(self, dataset: Handle, sharding: Any) -> None:
        if jax.__version_info__ < (0, 6, 2):
            raise MissingPackageError(
                f"to_jax needs jax 0.6.2 or later, not {jax.__version__}: pip install -U jax",
                name="jax",
            )
        self._sharding = _checked(sharding)
        if not all(part.is_fully_addressable for part in nests.leaves(self._sharding)):
            dataset = wrap(with_same_shapes(dataset._node), (dataset,))
        super().__init__(dataset)

    def iterator(self, epoch: int | None = None) -> DatasetIterator:
        # JAX keeps these two settings for each thread.
        move = partial(self._move, jax.config.jax_enable_x64, jax.config.jax_default_device)
        return self._moved(move, epoch)

    def _move(self, x64: bool, device: Any, element: Any) -> Any:
        with _enable_x64(x64), jax.default_device(device):
            return _put(element, self._sharding, "")


def _checked(sharding: Any) -> Any:
    if isinstance(sharding, dict):
        return {key: _checked(part) for key, part in sharding.items()}
    if isinstance(sharding, tuple | list):
        return tuple(map(_checked, sharding))
    if isinstance(sharding, jax.Device):
        return jax.sharding.SingleDeviceSharding(sharding)
    if sharding is None or isinstance(sharding, Sharding):
        return sharding
    raise ArgumentTypeError(
        "sharding must be a jax Sharding such as NamedSharding(mesh, spec), a device, None, or a "
        f"tuple or dict of those, not {type(sharding).__name__}"
    )


def _put(value: Any, sharding: Any, path: str) -> Any:
    if isinstance(value, Optional):
        value = value.get_value() if value.has_value() else None
    if value is None:
        return None
    nested = isinstance(sharding, tuple | dict)
    if nested and not (nests.is_nest(value) and nests.mirrors(sharding, value)):
        raise ArgumentError(
            f"sharding does not mirror {nests.field_name(path)}: it has the parts "
            f"{list(nests.keys_of(sharding))}, and the data {list(nests.keys_of(value)) or 'none'}"
        )
    if nests.is_nest(value):
        parts = [
            _put(value[key], sharding[key] if nested else sharding, at)
            for key, at in nests.paths_of(value, path)
        ]
        return nests.rebuild(value, parts)
    if are_tensors(value, jax.Array):
        value = stacked(value, jax.Array, jax.numpy.stack, path)
    elif not isinstance(value, np.ndarray | jax.Array):
        value = on_host(value, path)
    if isinstance(value, np.ndarray | np.generic) and _is_held(value.dtype):
        return _put_dense(host_array(np.asarray(value), path), sharding, path)
    if isinstance(value, SparseTensor) and _is_held(value.dtype):
        return _put_sparse(value, sharding, path)
    if isinstance(value, RaggedTensor) and _is_held(value.dtype):
        raise ragged_refusal(path, "JAX")
    if isinstance(value, jax.Array):
        return _put_dense(value, sharding, path)
    return value


@cache
def _is_held(dtype: np.dtype[Any]) -> bool:
    if dtype.kind == "m" or dtype.type in (np.longdouble, np.clongdouble):
        return False
    return dtype.kind == "b" or bool(jax.dtypes.issubdtype(dtype, np.number))


def host_array(array: Array, path: str) -> Array:
    """In the dtype that JAX would give it, and ready to be put on a device."""
    native = array.dtype if array.dtype.isnative else array.dtype.newbyteorder()
    array = narrowed(array, jax.dtypes.canonicalize_dtype(native), path, _WIDEST)
    # On the CPU, JAX takes over aligned memory. Its own copy of any other costs more than this.
    worth_copying = array.nbytes >= WORTH_ALIGNING and array.ctypes.data % ALIGNMENT
    if not worth_copying or jax.default_backend() != "cpu":
        return array
    copy = aligned(array.shape, array.dtype)
    copy[...] = array
    return copy


def _put_dense(array: Any, sharding: Any, path: str) -> Any:
    if sharding is None:
        return _put_uncommitted(array)
    try:
        if sharding.is_fully_addressable:  # This has half the overhead of `device_put`.
            return jax.make_array_from_callback(array.shape, sharding, array.__getitem__)
        return jax.make_array_from_process_local_data(sharding, array)
    except (ValueError, IndexError) as error:
        raise _misfit(array.shape, sharding, path) from error


def _put_uncommitted(array: Any) -> Any:
    """`jax.device_put`, whose Python takes ten times as long as the call that it ends in."""
    # A transfer guard lets only `device_put` pass as explicit.
    if type(array) is np.ndarray and not jax.config.jax_transfer_guard_host_to_device:
        # That call is private to JAX, so a later version may lack it or take other arguments.
        with suppress(Exception):
            device = jax.extend.backend.get_default_device()
            sharding, aval = _only_on(device), jax.core.ShapedArray(array.shape, array.dtype)
            return xla_client.batched_device_put(aval, sharding, [array], [device], committed=False)
    return jax.device_put(array)


def _misfit(shape: tuple[int, ...], sharding: Any, path: str) -> SpecError:
    if shape and (count := _local_slices(sharding, len(shape))) and shape[0] % count:
        return indivisible(path, shape[0], count, "devices")
    advice = "sharding may be a nest, with one for each field"
    return SpecError(
        f"{nests.field_name(path)}, of shape {shape}, does not fit {sharding}. "
        + (advice if path else "Call batch() before to_jax(), or give a sharding that fits")
    )


def _local_slices(sharding: Any, rank: int) -> int:
    """Into how many slices this process's devices cut the leading axis. 0 if `rank` is wrong."""
    try:
        cuts = sharding.addressable_devices_indices_map((sharding.num_devices,) * rank)
    except (ValueError, IndexError):
        return 0
    return len({index[0].start for index in cuts.values()})


def _put_sparse(sparse: SparseTensor, sharding: Any, path: str) -> Any:
    """Whole on each device, since rows differ in how many values they hold."""
    from jax.experimental.sparse import BCOO

    if sharding is not None and not sharding.is_fully_addressable:
        raise SpecError(
            f"{nests.field_name(path)} is sparse, so it cannot span processes. "
            "Make it dense in a map, or give it a sharding of this process's devices"
        )
    if isinstance(sharding, NamedSharding):
        sharding = sharding.update(spec=PartitionSpec())
    parts = host_array(sparse.values, path), host_array(sparse.indices, f"{path}.indices")
    return BCOO(jax.device_put(parts, sharding), shape=sparse.shape)
