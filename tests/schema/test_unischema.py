import pickle
from decimal import Decimal

import numpy as np
import pyarrow as pa
import pytest

import headrace as hr
from headrace._schema import spark

F = hr.UnischemaField
FIELDS = [
    F("name", np.str_, (), hr.ScalarCodec(spark.StringType())),
    F("id", np.int64, ()),
    F("id2", Decimal, (), hr.ScalarCodec(spark.DecimalType(4, 1)), True),
    F("image", np.uint8, (None, 2), hr.CompressedImageCodec("jpeg", 70)),
]
SCHEMA = hr.Unischema("S", FIELDS)


def test_fields_are_equal_whatever_their_codecs():
    other = SCHEMA.id._replace(codec=hr.ScalarCodec())
    assert len({other, SCHEMA.id}) == 1
    assert (other != SCHEMA.id) is False
    assert SCHEMA.id != SCHEMA.id._replace(nullable=True)
    assert SCHEMA.name is FIELDS[0]


def test_views():
    def names(wanted):
        return list(SCHEMA.create_schema_view(wanted).fields)

    assert names(["id"]) == ["id"]
    assert names(["i.*", SCHEMA.image, "idle"]) == ["image", "id", "id2"]
    assert names({SCHEMA.image, SCHEMA.name}) == ["name", "image"]
    assert SCHEMA.create_schema_view([SCHEMA.image._replace(codec=None)]).image is SCHEMA.image
    for bad in (F("other", np.int8, ()), 3, "("):
        with pytest.raises(hr.ArgumentError):
            names([bad])


def test_rows_and_schemas_pickle():
    row = SCHEMA.make_namedtuple(image=4, id=2, id2=3, name=1)
    copy, schema = pickle.loads(pickle.dumps((row, SCHEMA)))
    assert copy == (1, 2, 3, 4)
    assert type(copy) is type(row) is type(schema.make_namedtuple(**row._asdict()))
    assert (schema, repr(schema)) == (SCHEMA, repr(SCHEMA))
    with pytest.raises(TypeError, match="expected the fields"):
        SCHEMA.make_namedtuple(id=1)


def test_a_plan_holds_a_schema_as_data():
    dataset = hr.Dataset.range(1)
    dataset.schema = SCHEMA
    assert repr(hr.Dataset.from_json(dataset.to_json()).schema) == repr(SCHEMA)


def test_a_schema_from_arrow():
    kinds = {"a": pa.uint32(), "b": pa.list_(pa.string()), "c": pa.decimal128(3), "d": pa.date32()}
    fields = hr.Unischema.from_arrow_schema(pa.schema(kinds)).fields.values()
    expected = [(np.uint32, ()), (np.str_, (None,)), (Decimal, ()), (np.datetime64, ())]
    assert [field[1:3] for field in fields] == expected


@pytest.mark.parametrize(
    "field",
    [F("x", "no", ()), F("x", int, 3), F("x", int, (), hr.NdarrayCodec), F("id", np.int8, ())],
)
def test_a_bad_field_is_named(field):
    with pytest.raises(hr.HeadraceError, match=repr(field.name)):
        hr.Unischema("S", [*FIELDS, field])
