import sys
from pathlib import Path

import pytest


def test_it_learns_the_shapes(tmp_path, monkeypatch):
    pytest.importorskip("torch")
    monkeypatch.setattr(sys, "path", [str(Path(__file__).parents[2]), *sys.path])
    from examples import classifier

    classifier.draw_shapes(tmp_path)
    assert classifier.train(tmp_path, epochs=4) > 0.9
