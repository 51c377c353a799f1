"""Installs headrace as users do, in clean environments outside the checkout, and runs it.

An argument is a way to install (wheel, sdist, git), an extra to try with the wheel, or no-jpeg
for a build that does not find libjpeg-turbo.
"""

import logging
import os
import subprocess
import sys
import tempfile
import time
import venv
from contextlib import ExitStack
from functools import cache
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
WAYS = ["wheel", "sdist", "git"]
EXTRAS = ["http", "s3", "gcs", "pandas", "plot", "ray", "all", "no-jpeg"]


def run(*command, cwd):
    subprocess.run(command, cwd=cwd, check=True)


@cache
def built(kind, folder):
    """With this environment's build tools, so the objects of an earlier build are used again."""
    hook = f"import sys, scikit_build_core.build as b; b.build_{kind}(sys.argv[1])"
    done = subprocess.run(
        [sys.executable, "-c", hook, folder / kind], cwd=ROOT, capture_output=True, text=True
    )
    if done.returncode:
        sys.exit(done.stdout + done.stderr)
    (path,) = (folder / kind).iterdir()
    return path


def requirement(name, folder):
    if name == "git":
        return f"git+{ROOT.as_uri()}"
    if name == "no-jpeg":
        return built("sdist", folder)
    return built(name, folder) if name in WAYS else f"{built('wheel', folder)}[{name}]"


def serve_s3(stack):
    from moto.server import ThreadedMotoServer

    logging.getLogger("werkzeug").setLevel(logging.ERROR)
    server = ThreadedMotoServer("127.0.0.1", 0, verbose=False)
    server.start()
    stack.callback(server.stop)
    os.environ["AWS_ENDPOINT_URL"] = f"http://127.0.0.1:{server.get_host_and_port()[1]}"


def check(name, folder):
    with ExitStack() as stack:
        home = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        venv.create(home / "venv", symlinks=True)
        python = home / "venv/bin/python"
        pip = [sys.executable, "-m", "pip", "--python", python, "--disable-pip-version-check"]
        defines = ["CMAKE_DISABLE_FIND_PACKAGE_JPEG", "HEADRACE_WERROR"] * (name == "no-jpeg")
        options = [f"--config-settings=cmake.define.{each}=ON" for each in defines]
        run(*pip, "install", "-qq", "--no-compile", *options, requirement(name, folder), cwd=home)
        if name in ("s3", "all"):
            serve_s3(stack)
        run(python, ROOT / ".ci/first_run.py", *([] if name in WAYS else [name]), cwd=home)


def main(names):
    if unknown := set(names) - {*WAYS, *EXTRAS}:
        sys.exit(f"{', '.join(unknown)}: choose among {', '.join(WAYS + EXTRAS)}")
    os.environ.pop("PYTHONPATH", None)
    # Some libraries look for a cloud metadata service unless told not to.
    os.environ.update(NO_GCE_CHECK="true", AWS_EC2_METADATA_DISABLED="true")
    with tempfile.TemporaryDirectory() as folder:
        for name in names or WAYS + EXTRAS:
            start = time.monotonic()
            check(name, Path(folder))
            print(f"{name}: installs and runs ({time.monotonic() - start:.0f} s)", flush=True)


if __name__ == "__main__":
    main(sys.argv[1:])
