import pickle
import random
from decimal import Decimal

import numpy as np
import pytest

import headrace as hr
from headrace._schema import spark
from headrace._schema.stored import dump_schema, load_indexes, load_schema

F = hr.UnischemaField
SCHEMA = hr.Unischema(
    "S",
    [
        F("ok", np.bool_, ()),
        F("cost", Decimal, (), hr.ScalarCodec(spark.DecimalType(5, 2)), True),
        F("im", np.uint8, (None, 4), hr.CompressedImageCodec("jpeg", 90)),
        F("v", np.str_, (300,), hr.NdarrayCodec()),
    ],
)
FROZEN = (
    b"\x80\x02cpetastorm.unischema\nUnischema\n(t\x81}(X\x02\x00\x00\x00okcpetastorm.unische"
    b"ma\nUnischemaField\n(X\x02\x00\x00\x00okcnumpy\nbool_\n(tN\x89t\x81X\x04\x00\x00\x00co"
    b"stcpetastorm.unischema\nUnischemaField\n(X\x04\x00\x00\x00costcdecimal\nDecimal\n(tN\x88"
    b"t\x81X\x02\x00\x00\x00imcpetastorm.unischema\nUnischemaField\n(X\x02\x00\x00\x00imcnum"
    b"py\nuint8\n(NK\x04tcpetastorm.codecs\nCompressedImageCodec\n(t\x81}(X\x0c\x00\x00\x00_"
    b"image_codecX\x05\x00\x00\x00.jpegX\x08\x00\x00\x00_qualityKZub\x89t\x81X\x01\x00\x00\x00"
    b"vcpetastorm.unischema\nUnischemaField\n(X\x01\x00\x00\x00vcnumpy\nstr_\n(M,\x01tcpetas"
    b"torm.codecs\nNdarrayCodec\n(t\x81\x89t\x81X\x05\x00\x00\x00_nameX\x01\x00\x00\x00SX\x07"
    b"\x00\x00\x00_fieldsccollections\nOrderedDict\n)R(X\x02\x00\x00\x00okcpetastorm.unische"
    b"ma\nUnischemaField\n(X\x02\x00\x00\x00okcnumpy\nbool_\n(tN\x89t\x81X\x04\x00\x00\x00co"
    b"stcpetastorm.unischema\nUnischemaField\n(X\x04\x00\x00\x00costcdecimal\nDecimal\n(tN\x88"
    b"t\x81X\x02\x00\x00\x00imcpetastorm.unischema\nUnischemaField\n(X\x02\x00\x00\x00imcnum"
    b"py\nuint8\n(NK\x04tcpetastorm.codecs\nCompressedImageCodec\n(t\x81}(X\x0c\x00\x00\x00_"
    b"image_codecX\x05\x00\x00\x00.jpegX\x08\x00\x00\x00_qualityKZub\x89t\x81X\x01\x00\x00\x00"
    b"vcpetastorm.unischema\nUnischemaField\n(X\x01\x00\x00\x00vcnumpy\nstr_\n(M,\x01tcpetas"
    b"torm.codecs\nNdarrayCodec\n(t\x81\x89t\x81uX\x19\x00\x00\x00_headrace_scalar_types_v1}"
    b"(X\x04\x00\x00\x00cost(X\x0b\x00\x00\x00DecimalTypeK\x05K\x02tuub."
)


def test_the_stored_form_is_frozen():
    assert dump_schema(SCHEMA) == FROZEN
    assert repr(load_schema(FROZEN)) == repr(SCHEMA)
    assert b"numpy\nbool_\n" in FROZEN
    assert b"pyspark" not in FROZEN


@pytest.mark.parametrize("old", ["", "av.ml.", "av.experimental.deepdrive."])
def test_earlier_names_of_the_package(old):
    renamed = FROZEN.replace(b"cpetastorm.", f"c{old}dataset_toolkit.".encode())
    assert repr(load_schema(renamed)) == repr(SCHEMA)


@pytest.mark.parametrize("protocol", [0, 2, 5])
@pytest.mark.parametrize("load", [load_schema, load_indexes])
def test_any_other_name_is_refused_and_not_called(tmp_path, load, protocol):
    class Opens:
        def __reduce__(self):
            return exec, (f"open({str(tmp_path / 'made')!r}, 'w').close()",)

    with pytest.raises(hr.FormatError, match=r"builtin.*\.exec"):
        load(pickle.dumps(Opens(), protocol))
    assert not list(tmp_path.iterdir())


DOUBLED = b"K\x01" + b"q\x00h\x00\x86" * 200
HOSTILE = {
    "an allowed class called": b"cbuiltins\nbytes\nJ\xff\xff\xff\x7f\x85R.",
    "a class altered": b"cpetastorm.codecs\nScalarCodec\n}Vencode\nNsb.",
    "another restored": b"cpyspark.serializers\n_restore\n(VRow\n))tR.",
    "a huge memo": b"Nr\xff\xff\xff\x7f.",
    "a huge string": b"\x8e" + (2**62).to_bytes(8, "little"),
    "a deep key": b"})" + b"\x85" * 50_000 + b"Ns.",
    "an exponential key": b"}" + DOUBLED + b"Ns.",
    "an extension": b"\x82\x01.",
    "a dotted name": b"cnumpy\ndtype.__init__\n.",
    "nothing": b"",
}


@pytest.mark.parametrize("name", HOSTILE)
@pytest.mark.parametrize("load", [load_schema, load_indexes])
def test_hostile_pickles(load, name):
    with pytest.raises(hr.FormatError):
        load(HOSTILE[name])


def index_of(data, protocol=5):
    body = pickle.dumps({"_column_name": "c", "_index_data": data}, protocol)[:-1]
    return b"}Vi\ncpetastorm.etl.rowgroup_indexers\nSingleFieldIndexer\n)\x81" + body + b"bs."


def test_one_set_cannot_be_used_without_end():
    numbers = set(range(2000))
    with pytest.raises(hr.FormatError, match="repeats its parts"):
        load_indexes(index_of(dict.fromkeys(numbers, numbers)))


def test_index_keys_of_every_kind():
    keys = [np.uint64(2**64 - 1), np.float32(1.5), np.str_("é"), np.str_(""), np.bytes_(b"\xff")]
    keys += [Decimal("0.10"), np.datetime64("2020-01-02"), np.True_]
    index = load_indexes(index_of({key: {n} for n, key in enumerate(keys)}))["i"]
    asked = [2**64 - 1, 1.5, "é", "", b"\xff", Decimal("0.1"), np.datetime64("2020-01-02T00"), True]
    assert [index.get_row_group_indexes(key) for key in asked] == [{n} for n in range(len(keys))]
    assert (index.column_names, index.get_row_group_indexes(7)) == (["c"], set())


@pytest.mark.parametrize("load", [load_schema, load_indexes])
def test_damage_is_a_format_error(load):
    sound = (
        FROZEN if load is load_schema else index_of({np.datetime64(1, "D"): {1}, Decimal(1): {2}})
    )
    chance, refused = random.Random(0), 0
    for _ in range(1000):
        damaged = bytearray(sound)
        damaged[chance.randrange(len(sound))] = chance.choice(sound)
        try:
            load(bytes(damaged))
        except hr.FormatError:
            refused += 1
    assert refused > 500
