"""tf.data's options. A dataset keeps those that are set as a dict by dotted name."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import fields
from enum import Enum, IntEnum
from typing import Any, ClassVar, Self

from headrace._core.errors import ArgumentError, ArgumentTypeError
from headrace._dataset import lazy
from headrace._plan import checks
from headrace._plan.node import Node
from headrace._plan.walks import walk

AutoShardPolicy = IntEnum("AutoShardPolicy", "OFF AUTO FILE DATA HINT", start=-1)
AutotuneAlgorithm = Enum(
    "AutotuneAlgorithm", "DEFAULT HILL_CLIMB GRADIENT_DESCENT MAX_PARALLELISM STAGE_BASED", start=0
)
ExternalStatePolicy = Enum("ExternalStatePolicy", "WARN IGNORE FAIL", start=0)

SHARDING = "experimental_distribute.auto_shard_policy"
DEVICE = "prefetch_to_device"
_THREADS = "threading.private_threadpool_size"
_COUNT = checks.at_least(0)


class _Group:
    """It has only the attributes of `_checks`, so that a misspelt one is an error."""

    _checks: ClassVar[dict[str, Any]]
    """For each name a check, an enum or another group."""
    _aliases: ClassVar[dict[str, str]] = {}

    def __init__(self) -> None:
        for name, kind in self._checks.items():
            group = isinstance(kind, type) and issubclass(kind, _Group)
            vars(self)[name] = kind() if group else kind(0) if kind is AutoShardPolicy else None

    def __getattr__(self, name: str) -> Any:
        if name in self._aliases:
            return getattr(self, self._aliases[name])
        raise AttributeError(f"{type(self).__name__} has no option {name!r}")

    def __setattr__(self, name: str, value: Any) -> None:
        getattr(self, name)
        kind = self._checks[name := self._aliases.get(name, name)]
        if isinstance(kind, type) and issubclass(kind, _Group):
            value = kind._of(dict(kind._set_in(value)))
        elif isinstance(kind, type) and value is not None:
            members = vars(kind)["_member_map_"]
            value = members[checks.one_of(*members)(name, getattr(value, "name", value))]
        elif value is not None:
            value = kind(name, value)
        vars(self)[name] = value

    def __eq__(self, other: object) -> bool:
        return type(other) is type(self) and vars(other) == vars(self)

    def __repr__(self) -> str:
        return f"<{type(self).__name__} {dict(self._set_in(self))}>"

    @classmethod
    def _set_in(cls, given: Any) -> Iterator[tuple[str, Any]]:
        """`given` may be TensorFlow's object of the same name."""
        if type(given).__name__ != cls.__name__:
            raise ArgumentTypeError(f"{cls.__name__} is needed, not {type(given).__name__}")
        for name, kind in cls._checks.items():
            value = getattr(given, name, None)
            if value is not None and isinstance(kind, type) and issubclass(kind, _Group):
                yield from ((f"{name}.{inner}", part) for inner, part in kind._set_in(value))
            elif (value := getattr(value, "name", value)) is not None and value != "AUTO":
                yield name, value

    @classmethod
    def _of(cls, given: Mapping[str, Any]) -> Self:
        made = cls()
        for name, value in given.items():
            group, _, inner = name.rpartition(".")
            if name != DEVICE:
                setattr(getattr(made, group) if group else made, inner, value)
        return made


class AutotuneOptions(_Group):
    _checks: ClassVar = {"enabled": checks.flag, "autotune_algorithm": AutotuneAlgorithm} | (
        dict.fromkeys(
            ("cpu_budget", "ram_budget", "initial_parallelism", "min_parallelism"), _COUNT
        )
    )


class DistributeOptions(_Group):
    _checks: ClassVar = {"auto_shard_policy": AutoShardPolicy, "num_devices": _COUNT}


class OptimizationOptions(_Group):
    _checks: ClassVar = dict.fromkeys(
        (
            *("apply_default_optimizations", "filter_fusion", "filter_parallelization"),
            *("inject_prefetch", "map_and_batch_fusion", "map_and_filter_fusion", "map_fusion"),
            *("map_parallelization", "noop_elimination", "parallel_batch"),
            *("seq_interleave_prefetch", "shuffle_and_repeat_fusion"),
        ),
        checks.flag,
    )


class ServiceOptions(_Group):
    _checks: ClassVar = {"pinned": checks.flag}


class ThreadingOptions(_Group):
    """`private_threadpool_size` is the most threads that a stage uses, or 0 for one per core."""

    _checks: ClassVar = {"max_intra_op_parallelism": _COUNT, "private_threadpool_size": _COUNT}


class Options(_Group):
    """As `tf.data.Options`, for `with_options`.

    `deterministic=False` frees the order of each parallel `map` and `interleave` that does not set
    it itself and does not come before a `zip` or `shard`. Such a dataset cannot resume.
    `threading.private_threadpool_size` caps the threads of a stage. `to_tensorflow` passes on an
    `auto_shard_policy` of `DATA` or `OFF`, and `FILE` and `HINT` are refused: use `partition`. The
    other options tune tf.data's own runtime, and have no effect.

    >>> from headrace.compat import tfdata
    >>> options = tfdata.Options()
    >>> options.threading.private_threadpool_size = 4
    >>> tfdata.Dataset.range(3).with_options(options).batch(2).options() == options
    True
    """

    _checks: ClassVar = {
        "autotune": AutotuneOptions,
        "dataset_name": checks.text,
        "deterministic": checks.flag,
        "experimental_distribute": DistributeOptions,
        "experimental_external_state_policy": ExternalStatePolicy,
        "experimental_optimization": OptimizationOptions,
        "experimental_service": ServiceOptions,
        "experimental_slack": checks.flag,
        "experimental_symbolic_checkpoint": checks.flag,
        "experimental_warm_start": checks.flag,
        "framework_type": checks.each(checks.text),
        "threading": ThreadingOptions,
    }
    _aliases: ClassVar = {
        "experimental_deterministic": "deterministic",
        "experimental_threading": "threading",
    }

    def merge(self, options: Options) -> Options:
        """New options, with those that `options` sets in the place of these."""
        return self._of(dict(self._set_in(self)) | dict(self._set_in(options)))


def checked(options: Any) -> dict[str, Any]:
    given = dict(Options._set_in(options))
    if (policy := given.get(SHARDING)) in ("FILE", "HINT"):
        raise ArgumentError(
            f"{SHARDING} cannot be {policy}, since TensorFlow does not see the files or stages. "
            "Use DATA, or OFF with partition(workers, index), which reads only a worker's share"
        )
    return given


def applied(options: Mapping[str, Any], last: Node, everywhere: bool) -> Node:
    """The plan with the options in its last stage, or also in all before it."""
    unordered = options.get("deterministic") is False
    nodes = walk(last) if everywhere else [last]
    # Rows would be lost or paired wrongly where they are taken by position from another order.
    ordered: set[Node] = set()
    for node in reversed(nodes):
        if node in ordered or (traits := node.traits()).by_position or traits.zips:
            ordered.update(node.inputs)
    made: dict[Node, Node] = {}
    for node in nodes:
        changes = node.with_inputs(made) if any(part in made for part in node.inputs) else {}
        wanted = False if unordered and node not in ordered else None
        follows = (
            isinstance(node, lazy.Map | lazy.Interleave) and node.original.deterministic is None
        )
        if follows and vars(node)["deterministic"] is not wanted:
            changes["deterministic"] = wanted
        if node is last and _THREADS in options:
            changes["most_threads"] = options[_THREADS]
        if changes:
            made[node] = node.altered(**changes)
            # The copy has the same rows, and so shares what a cache holds.
            learned = (f.name for f in fields(node) if not f.init and callable(f.default_factory))
            vars(made[node]).update((name, getattr(node, name)) for name in learned)
    return made.get(last, last)
