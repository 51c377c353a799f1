from decimal import Decimal

import numpy as np
import pyarrow as pa
import pytest
from petastorm_frames import IDS, SCHEMA, row

import headrace as hr
from headrace.compat.petastorm import DecimalType
from headrace.compat.pycarbon import make_batch_carbon_reader, make_carbon_reader
from headrace.compat.pycarbon.core.carbon_tf_utils import schema_to_tf_dtypes, tf_tensors
from headrace.compat.pycarbon.reader import make_dataset, make_tensor

tf = pytest.importorskip("tensorflow")

SHAPES = {"id": [], "image": [4, 5, 3], "price": [], "t": [], "tags": [None], "zone": []}
FIELDS = [field for name, field in SCHEMA.fields.items() if name in SHAPES]


def run(reader, **options):
    found = []
    with reader, tf.Graph().as_default(), tf.compat.v1.Session() as session:
        tensors = tf_tensors(reader, **options)
        while True:
            try:
                found.append(session.run(tensors))
            except tf.errors.OutOfRangeError:
                return tensors, found


def rows(url, fields):
    return make_carbon_reader(url, schema_fields=fields, shuffle_blocklets=False)


def shapes_of(tensors):
    return [(name, tensor.shape.as_list()) for name, tensor in tensors._asdict().items()]


def check(found, n):
    price = str(row(n)["price"].normalize()).encode()
    wanted = {**row(n), "price": price, "zone": row(n)["zone"].encode()}
    np.testing.assert_equal(found._asdict(), {name: wanted[name] for name in found._fields})


@pytest.mark.parametrize("fields", [FIELDS, set(FIELDS), ["zo", "[ipt]"]])
def test_rows_have_their_values_and_static_shapes(url, fields):
    tensors, found = run(rows(url, fields))
    assert shapes_of(tensors) == list(SHAPES.items())
    for n, one in zip(IDS, found, strict=True):
        check(one, n)


def test_ngrams_have_their_values_and_static_shapes(url):
    ngram = hr.NGram({0: FIELDS, 1: [SCHEMA.tags, SCHEMA.image]}, 1, SCHEMA.id)
    tensors, found = run(rows(url, ngram))
    with rows(url, ngram) as reader:
        dataset = make_dataset(reader)
        again = list(dataset.as_numpy_iterator())
    for specs, windows in ((tensors, found), (dataset.element_spec, again)):
        assert shapes_of(specs[0]) == list(SHAPES.items())
        assert shapes_of(specs[1]) == [("image", [4, 5, 3]), ("tags", [None])]
        for n, window in zip([n for n in IDS if n % 10 != 9], windows, strict=True):
            check(window[0], n)
            check(window[1], n + 1)


def test_the_sdks_unischema_dataset(shared):
    folder = shared / "fixtures/carbon/pycarbon_unischema"
    tensors, found = run(rows(folder.as_uri(), ["(?!optional)"]))
    arrays = {
        "array_4d": [None, 4, 3, None],
        "image1": [12, 16, 3],
        "mask": [6, 8],
        "matrix": [3, 5],
    }
    assert dict(shapes_of(tensors)) == {**arrays, "id": [], "label": [], "weight": []}
    assert [one.id for one in found] == list(range(12))
    with np.load(folder / "expected_decoded.npz") as expected:
        for one in found:
            for name in arrays:
                np.testing.assert_array_equal(getattr(one, name), expected[f"{name}.{one.id}"])


def test_the_order_repeats_unless_there_is_a_shuffling_queue(url):
    def order(**options):
        return tuple(one.id for one in run(rows(url, ["id"]), **options)[1])

    assert order() == order() == tuple(IDS)
    orders = {order(shuffling_queue_capacity=30, min_after_dequeue=20) for _ in range(3)}
    assert list(map(sorted, orders)) == [IDS] * 3


def test_a_batchs_scalar_columns_have_one_free_size(plain, url):
    tensors, (batch,) = run(make_batch_carbon_reader(plain))
    assert [shape for _, shape in shapes_of(tensors)] == [[None], [None], [None, None], [None]]
    assert [np.array(c[3]).tolist() for c in batch] == [3, 1.5, [3, -3], "é3".encode()]
    with pytest.warns(UserWarning, match="has a Unischema"):
        reader = make_batch_carbon_reader(url, schema_fields=FIELDS, shuffle_blocklets=False)
    tensors, batches = run(reader)
    assert shapes_of(tensors) == [(name, [None]) for name in SHAPES]
    assert batches[1].id.tolist() == IDS[10:20]
    assert batches[1].image[0].startswith(b"\x89PNG")


@pytest.mark.parametrize("by", ["us", "the SDK"])
def test_a_thousand_columns_and_no_unischema(by, tmp_path, request):
    import pyarrow.parquet as pq

    if by == "us":
        table = pa.table({f"c{n}": pa.array([n, -n], pa.int32()) for n in range(1000)})
        hr.write_carbon(folder := tmp_path / "wide", table)
    else:
        folder = request.getfixturevalue("shared") / "fixtures/carbon/wide_1000"
        table = pq.read_table(folder / "expected.parquet")
    tensors, (batch,) = run(make_batch_carbon_reader(folder.as_uri()))
    assert shapes_of(tensors) == [(name, [None]) for name in sorted(table.column_names)]
    assert {name: column.tolist() for name, column in batch._asdict().items()} == table.to_pydict()
    assert len(batch) == 1000


def test_a_batch_reader_takes_no_shuffling_queue(plain):
    refusal = pytest.raises(ValueError, match=r"shuffling queue .* batch reader")
    with make_batch_carbon_reader(plain) as reader, tf.Graph().as_default(), refusal:
        make_tensor(reader, shuffling_queue_capacity=5)


def test_dtypes_go_by_sorted_name(tmp_path):
    fields = [
        hr.UnischemaField(name, getattr(np, name), ()) for name in ("int32", "uint8", "uint16")
    ]
    fields.append(hr.UnischemaField("Decimal", Decimal, (), hr.ScalarCodec(DecimalType(5, 2))))
    schema = hr.Unischema("Types", fields)
    assert schema_to_tf_dtypes(schema) == [tf.string, tf.int32, tf.int32, tf.uint8]
    assert list(schema.fields) == ["int32", "uint8", "uint16", "Decimal"]
    values = {"int32": -1, "uint8": 255, "uint16": 65535, "Decimal": Decimal("1.50")}
    hr.write_dataset(tmp_path / "a", [values], schema, format="carbon")
    tensors, found = run(make_carbon_reader((tmp_path / "a").as_uri()))
    assert [tensor.dtype for tensor in tensors] == schema_to_tf_dtypes(schema)
    assert found == [(b"1.5", -1, 65535, 255)]


def test_a_dataset_makes_one_pass_and_takes_no_none(url):
    with rows(url, FIELDS) as reader:
        dataset = make_dataset(reader)
        assert shapes_of(dataset.element_spec) == list(SHAPES.items())
        for n, one in zip(IDS, dataset.as_numpy_iterator(), strict=True):
            check(one, n)
        with pytest.raises(RuntimeError, match="no second pass"):
            list(dataset)
        reader.reset()
        assert len(list(dataset.map(lambda one: one.id).batch(25))) == 3
        reader.reset()
        with pytest.raises(tf.errors.OpError, match="no second pass"):
            list(dataset.repeat(2))
    with rows(url, ["note"]) as reader, pytest.raises(RuntimeError, match="'note' holds None"):
        list(make_dataset(reader))


def test_a_dataset_in_a_graph(plain):
    with make_batch_carbon_reader(plain) as reader, tf.Graph().as_default():
        batch = tf.compat.v1.data.make_one_shot_iterator(make_dataset(reader)).get_next()
        with tf.compat.v1.Session() as session:
            assert session.run(batch).id.tolist() == IDS[:10]
