"""Each library's own result is the reference. The tokenizers are trained here, on a few lines."""

import io
import json
import os
import pickle
import subprocess
import sys
import threading
from pathlib import Path

import numpy as np
import pytest
import sentencepiece
import tiktoken
import tokenizers
import transformers

import headrace as hr
from headrace import Dataset
from headrace.testing import assert_resumes

TEXTS = [
    "the cat sat on the mat",
    "",
    "déjà vu 你好 🙂",
    " two  spaces\n",
    "a <end> b",
    "cat " * 300,
]


def byte_pairs(size=280):
    made = tokenizers.Tokenizer(tokenizers.models.BPE())
    made.pre_tokenizer = tokenizers.pre_tokenizers.ByteLevel(add_prefix_space=False)
    alphabet = sorted(tokenizers.pre_tokenizers.ByteLevel.alphabet())
    trainer = tokenizers.trainers.BpeTrainer(
        vocab_size=size, special_tokens=["<end>"], initial_alphabet=alphabet, show_progress=False
    )
    made.train_from_iterator(TEXTS, trainer)
    made.post_processor = tokenizers.processors.TemplateProcessing(
        "<end> $A", special_tokens=[("<end>", 0)]
    )
    return made


def with_tokenizers():
    made = byte_pairs()
    expected = [made.encode(text, add_special_tokens=False).ids for text in TEXTS]
    made.enable_truncation(5), made.enable_padding(length=9)
    return made, expected


def with_transformers(**options):
    made = transformers.PreTrainedTokenizerFast(tokenizer_object=byte_pairs(), **options)
    return made, made(TEXTS, add_special_tokens=False)["input_ids"]


def with_python_transformers():
    made = transformers.ByT5Tokenizer()
    return made, made(TEXTS, add_special_tokens=False)["input_ids"]


def with_tiktoken():
    ranks = {bytes([n]): n for n in range(256)} | {b"at": 256, b"cat": 257}
    made = tiktoken.Encoding(
        "own", pat_str=r" ?\S+|\s+", mergeable_ranks=ranks, special_tokens={"<end>": 258}
    )
    return made, list(map(made.encode_ordinary, TEXTS))


def with_sentencepiece(**options):
    sentencepiece.SentencePieceTrainer.train(
        sentence_iterator=iter(TEXTS),
        model_writer=(model := io.BytesIO()),
        vocab_size=40,
        hard_vocab_limit=False,
        minloglevel=2,
    )
    made = sentencepiece.SentencePieceProcessor(
        model_proto=model.getvalue(), add_bos=True, **options
    )
    return made, made.encode(TEXTS, add_bos=False)


def utf8(texts):
    return [list(text.encode()) for text in texts]


LIBRARIES = {
    "tokenizers": with_tokenizers,
    "transformers": with_transformers,
    "special tokens as text": lambda: with_transformers(split_special_tokens=True),
    "transformers in Python": with_python_transformers,
    "tiktoken": with_tiktoken,
    "sentencepiece": with_sentencepiece,
    "function": lambda: (utf8, utf8(TEXTS)),
}


def lists(dataset):
    rows = list(dataset)
    assert {row.dtype for row in rows} == {np.dtype(np.int32)}
    return [row.tolist() for row in rows]


@pytest.mark.parametrize("library", LIBRARIES)
def test_the_ids_are_the_librarys(library):
    tokenizer, expected = LIBRARIES[library]()
    ids = Dataset.from_source(TEXTS).tokenize(tokenizer)
    assert lists(ids) == lists(pickle.loads(pickle.dumps(ids))) == expected
    assert lists(Dataset.from_json(ids.to_json(), allow_code=True)) == expected
    assert lists(ids.snapshot("kept")) == expected
    rows = Dataset.from_tensor_slices({"text": TEXTS, "n": np.arange(6)})
    assert lists(rows.tokenize(tokenizer, "text", bos=7, eos=0)) == [[7, *e, 0] for e in expected]
    assert_resumes(ids.pack(64))


VERSION_1 = """
import json, pickle, sys, tokenizers, headrace as hr
assert tokenizers.__version__.startswith("1.")
texts, expected, state = json.load(sys.stdin)
given = tokenizers.Tokenizer.from_file("tokenizer.json")
for tokenizer in given, given.compile():
    ids = pickle.loads(pickle.dumps(hr.Dataset.from_source(texts).tokenize(tokenizer)))
    assert [row.tolist() for row in ids] == expected
    iter(ids).load_state_dict(state)
"""


def test_version_1_of_tokenizers_gives_the_same_ids_and_takes_the_same_state():
    if not (folder := Path(sys.prefix, "tokenizers-1")).exists():
        pytest.skip("`make test` installs tokenizers 1")
    tokenizer, expected = with_tokenizers()
    tokenizer.save("tokenizer.json")
    state = iter(Dataset.from_source(TEXTS).tokenize(tokenizer)).state_dict()
    given, env = json.dumps([TEXTS, expected, state]), os.environ | {"PYTHONPATH": str(folder)}
    subprocess.run([sys.executable, "-c", VERSION_1], input=given, text=True, env=env, check=True)


def test_the_users_own_calls_do_not_truncate_it():
    tokenizer, expected = with_transformers()
    ids = Dataset.from_source(TEXTS).tokenize(tokenizer)
    assert len(tokenizer(TEXTS[-1], truncation=True, max_length=4)["input_ids"]) == 4
    assert lists(ids) == expected


def test_lanes_share_one_copy():
    tokenizer, texts = byte_pairs(), Dataset.from_source(TEXTS)
    assert texts.tokenize(tokenizer).functions[-1] is texts.tokenize(tokenizer).functions[-1]


def test_a_state_notices_another_tokenizer():
    texts = Dataset.from_source(TEXTS)
    state = iter(texts.tokenize(byte_pairs(262))).state_dict()
    with pytest.raises(hr.StateError, match="262 tokens"):
        iter(texts.tokenize(byte_pairs(270))).load_state_dict(state)


def test_one_that_samples_is_refused():
    tokenizer = byte_pairs()
    tokenizer.model.dropout = 0.5
    with pytest.raises(hr.ArgumentError, match="draws at random"):
        Dataset.from_source(TEXTS).tokenize(tokenizer)


def test_it_gets_batches_on_other_threads():
    calls = []

    def noting(texts):
        calls.append((len(texts), threading.current_thread()))
        return utf8(texts)

    assert len(list(Dataset.from_tensor_slices(["ab"] * 5000).tokenize(noting))) == 5000
    assert len(calls) < 200
    assert {thread for _, thread in calls} - {threading.current_thread()}


def test_a_bad_text_costs_only_itself():
    rows = [{"text": "a"}, {"text": None}, {"text": b"\xff"}, {"body": "x"}, {"text": b"b", "n": 1}]
    errors = []
    ids = Dataset.from_source(rows).tokenize(utf8, "text").ignore_errors(on_error=errors.append)
    assert lists(ids) == [[97], [98]]
    for error, words in zip(errors, ["is None", "can't decode", "no field 'text'"], strict=True):
        assert words in str(error)


@pytest.mark.parametrize(
    ("rows", "tokenizer", "message"),
    [
        ([{"text": "a"}], utf8, r"Name one of \['text'\] with field="),
        (["a"], "gpt2", "must be one of tokenizers"),
        (["a"], lambda texts: {"input_ids": utf8(texts)}, "gave a dict"),
        (["a"], lambda texts: [[0.5]], "must give integers"),
        (["a"], lambda texts: [["a"]], "must give integers"),
        (["a"], lambda texts: [[2**31]], "does not fit in int32"),
    ],
)
def test_refusals(rows, tokenizer, message):
    with pytest.raises(hr.HeadraceError, match=message):
        list(Dataset.from_source(rows).tokenize(tokenizer))


@pytest.mark.parametrize("library", LIBRARIES)
def test_half_of_a_surrogate_pair_is_the_replacement_character(library):
    tokenizer, _ = LIBRARIES[library]()
    cut, mended = (Dataset.from_source(["a 🙂", f"cat {half}"]) for half in "\ud83d\ufffd")
    assert lists(cut.tokenize(tokenizer)) == lists(mended.tokenize(tokenizer))
