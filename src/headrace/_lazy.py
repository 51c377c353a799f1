"""Names that a module imports only for type checkers, and that are loaded when first used."""

import dis
import os
import sys
from collections.abc import Callable
from functools import cache
from importlib import import_module
from threading import RLock
from typing import Any

# Two threads that enter one package by different modules could each wait for the other's, and the
# child of a fork would wait for ever for a module that another thread was importing.
_importing = RLock()
os.register_at_fork(
    before=_importing.acquire, after_in_parent=_importing.release, after_in_child=_importing.release
)


@cache
def homes(module: str) -> dict[str, str]:
    """Where `module` imports each name from. An application may be shipped without its source, so
    this reads the bytecode."""
    spec: Any = sys.modules[module].__spec__
    code, found = spec.loader.get_code(module), {}
    for step in dis.get_instructions(code):
        if step.opname == "IMPORT_NAME":
            home = step.argval
        elif step.opname == "IMPORT_FROM" and step.argval != "_lazy":
            found[step.argval] = home
    return found


def finder(module: str) -> Callable[[str], object]:
    """The `__getattr__` of `module`."""

    def find(name: str) -> object:
        if (home := homes(module).get(name)) is None:
            message = f"module {module!r} has no attribute {name!r}"
            raise AttributeError(message, name=name, obj=sys.modules[module])
        with _importing:
            if home == module:
                return import_module(f"{home}.{name}")
            value = getattr(import_module(home), name)
        setattr(sys.modules[module], name, value)
        return value

    return find


@cache
def load_all() -> None:
    """Stages and formats register as they are imported, and a stored plan may name any of them."""
    for module in "headrace", "headrace._dataset.lazy":
        with _importing:
            holder = import_module(module)
        for name in homes(module):
            getattr(holder, name)
    with _importing:  # Only `compat` makes these.
        for name in ("arrange", "asserted", "reducer"):
            import_module(f"headrace._ops.{name}")
