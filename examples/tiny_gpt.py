"""A small transformer for packed rows, and a tokenizer for it, which two examples share."""

from collections.abc import Iterable
from typing import Any

import torch
from tokenizers import Tokenizer, decoders, models, pre_tokenizers, trainers
from torch import nn

VOCABULARY, LENGTH = 400, 64
END, IGNORED = 0, -100


def train_tokenizer(texts: Iterable[str]) -> Any:
    """It stands in for a published one, so that nothing is downloaded."""
    tokenizer = Tokenizer(models.BPE())
    tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    tokenizer.decoder = decoders.ByteLevel()
    trainer = trainers.BpeTrainer(
        vocab_size=VOCABULARY,
        special_tokens=["<end>"],
        initial_alphabet=pre_tokenizers.ByteLevel.alphabet(),
        show_progress=False,
    )
    tokenizer.train_from_iterator(texts, trainer)
    return tokenizer


class TinyGPT(nn.Module):  # type: ignore[misc]
    def __init__(self, width: int = 32, heads: int = 2) -> None:
        super().__init__()
        self.heads = heads
        self.tokens, self.positions = nn.Embedding(VOCABULARY, width), nn.Embedding(LENGTH, width)
        self.layers = nn.ModuleList(
            nn.TransformerEncoderLayer(width, heads, 4 * width, 0.0, batch_first=True)
            for _ in range(2)
        )
        self.head = nn.Linear(width, VOCABULARY)

    def forward(self, batch: dict[str, Any]) -> Any:
        """The sum of the losses of all tokens that are predicted, and their count."""
        segments = batch["segment_ids"]
        visible = (segments[:, :, None] == segments[:, None, :]).tril()
        labels = batch.get("labels", batch["input_ids"]).long()
        labels = labels.masked_fill(batch["position_ids"] == 0, IGNORED)[:, 1:]

        hidden = self.tokens(batch["input_ids"]) + self.positions(batch["position_ids"])
        for layer in self.layers:
            hidden = layer(hidden, ~visible.repeat_interleave(self.heads, dim=0))
        logits = self.head(hidden[:, :-1]).transpose(1, 2)
        return nn.functional.cross_entropy(logits, labels, reduction="sum"), (labels >= 0).sum()


def make_model() -> tuple[nn.Module, torch.optim.Optimizer]:
    torch.manual_seed(0)
    model = TinyGPT()
    return model, torch.optim.AdamW(model.parameters(), lr=0.005)


def learn(model: nn.Module, optimizer: torch.optim.Optimizer, batch: dict[str, Any]) -> float:
    total, count = model(batch)
    optimizer.zero_grad()
    (loss := total / count.clamp(min=1)).backward()
    optimizer.step()
    return float(loss.detach())
