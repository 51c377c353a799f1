import json
import re
import sys
from pathlib import Path

import pytest
from faults.refusals import CASES
from faults.watching import output_of

import headrace as hr
from headrace._plan.fields import MOST_STAGES

PAGE = Path(__file__).parents[2] / "docs" / "limits.md"


@pytest.fixture(scope="module")
def refusals(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        # The cap counts what is reserved: by Arrow's own allocator, and for each core's thread.
        patch.setenv("ARROW_DEFAULT_MEMORY_POOL", "system")
        for name in "HEADRACE_THREADS", "OMP_NUM_THREADS":
            patch.setenv(name, "2")
        return json.loads(output_of("refusals", folder=tmp_path_factory.mktemp("refusals")))


def test_the_page_lists_just_these_limits():
    rows = re.findall(r"^\| (.+?) \| (.+?) \|", PAGE.read_text().partition("## Faults")[0], re.M)
    assert rows[1:] == list(CASES)


@pytest.mark.parametrize("row", CASES, ids=lambda row: row[0])
def test_each_is_refused_under_the_caps(refusals, row):
    told, *attempts = CASES[row]
    for number in range(len(attempts)):
        ours, message = refusals[f"{row[0]} {number}"]
        assert ours, message
        assert re.search(told, message)


@pytest.mark.parametrize(
    "add",
    [
        lambda dataset, _: dataset.map(abs),
        lambda dataset, _: hr.Dataset.zip(dataset),
        lambda dataset, count: dataset.unbatch() if count % 2 else dataset.batch(2),
    ],
)
def test_the_longest_chain_runs_and_resumes(add):
    usual, dataset = sys.getrecursionlimit(), hr.Dataset.range(3)
    sys.setrecursionlimit(1000)
    try:
        for count in range(MOST_STAGES - 2):
            dataset = add(dataset, count)
        with iter(dataset := dataset.take(3)) as first, iter(dataset) as second:
            assert next(first) == 0
            second.load_state_dict(first.state_dict())
            assert list(second) == [1, 2]
    finally:
        sys.setrecursionlimit(usual)
