import json
import os
from pathlib import Path

import numpy as np
import pytest
from tokens.test_tokenize import TEXTS, byte_pairs, with_sentencepiece

import headrace as hr


@pytest.fixture(autouse=True)
def expected(in_empty_folder):
    Path("a.jsonl").write_text("".join(json.dumps({"text": text, "n": 1}) + "\n" for text in TEXTS))
    (tokenizer := byte_pairs()).save("tokenizer.json")
    return [[*tokenizer.encode(text, add_special_tokens=False).ids, 0] for text in TEXTS]


def shards(folder):
    return [np.load(path) for path in sorted(Path(folder).iterdir())]


@pytest.mark.parametrize("tokenizer", ["tokenizer.json", "."])
def test_shards_end_with_a_document_and_are_read_as_windows(output, expected, tokenizer):
    said = output(*f"tokenize a.jsonl out --tokenizer {tokenizer} --eos 0 --shard-tokens 9".split())
    found, tokens = shards("out"), [token for ids in expected for token in ids]
    assert np.concatenate(found).tolist() == tokens
    assert {(shard.dtype.name, shard[-1]) for shard in found} == {("uint16", 0)}
    assert len(found) > 2
    assert f"{len(tokens):,} tokens in {len(found)} shards" in said
    assert [int(window[0]) for window in hr.TokenDataset("out", 1)] == tokens


def test_lines_sentencepiece_and_large_ids(output):
    tokenizer, _ = with_sentencepiece()
    Path("own.model").write_bytes(tokenizer.serialized_model_proto())
    Path("a.txt").write_text("the cat\nsat on\n")
    output("tokenize", "a.txt", "out", "--tokenizer", "own.model", "--bos", "70000")
    first, second = tokenizer.encode(["the cat", "sat on"], add_bos=False)
    assert [shard.tolist() for shard in shards("out")] == [[70000, *first, 70000, *second]]


def test_a_failure_leaves_nothing(error):
    with open("a.jsonl", "a") as file:
        file.write("{broken\n")
    command = ["tokenize", "a.jsonl", "out", "--eos", "0", "--shard-tokens", "9", "--tokenizer"]
    assert "a.jsonl:7" in error(*command, "tokenizer.json")
    assert "cannot be loaded" in error(*command, "none.json")
    assert sorted(os.listdir()) == ["a.jsonl", "tokenizer.json"]
    Path("out/old").mkdir(parents=True)
    assert "not an empty folder" in error(*command, "tokenizer.json")
