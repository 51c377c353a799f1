import gzip
import json
import shutil
import sys
from pathlib import Path

import numpy as np
import pytest
from stored import freeze
from stored.elements import plain

import headrace as hr
from headrace._plan.node import KINDS
from headrace._plan.state import stages_of
from headrace._plan.walks import walk
from headrace._storage import offsets

STOPS = list(map(json.loads, (freeze.SAMPLES / "states.jsonl").read_text().splitlines()))


@pytest.fixture(autouse=True)
def _files(_in_an_empty_folder):
    freeze.make_files()


@pytest.mark.parametrize("stop", STOPS, ids=[stop["name"] for stop in STOPS])
def test_a_frozen_state_resumes(stop):
    with iter(freeze.pipelines()[stop["name"]]) as iterator:
        iterator.load_state_dict(stop["state"], check_files=False)
        assert freeze.following(iterator) == stop["following"]


def test_every_operator_has_a_frozen_state():
    pipelines = freeze.pipelines()
    assert {stop["name"] for stop in STOPS} == set(pipelines)
    used = {node.kind for dataset in pipelines.values() for node in walk(dataset._node)}
    # Another stage makes this as it runs, and its states hold this position.
    assert set(KINDS) - used == {"first_pass"}


def test_the_frozen_plan_loads():
    loaded = hr.Dataset.from_json((freeze.SAMPLES / "plan.json").read_text())
    assert plain(loaded) == plain(freeze.plan())
    assert len(list(loaded)) == 2


@pytest.mark.skipif(sys.version_info[:2] != (3, 11), reason="code loads only in its own Python")
def test_frozen_plans_whose_functions_hold_datasets_load():
    """Those are pickles, which name our classes. Each plan maps 0 to what it holds."""
    plans = json.loads(gzip.decompress((freeze.SAMPLES / "closures-0.1.0.json.gz").read_bytes()))
    held = {
        name: hr.Dataset.from_json(plan, allow_code=True).functions[0](0)
        for name, plan in plans.items()
    }
    assert list(held.pop("values")[0].fields) == ["a", "b", "c", "d"]
    assert list(map(str, held.pop("url")._node.paths)) == ["memory://a.txt"]
    pipelines = freeze.pipelines()
    for name, dataset in held.items():
        assert stages_of(dataset._node) == stages_of(pipelines[name]._node)
        assert freeze.following(dataset), name


def test_the_frozen_saves_load():
    loaded = hr.Dataset.load(freeze.SAMPLES / "everything")
    assert plain(loaded) == plain(freeze.everything())
    assert loaded.element_spec["ragged"] == hr.TensorSpec([None], "int16")
    assert list(hr.Dataset.load("sharded")) == sorted(range(20), key=freeze.thirds)


def test_frozen_ragged_tensors_load():
    batches = freeze.ragged().batch(2)
    planned = hr.Dataset.from_json((freeze.SAMPLES / "ragged.json").read_text())
    spec = batches.element_spec
    for loaded in (planned, hr.Dataset.load(freeze.SAMPLES / "ragged").ragged_batch(2)):
        assert (plain(loaded), loaded.element_spec) == (plain(batches), spec)


def test_the_frozen_cache_and_snapshot_are_found_and_read():
    folder = shutil.copytree(freeze.SAMPLES / "kept", "kept")
    orders = json.loads((freeze.SAMPLES / "kept/orders.json").read_text())
    assert [list(dataset) for dataset in freeze.kept(folder)] == orders


def test_a_cache_or_snapshot_of_a_newer_version_is_refused_and_kept():
    folder = Path(shutil.copytree(freeze.SAMPLES / "kept", "kept"))
    newer = {path: b"HEADRACE\2" + path.read_bytes()[9:] for path in folder.glob("*.headrace")}
    for path, data in newer.items():
        path.write_bytes(data)
    for dataset in freeze.kept(folder):
        with pytest.raises(hr.FormatError, match=r"version 2.*Upgrade"):
            list(dataset)
    assert {path: path.read_bytes() for path in folder.glob("*.headrace")} == newer


def test_the_frozen_offset_index_opens():
    index, made = offsets.opened(str(freeze.SAMPLES / "index.offsets"), 7), freeze.offset_index()
    numbers = np.arange(index.count)
    np.testing.assert_equal(index.locate(numbers), (np.arange(200) ** 2, np.arange(1, 201) ** 2))
    assert index.metadata == made.metadata
