"""In PyTorch. The iterator of `to_torch` has the position."""

from itertools import islice
from typing import Any

import torch
from torch import nn

import headrace as hr
from examples.spectra.model import HIDDEN, RATE, sizes
from examples.spectra.progress import Progress


def learn(model: Any, optimizer: Any, x: Any, y: Any) -> Any:
    loss = nn.functional.cross_entropy(model(x), y)
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
    return loss.detach()


def train(training: hr.Dataset, validation: hr.Dataset, progress: Progress) -> float:
    inputs, classes = sizes(training)
    torch.manual_seed(0)
    model = nn.Sequential(
        nn.Flatten(), nn.Linear(inputs, HIDDEN), nn.Tanh(), nn.Linear(HIDDEN, classes)
    )
    optimizer = torch.optim.SGD(model.parameters(), RATE)

    batches = iter(training.repeat().prefetch(2).to_torch())
    if saved := progress.restore():
        weights, position = saved
        model.load_state_dict(
            dict(zip(model.state_dict(), map(torch.tensor, weights), strict=True))
        )
        batches.load_state_dict(position)
    for x, y in islice(batches, progress.left):
        if progress.advance(learn(model, optimizer, x, y)):
            progress.save(model.state_dict().values(), batches.state_dict())
    batches.close()

    with torch.no_grad():
        right = [model(x).argmax(1) == y.argmax(1) for x, y in validation.to_torch()]
    return float(torch.cat(right).float().mean())
