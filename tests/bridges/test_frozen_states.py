"""States that only a bridge makes. An entry of states.json is never written again."""

import json
from pathlib import Path

import tensorflow as tf

import headrace as hr

STATES = json.loads(Path(__file__).with_name("states.json").read_text())


def test_from_tensorflow():
    elements = iter(hr.Dataset.from_tensorflow(tf.data.Dataset.range(9)))
    elements.load_state_dict(STATES["from_tensorflow"])
    assert list(elements) == [4, 5, 6, 7, 8]


def test_to_dataloader():
    ds = hr.Dataset.range(12).shuffle(12, seed=1).batch(2)
    loader = ds.to_dataloader(rank=1, world_size=2)
    loader.load_state_dict(STATES["to_dataloader"])
    assert [batch.tolist() for batch in loader] == [b[1:].tolist() for b in ds.iterator(3)][2:]


def test_to_torch():
    ds = hr.Dataset.range(9).shuffle(9, seed=1).batch(2).repeat(2)
    batches = iter(ds.to_torch())
    batches.load_state_dict(STATES["to_torch"])
    assert [batch.tolist() for batch in batches] == [b.tolist() for b in ds.iterator(0)][6:]
