"""Nests: tuples, namedtuples and dicts of leaves. `None` is a nest with no leaf."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterable, Sequence
from itertools import repeat
from typing import Any

from headrace._core.errors import SpecError

_CONTAINERS = (tuple, dict)


def is_nest(value: object) -> bool:
    return value is None or isinstance(value, _CONTAINERS)


def rebuild(like: Any, parts: Iterable[Any]) -> Any:
    """A nest of the same kind as `like`, with these as its direct parts."""
    if type(like) is tuple:
        return tuple(parts)
    if isinstance(like, dict):
        return dict(zip(like, parts, strict=True))
    return like._make(parts) if hasattr(like, "_make") else tuple(parts)


def parts_of(nest: Any) -> Iterable[Any]:
    return nest.values() if isinstance(nest, dict) else nest or ()


def keys_of(nest: Any) -> Iterable[Any]:
    """What indexes the direct parts. A leaf has none."""
    return nest if isinstance(nest, dict) else range(len(nest) if isinstance(nest, tuple) else 0)


def labels_of(nest: Any) -> Iterable[Any]:
    """What a message calls each direct part."""
    return getattr(nest, "_fields", range(len(nest))) if isinstance(nest, tuple) else keys_of(nest)


def paths_of(nest: Any, path: str) -> list[tuple[Any, str]]:
    """The key and the path of each direct part."""
    pairs = zip(keys_of(nest), labels_of(nest), strict=True)
    return [(key, f"{path}[{label!r}]") for key, label in pairs]


def mirrors(given: Any, nest: Any) -> bool:
    """Whether a user's argument has a part for each of `nest`'s. A list may stand for a tuple."""
    if isinstance(nest, dict):
        return isinstance(given, dict) and given.keys() == nest.keys()
    return isinstance(given, tuple | list) and len(given) == len(nest)


def map_leaves(fn: Callable[[Any], Any], nest: Any) -> Any:
    if isinstance(nest, tuple):
        return rebuild(nest, [map_leaves(fn, part) for part in nest])
    if isinstance(nest, dict):
        return {key: map_leaves(fn, part) for key, part in nest.items()}
    return None if nest is None else fn(nest)


def leaves(nest: Any) -> list[Any]:
    """In the order in which `map_leaves` visits them."""
    if not is_nest(nest):
        return [nest]
    return [leaf for part in parts_of(nest) for leaf in leaves(part)]


def with_leaves(like: Any, new: Iterable[Any]) -> Any:
    remaining = iter(new)
    return map_leaves(lambda _: next(remaining), like)


def keys_in_order(nest: dict[Any, Any]) -> list[Any]:
    """Sorted, as tf.data flattens them, also where they are of several types."""
    return sorted(nest, key=lambda key: (type(key).__name__, key))


def sorted_leaves(nest: Any) -> list[Any]:
    if not is_nest(nest):
        return [nest]
    parts = [nest[key] for key in keys_in_order(nest)] if isinstance(nest, dict) else nest or ()
    return [leaf for part in parts for leaf in sorted_leaves(part)]


def frozen(nest: Any) -> Hashable:
    """A hashable value that is equal for nests of equal structure and leaves."""
    if isinstance(nest, dict):
        return ("dict", *((key, frozen(nest[key])) for key in keys_in_order(nest)))
    if isinstance(nest, tuple):
        return (getattr(nest, "_fields", "tuple"), *map(frozen, nest))
    leaf: Hashable = nest
    return leaf


def _kind(value: Any) -> str:
    if isinstance(value, dict):
        return f"a dict with the keys {keys_in_order(value)}"
    if isinstance(value, tuple) and (names := getattr(value, "_fields", None)):
        return f"a namedtuple with the fields {list(names)}"
    if isinstance(value, tuple):
        return f"a tuple of {len(value)}"
    return "None" if value is None else "a single value"


def field_name(path: str) -> str:
    return f"field {path}" if path else "the element"


def check_level(expected: Any, found: Any, path: str) -> None:
    """Raises unless the two are the same kind of nest, or both leaves. Does not look deeper."""
    if isinstance(expected, dict):
        same = isinstance(found, dict) and found.keys() == expected.keys()
    elif isinstance(expected, tuple):
        same = (
            isinstance(found, tuple)
            and len(found) == len(expected)
            and getattr(found, "_fields", None) == getattr(expected, "_fields", None)
        )
    else:
        same = found is None if expected is None else not is_nest(found)
    if not same:
        raise SpecError(f"{field_name(path)}: expected {_kind(expected)}, got {_kind(found)}")


def combine(fn: Callable[[Sequence[Any], str], Any], nests: Sequence[Any], path: str = "") -> Any:
    """One nest of `fn(matching leaves, their path)`. Raises unless the structures agree."""
    first = nests[0]
    kinds = set(map(type, nests))
    if path and len(kinds) > 1 and type(None) in kinds:
        other = next(nest for nest in nests if nest is not None)
        expected, found = (None, other) if first is None else (other, None)
        raise SpecError(
            f"{field_name(path)}: expected {_kind(expected)}, got {_kind(found)}. If that None is "
            "a null in a file, give its reader fill_value= if it has that, or filter those rows out"
        )
    if not is_nest(first):
        if len(kinds) > 1:
            for nest in nests:
                check_level(first, nest, path)
        return fn(nests, path)
    if kinds != {tuple} or len(set(map(len, nests))) > 1:
        for nest in nests:
            check_level(first, nest, path)
    if first is None:
        return None
    if isinstance(first, dict):
        return {key: combine(fn, [n[key] for n in nests], f"{path}[{key!r}]") for key in first}
    columns = zip(labels_of(first), zip(*nests, strict=True), strict=True)
    return rebuild(first, [combine(fn, column, f"{path}[{at!r}]") for at, column in columns])


def transpose(nest: Any, count: int, split: Callable[[Any], list[Any]]) -> list[Any]:
    """`count` nests, from one whose every leaf `split` turns into `count` values."""
    if not is_nest(nest):
        return split(nest)
    if nest is None:
        return [None] * count
    columns = [transpose(part, count, split) for part in parts_of(nest)]
    rows = zip(*columns, strict=True) if columns else repeat((), count)
    return list(rows) if type(nest) is tuple else [rebuild(nest, row) for row in rows]
