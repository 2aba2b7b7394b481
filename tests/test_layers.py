"""Imports run one way, and a vehicle loads nothing heavy."""

import ast
import os
import shutil
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
MAY_IMPORT = {
    "common": set(),
    "envs": {"common"},
    "policies": {"envs", "common"},
    "algos": {"policies", "envs", "common"},
    "hardware": {"policies", "envs", "common"},
    "benchmarks": {"algos", "policies", "envs", "common"},
}


def tiller_imports(path):
    for node in ast.walk(ast.parse(path.read_text())):
        if isinstance(node, ast.Import | ast.ImportFrom):
            prefix = f"{node.module}." if isinstance(node, ast.ImportFrom) else ""
            names = (f"{prefix}{alias.name}".split(".") for alias in node.names)
            yield from (name[1:] for name in names if name[0] == "tiller")


@pytest.mark.parametrize("folder", MAY_IMPORT)
def test_imports_run_one_way(folder):
    used = {name[0] for path in (ROOT / folder).rglob("*.py") for name in tiller_imports(path)}
    assert used <= MAY_IMPORT[folder] | {folder}


def test_an_install_holds_every_package():
    listed = tomllib.loads((ROOT / "pyproject.toml").read_text())["tool"]["setuptools"]["packages"]
    found = (path.parent.relative_to(ROOT) for it in MAY_IMPORT for path in (ROOT / it).rglob("__init__.py"))
    assert sorted(listed) == sorted(".".join(("tiller", *folder.parts)) for folder in found)


def test_no_script_imports_another():
    used = {
        name[1]
        for path in (ROOT / "algos").rglob("*.py")
        for name in tiller_imports(path)
        if name[0] == "algos"
    }
    assert used == {"toolkit"}


def test_policies_load_without_the_heavy_packages():
    program = """
import sys
import tomllib
from tiller import policies
for path in policies.pilot.SHIPPED.glob("*.onnx"):
    policies.load(path.stem)
for name, tasks in policies.pilot.CLASSICAL.items():
    for task in tasks:
        policies.load(name, env=task)
print(*{"torch", "numba", "Box2D", "pygame", "wandb", "onnxruntime"} & sys.modules.keys())
"""
    assert subprocess.check_output([sys.executable, "-c", program], text=True).split() == ["onnxruntime"]


def test_editing_a_callee_in_another_file_recompiles_its_caller(tmp_path):
    (tmp_path / "core").mkdir()
    shutil.copy(ROOT / "envs" / "core" / "jit.py", tmp_path / "core")
    kernel = "from core.jit import kernel\n{}\n@kernel\ndef {}():\n    return {}\n"
    (tmp_path / "caller.py").write_text(kernel.format("from callee import inner", "outer", "inner() + 1"))

    def answer_and_cache_hits(inner):
        (tmp_path / "callee.py").write_text(kernel.format("", "inner", inner))
        program = "from caller import outer; print(outer(), sum(outer.stats.cache_hits.values()))"
        environment = os.environ | {"PYTHONDONTWRITEBYTECODE": "1"}
        return subprocess.check_output(
            [sys.executable, "-c", program], cwd=tmp_path, env=environment, text=True
        ).split()

    assert answer_and_cache_hits(1) == ["2", "0"]
    assert answer_and_cache_hits(1) == ["2", "1"]
    assert answer_and_cache_hits(5) == ["6", "0"]


def test_a_process_that_compiles_and_one_that_loads_the_cache_drive_alike(tmp_path):
    program = """if True:
        import hashlib
        from tiller.envs.tasks import TASKS
        cars = TASKS["car2d"].make_batch(32)
        cars.reset(seed=0), cars.action_space.seed(0)
        for _ in range(300):
            cars.step(cars.action_space.sample())
        print(hashlib.sha256(cars.state.tobytes()).hexdigest())
    """
    environment = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path)}
    cold, warm = (subprocess.check_output([sys.executable, "-c", program], env=environment) for _ in range(2))
    assert cold == warm
