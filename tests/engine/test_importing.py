"""What `import headrace` loads, and that nothing depends on which name is used first."""

import ast
import inspect
import pickle
import py_compile
import subprocess
import sys
from importlib import import_module
from pathlib import Path

import pytest

import headrace as hr

FRAMEWORKS = {"tensorflow", "keras", "torch", "jax", "ray"}
HEAVY = {"pandas", "pyarrow", "fsspec", "rich", "typer", "cloudpickle", "PIL", "matplotlib"}


def printed(script, given=b""):
    command = [sys.executable, "-c", f"import sys\n{script}"]
    done = subprocess.run(command, input=given, stdout=subprocess.PIPE, check=True, timeout=120)
    return done.stdout.decode().strip()


def test_importing_loads_no_reader_and_using_all_names_no_heavy_library():
    script = "import headrace; print(*sys.modules); from headrace import *; print(*sys.modules)"
    at_first, at_last = (set(line.split()) for line in printed(script).splitlines())
    assert {name for name in at_first if "headrace." in name} == {"headrace._lazy"}
    assert "headrace._sources" in at_last
    assert not at_last & (FRAMEWORKS | HEAVY)


def test_a_pipeline_loads_only_the_stages_that_it_has():
    script = """
from headrace import Dataset
print(*sys.modules)
list(Dataset.from_tensor_slices([1, 2]).shuffle(2).batch(2))
print(*sys.modules)
"""
    at_first, at_last = (set(line.split()) for line in printed(script).splitlines())
    assert not at_first & {"headrace._ops", "headrace._storage"}
    assert not at_last & {"headrace._formats", "headrace._ops.ranks"}


def test_any_module_may_be_the_first_that_a_method_needs():
    script = """
import os
from headrace._dataset import lazy
from headrace._lazy import homes
for name in {home: name for name, home in homes(lazy.__name__).items()}.values():
    if not os.fork():
        getattr(lazy, name)
        os._exit(0)
    assert os.wait()[1] == 0, name
print("loaded")
"""
    assert printed(script) == "loaded"


def test_a_stored_plan_may_name_every_stage_and_record():
    script = """
import pkgutil, importlib
from headrace._lazy import load_all
from headrace._plan.node import KINDS
from headrace._plan.stored.kinds import RECORDS
load_all()
known = {*KINDS, *RECORDS}
for package in "_ops", "_formats", "_schema":
    path = importlib.import_module(f"headrace.{package}").__path__
    for module in pkgutil.walk_packages(path, f"headrace.{package}."):
        importlib.import_module(module.name)
print(*{*KINDS, *RECORDS} - known)
"""
    assert printed(script) == ""


def test_a_type_checker_sees_the_names_that_a_program_gets():
    (branch,) = (node for node in ast.parse(inspect.getsource(hr)).body if type(node) is ast.If)
    seen = {
        name.asname or name.name: getattr(import_module(line.module), name.name)
        for line in branch.body
        for name in line.names
    }
    assert seen == {name: getattr(hr, name) for name in hr.__all__}


def test_dir_has_the_names_before_they_are_used():
    names = printed("import headrace; print(*(n for n in dir(headrace) if n[0] != '_'))")
    assert names.split() == sorted(hr.__all__)


def test_an_unknown_name_is_an_attribute_error():
    with pytest.raises(AttributeError, match="no attribute 'read_tabel'"):
        _ = hr.read_tabel


def test_threads_may_each_use_another_name_first():
    script = """
import headrace
from concurrent.futures import ThreadPoolExecutor
sys.setswitchinterval(1e-4)
names = headrace.__all__
print(len(list(ThreadPoolExecutor(len(names)).map(lambda name: getattr(headrace, name), names))))
"""
    assert printed(script) == str(len(hr.__all__))


def test_a_fork_during_the_first_import_upsets_no_lock():
    script = """
import os, threading, headrace
sys.unraisablehook = lambda raised: print(raised.exc_value)
forking, importing = threading.Event(), threading.Event()
os.register_at_fork(before=forking.set)

class Held:
    def find_spec(self, name, *_):
        if name == "headrace._dataset":
            importing.set()
            forking.wait()

sys.meta_path.insert(0, Held())
threading.Thread(target=lambda: headrace.Dataset).start()
importing.wait()
if not os.fork():
    os._exit(len(list(headrace.Dataset.range(3).shuffle(2))))
print(os.waitstatus_to_exitcode(os.wait()[1]))
"""
    assert printed(script) == "3"


def test_a_worker_that_gets_a_bare_plan_can_make_datasets_of_its_parts():
    script = """
import pickle
node = pickle.load(sys.stdin.buffer)
from headrace._plan.handle import wrap
print([len(window) for window in wrap(node)])
"""
    assert printed(script, pickle.dumps(hr.Dataset.range(5).window(3)._node)) == "[3, 2]"


def test_a_plan_of_any_reader_loads_in_a_process_that_came_in_by_another_module(tmp_path):
    (tmp_path / "a.csv").write_text("x\n1\n2\n")
    script = """
from headrace.testing import Dataset
dataset = Dataset.from_json(sys.stdin.read())
print(type(dataset).__name__, len(list(dataset)))
"""
    plan = hr.CsvDataset(tmp_path / "a.csv").to_json()
    assert printed(script, plan.encode()) == "CsvDataset 2"


def test_the_names_are_found_without_the_source(tmp_path):
    package = Path(hr.__file__).parent
    for name in "__init__", "_lazy":
        py_compile.compile(package / f"{name}.py", tmp_path / f"headrace/{name}.pyc", doraise=True)
    script = f"""
from importlib.machinery import PathFinder
sys.meta_path.insert(0, PathFinder)
sys.path.insert(0, {str(tmp_path)!r})
import headrace
print(headrace.__file__[-4:], *headrace.__all__)
"""
    assert printed(script).split() == [".pyc", *hr.__all__]
