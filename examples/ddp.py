"""Trains with PyTorch DDP on text files. Stop it at any time, and continue on any number of ranks.

torchrun --nproc-per-node 2 examples/ddp.py
"""

import argparse
import os
from pathlib import Path
from typing import Any

import numpy as np
import torch

# The optimizer would import this later, and its default arguments would then keep the process
# group alive past destroy_process_group. Gloo's threads can abort a process that exits under them.
import torch.distributed.nn
from torch import distributed, nn

import headrace as hr

FEATURES = 8
BATCH = 24
"""Rows in a step, over all ranks. The number of ranks has to divide it."""
FILES = {"train-0": 500, "train-1": 410, "train-2": 290, "validation": 251}


def generate(folder: Path) -> None:
    """In each line the features, and then whether the first two have the same sign."""
    rng = np.random.default_rng(0)
    unfinished = folder.with_suffix(".unfinished")
    unfinished.mkdir(parents=True, exist_ok=True)
    for name, rows in FILES.items():
        x = rng.normal(size=(rows, FEATURES))
        np.savetxt(unfinished / f"{name}.txt", np.c_[x, x[:, 0] * x[:, 1] > 0], "%.5g")
    unfinished.rename(folder)


def datasets(folder: Path) -> tuple[hr.Dataset, hr.Dataset]:
    """The global batches, which do not depend on the number of ranks."""
    training = hr.TableDataset(folder / "train-*.txt").global_shuffle(seed=0)
    validation = hr.Dataset.from_tensor_slices(hr.read_table(folder / "validation.txt"))
    return training.batch(BATCH, drop_remainder=True), validation.batch(BATCH)


def make_model() -> tuple[nn.Module, torch.optim.Optimizer]:
    torch.manual_seed(0)
    model = nn.Sequential(nn.Linear(FEATURES, 32), nn.GELU(), nn.Linear(32, 2))
    return model, torch.optim.SGD(model.parameters(), lr=0.05, momentum=0.9)


def learn(model: nn.Module, optimizer: torch.optim.Optimizer, rows: torch.Tensor) -> None:
    loss: Any = nn.functional.cross_entropy(model(rows[:, :-1]), rows[:, -1].long())
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()


def validate(model: nn.Module, batches: hr.Dataset) -> list[int]:
    """How many rows are classed right, and how many there are, on all ranks together."""
    counts = torch.zeros(2, dtype=torch.int64)
    for rows, mask in batches.to_dataloader(pad=True):
        with torch.no_grad():
            right = model(rows[:, :-1]).argmax(1) == rows[:, -1]
        counts += torch.stack([right[mask].sum(), mask.sum()])
    distributed.all_reduce(counts)
    return [int(count) for count in counts]


def save(checkpoint: Path, **parts: Any) -> None:
    """Weights and position go into one file, so a kill at any moment leaves them in step."""
    unfinished = checkpoint.with_suffix(".unfinished")
    with unfinished.open("wb") as file:
        torch.save(parts, file)
        file.flush()
        os.fsync(file.fileno())
    unfinished.replace(checkpoint)


def train(out: Path, epochs: int, save_every: int) -> None:
    rank, world_size = distributed.get_rank(), distributed.get_world_size()
    data, checkpoint = out / "data", out / "checkpoint.pt"
    if rank == 0 and not data.exists():
        generate(data)
    distributed.barrier()

    training, validation = datasets(data)
    loader = training.prefetch(2).to_dataloader()

    model, optimizer = make_model()
    step = 0
    if checkpoint.exists():
        saved = torch.load(checkpoint)
        model.load_state_dict(saved["model"])
        optimizer.load_state_dict(saved["optimizer"])
        loader.load_state_dict(saved["loader"])
        step = saved["step"]
        if rank == 0:
            print(f"continuing after step {step} on {world_size} ranks", flush=True)
    parallel = nn.parallel.DistributedDataParallel(model)

    for epoch in range(loader.start_epoch, epochs):
        loader.set_epoch(epoch)
        for rows in loader:
            learn(parallel, optimizer, rows)
            step += 1
            if rank == 0 and (step % save_every == 0 or step % len(loader) == 0):
                state = {"model": model.state_dict(), "optimizer": optimizer.state_dict()}
                save(checkpoint, **state, step=step, loader=loader.state_dict())
        right, count = validate(model, validation)
        if rank == 0:
            print(f"epoch {epoch}: {right} of {count} validation rows right", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("--out", type=Path, default="build/ddp", help="for data and checkpoint; all ranks see it")
    add("--epochs", type=int, default=5)
    add("--save-every", type=int, default=10, help="in steps")
    options = parser.parse_args()
    if options.save_every < 1:
        parser.error("--save-every must be at least 1")

    distributed.init_process_group("gloo")
    try:
        train(options.out, options.epochs, options.save_every)
    finally:
        distributed.destroy_process_group()


if __name__ == "__main__":
    main()
