import pyarrow as pa
import pyarrow.feather
import pyarrow.parquet as pq
import pytest
from json_lines.records import plain, write

import headrace as hr
from headrace.testing import check_format

ROWS = [
    {
        "id": n,
        "text": f"é{n}",
        "url": f"u{n}" if n % 3 else None,
        "tags": ["a"] * (n % 3),
        "pair": [n, 0.5],
        "meta": {"lang": "en"},
        "messages": [{"role": "user", "content": "hi"}, {"role": "tool", "name": "f"}][: 1 + n % 2],
    }
    for n in range(12)
]


@pytest.fixture(params=["parquet", "arrow"])
def reader(request):
    table = pa.Table.from_pylist(ROWS)
    table = table.set_column(0, "id", table["id"].cast(pa.int32()))
    if request.param == "arrow":
        pa.feather.write_feather(table, "table", chunksize=5, compression="uncompressed")
        return hr.ArrowDataset
    pq.write_table(table, "table", row_group_size=5)
    return hr.ParquetDataset


def test_as_json_gives_the_rows_of_json(reader):
    columnar, lines = reader("table", as_json=True), hr.JsonDataset(write("a.jsonl", ROWS))
    assert repr(list(hr.Dataset.from_json(columnar.to_json()))) == repr(list(lines))
    assert columnar.element_spec == lines.element_spec
    check_format(lambda files: reader(files, as_json=True), "table")
    for batch in hr.Dataset.sample_from_datasets([columnar, lines], seed=0).shuffle(4).batch(6):
        assert plain(batch["messages"]) == [ROWS[n]["messages"] for n in batch["id"]]
        assert plain(batch["url"]) == [ROWS[n]["url"] for n in batch["id"]]


def test_as_json_with_fill_value():
    pq.write_table(pa.table({"tags": [None, ["a"]], "box": [None, {"w": 2}]}), "table")
    rows = hr.ParquetDataset("table", as_json=True, fill_value={"tags": "", "box": 0})
    assert list(rows) == [{"tags": [], "box": {"w": 0}}, {"tags": ["a"], "box": {"w": 2}}]


def test_decode_text_is_enough_for_text(reader):
    lines = hr.JsonDataset(write("a.jsonl", ROWS), columns=["text"])
    (batch,) = reader("table", columns=["text"]).decode_text().concatenate(lines).batch(24)
    assert batch["text"].tolist() == [row["text"] for row in ROWS] * 2


def test_messages_go_into_a_chat_template(reader):
    import tokenizers
    from transformers import PreTrainedTokenizerFast

    model = tokenizers.Tokenizer(tokenizers.models.BPE())
    template = "{% for m in messages %}{{ m.name if 'name' in m else m.content }};{% endfor %}"
    tokenizer = PreTrainedTokenizerFast(tokenizer_object=model, chat_template=template)
    rows = reader("table", as_json=True).take(2)
    texts = [tokenizer.apply_chat_template(row["messages"], tokenize=False) for row in rows]
    assert texts == ["hi;", "hi;f;"]
