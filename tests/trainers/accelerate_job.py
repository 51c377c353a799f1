"""A loop under accelerate."""

import json
from itertools import islice
from pathlib import Path

import torch
from accelerate import Accelerator, DataLoaderConfiguration
from trainers import plans
from trainers.launching import kill, record
from trainers.torch_parts import linear, loader


def train(
    data,
    folder,
    epochs,
    limit=None,
    saved=None,
    killed=None,
    resume=False,
    accumulate=1,
    skip=False,
    **config,
):
    """`saved` is a step, or "epoch" for after the first epoch's loop. `skip` skips to resume."""
    accelerator = Accelerator(
        cpu=True,
        gradient_accumulation_steps=accumulate,
        dataloader_config=DataLoaderConfiguration(**config),
    )
    model = linear()
    optimizer = torch.optim.SGD(model.parameters(), 0.1)
    model, optimizer, batches = accelerator.prepare(model, optimizer, loader(**data))
    progress, first, step = Path(folder, "progress.json"), 0, 0
    if resume:
        accelerator.load_state(folder)
        first, step = json.loads(progress.read_text())

    def save(epoch):
        accelerator.save_state(folder)
        if accelerator.is_main_process:
            progress.write_text(json.dumps([epoch, step]))

    for epoch in range(first, epochs):
        rest = batches
        if skip:
            batches.set_epoch(epoch)
            rest = accelerator.skip_first_batches(batches, step % plans.STEPS)
        for rows in islice(rest, limit and limit - step):
            with accelerator.accumulate(model):
                accelerator.backward(plans.loss(model, rows))
                optimizer.step()
                optimizer.zero_grad()
            record("synced", accelerator.sync_gradients)
            step += 1
            if step == saved:
                save(epoch)
            if step == killed:
                kill()
        if saved == "epoch" and epoch == 0:
            save(1)
    record("weight", accelerator.unwrap_model(model).weight.item())


def evaluate(rows, gather):
    accelerator = Accelerator(cpu=True)
    batches = accelerator.prepare(plans.shuffled(rows).batch(plans.BATCH).to_dataloader(pad=True))
    for batch in batches:
        values, real = getattr(accelerator, gather)(batch)
        record("gathered", values[real].tolist())
