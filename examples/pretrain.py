"""Pre-trains a tiny GPT on a mixture of JSON Lines. Kill it, and go on with 1, 2, 4 or 8 ranks.

torchrun --nproc-per-node 2 -m examples.pretrain
"""

import argparse
import gzip
import json
from pathlib import Path
from random import Random

import torch
from tokenizers import Tokenizer
from torch import distributed, nn

import headrace as hr
from examples.ddp import save
from examples.tiny_gpt import END, LENGTH, learn, make_model, train_tokenizer

WEIGHTS = {"web": 0.7, "code": 0.3}
LANES = 8
WORDS = ["river", "mill", "wheel", "stone", "grain", "gate", "pond", "weir"]


def generate(folder: Path) -> None:
    """Two compressed files for each source, which the lanes divide."""
    chance, unfinished, texts = Random(0), folder.with_suffix(".unfinished"), list[str]()
    for name, form in ("web", "The {} feeds the {}. "), ("code", "{} = turn({})\n"):
        (unfinished / name).mkdir(parents=True, exist_ok=True)
        for part in range(2):
            with gzip.open(unfinished / name / f"{part}.jsonl.gz", "wt") as file:
                for number in range(400):
                    lines = (chance.sample(WORDS, 2) for _ in range(chance.randint(1, 12)))
                    texts.append("".join(form.format(*pair) for pair in lines))
                    print(json.dumps({"id": number, "text": texts[-1]}), file=file)
    train_tokenizer(texts).save(str(unfinished / "tokenizer.json"))
    unfinished.rename(folder)


def batches(folder: Path, steps: int) -> hr.Dataset:
    """The global batches, which do not depend on the number of ranks."""
    sources = {
        name: hr.JsonDataset(folder / name / "*.jsonl.gz", columns=["text"]).shuffle(50, seed=0)
        for name in WEIGHTS
    }
    tokenizer = Tokenizer.from_file(str(folder / "tokenizer.json"))
    ids = hr.Dataset.mix(sources, WEIGHTS, stop="never").tokenize(tokenizer, "text", eos=END)
    rows = ids.pack(LENGTH).batch(2)
    return hr.Dataset.from_lanes(LANES, lambda lane: rows.partition(LANES, lane)).take(steps)


def train(out: Path, steps: int, save_every: int) -> None:
    first, data, checkpoint = distributed.get_rank() == 0, out / "data", out / "checkpoint.pt"
    if first and not data.exists():
        generate(data)
    distributed.barrier()

    loader = batches(data, steps).to_dataloader(strict=False)  # So that --steps may change.
    model, optimizer = make_model()
    step = 0
    if checkpoint.exists():
        saved = torch.load(checkpoint)
        model.load_state_dict(saved["model"])
        optimizer.load_state_dict(saved["optimizer"])
        loader.load_state_dict(saved["loader"])
        step = saved["step"]
        if first:
            print(
                f"continuing after step {step} on {distributed.get_world_size()} ranks", flush=True
            )
    parallel = nn.parallel.DistributedDataParallel(model)

    for batch in loader:
        loss, step = learn(parallel, optimizer, batch), step + 1
        if first and (step % save_every == 0 or step == steps):
            state = {"model": model.state_dict(), "optimizer": optimizer.state_dict()}
            save(checkpoint, **state, step=step, loader=loader.state_dict())
            print(f"step {step}: loss {loss:.2f}", flush=True)
    distributed.barrier()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("--out", type=Path, default="build/pretrain", help="for data and checkpoint")
    add("--steps", type=int, default=200)
    add("--save-every", type=int, default=20, help="in steps")
    options = parser.parse_args()
    if options.save_every < 1:
        parser.error("--save-every must be at least 1")

    distributed.init_process_group("gloo")
    try:
        train(options.out, options.steps, options.save_every)
    finally:
        distributed.destroy_process_group()


if __name__ == "__main__":
    main()
