"""The count of steps, the log and the checkpoint."""

import json
import os
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np


@dataclass
class Progress:
    checkpoint: Path
    settings: str
    """What decides the batches. A checkpoint made with other settings is refused."""
    steps: int
    save_every: int
    step: int = 0

    @property
    def left(self) -> int:
        return max(self.steps - self.step, 0)

    def advance(self, loss: Any) -> bool:
        """Counts a step, and says whether it is time to save."""
        self.step += 1
        due = self.step % self.save_every == 0 or not self.left
        if due:
            print(f"step {self.step} of {self.steps}: loss {float(loss):.4f}", flush=True)
        return due

    def save(self, weights: Iterable[Any], position: Any = None) -> None:
        """Weights and position go into one file, so a kill at any moment leaves them in step."""
        notes = json.dumps({"settings": self.settings, "step": self.step, "position": position})
        unfinished = self.checkpoint.with_suffix(".unfinished")
        with unfinished.open("wb") as file:
            np.savez(file, *weights, notes=notes)
            file.flush()
            os.fsync(file.fileno())
        unfinished.replace(self.checkpoint)

    def restore(self) -> tuple[list[Any], Any] | None:
        """The weights and the position that were last saved, if any were."""
        if not self.checkpoint.exists():
            return None
        with np.load(self.checkpoint) as saved:
            notes = json.loads(saved["notes"].item())
            weights = [saved[f"arr_{index}"] for index in range(len(saved) - 1)]
        if notes["settings"] != self.settings:
            raise SystemExit(
                f"{self.checkpoint} was made with {notes['settings']}, not {self.settings}. "
                "Delete it, or give another --out"
            )
        self.step = notes["step"]
        print(f"continuing after step {self.step}", flush=True)
        return weights, notes["position"]
