import pytest
from petastorm_cases import CASES, Case

import headrace as hr
from headrace._core.settings import tuned


@pytest.mark.parametrize("name", CASES)
def test_what_petastorm_wrote_gives_its_rows(shared, name):
    case = Case(shared, name)
    dataset = hr.ParquetDataset(case.dataset)
    assert len(dataset) == len(case.ids)
    case.check(list(dataset))
    with tuned(block_bytes=100, threads=1):
        case.check(list(dataset))
    groups = [group.rows for group in dataset._node.catalog.groups]
    assert groups == list(map(len, case.expected["row_group_ids"]))


def test_the_schema_is_found_from_a_file_or_a_partition(shared):
    case = Case(shared, "summary")
    folder = case.dataset / "site=x%2Fy%3Az"
    for files in (folder, sorted(folder.rglob("*.parquet")), f"{folder}/*/*"):
        rows = list(hr.ParquetDataset(files))
        assert len(rows) == 12
        for row in rows:
            assert list(row) == case.fields
            case.check_row(row)
