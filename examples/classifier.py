"""Trains a small convolutional network on class folders of images.

python -m examples.classifier [FOLDER]

Without a folder, it draws some shapes to learn from.
"""

import argparse
import tempfile
from pathlib import Path
from random import Random
from typing import Any

import numpy as np
import torch
from PIL import Image, ImageDraw
from torch import nn

import headrace as hr

PIXELS: dict[str, Any] = {
    "size": (32, 32),
    "mean": 0.5,
    "std": 0.25,
    "dtype": np.float32,
    "layout": "chw",
}


def draw_shapes(folder: Path) -> None:
    random = Random(0)
    for shape in "ellipse", "line", "rectangle":
        (folder / shape).mkdir()
        for number in range(200):
            dark, light = (tuple(random.choices(range(n, n + 100), k=3)) for n in (0, 156))
            image = Image.new("RGB", (random.randint(100, 128), 96), dark)
            box = [random.randint(low, low + 20) for low in (15, 10, 70, 65)]
            getattr(ImageDraw.Draw(image), shape)(box, fill=light, width=8)
            image.save(folder / shape / f"{number}.jpg")


def make_model(classes: int) -> Any:
    layers = []
    for inputs, outputs in (3, 16), (16, 32), (32, 64):
        layers += [nn.Conv2d(inputs, outputs, 3, 2, 1), nn.BatchNorm2d(outputs), nn.ReLU()]
    return nn.Sequential(*layers, nn.Flatten(), nn.Linear(64 * 4 * 4, classes))


def train(folder: Path, epochs: int) -> float:
    """Returns the accuracy on the images that were held out."""
    files = hr.ImageFolderDataset(folder)
    learning, held_out = files.split([0.8, 0.2], seed=0)
    augmented = learning.global_shuffle(seed=0).decode_images(
        0, crop="random_resized", scale=(0.6, 1), flip=True, seed=0, **PIXELS
    )
    training = augmented.batch(32).to_dataloader()
    validation = held_out.decode_images(0, crop="center", **PIXELS).batch(256).to_dataloader()

    torch.manual_seed(0)
    model = make_model(len(files.class_names))
    optimizer = torch.optim.AdamW(model.parameters())
    for epoch in range(epochs):
        model.train()
        for images, labels in training:
            optimizer.zero_grad()
            nn.functional.cross_entropy(model(images), labels.long()).backward()
            optimizer.step()
        model.eval()
        with torch.no_grad():
            right = torch.cat([model(images).argmax(1) == labels for images, labels in validation])
        accuracy = float(right.float().mean())
        print(f"epoch {epoch + 1}: {accuracy:.0%} of {len(right)} held-out images are right")
    return accuracy


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", nargs="?", type=Path)
    parser.add_argument("--epochs", type=int, default=4)
    given = parser.parse_args()
    with tempfile.TemporaryDirectory() as shapes:
        if not given.folder:
            draw_shapes(Path(shapes))
        train(given.folder or Path(shapes), given.epochs)


if __name__ == "__main__":
    main()
