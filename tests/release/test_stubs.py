"""Each kernel's stub against the signatures that nanobind reports."""

import ast
import enum
import re
from importlib import import_module
from pathlib import Path

import pytest

from headrace import _kernel

ROOT = Path(__file__).parents[2]
STUBS = Path(_kernel.__file__).parent
KERNELS = sorted(binding.parent.name for binding in ROOT.glob("native/*/bind.cpp"))
PLAIN = {"None", "bool", "bytes", "float", "int", "list", "str", "tuple"}


def plain(annotation):
    """The type if it is made of built-in ones. Others are spelt too differently to compare."""
    names = {node.id for node in ast.walk(annotation) if isinstance(node, ast.Name)}
    return ast.unparse(annotation) if names <= PLAIN else None


def assert_same_signature(stub, real, where):
    ((text, *_),) = real.__nb_signature__
    text = re.sub(r"= ?[\\=]+\d+", "= ...", text)  # Placeholders for the defaults.
    text = re.sub(r"ndarray\[[^\]]*\]", "ndarray", text)
    (real,) = ast.parse(f"{text}: ...").body
    ours, theirs = ([*f.args.posonlyargs, *f.args.args, *f.args.kwonlyargs] for f in (stub, real))
    assert len(ours) == len(theirs), where
    assert len(stub.args.defaults) == len(real.args.defaults), where
    keywords = [[a.arg for a in f.args.args if a.arg != "self"] for f in (stub, real)]
    assert keywords[0] == keywords[1], where
    pairs = [(a.annotation, b.annotation) for a, b in zip(ours, theirs, strict=True)]
    for claimed, true in [*pairs, (stub.returns, real.returns)]:
        if true and plain(true) and plain(claimed) and plain(true) not in ("list", "tuple"):
            assert plain(claimed) == plain(true), where


def assert_describes(stub, real, where):
    declared = {}
    for node in stub.body:
        match node:
            case (
                ast.FunctionDef(name)
                | ast.ClassDef(name)
                | ast.AnnAssign(ast.Name(name))
                | ast.Assign([ast.Name(name)])
            ):
                declared[name] = node
    names = real.__members__ if isinstance(real, enum.EnumType) else vars(real)
    assert {n for n in declared if n[0] != "_"} == {n for n in names if n[0] != "_"}, where

    for name, node in declared.items():
        if isinstance(node, ast.ClassDef):
            assert_describes(node, names[name], f"{where}.{name}")
        elif isinstance(node, ast.FunctionDef) and not isinstance(names[name], property):
            assert_same_signature(node, getattr(real, name), f"{where}.{name}")


def test_each_kernel_has_a_stub_and_the_package_is_marked_as_typed():
    assert sorted(stub.stem for stub in STUBS.glob("*.pyi")) == KERNELS
    assert (STUBS.parent / "py.typed").is_file()


@pytest.mark.parametrize("name", KERNELS)
def test_a_stub_describes_its_module(name):
    stub = ast.parse((STUBS / f"{name}.pyi").read_text())
    assert_describes(stub, import_module(f"headrace._kernel.{name}"), name)
