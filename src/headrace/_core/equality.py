"""The `__eq__` of a dataclass that may hold NaN, which from Python 3.13 on differs from itself."""

from dataclasses import fields
from typing import Any


def same_fields(one: Any, other: object) -> bool:
    names = [field.name for field in fields(one) if field.compare]
    if type(other) is not type(one):
        return False
    return [getattr(one, name) for name in names] == [getattr(other, name) for name in names]
