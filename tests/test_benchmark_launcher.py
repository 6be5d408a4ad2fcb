"""The benchmark times the JAX that its user installed, which alone knows their accelerator."""

import os
import shutil
import subprocess
import sys
import tomllib
import zipfile
from pathlib import Path

import jax
import pytest
from support import ROOT

REPORT = "import sys, jax; print(sys.prefix, jax.__file__, sep='\\n')"


def launch(checkout, extras):
    """Run the real launcher with the project's dependencies, and report where it took JAX from."""
    project = tomllib.loads((ROOT / "pyproject.toml").read_text(encoding="utf-8"))["project"]
    (checkout / "pyproject.toml").write_text(
        f"[project]\ndependencies = {project['dependencies']}\n"
        f"optional-dependencies.benchmark = {extras}\n"
    )
    experiments = checkout / "experiments"
    experiments.mkdir()
    (experiments / "timing.py").write_text("\n".join([REPORT, *(f"import {x}" for x in extras)]))
    launcher = shutil.copy(ROOT / "experiments" / "benchmark", experiments)
    offline = os.environ | {"PIP_NO_INDEX": "1", "PIP_FIND_LINKS": str(checkout)}
    printed = subprocess.check_output([sys.executable, launcher], env=offline, text=True)
    return [Path(line).resolve() for line in printed.splitlines()[-2:]]


def write_empty_wheel(folder, name):
    with zipfile.ZipFile(folder / f"{name}-1-py3-none-any.whl", "w") as wheel:
        wheel.writestr(f"{name}.py", "")
        about = f"{name}-1.dist-info"
        wheel.writestr(f"{about}/METADATA", f"Metadata-Version: 2.1\nName: {name}\nVersion: 1\n")
        wheel.writestr(f"{about}/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\n")
        wheel.writestr(f"{about}/RECORD", "")


def test_a_complete_environment_is_used_as_it_is(tmp_path):
    prefix, _ = launch(tmp_path, extras=[])
    assert prefix == Path(sys.prefix).resolve()


@pytest.mark.thorough
def test_a_missing_package_is_added_apart_from_the_users_jax(tmp_path):
    write_empty_wheel(tmp_path, "baseline")
    prefix, timed_jax = launch(tmp_path, extras=["baseline"])
    assert prefix == (tmp_path / ".venv-benchmark").resolve()
    assert timed_jax == Path(jax.__file__).resolve()
