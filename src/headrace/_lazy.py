"""The public names, imported when they are first used."""

import dis
import os
import sys
from functools import cache
from importlib import import_module
from threading import RLock
from typing import Any

_package = sys.modules["headrace"]


def _homes() -> dict[str, str]:
    """The module that `__init__.py` imports each name from. An application may be shipped without
    its source, so this reads the bytecode."""
    loader: Any = _package.__spec__ and _package.__spec__.loader
    homes = {}
    for step in dis.get_instructions(loader.get_code("headrace")):
        if step.opname == "IMPORT_NAME":
            module = step.argval
        elif step.opname == "IMPORT_FROM" and module != __name__:
            homes[step.argval] = module
    return homes


_HOME_OF = _homes()
PUBLIC = sorted(_HOME_OF)
# Two threads that enter one package by different modules could each wait for the other's.
_importing = RLock()
os.register_at_fork(
    before=_importing.acquire, after_in_parent=_importing.release, after_in_child=_importing.release
)


def find(name: str) -> object:
    if name not in _HOME_OF:
        message = f"module 'headrace' has no attribute {name!r}"
        raise AttributeError(message, name=name, obj=_package)
    value = _load(name)
    if "headrace._dataset" in sys.modules:
        load_all()
    return value


def names() -> list[str]:
    return sorted({*vars(_package), *_HOME_OF})


@cache
def load_all() -> None:
    """Stages and formats register as they are imported, and a plan may need any of them."""
    for name in _HOME_OF:
        _load(name)
    with _importing:  # Only `compat` makes these.
        for name in ("arrange", "asserted", "reducer"):
            import_module(f"headrace._ops.{name}")


def _load(name: str) -> object:
    with _importing:
        if (home := _HOME_OF[name]) == "headrace":
            return import_module(f"headrace.{name}")
        value = getattr(import_module(home), name)
    setattr(_package, name, value)
    return value
