"""Looking at a plan."""

import pickle
import time

import numpy as np
import pytest

import headrace as hr

D = hr.Dataset


def test_inputs_are_the_very_datasets(tmp_path):
    a, b = D.range(3), D.range(4)
    assert a.inputs == () == hr.TextLineDataset(tmp_path / "absent").inputs
    assert a.apply(lambda ds: ds.cache()).inputs == (a,)
    assert D.zip({"y": (a, b), "x": b}).inputs == (b, a, b)
    both = a.concatenate(b)
    assert both.concatenate(a).inputs == (both, a)
    assert a.group_by_window(abs, lambda key, window: window, 2).inputs == (a,)
    paths = D.from_tensor_slices(["a"])
    assert hr.TextLineDataset(paths).inputs == (paths,)
    assert a != D.range(3)


def test_functions_are_the_users_own():
    def reduce(key, window):
        return window

    dataset = D.range(3).map(abs).batch(2).unbatch().group_by_window(int, reduce, 2)
    assert list(dataset.functions) == [abs, int, reduce]
    assert list(D.range(3).random_map(max).functions) == [max]


def test_explain_shows_specs_cardinality_and_resume(capsys):
    source = D.range(10)
    dataset = D.zip(source, source.map(float, name="<b>").shuffle(3, seed=1)).batch(4).repeat()
    text = dataset.explain()
    assert capsys.readouterr().out == text + "\n"
    assert [" ".join(line.split()) for line in text.splitlines()[1:]] == [
        "1 int64[] 10 seek range(start=0, stop=10)",
        "2 1 float32[] 10 seek map(name='<b>', map_func=float)",
        "3 2 float32[] 10 replay shuffle(buffer_size=3, seed=1)",
        "4 1,3 (int64[], float32[]) 10 seek zip(structure=(0, 1))",
        "5 4 (int64[?], float32[?]) 3 seek batch(batch_size=4)",
        "6 5 (int64[?], float32[?]) infinite seek repeat()",
    ]
    assert "&lt;b&gt;" in dataset._repr_html_()


def test_explain_works_where_a_spec_cannot_be_had(tmp_path):
    assert "?" in hr.TableDataset(tmp_path / "absent").map(abs).explain()
    assert "not at all" in hr.TextLineDataset("-").explain()


def slow(x):
    time.sleep(0.02)
    return x


@pytest.mark.parametrize(
    ("build", "name", "advice"),
    [
        (lambda ds: ds.map(slow), "map(slow)", "num_parallel_calls"),
        (lambda ds: ds.map(slow, 2).prefetch(1), "map(slow)", "processes=True"),
        (lambda ds: ds.map(slow).partition(2, 0).repeat(2), "map(slow)", "vectorized"),
        (
            lambda ds: ds.flat_map(lambda x: D.range(1).map(slow)),
            "flat_map(<lambda>)",
            "interleave",
        ),
    ],
)
def test_profile_names_the_bottleneck(build, name, advice):
    report = build(D.range(12).shuffle(3).map(abs)).batch(4).prefetch(2).profile()
    assert (report.bottleneck.name, report.bottleneck.rows, report.elements) == (name, 12, 3)
    assert [stage.rows for stage in report.stages[:3]] == [12, 12, 12]
    assert f"The bottleneck is {name}, added at test_plans.py" in str(report)
    assert advice in report.advice


def test_profile_ends_on_endless_data():
    assert D.counter().profile(count=7).elements == 7
    assert D.counter().profile(seconds=0.05).elements > 0


def test_get_next_as_optional():
    elements = iter(D.range(1))
    assert elements.get_next_as_optional().get_value() == 0
    end = elements.get_next_as_optional()
    assert (end.has_value(), end.element_spec) == (False, hr.TensorSpec((), np.int64))


def test_a_chain_of_thousands_of_concatenations():
    dataset = D.range(1)
    for _ in range(1499):
        dataset = dataset.concatenate(D.range(1))
    elements = iter(dataset)
    assert len(list(elements)) == len(dataset) == 1500
    assert len(str(elements.state_dict())) < 2000


def test_a_dataset_that_is_zipped_with_itself_many_times_has_a_length():
    dataset = D.range(3)
    for _ in range(60):
        dataset = D.zip(dataset, dataset).map(max)
    assert len(dataset) == 3


def test_pickling_an_iterator_points_to_its_state():
    with pytest.raises(TypeError, match="state_dict"):
        pickle.dumps(iter(D.range(3)))
