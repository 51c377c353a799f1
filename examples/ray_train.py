"""Fits a linear model on two Ray Train workers, from text tables that Ray's workers read.

python -m examples.ray_train
"""

import tempfile
from pathlib import Path
from typing import Any

import numpy as np

import headrace as hr
from examples.local_ray import local_ray, local_train

WEIGHTS = [2.0, -1.0, 0.5]
FILES, ROWS, EPOCHS = 4, 1000, 2


def write_tables(folder: Path) -> None:
    rng = np.random.default_rng(0)
    for number in range(FILES):
        x = rng.normal(size=(ROWS, len(WEIGHTS)))
        np.savetxt(folder / f"{number}.txt", np.column_stack([x, x @ WEIGHTS]), "%.5f")


def on_each_worker(config: dict[str, Any]) -> None:
    import ray.train
    import torch

    context = ray.train.get_context()
    rank, workers = context.get_world_rank(), context.get_world_size()
    # On a cluster, use TorchTrainer, which does this through a store on every interface.
    torch.distributed.init_process_group("gloo", config["store"], rank=rank, world_size=workers)
    linear = torch.nn.Linear(len(WEIGHTS), 1, bias=False)
    model = torch.nn.parallel.DistributedDataParallel(linear)

    # Ray gives each worker equally many rows, so all take equally many steps.
    shard = hr.Dataset.from_ray(ray.train.get_dataset_shard("train"))
    batches = shard.shuffle(500, seed=rank).batch(50).to_torch()
    rows = torch.zeros(())
    for _ in range(EPOCHS):
        for batch in batches:
            torch.nn.functional.mse_loss(model(batch["x"]), batch["y"]).backward()
            with torch.no_grad():
                linear.weight -= 0.1 * linear.weight.grad
            model.zero_grad()
            rows += len(batch["x"])
    torch.distributed.all_reduce(rows)
    torch.distributed.destroy_process_group()
    if rank == 0:
        np.savez(config["model"], weights=linear.weight.detach().numpy()[0], rows=int(rows))


def train(folder: Path) -> dict[str, Any]:
    """The weights, and how many rows the workers saw. Needs a running Ray."""
    from ray.train import RunConfig, ScalingConfig
    from ray.train.v2.api.data_parallel_trainer import DataParallelTrainer

    write_tables(folder)
    rows = hr.TableDataset(folder / "*.txt").map(
        lambda rows: {"x": rows[:, :-1], "y": rows[:, -1:]}, vectorized=True
    )
    DataParallelTrainer(
        on_each_worker,
        train_loop_config={"store": (folder / "store").as_uri(), "model": folder / "model.npz"},
        datasets={"train": rows.to_ray()},
        # The rest of the cores are for reading.
        scaling_config=ScalingConfig(num_workers=2, resources_per_worker={"CPU": 0.25}),
        run_config=RunConfig(storage_path=str(folder / "runs")),
    ).fit()
    with np.load(folder / "model.npz") as model:
        return dict(model)


if __name__ == "__main__":
    with local_ray(cpus=2), local_train(), tempfile.TemporaryDirectory() as name:
        print(train(Path(name)))
