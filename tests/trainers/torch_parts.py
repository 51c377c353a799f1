"""What the jobs of all the trainers make in the same way."""

import torch
from torch.utils.data import DataLoader
from torchdata.stateful_dataloader import StatefulDataLoader
from trainers import plans

import headrace.bridges._torch  # noqa: F401  Each rank would otherwise import it.


def linear():
    model = torch.nn.Linear(1, 1, bias=False, dtype=torch.float64)
    torch.nn.init.zeros_(model.weight)
    return model


def loader(plan, workers=0, route="ours", replicated=False, start=None):
    """The route is "ours", or `to_torch` in a "plain" or a "stateful" loader."""
    if route == "ours":
        return plans.plan(plan).to_dataloader(num_workers=workers)
    kind = {"plain": DataLoader, "stateful": StatefulDataLoader}[route]
    data = plans.plan(plan).to_torch(replicated=replicated)
    return kind(data, batch_size=None, num_workers=workers, multiprocessing_context=start)
