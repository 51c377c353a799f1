"""Trains a classifier of spectra. Stop it at any time, and run it again to continue."""

import argparse
import sys
from importlib import import_module
from pathlib import Path

import headrace as hr
from examples.spectra.generate import generate
from examples.spectra.pipeline import datasets
from examples.spectra.progress import Progress


def main(arguments: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser("python -m examples.spectra", description=__doc__)
    add = parser.add_argument
    add("framework", choices=["tensorflow", "keras", "torch", "jax"])
    add("--data", type=Path, help="has train/, curves/ and planck_ee2.txt; by default generated")
    add("--out", type=Path, default="build/spectra", help="for checkpoints and generated data")
    add("--epochs", type=positive, default=5)
    add("--ids", type=positive, default=10, help="in a batch")
    add("--save-every", type=positive, default=10, help="in steps")
    options = parser.parse_args(arguments)

    options.out.mkdir(parents=True, exist_ok=True)
    data = (options.data or options.out / "data").resolve()
    if not options.data and not data.exists():
        generate(data.with_suffix(".unfinished"))
        data.with_suffix(".unfinished").rename(data)

    training, validation = datasets(data, options.ids)
    progress = Progress(
        options.out / f"{options.framework}.npz",
        settings=f"--data {data} --ids {options.ids}",
        steps=options.epochs * len(training),
        save_every=options.save_every,
    )
    trainer = import_module(f"examples.spectra.with_{options.framework}")
    print(f"validation accuracy {trainer.train(training, validation, progress):.3f}")


def positive(text: str) -> int:
    if int(text) < 1:
        raise ValueError(text)
    return int(text)


if __name__ == "__main__":
    try:
        main()
    except (hr.HeadraceError, OSError) as error:
        sys.exit(str(error))
