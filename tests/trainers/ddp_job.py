"""A loop of one's own under `DistributedDataParallel`, in which only rank 0 saves."""

import os
import time
from itertools import islice
from pathlib import Path

import torch
from torch import distributed
from torch.nn.parallel import DistributedDataParallel
from trainers import plans
from trainers.launching import kill, record
from trainers.torch_parts import linear, loader


def train(data, folder, epochs, limit=None, saved=None, killed=None, resume=False, named=True):
    """`saved` is a step, or "epoch" for after the first epoch's loop."""
    batches = loader(**data)  # Before there is a process group, as scripts often do.
    distributed.init_process_group("gloo")
    path, model, first, step = Path(folder, "saved.pt"), linear(), 0, 0
    if resume:
        state = torch.load(path)
        model.load_state_dict(state["model"])
        batches.load_state_dict(state["loader"])
        first, step = state["epoch"], state["step"]
    parallel, optimizer = DistributedDataParallel(model), torch.optim.SGD(model.parameters(), 0.1)

    def save(epoch):
        if distributed.get_rank() == 0:
            state = {"model": model.state_dict(), "loader": batches.state_dict()}
            torch.save(state | {"epoch": epoch, "step": step}, path)

    for epoch in range(first, epochs):
        if named:
            (batches if hasattr(batches, "set_epoch") else batches.dataset).set_epoch(epoch)
        for rows in islice(batches, limit and limit - step):
            optimizer.zero_grad()
            plans.loss(parallel, rows).backward()
            optimizer.step()
            step += 1
            if step == saved:
                save(epoch)
            if step == killed:
                kill()
        if saved == "epoch" and epoch == 0:
            save(1)
    record("weight", model.weight.item())


def _ended(pid):
    return Path(f"/proc/{pid}/stat").read_text().rpartition(") ")[2].startswith("Z")


def save_late(data, folder, steps, others):
    """Rank 0 saves when the others have left their loop, and "wait" in a barrier or "exit"."""
    distributed.init_process_group("gloo")
    pids = [None] * distributed.get_world_size()
    distributed.all_gather_object(pids, os.getpid())
    batches = loader(**data)
    for step, rows in enumerate(batches, 1):
        record("batch", rows.tolist())
        if step == steps:
            break
    distributed.barrier()
    if distributed.get_rank() == 0:
        while others == "exit" and not all(map(_ended, pids[1:])):
            time.sleep(0.01)
        torch.save(batches.state_dict(), Path(folder, "saved.pt"))
    if others == "wait":
        distributed.barrier()


def read_on(data, folder, steps):
    distributed.init_process_group("gloo")
    batches = loader(**data)
    batches.load_state_dict(torch.load(Path(folder, "saved.pt")))
    for rows in islice(batches, steps):
        record("batch", rows.tolist())
    distributed.barrier()
