"""Small changes to bytes, and to trees of lists and dicts."""

from collections.abc import Callable, Iterator, Sequence
from copy import deepcopy
from random import Random
from typing import Any

EDGES = [
    sign * (2**bits + step)
    for bits in (7, 8, 15, 16, 31, 32, 40, 62, 63, 64)
    for step in (-1, 0)
    for sign in (1, -1)
]
JSON_VALUES = [None, True, False, 0, 1, -1, 0.5, 1e300, 10**30, "", "x", "\ud800", [], {}, [[]]]

Change = Callable[[Random, Any], Any]


def changed_bytes(chance: Random, data: bytes) -> bytes:
    at, other = chance.randint(0, len(data)), chance.randint(0, len(data))
    size = chance.choice([1, 1, 2, 4, 8])
    old = data[at : at + size]
    edge = chance.choice(EDGES) % 256**size
    new = chance.choice(
        [
            *[bytes(byte ^ 1 << chance.randrange(8) for byte in old[:1]) + old[1:]] * 3,
            bytes((byte + chance.choice([1, -1])) % 256 for byte in old[:1]) + old[1:],
            edge.to_bytes(size, chance.choice(["big", "little"])),
            bytes(size),
            chance.randbytes(size),
            data[other : other + size],
            data[other : other + chance.randrange(40)] + old,
            b"",
        ]
    )
    return data[:at] + new + data[at + size :] if chance.random() < 0.97 else data[:at]


def changed_number(chance: Random, number: int) -> int:
    near = [number + 1, number - 1, number * 2, -number, 0, chance.randrange(40)]
    return chance.choice(near if chance.random() < 0.7 else EDGES)


def places(tree: Any) -> Iterator[tuple[Any, Any]]:
    """Each container in `tree`, with each of its keys. A tuple is looked into, but stays whole."""
    if isinstance(tree, dict | list | tuple):
        for key in list(tree) if isinstance(tree, dict) else range(len(tree)):
            if not isinstance(tree, tuple):
                yield tree, key
            yield from places(tree[key])


def change_tree(
    chance: Random, tree: Any, values: Sequence[Any], text: Change | None = None
) -> None:
    """In place, once or a few times. `values` may go anywhere, and `text` changes a `str`."""
    for _ in range(chance.choice([1, 1, 1, 2, 3])):
        if not (found := list(places(tree))):
            return
        (parent, key), (donor, donated) = chance.choice(found), chance.choice(found)
        old, way = parent[key], chance.random()
        if way < 0.6 and type(old) is int:
            parent[key] = changed_number(chance, old)
        elif way < 0.6 and type(old) is bool:
            parent[key] = not old
        elif way < 0.6 and type(old) is bytes:
            parent[key] = changed_bytes(chance, old)
        elif way < 0.6 and type(old) is str and text:
            parent[key] = text(chance, old)
        elif way < 0.3 and type(old) is list and old:
            old.insert(chance.randint(0, len(old)), deepcopy(chance.choice(old)))
        else:
            new = chance.choice([[old], donor[donated], *chance.choices(values, k=2)])
            parent[key] = deepcopy(new)
            if chance.random() < 0.25:
                del parent[key]
