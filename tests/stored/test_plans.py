import copy
import json
import pickle
import sys
from collections import namedtuple
from decimal import Decimal
from itertools import islice
from pathlib import Path

import numpy as np
import pytest
from stored import freeze
from stored.elements import KINDS, Point, numbers, output_of, plain

import headrace as hr
from headrace import Dataset
from headrace.testing import assert_resumes

COPIES = {
    "json": lambda dataset: Dataset.from_json(dataset.to_json(), allow_code=True),
    "pickle": lambda dataset: pickle.loads(pickle.dumps(dataset)),
    "deepcopy": copy.deepcopy,
}


@pytest.fixture(params=COPIES)
def copied(request):
    return COPIES[request.param]


def without_code(dataset):
    def refuse(word):
        raise AssertionError(word)

    text = dataset.to_json()
    json.loads(text, parse_constant=refuse)
    return Dataset.from_json(text)


def edited(dataset, old, new):
    plan = json.loads(dataset.to_json())
    del plan["checksum"]
    text = json.dumps(plan)
    assert old in text
    return text.replace(old, new)


def test_a_state_of_every_operator_loads_into_a_copy(copied):
    freeze.make_files()
    for name, dataset in freeze.pipelines().items():
        with iter(dataset) as original, iter(copied(dataset)) as other:
            list(islice(original, 3))
            other.load_state_dict(original.state_dict())
            assert freeze.following(other) == freeze.following(original), name


def test_a_state_loads_into_copies_in_a_new_process():
    step = 3
    dataset = Dataset.range(40).map(lambda x: x * step).shuffle(7)
    dataset = dataset.flat_map(
        lambda x: Dataset.range(2).flat_map(lambda y: Dataset.range(x, x + 2))
    )
    with iter(dataset) as iterator:
        list(islice(iterator, 11))
        Path("sent").write_bytes(pickle.dumps((dataset, dataset.to_json(), iterator.state_dict())))
        rest = numbers(iterator)
    printed = output_of(
        """
import pickle
dataset, text, state = pickle.load(open("sent", "rb"))
for copy in dataset, hr.Dataset.from_json(text, allow_code=True):
    iterator = iter(copy)
    iterator.load_state_dict(state)
    print([int(x) for x in iterator])
"""
    )
    assert printed.splitlines() == [str(rest)] * 2


def test_a_loaded_plan_resumes():
    text = Dataset.range(12).shuffle(5).batch(2).repeat(2).to_json()
    assert_resumes(lambda: Dataset.from_json(text))


@pytest.mark.parametrize("kind", KINDS)
def test_every_kind_of_value_is_data(kind):
    dataset = Dataset.from_tensors(KINDS[kind](2))
    loaded = without_code(dataset)
    assert plain(loaded) == plain(dataset)
    assert loaded.element_spec == dataset.element_spec
    assert loaded.to_json() == dataset.to_json()


@pytest.mark.parametrize(
    "array",
    [
        np.arange(12, dtype=">i4").reshape(3, 4).T,
        np.arange(12.0)[::-3],
        np.array([b"a\0", b"", b"c", b"d", b"e"], object),
        np.array([None, 2**70, float("nan"), 1j, "a", [1], range(3), {1: ()}, True], object),
        np.array([(1, b"x")], [("n", "i1"), ("o", object)]),
        np.zeros((0, 2), "f2"),
    ],
    ids=["big-endian", "strided", "bytes", "objects", "structured objects", "empty"],
)
def test_odd_arrays_are_data(array):
    dataset = Dataset.from_tensor_slices(array)
    assert plain(without_code(dataset).batch(20)) == plain(dataset.batch(20))


def test_windows_are_data(copied):
    Path("lines").write_text("a\nb\nc\n")
    sources = [hr.TextLineDataset("lines"), Dataset.range(3).map(np.arange), Dataset.range(3)]
    for source in sources:
        for window in source.window(2):
            assert plain(without_code(window)) == plain(copied(window)) == plain(window)


def test_writing_to_an_element_does_not_reach_a_loaded_window():
    window = without_code(next(iter(Dataset.from_tensor_slices(np.zeros((2, 2))).window(2))))
    next(iter(window))[:] = 1
    assert not np.any(list(window))


def test_format_options_survive_and_defaults_are_left_out():
    Path("t").write_text("a;b\n1,5;NA\n")
    options = {"delimiter": ";", "decimal": ",", "na_values": ["NA"], "dtype": "bfloat16"}
    dataset = hr.TableDataset("t", **options).batch(1)
    assert plain(without_code(dataset)) == plain(dataset)
    assert type(without_code(dataset).inputs[0]) is hr.TableDataset
    assert "fill_value" not in dataset.to_json()
    assert "drop_remainder" not in dataset.to_json()


def test_inputs_mirror_the_original_and_shared_stages_stay_shared(copied):
    shuffled = Dataset.range(20).shuffle(20)
    loaded = copied(Dataset.zip(shuffled, shuffled.batch(1), shuffled))
    first, batched, last = loaded.inputs
    assert first is last is batched.inputs[0]
    assert first.inputs[0].inputs == ()
    assert all(a == b[0] == c for a, b, c in loaded)
    assert numbers(first) == numbers(shuffled.iterator(epoch=1))


def test_json_keeps_a_drawn_seed_but_not_the_count_of_epochs():
    dataset = Dataset.range(30).shuffle(30)
    text, first = dataset.to_json(), numbers(dataset)
    assert dataset.to_json() == text
    assert numbers(Dataset.from_json(text)) == first


def test_class_folders_keep_their_names(copied):
    freeze.make_files()
    dataset = hr.table_dataset_from_directory("classes")
    for loaded in copied(dataset), without_code(dataset):
        assert (loaded.class_names, loaded.file_paths) == (["a", "b"], dataset.file_paths)
        assert plain(loaded) == plain(dataset)


def test_a_chain_longer_than_the_stack(copied):
    dataset, count = Dataset.range(1), sys.getrecursionlimit() + 100
    for number in range(1, count):
        dataset = dataset.concatenate(Dataset.range(number, number + 1))
    loaded = copied(dataset)
    assert numbers(loaded) == list(range(count))
    assert len(loaded.inputs[0].inputs[0]) == count - 2


def test_namedtuples_keep_their_class_where_the_process_has_it(copied):
    local = namedtuple("Local", "a b")
    dataset = Dataset.zip(local(Dataset.range(1), Dataset.from_tensors(Point(1, 2))))
    (element,) = copied(dataset)
    assert (type(element), type(element.b)) == (local, Point)
    code = "print(next(iter(hr.Dataset.from_json(sys.argv[1]))).b.y, 'stored' in sys.modules)"
    assert output_of(code, dataset.to_json()) == "2 False"


class Trap:
    def __reduce__(self):
        return Path.touch, (Path("sprung"),)


@pytest.mark.parametrize(
    ("dataset", "stage"),
    [
        (Dataset.range(3).batch(2).filter(lambda x: True).take(1), "filter"),
        (Dataset.from_tensors({"a": Trap()}), "from_tensors"),
        (Dataset.from_tensor_slices([Decimal(1)]), "from_tensor_slices"),
        (Dataset.from_tensors(Dataset.range(1).map(abs)), "map"),
    ],
)
def test_code_loads_only_when_allowed(dataset, stage):
    with pytest.raises(hr.ArgumentError, match=f"in {stage}, added at test_plans.*allow_code=True"):
        Dataset.from_json(dataset.to_json())
    assert not Path("sprung").exists()
    assert len(list(Dataset.from_json(dataset.to_json(), allow_code=True))) >= 1


def test_code_of_another_python_is_refused():
    text = edited(Dataset.range(1).map(abs), '"code": ["3.', '"code": ["2.')
    with pytest.raises(hr.ArgumentError, match="written by Python 2"):
        Dataset.from_json(text, allow_code=True)


def test_naming_a_module_does_not_import_it():
    text = edited(Dataset.from_tensors(Point(1, 2)), "stored.elements", "this")
    assert next(iter(Dataset.from_json(text)))._fields == ("x", "y")
    assert "this" not in sys.modules


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ('"version": 1', '"version": 2', "version 2.*Upgrade"),
        ("headrace-plan", "other", "not a plan"),
        ('"batch"', '"system"', "no stage 'system'"),
        ('"batch_size": 2', '"batch_size": 0', "batch_size must be 1 or more.*stage batch"),
        ('"batch_size": 2', '"batch_size": NaN', "NaN is not JSON"),
        ('"batch_size"', '"size"', "size"),
        ('{"part": 0}', '{"part": 1}', "before it is made"),
        ('{"part": 0}', "7", "source is not of the type Node"),
        ('"<i8"', '"|O"', "raw memory"),
        ("[3]", "[4]", "cut short"),
        ('"batch_size": 2', '"batch_size": ' + "[" * 99 + "]" * 99, "over 64 levels"),
        ('"batch_size": 2', '"batch_size": ' + "[" * 100_000, "not JSON"),
    ],
    ids=lambda text: text[:20],
)
def test_bad_text_is_a_clear_error(old, new, message):
    text = edited(Dataset.from_tensor_slices(np.arange(3)).batch(2), old, new)
    with pytest.raises(hr.FormatError, match=message):
        Dataset.from_json(text)


@pytest.mark.parametrize(
    ("name", "kind", "argument", "form", "message"),
    [
        ("lines", "read_files", "format", [], "format is not of the type Format"),
        ("lines", "read_files", "paths", ["a.txt", 7], "paths is not of the type"),
        ("lines", "read_files", "part", [1], "part is not of the type"),
        ("lines", "read_files", "access", True, "access is not of the type"),
        ("concatenate", "concatenate", "parts", [{"part": 0}, "x"], "parts is not of the type"),
        ("zip and enumerate", "zip", "structure", [0, 2], "do not fit together"),
        ("class folders", "list_files", "labels", "x", "labels is not of the type"),
        ("class folders", "list_files", "labels", None, "do not fit together"),
        ("class folders", "read_tables", "examples", [], "do not fit together"),
    ],
)
def test_an_argument_that_only_headrace_fills_is_checked_too(name, kind, argument, form, message):
    freeze.make_files()
    plan = json.loads(freeze.pipelines()[name].to_json())
    del plan["checksum"]
    stages = dict(part["stage"] for part in plan["parts"] if "stage" in part)
    stages[kind][argument] = form
    with pytest.raises(hr.FormatError, match=message):
        Dataset.from_json(json.dumps(plan))


def test_no_cut_or_changed_character_is_misread():
    dataset = Dataset.from_tensor_slices([5, 6, 7]).batch(2)
    text = dataset.to_json()
    for at in range(len(text)):
        with pytest.raises(hr.FormatError):
            Dataset.from_json(text[:at])
        try:
            loaded = Dataset.from_json(text[:at] + chr(ord(text[at]) ^ 1) + text[at + 1 :])
        except hr.FormatError:
            continue
        assert loaded.to_json() == text


def test_all_that_is_written_is_within_the_limit_on_nesting():
    value, depth = np.array([b"a"] * 5, object), 0
    with pytest.raises(hr.ArgumentError, match="more than 64 levels"):  # noqa: PT012
        while True:
            value, depth = {"a": value}, depth + 1
            without_code(Dataset.from_tensors(value))
    assert depth > 60


def test_what_cannot_be_pickled_names_its_stage():
    with pytest.raises(TypeError, match="generator") as raised:
        Dataset.from_tensors(x for x in ()).to_json()
    assert "from_tensors" in raised.value.__notes__[0]
