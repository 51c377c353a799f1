"""The console sessions of docs/cli.md. What `cat` shows there is a file to make."""

import re
import shlex
from pathlib import Path

import numpy as np
from images.pictures import saved, scene, write_folders, write_tar

PAGE = Path(__file__).parents[2] / "docs/cli.md"


def test_each_command_prints_what_the_page_shows(output):
    for name in ("spectra/near/1.txt", "spectra/far/1.txt"):
        Path(name).parent.mkdir(parents=True)
        np.savetxt(name, np.eye(2))
    write_folders(Path("photos"), files=1)
    write_tar("train-000.tar", [("a.jpg", saved(scene()))])
    np.savez("batch.npz", images=[scene()], labels=[0])
    sessions = "".join(re.findall(r"^```console\n(.*?)^```$", PAGE.read_text(), re.M | re.S))
    steps = re.findall(r"^\$ (.*)\n((?:(?!\$ ).*\n)*)", sessions, re.M)
    assert steps
    for line, shown in steps:
        program, *arguments = shlex.split(line)
        if program == "cat":
            Path(*arguments).write_text(shown.rstrip() + "\n")
        else:
            assert (program, output(*arguments).rstrip()) == ("headrace", shown.rstrip()), line
