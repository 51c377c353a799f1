"""Builds and runs the targets in kernel/. Each keeps its corpus, log and findings in its folder."""

import re
import subprocess
import sys

from fuzz import ROOT
from fuzz.seeds import SEEDS

_OUT = ROOT / "build" / "fuzz"


def build(names: list[str]) -> None:
    programs = [f"build/fuzz/{name}/fuzzer" for name in names]
    if names and subprocess.run(["make", "-sf", "fuzz/Makefile", *programs], cwd=ROOT).returncode:
        sys.exit(1)


def run(name: str, numbers: range, seconds: int) -> bool:
    folder = _OUT / name
    (corpus := folder / "corpus").mkdir(exist_ok=True)
    for number, seed in enumerate(SEEDS[name]()):
        (corpus / f"seed-{number}").write_bytes(seed)
    flags = {
        "seed": numbers.start,
        "runs": len(numbers),
        "max_total_time": seconds,
        "max_len": 4096,
        "timeout": 20,
        "malloc_limit_mb": 256,
        "artifact_prefix": f"{folder}/",
    }
    command = [folder / "fuzzer", corpus, *(f"-{flag}={value}" for flag, value in flags.items())]
    with (folder / "log").open("wb") as log:
        failed = subprocess.run(command, stderr=log).returncode
    text = (folder / "log").read_text(errors="replace")
    if failed:
        print(f"{name}: FAILED", re.split(r"(?m)^#\d+\t.*\n", text)[-1], sep="\n", flush=True)
    else:
        runs, edges = re.findall(r"#(\d+)\tDONE +cov: (\d+)", text)[0]
        print(f"{name}: {int(runs):,} runs, {edges} edges reached, 0 findings", flush=True)
    return not failed
