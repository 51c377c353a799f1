"""`NGram`: which consecutive rows make a window, and what is kept of each."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping, Sequence
from decimal import Decimal
from typing import Any, TypeAlias

import numpy as np

from headrace._core.arrays import Array
from headrace._core.errors import ArgumentError, SpecError
from headrace._schema.field import UnischemaField
from headrace._schema.ngram.steps import (
    TimeSteps,
    column_of,
    invalid_error,
    invalid_rows,
    unsorted_error,
)
from headrace._schema.unischema import Unischema, match_unischema_fields

Field: TypeAlias = UnischemaField | str
Threshold: TypeAlias = int | float | Decimal | np.number[Any]

MAX_LENGTH = 1_000_000


class NGram:
    """Describes windows of consecutive rows, for `Dataset.ngram` and petastorm's readers.

    - `fields`: for each integer offset, a list of what to keep of that row: names, regexes that
      match a whole name, or `UnischemaField`s. An offset that is left out gives an empty row.
    - `delta_threshold`: the largest step allowed between neighbouring timestamps.
    - `timestamp_field`: the field with the timestamps, which need not be kept.
    - `timestamp_overlap`: if false, a window must begin later than the last one kept has ended.

    Nothing is padded or sorted, equal timestamps are fine, and each window is a copy. Integer,
    `Decimal` and time steps are exact. A float step is compared in float64, where a float32 step of
    0.1 is above `0.1`. For `Decimal`s, make the threshold one too. For times, it is a `timedelta64`
    or a number in the column's unit.

    >>> rows = hr.Dataset.from_tensor_slices({"t": [1, 2, 5, 6], "x": [10, 20, 30, 40]})
    >>> pairs = hr.NGram({0: ["x"], 1: ["x"]}, delta_threshold=1, timestamp_field="t")
    >>> [(int(pair[0]["x"]), int(pair[1]["x"])) for pair in rows.ngram(pairs)]
    [(10, 20), (30, 40)]
    """

    def __init__(
        self,
        fields: Mapping[int, Sequence[Field]],
        delta_threshold: Threshold,
        timestamp_field: Field,
        timestamp_overlap: bool = True,
    ) -> None:
        # petastorm raises ValueError for a wrong type too.
        if not isinstance(timestamp_overlap, bool | np.bool_):
            raise ArgumentError(
                f"timestamp_overlap must be True or False, not {timestamp_overlap!r}"
            )
        self._fields = _checked_fields(fields)
        self._delta_threshold = _checked_threshold(delta_threshold)
        self._timestamp_field = _checked_field("timestamp_field", timestamp_field)
        self.timestamp_overlap = bool(timestamp_overlap)

    @property
    def fields(self) -> dict[int, list[Field]]:
        return self._fields

    @property
    def delta_threshold(self) -> Threshold:
        return self._delta_threshold

    @property
    def timestamp_field(self) -> Field:
        """The field with the timestamps."""
        return self._timestamp_field

    @property
    def _offsets(self) -> range:
        """Every offset from the smallest to the largest, also those that `fields` leaves out."""
        return range(min(self._fields), max(self._fields) + 1)

    @property
    def length(self) -> int:
        return len(self._offsets)

    def _resolved(self, schema: Unischema) -> NGram:
        """A copy with the fields of `schema` in the place of each regex."""
        times = self.convert_fields(schema, [self._timestamp_field])
        if len(times) != 1:
            raise not_one_timestamp(name_of(self._timestamp_field), times, list(schema.fields))
        fields = {at: self.convert_fields(schema, given) for at, given in self._fields.items()}
        return NGram(fields, self._delta_threshold, times[0], self.timestamp_overlap)

    def _breaks(
        self, times: Array, first: int = 0, ordered: bool = True
    ) -> Iterator[tuple[int, int, SpecError]]:
        """Where a run of rows with valid, `ordered` timestamps ends, where the next begins, and
        why. Messages count the rows from `first`."""
        name, start = name_of(self._timestamp_field), 0
        for stop in (*invalid_rows(times).tolist(), len(times)):
            if ordered and self.length > 1:
                falls = TimeSteps.of(times[start:stop], self._delta_threshold).falls
                for row in (np.flatnonzero(falls) + start).tolist():
                    yield row, row, unsorted_error(name, first + row, times[row - 1], times[row])
            if stop < len(times):
                yield stop, stop + 1, invalid_error(name, first + stop, times[stop])
            start = stop + 1

    def _starts(self, times: Array) -> Array:
        """The first row of each window among rows whose timestamps have no `_breaks`."""
        length = self.length
        if len(times) < length or (length == 1 and self.timestamp_overlap):
            return np.arange(len(times) - length + 1)
        # A window of one row has no step that could fall.
        compared = np.maximum.accumulate(times) if length == 1 else times
        steps = TimeSteps.of(compared, self._delta_threshold)
        starts = steps.starts(0, len(times), length)
        return starts if self.timestamp_overlap else steps.apart(starts, length)

    def convert_fields(self, unischema: Unischema, field_list: Sequence[Field]) -> list[Field]:
        """The field objects of `field_list`, and then what its regexes match in `unischema`."""
        regexes = [field for field in field_list if isinstance(field, str)]
        found = [field for field in field_list if not isinstance(field, str)]
        found += match_unischema_fields(unischema, regexes)
        return list({field.name: field for field in found}.values())

    def resolve_regex_field_names(self, schema: Unischema) -> None:
        vars(self).update(vars(self._resolved(schema)))

    def get_field_names_at_timestep(self, timestep: int) -> list[str]:
        """The names kept at the offset `timestep`. An unresolved regex stands for itself."""
        return [name_of(field) for field in self._fields.get(timestep, ())]

    def get_field_names_at_all_timesteps(self) -> list[Field]:
        """Despite its name, the fields themselves, each once."""
        return list({name_of(f): f for fields in self._fields.values() for f in fields}.values())

    def get_schema_at_timestep(self, schema: Unischema, timestep: int) -> Unischema:
        names = map(name_of, self.convert_fields(schema, self._fields.get(timestep, ())))
        return schema.create_schema_view([schema.fields[n] for n in names if n in schema.fields])

    def form_ngram(
        self, data: Sequence[Mapping[str, Any]], schema: Unischema
    ) -> list[dict[int, dict[str, Any]]]:
        """The windows among the rows `data`, which have `schema`, with a dict at each offset."""
        ngram = self._resolved(schema)
        times = column_of([row[name_of(ngram.timestamp_field)] for row in data])
        for *_, error in ngram._breaks(times, ordered=len(times) >= self.length):
            raise error
        names = list(enumerate((at, ngram.get_field_names_at_timestep(at)) for at in self._offsets))
        return [
            {offset: {n: data[start + at][n] for n in kept} for at, (offset, kept) in names}
            for start in ngram._starts(times).tolist()
        ]

    def make_namedtuple(
        self, schema: Unischema, ngram_as_dicts: Mapping[int, Mapping[str, Any]]
    ) -> dict[int, Any]:
        return {
            offset: self.get_schema_at_timestep(schema, offset).make_namedtuple(**row)
            for offset, row in ngram_as_dicts.items()
        }

    def __eq__(self, other: object) -> bool:
        """As in petastorm, only the fields at each offset count."""
        return isinstance(other, NGram) and self._signature() == other._signature()

    def __hash__(self) -> int:
        return hash(self._signature())

    def _signature(self) -> tuple[Any, ...]:
        return tuple((offset, frozenset(fields)) for offset, fields in self._fields.items())

    def __repr__(self) -> str:
        fields = {offset: self.get_field_names_at_timestep(offset) for offset in self._fields}
        return (
            f"NGram({fields}, {self._delta_threshold!r}, {name_of(self._timestamp_field)!r}, "
            f"timestamp_overlap={self.timestamp_overlap})"
        )


def name_of(field: Field) -> str:
    return field if isinstance(field, str) else field.name


def not_one_timestamp(given: str, found: Sequence[Field], names: Sequence[Any]) -> ArgumentError:
    return ArgumentError(
        f"timestamp_field must match one field, but {given!r} matches "
        f"{list(map(name_of, found)) if found else f'none of {list(names)}'}"
    )


def matching(pattern: str, names: Sequence[Any]) -> list[str]:
    """An exact name comes first, since a column's name may not be a regex that matches itself."""
    if pattern in names:
        return [pattern]
    try:
        return [name for name in names if isinstance(name, str) and re.fullmatch(pattern, name)]
    except re.error:
        return []


def _checked_field(name: str, field: Any) -> Field:
    if not isinstance(field, UnischemaField | str):
        raise ArgumentError(f"{name} must be a UnischemaField, a name or a regex, not {field!r}")
    return field


def _checked_fields(fields: Any) -> dict[int, list[Field]]:
    if not isinstance(fields, Mapping) or not fields:
        raise ArgumentError(
            f"fields must be a dict from offsets to lists, as in {{0: ['x'], 1: ['x']}}, "
            f"not {fields!r}"
        )
    checked = {}
    for offset, given in fields.items():
        if isinstance(offset, bool) or not isinstance(offset, int | np.integer):
            raise ArgumentError(f"the offsets in fields must be integers, unlike {offset!r}")
        if not isinstance(given, list | tuple) or isinstance(given, UnischemaField):
            raise ArgumentError(f"fields[{offset}] must be a list, not {given!r}")
        checked[int(offset)] = [_checked_field(f"each of fields[{offset}]", f) for f in given]
    if max(checked) - min(checked) >= MAX_LENGTH:
        raise ArgumentError(
            f"the offsets run from {min(checked)} to {max(checked)}, but a window has at most "
            f"{MAX_LENGTH:,} rows. Offsets count rows, not time"
        )
    return dict(sorted(checked.items()))


def _checked_threshold(value: Any) -> Threshold:
    number = isinstance(value, int | float | Decimal | np.integer | np.floating)
    if not number or isinstance(value, bool) or value != value:
        raise ArgumentError(
            f"delta_threshold must be a number, a Decimal or a numpy.timedelta64, not {value!r}"
        )
    checked: Threshold = value
    return checked
