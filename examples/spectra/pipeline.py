"""The input of the job, which is the same for every framework."""

from os.path import basename
from pathlib import Path
from typing import Literal

import numpy as np
from numpy.typing import NDArray

import headrace as hr

K_MAX, ROW_STEP, REDSHIFTS = 2.5, 4, [1, 2, 3, 4]
COPIES = 10
NOISE = 2.5e-4  # As a share of the reference spectrum, at k = 1.
VALIDATION = 0.15

Array = NDArray[np.float32]


def datasets(folder: Path, ids_per_batch: int, seed: int = 0) -> tuple[hr.Dataset, hr.Dataset]:
    """Training and validation batches, each with `COPIES` of some ids in every class."""
    table = hr.read_table(folder / "planck_ee2.txt")
    rows = np.count_nonzero(table[:, 0] <= K_MAX)
    k, reference = table[:rows:ROW_STEP, :1], table[:rows:ROW_STEP, REDSHIFTS]
    sigma = np.tile(NOISE * k**-1.5, len(REDSHIFTS))
    curves = hr.read_tables(folder / "curves", columns=REDSHIFTS, max_rows=rows)
    curves = curves[:, ::ROW_STEP].copy()
    names = hr.table_dataset_from_directory(folder / "train").class_names

    def noisy_copies(tables: dict[str, tuple[Array, object]], rng: np.random.Generator) -> object:
        spectra = np.stack([tables[name][0][:, ::ROW_STEP] for name in names], axis=1)
        # The axes are id, class, copy, k and redshift.
        x = curves[rng.integers(len(curves), size=(*spectra.shape[:2], COPIES))]
        x *= (spectra / reference)[:, :, None]
        x -= 1
        for of_one_id in x:  # Pieces of this size stay in the processor's cache.
            of_one_id += sigma * rng.standard_normal(of_one_id.shape, np.float32)
        one_hot = np.eye(len(names), dtype=np.float32).repeat(COPIES, axis=0)
        return x.reshape(-1, *reference.shape), np.tile(one_hot, (len(x), 1))

    def batches(subset: Literal["training", "validation"]) -> hr.Dataset:
        # Classes with the same file names hold out the same ones, and shuffle alike.
        classes = {
            name: hr.table_dataset_from_directory(
                folder / "train",
                class_names=[name],
                validation_split=VALIDATION,
                subset=subset,
                batch_size=ids_per_batch,
                seed=seed,
                columns=REDSHIFTS,
                max_rows=rows,
            )
            for name in names
        }
        if len({tuple(map(basename, each.file_paths)) for each in classes.values()}) > 1:
            raise hr.FormatError(f"{folder / 'train'}: every class must have the same file names")
        signature = (
            hr.TensorSpec((None, *reference.shape), np.float32),
            hr.TensorSpec((None, len(names)), np.float32),
        )
        return hr.Dataset.zip(classes).random_map(
            noisy_copies, seed, hr.AUTOTUNE, output_signature=signature
        )

    return batches("training"), batches("validation")
