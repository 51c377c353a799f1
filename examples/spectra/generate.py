"""Made-up spectra, in the layout and the number formats of the real ones."""

from pathlib import Path

import numpy as np

# Each class has a bump at a k of its own.
BUMPS = {"dgp": 0.05, "fr": 0.12, "lcdm": 0.3, "rand": 0.7, "wcdm": 1.6}


def generate(folder: Path, ids: int = 200, curves: int = 50) -> None:
    rng = np.random.default_rng(0)
    k = np.geomspace(0.01, 10, 500)[:, None]
    reference = np.array([1, 1.8, 2.5, 3.7]) * 6e5 * k / (1 + (k / 0.02) ** 2.4)

    def write(name: str, values: np.ndarray, cell: str) -> None:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        np.savetxt(folder / name, np.hstack([k, values]), cell)

    write("planck_ee2.txt", reference, "%.18e")
    for number in range(1, curves + 1):
        wave = np.sin(rng.uniform(1, 3, 4) * np.log(k) + rng.uniform(0, 2 * np.pi, 4))
        write(f"curves/{number}.txt", 1 + 0.05 * wave * k / (k + 0.1), "%.17g")
    for number in range(1, ids + 1):
        # The classes of one id share this, which is why an id must stay on one side of the split.
        cosmology = rng.normal(1, 0.03) * k ** rng.normal(0, 0.01)
        for name, centre in BUMPS.items():
            bump = rng.uniform(0.1, 0.2) * np.exp(-4 * np.log(k / centre) ** 2)
            write(f"train/{name}/{number}.txt", reference * cosmology * (1 + bump), "%13.6e")
