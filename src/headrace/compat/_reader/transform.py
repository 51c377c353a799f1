"""`TransformSpec`, and the schema that it leaves."""

from __future__ import annotations

import warnings
from collections.abc import Callable, Iterable, Sequence
from typing import Any

from headrace._core.errors import ArgumentError
from headrace._schema.field import UnischemaField
from headrace._schema.unischema import Unischema


class TransformSpec:
    """A function from dict to dict, or in a batch reader from DataFrame to DataFrame, with how
    it changes the schema. `edit_fields` holds `(name, numpy_dtype, shape, nullable)`, and casts
    nothing."""

    def __init__(
        self,
        func: Callable[[Any], Any] | None = None,
        edit_fields: Iterable[Sequence[Any]] | None = None,
        removed_fields: Iterable[str] | None = None,
        selected_fields: Iterable[str] | None = None,
    ) -> None:
        if removed_fields is not None and selected_fields is not None:
            raise ArgumentError("give removed_fields or selected_fields, not both")
        self.func = func
        self.edit_fields = list(edit_fields or ())
        self.removed_fields = list(removed_fields or ())
        self.selected_fields = None if selected_fields is None else list(selected_fields)


def edit_field(name: str, numpy_dtype: Any, shape: Any, nullable: bool = False) -> tuple[Any, ...]:
    """One of `edit_fields`."""
    return name, numpy_dtype, shape, nullable


def transform_schema(schema: Unischema, transform_spec: TransformSpec) -> Unischema:
    """The schema of what the transform gives."""
    spec = transform_spec
    edited = [_field(edit) for edit in spec.edit_fields]
    gone = {*spec.removed_fields, *(field.name for field in edited)}
    fields = {name: field for name, field in schema.fields.items() if name not in gone}
    fields.update((field.name, field) for field in edited)
    _warn_of_unknown("removed_fields", set(spec.removed_fields) - set(schema.fields))
    if spec.selected_fields is not None:
        _warn_of_unknown("selected_fields", set(spec.selected_fields) - set(fields))
        fields = {name: fields[name] for name in spec.selected_fields if name in fields}
    return Unischema(f"{schema._name}_transformed", list(fields.values()))


def _field(edit: Sequence[Any]) -> UnischemaField:
    if isinstance(edit, UnischemaField):
        return edit
    if len(edit) != 4:
        raise ArgumentError(f"edit_fields holds (name, numpy_dtype, shape, nullable), not {edit!r}")
    name, dtype, shape, nullable = edit
    return UnischemaField(name, dtype, shape, None, nullable)


def _warn_of_unknown(argument: str, names: set[str]) -> None:
    if names:
        warnings.warn(f"{argument} names what is not in the schema: {sorted(names)}", stacklevel=3)
