"""A dataset as JSON text."""

from __future__ import annotations

import base64
import json
from typing import Any, NoReturn

import numpy as np

from headrace._core.arrays import Array
from headrace._core.errors import ArgumentTypeError, FormatError
from headrace._plan.handle import Handle
from headrace._plan.stamps import checksum
from headrace._plan.stored.decoding import Decoder, Refusal, reporting
from headrace._plan.stored.encoding import Encoder
from headrace._plan.stored.kinds import python_version
from headrace._plan.stored.pickling import loads

_FORMAT = "headrace-plan"
_VERSION = 1


class ToText(Encoder):
    def buffer(self, data: bytes | memoryview) -> str:
        return base64.b64encode(data).decode()

    def foreign(self, value: Any) -> Any:
        import cloudpickle

        return {"code": [python_version(), self.buffer(cloudpickle.dumps(value))]}


class FromText(Decoder):
    def __init__(self, allow_code: bool) -> None:
        super().__init__()
        self._allow_code = allow_code

    def buffer(self, form: Any) -> Array:
        return np.frombuffer(base64.b64decode(form, validate=True), np.uint8).copy()

    def code(self, form: Any) -> Any:
        python, pickled = form
        if not self._allow_code:
            raise Refusal(
                f"the plan holds a function or another pickled object in {self.stage}. Loading it "
                "can run any code: if you trust where it came from, pass allow_code=True"
            )
        if python != python_version():  # Another version's bytecode can crash the interpreter.
            raise Refusal(
                f"the code in {self.stage} was written by Python {python}, and this is "
                f"{python_version()}. Load it with that version, or write the plan again with this"
            )
        return loads(self.buffer(pickled).data)


def to_json(dataset: Handle) -> str:
    """One part on each line. The last is the dataset."""
    encoder = ToText()
    encoder.value(dataset)
    head = {"format": _FORMAT, "version": _VERSION, "checksum": checksum(encoder.parts)}
    lines = ",\n".join(json.dumps(part, allow_nan=False) for part in encoder.parts)
    return f'{json.dumps(head)[:-1]}, "parts": [\n{lines}\n]}}'


def _not_json(word: str) -> NoReturn:
    raise ValueError(f"{word} is not JSON")


def from_json(text: str | bytes, allow_code: bool) -> Any:
    if not isinstance(text, str | bytes):
        raise ArgumentTypeError(
            f"text must be the str that to_json gave, not {type(text).__name__}"
        )
    with reporting(lambda why: FormatError(f"the text is not JSON that to_json gave: {why}")):
        plan = json.loads(text, parse_constant=_not_json)
    if not isinstance(plan, dict) or plan.get("format") != _FORMAT:
        raise FormatError("the text is JSON, but not a plan that a headrace dataset's to_json gave")
    if plan.get("version") != _VERSION:
        raise FormatError(
            f"the plan has version {plan.get('version')!r}, and this headrace reads version "
            f"{_VERSION}. Upgrade headrace"
        )
    with reporting(lambda why: FormatError(f"the plan cannot be loaded: {why}")):
        parts = plan["parts"]
        if "checksum" in plan and plan["checksum"] != checksum(parts):
            raise ValueError('it is damaged. If you edited it on purpose, remove its "checksum"')
        dataset = FromText(allow_code).document(parts, {"part": len(parts) - 1})
        if not isinstance(dataset, Handle):
            raise ValueError("its last part is not a dataset")
    return dataset
