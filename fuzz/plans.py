"""Plan JSON with no checksum, loaded as text from a stranger would be, and then used."""

import base64
import binascii
import json
from contextlib import suppress
from itertools import islice
from random import Random

from stored import freeze

import headrace as hr
from fuzz.mutation import JSON_VALUES, change_tree, changed_bytes, places
from headrace._plan.node import INFINITE, KINDS, Node
from headrace._plan.stored.decoding import _FORMS
from headrace._plan.walks import walk

_DTYPES = ["O", "T", "V0", "S0", "<U9", ">f8", "|b1", "M8[ns]", "2i4", "ml_dtypes.bfloat16"]
_WRITERS = {"cache", "snapshot"}
"""A changed plan could have these write anywhere, so they are only loaded."""


def _asks_too_much(nodes: list[Node]) -> bool:
    """Such as `repeat().skip(2**63)`, which is sound and never ends."""
    numbers = (value for node in nodes for value in node.arguments().values() if type(value) is int)
    return max(numbers, default=0) > 10_000 and INFINITE in (node.cardinality() for node in nodes)


class Fuzzer:
    def __init__(self) -> None:
        freeze.make_files()
        texts = [dataset.to_json() for dataset in freeze.pipelines().values()]
        self._seeds = [text for text in texts if '"code"' not in text] * 9 + texts
        self._seeds += [freeze.plan().to_json()] * 60
        self._words = sorted({*KINDS, *_FORMS, *_DTYPES})
        forms = (parent[key] for text in texts for parent, key in places(json.loads(text)["parts"]))
        self._values = JSON_VALUES * 200 + [form for form in forms if isinstance(form, dict)]

    def _text(self, chance: Random, old: str) -> str:
        with suppress(binascii.Error, ValueError):
            data = base64.b64decode(old, validate=True)
            return base64.b64encode(changed_bytes(chance, data)).decode()
        return chance.choice(self._words)

    def attempt(self, chance: Random) -> None:
        plan = json.loads(chance.choice(self._seeds))
        del plan["checksum"]
        change_tree(
            chance, plan if chance.random() < 0.1 else plan["parts"], self._values, self._text
        )
        if chance.random() < 0.03:
            hr.Dataset.from_json(changed_bytes(chance, json.dumps(plan).encode()))
            return
        dataset = hr.Dataset.from_json(json.dumps(plan))
        repr(dataset)
        hr.Dataset.from_json(dataset.to_json())
        nodes = walk(dataset._node)
        if any(word in node.kind for node in nodes for word in _WRITERS) or _asks_too_much(nodes):
            return
        dataset.cardinality()
        with iter(dataset) as iterator:
            list(islice(iterator, 3))
            iterator.state_dict()
