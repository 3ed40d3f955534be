import ast
import re
import subprocess
import sys
import tomllib
from importlib.metadata import packages_distributions
from pathlib import Path

import pytest

import pdesym

ROOT = Path(__file__).parents[1]
HEAVY = {"torch", "pandas", "matplotlib", "xarray", "trimesh", "meshio", "onnx"}
SPEC = ROOT / "specs/diffusion.pde"


def imported_by(*arguments):
    command = [sys.executable, "-X", "importtime", "-m", "pdesym", *map(str, arguments)]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    return set(re.findall(r"\| +(\w+)[\w.]*$", done.stderr, re.MULTILINE))


@pytest.mark.parametrize("arguments", [["--help"], ["solve", "--help"], ["examples"]])
def test_help_imports_no_numerical_library(arguments):
    modules = imported_by(*arguments)
    assert "typer" in modules
    assert not modules & {*HEAVY, "numpy", "sympy"}


@pytest.mark.parametrize("command", ["check", "verify", "manufacture"])
def test_analysis_never_imports_torch(command):
    modules = imported_by(command, SPEC)
    assert "sympy" in modules
    assert not modules & HEAVY


def test_solving_changes_no_global_state_of_torch():
    script = f"""
import torch
def state():
    return (torch.get_default_dtype(), torch.get_default_device(), torch.get_num_threads(), torch.is_grad_enabled(),
            torch.get_rng_state().tolist())
before = state()
import pdesym
pdesym.solve(pdesym.load({str(SPEC)!r}))(x=0, t=0)
assert state() == before
"""
    subprocess.run([sys.executable, "-c", script], check=True)


def test_every_public_name_exists_is_typed_and_is_documented():
    source, page = ((ROOT / name).read_text("utf-8") for name in ("pdesym/__init__.py", "docs/python.md"))
    typed = {node.asname for node in ast.walk(ast.parse(source)) if isinstance(node, ast.alias) and node.asname}
    assert typed | {"compile"} == set(pdesym.__all__)
    for name in pdesym.__all__:
        assert callable(getattr(pdesym, name))
        assert f"`{name}" in page


def test_every_imported_library_is_declared():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))["project"]
    extras = [needs for extra, needs in project["optional-dependencies"].items() if extra not in ("test", "dev")]
    declared = {re.match(r"[\w-]+", need)[0] for needs in (project["dependencies"], *extras) for need in needs}
    sources = "\n".join(path.read_text("utf-8") for path in (ROOT / "pdesym").rglob("*.py"))
    modules = set(re.findall(r"^ *(?:from(?= [\w.]+ import )|import) (\w+)", sources, re.MULTILINE))
    providers = packages_distributions()
    for module in modules - sys.stdlib_module_names - {"pdesym"}:
        assert declared & {name.lower() for name in providers[module]}, module
