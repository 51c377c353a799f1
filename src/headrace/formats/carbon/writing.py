"""Writing a CarbonData table, from Arrow batches or from the rows of a Unischema."""

from __future__ import annotations

import json
import os
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from contextlib import closing, suppress
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa

from headrace.core.errors import ExistingFileError, FileChangedError, SpecError
from headrace.formats.arrow import bounds_of
from headrace.formats.carbon.columns import Kind
from headrace.formats.carbon.writing_cells import fitted
from headrace.formats.carbon.writing_columns import (
    MOST_STRING_BYTES,
    Plan,
    as_varchar,
    plans_of,
)
from headrace.formats.carbon.writing_files import Files
from headrace.formats.carbon.writing_folder import Survey, plans_for, survey, unischema_for
from headrace.formats.writing.commit import Change, commit
from headrace.formats.writing.groups import GroupSize, grouped
from headrace.formats.writing.metadata import COMMON, dump_metadata
from headrace.formats.writing.rows import Encoded, encoded
from headrace.schema.columns import arrow_type
from headrace.schema.stored import SCHEMA_KEY, dump_schema
from headrace.schema.unischema import Unischema
from headrace.storage.folder import Folder
from headrace.storage.staging import Staging

_BLOCKLETS_KEY = b"dataset-toolkit.num_blocklets_per_file.v1"
_STEP_ROWS, _STEP_BYTES = 32000, 16 << 20


@dataclass(frozen=True, slots=True)
class Request:
    target: Folder
    mode: str
    size: GroupSize
    compression: str
    file_bytes: int = 1 << 30


def write_batches(request: Request, schema: Any, batches: Iterable[Any]) -> None:
    _write(request, None, lambda _: (schema, (batch for batch in batches)))


def write_rows(request: Request, unischema: Unischema, rows: Iterable[Any]) -> None:
    def source(stored: Any) -> tuple[Any, Generator[Any, None, None]]:
        schema = pa.schema([(name, arrow_type(field)) for name, field in stored.fields.items()])

        def batches() -> Generator[Any, None, None]:
            with closing(encoded(rows, stored, (), schema)) as parts:
                yield from (part.cells for part in parts)

        return schema, batches()

    _write(request, unischema, source)


def _write(
    request: Request,
    given: Unischema | None,
    source: Callable[[Unischema | None], tuple[Any, Generator[Any, None, None]]],
) -> None:
    target = request.target
    if target.is_file():
        raise ExistingFileError(f"{target.path}: this is a file, and a table is a folder")
    with closing(Staging(target)) as staging:
        found = _first_look(staging, target)
        appends = _appends(request, found)
        unischema = unischema_for(target, found, given) if appends else given
        schema, batches = source(unischema)
        keys = {}
        if unischema is not None:
            keys = {
                SCHEMA_KEY: dump_schema(unischema),
                _BLOCKLETS_KEY: json.dumps({".": 1}).encode(),
            }
        plans = plans_for(target, found, plans_of(schema)) if appends else plans_of(schema)
        with closing(batches):
            cells = _fitted(batches, schema, plans, "column" if given is None else "field")
            files = _staged(request, staging.path, plans, cells)
        with staging.turn() as confirm:
            found = survey(target)  # Another writer may have come in between.
            if appends := _appends(request, found):
                _check_still_fits(target, found, given, files.plans)
            elif not files.paths:
                files.begin()  # It has no rows, and keeps the columns.
            added = files.finish([*found.files, *found.abandoned])
            change = Change(
                manifest=COMMON,
                before=partial(_manifest, found.keys),
                after=partial(_manifest, found.keys if appends else keys),
                added=added,
                removed=[*found.abandoned, *(() if appends else found.files)],
                abandoned=found.abandoned,
                outdated=[],
            )
            commit(staging, target, change, confirm)


def _manifest(keys: Any, hidden: Any) -> bytes:
    return dump_metadata(pa.schema([]), keys, hidden) if keys or hidden else b""


def _first_look(staging: Staging, target: Folder) -> Survey:
    """Amid another writer's commit a folder can look damaged, so that is checked in turn."""
    with suppress(FileNotFoundError):
        return survey(target)
    with staging.turn():
        return survey(target)


def _appends(request: Request, found: Survey) -> bool:
    if found.files and request.mode == "error":
        raise ExistingFileError(
            f'{request.target.path}: there is a table here. Pass mode="append" or mode="overwrite"'
        )
    return request.mode == "append" and bool(found.data)


def _check_still_fits(
    target: Folder, found: Survey, given: Unischema | None, plans: Sequence[Plan]
) -> None:
    unischema_for(target, found, given)
    kinds = {each.name: each.kind for plan in plans for each in plan.walk()}
    for each in (each for plan in plans_for(target, found, plans) for each in plan.walk()):
        if each.kind != kinds[each.name]:
            raise FileChangedError(
                f"{target.path}: another write came first, and stored the column {each.path!r} "
                f"as {each.kind.name.lower()}. The rows were not added"
            )


def _fitted(batches: Iterable[Any], schema: Any, plans: Sequence[Plan], noun: str) -> Iterator[Any]:
    first = 0
    for batch in batches:
        if not batch.schema.equals(schema):
            raise SpecError(f"row {first}: its batch does not have the schema of the reader")
        step = min(max(len(batch) * _STEP_BYTES // max(batch.nbytes, 1), 1), _STEP_ROWS)
        for start in range(0, len(batch), step):
            yield fitted(batch.slice(start, step), plans, first + start, noun)
        first += len(batch)


def _staged(request: Request, top: str, plans: Sequence[Plan], batches: Iterable[Any]) -> Files:
    start = partial(Files, top, compression=request.compression, file_bytes=request.file_bytes)
    files = start(plans)
    for _, blocklet in grouped((Encoded(batch, None) for batch in batches), request.size):
        if long := {p.name for p in files.plans if _is_long(p, blocklet.column(p.declared))}:
            # Once there are files to write again, all strings change, so that it happens once.
            early = files
            files = start(
                [as_varchar(p) if early.paths or p.name in long else p for p in files.plans]
            )
            _copy(early, files)
        files.add(blocklet)
        del blocklet  # It is a slice, which would keep its whole table meanwhile.
    files.flush()
    return files


def _is_long(plan: Plan, column: Any) -> bool:
    return plan.kind == Kind.STRING and any(
        np.diff(bounds_of(chunk)).max(initial=0) > MOST_STRING_BYTES for chunk in column.chunks
    )


def _copy(source: Files, target: Files) -> None:
    source.flush()
    for path in source.paths:
        raise NotImplementedError
        os.unlink(path)
