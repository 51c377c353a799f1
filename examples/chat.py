"""Fine-tunes a tiny GPT on chat records, of which it learns only the assistant's words.

python -m examples.chat
"""

import json
import tempfile
from functools import partial
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np
from transformers import PreTrainedTokenizerFast

import headrace as hr
from examples.tiny_gpt import IGNORED, LENGTH, learn, make_model, train_tokenizer

TEMPLATE = (
    "{% for message in messages %}{{ message.role }}:"
    "{% if message.role == 'assistant' %}"
    "{% generation %} {{ message.content }}<end>{% endgeneration %}"
    "{% else %} {{ message.content }}<end>{% endif %}{% endfor %}"
)


def generate(path: Path) -> Any:
    """Writes the records, and gives a tokenizer with a chat template."""
    turns = [(f"What is {a} and {b}?", f"It is {a + b}.") for a, b in product(range(20), repeat=2)]
    with path.open("w") as file:
        for turn in turns:
            roles = zip(["user", "assistant"], turn, strict=True)
            print(
                json.dumps({"messages": [{"role": r, "content": c} for r, c in roles]}), file=file
            )
    own = train_tokenizer(map(" ".join, turns))
    return PreTrainedTokenizerFast(tokenizer_object=own, chat_template=TEMPLATE)


def labelled(tokenizer: Any, record: dict[str, Any]) -> dict[str, Any]:
    chat = tokenizer.apply_chat_template(
        record["messages"], return_dict=True, return_assistant_tokens_mask=True
    )
    ids = np.array(chat["input_ids"], np.int32)
    return {"input_ids": ids, "labels": np.where(chat["assistant_masks"], ids, IGNORED)}


def batches(path: Path, tokenizer: Any) -> hr.Dataset:
    chats = hr.JsonDataset(path).global_shuffle(seed=0).map(partial(labelled, tokenizer))
    return chats.pack(LENGTH, strategy="best_fit", pad_value={"labels": IGNORED}).batch(8)


def main(epochs: int = 5) -> list[float]:
    model, optimizer = make_model()
    losses = []
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "chats.jsonl")
        loader = batches(path, generate(path)).to_dataloader()
        for epoch in range(epochs):
            loader.set_epoch(epoch)
            losses.append(float(np.mean([learn(model, optimizer, batch) for batch in loader])))
            print(f"epoch {epoch}: loss {losses[-1]:.2f}")
    return losses


if __name__ == "__main__":
    main()
