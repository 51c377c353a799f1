"""Hugging Face's own `Trainer`, given `to_torch()` of rows, which it batches by itself."""

import os

import torch
from trainers import plans
from trainers.launching import record
from trainers.torch_parts import linear
from transformers import Trainer, TrainingArguments


class Model(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.linear = linear()

    def forward(self, rows):
        return {"loss": plans.loss(self.linear, rows)}


def train(folder, length="known", split=None, workers=0, resume=None):
    rank, ranks = int(os.environ.get("RANK", "0")), int(os.environ.get("WORLD_SIZE", "1"))
    rows = plans.shuffled() if length == "known" else plans.stream()
    if split == "for_rank":
        rows = rows.batch(plans.BATCH).for_rank(rank, ranks).unbatch()
    elif split:
        rows = getattr(rows, split)(ranks, rank)
    arguments = TrainingArguments(
        folder,
        use_cpu=True,
        per_device_train_batch_size=plans.BATCH // ranks,
        max_steps=3 * plans.STEPS,
        save_steps=1,
        dataloader_num_workers=workers,
        disable_tqdm=True,
        report_to=[],
    )
    data = rows.map(lambda row: {"rows": row}).to_torch()
    trainer = Trainer(Model(), arguments, train_dataset=data)
    trainer.train(resume and f"{folder}/checkpoint-{resume}")
    record("weight", trainer.model.linear.weight.item())
