"""The readers on datasets that petastorm wrote, beside what petastorm read from them."""

import numpy as np
import pytest
from petastorm_cases import ROW_CASES, Case

from headrace.compat import petastorm as ps


def ids_of(case, **options):
    with ps.make_reader(case.url, shuffle_row_groups=False, **options) as reader:
        return [int(row.id) for row in reader]


@pytest.mark.parametrize("name", ROW_CASES)
def test_rows(shared, name):
    case = Case(shared, name)
    with ps.make_reader(case.url, shuffle_row_groups=False) as reader:
        case.check([row._asdict() for row in reader])
    assert ps.get_schema_from_dataset_url(case.url)._name == case.expected["schema_name"]


def test_cached_rows(shared, tmp_path):
    case = Case(shared, "rich")
    for _ in range(2):
        cache = {"cache_type": "local-disk", "cache_location": tmp_path}
        with ps.make_reader(case.url, shuffle_row_groups=False, **cache) as reader:
            case.check([row._asdict() for row in reader])
    assert len(list(tmp_path.iterdir())) == 9


def test_batches(shared):
    case = Case(shared, "plain")
    with ps.make_batch_reader(case.url, shuffle_row_groups=False) as reader:
        batches = list(reader)
    assert [batch.id.tolist() for batch in batches] == case.expected["row_group_ids"]
    rows = [row for batch in batches for row in zip(*batch, strict=True)]
    case.check([dict(zip(case.fields, row, strict=True)) for row in rows])
    found = {
        n: "unicode" if c.dtype.kind == "U" else str(c.dtype)
        for n, c in batches[0]._asdict().items()
    }
    assert found == case.expected["column_types"] | {"year": "int64"}
    assert reader.schema._name == "inferred_schema"
    assert [
        (f.numpy_dtype.__name__.strip("_"), list(f.shape)) for f in reader.schema.fields.values()
    ] == [(f["numpy_dtype"].strip("_"), f["shape"]) for f in case.expected["fields"]]


def options_of(query):
    kind = query["kind"]
    if kind == "in_pseudorandom_split":
        given = query["fractions"], query["subset_index"], query["field"]
        return {"predicate": ps.in_pseudorandom_split(*given)}
    if kind == "SingleIndexSelector":
        return {"rowgroup_selector": ps.SingleIndexSelector(query["index"], query["values"])}
    if kind != "shard":
        return {"predicate": getattr(ps, kind)(query["values"], query["field"])}
    inner = options_of({"kind": "in_set", **query["in_set"]}) if "in_set" in query else {}
    return {"cur_shard": query["cur_shard"], "shard_count": query["shard_count"], **inner}


def test_queries(shared):
    case = Case(shared, "rich")
    fields = ["id", "text", "Price", "f32", "opt_text", "words"]
    for query in case.json("queries.json")["cases"]:
        assert ids_of(case, schema_fields=fields, **options_of(query)) == query["ids"], query


def test_selectors_join_and_survive_filters(shared):
    case = Case(shared, "rich")
    one, other = ps.SingleIndexSelector("by_id", [0, 35]), ps.SingleIndexSelector("by_id", [1, 3])

    def ids(selector, **options):
        return ids_of(case, schema_fields=["id"], rowgroup_selector=selector, **options)

    assert ids(ps.IntersectIndexSelector([one, other])) == [0, 3, 6, 9]
    assert ids(ps.UnionIndexSelector([one, other])) == [1, 4, 7, 10, 0, 3, 6, 9, 26, 29, 32, 35]
    assert ids(one, filters=[("zone", "=", "north")]) == [0, 3, 6, 9]


@pytest.mark.parametrize("slices", [1, 3])
def test_windows(shared, slices):
    case = Case(shared, "timeseries")
    for each in case.json("ngram.json")["cases"]:
        if slices > 1 and not each["timestamp_overlap"]:
            continue
        fields = {int(offset): names for offset, names in each["fields"].items()}
        given = each["delta_threshold"], each["timestamp_field"], each["timestamp_overlap"]
        reader = ps.make_reader(
            case.url,
            ps.NGram(fields, *given),
            shuffle_row_groups=False,
            shuffle_row_drop_partitions=slices,
        )
        if "error" in each:
            with reader, pytest.raises(NotImplementedError):
                list(reader)
            continue
        windows = list(reader)
        found = [[step.id if step else None for step in window.values()] for window in windows]
        assert found == each["windows"], each["name"]
        for window in windows:
            assert list(window) == list(range(min(fields), max(fields) + 1))
            for step in filter(None, window.values()):
                assert type(step.id) is np.int64
                case.check_row(step._asdict())
