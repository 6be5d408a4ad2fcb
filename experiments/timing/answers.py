"""How long a user waits for an answer, beside the last release."""

import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

RELEASE = "9942f2e"
CHECKOUT = Path(__file__).resolve().parents[2]
_LEAST_SECONDS = 15  # A brief command is repeated for so long, and its median taken.
_PAPER = "--three-level 32,0.4,0.2"
_GAME = f"{_PAPER} --horizon 2000 --budget 12.5"
_GREEDY = """
import re, sys, jax, jax.numpy as jnp, jaxbai as jb
manual = open(sys.argv[1]).read()
exec(re.search(r"class Greedy.*?(?=```)", manual, re.S)[0])
print(jb.search_attack(jax.random.key(0), jb.three_level(8, 0.4, 0.2), Greedy(), horizon=1000, budget=12))
"""  # noqa: E501
_ESTIMATE = """
import jax, jaxbai as jb
players = jb.three_level(32, 0.4, 0.2), jb.PSS(), jb.Coupling()
print(jb.estimate(jax.random.key(0), *players, horizon=2000, budget=12.5))
"""
_SWEEP = """
import tempfile, jaxbai as jb
spec = dict(learners=["pss", "funnel", "thompson:batches=10"], attacks=["search"], horizon=3000)
spec |= dict(budget=[5, 10, 20, 40], bandits=[dict(means=[0.5, 0.45, 0.4, 0.4, 0.35, 0.3, 0.3])])
print(jb.run_sweep(spec, tempfile.mkdtemp(dir=".")).success.round(3).tolist())
"""


def command(line: str) -> list[str]:
    return ["-m", "jaxbai", *line.split()]


COMMANDS = {
    "run": command(f"run {_GAME} --attack coupling"),
    "estimate": ["-c", _ESTIMATE],
    "attack": command(f"attack {_GAME}"),
    "attack, fixed": command(f"attack {_GAME} --no-adaptive"),
    "threshold": command(f"threshold {_PAPER} --horizon 20000"),
    "plan": command("plan --means 0.05,0.04,0.035,0.03 --fake-clicks 100"),
    "design": command(f"design {_GAME}"),
    "sweep": ["-c", _SWEEP],
    "reproduce": command("reproduce --out paper"),
    "Greedy": ["-c", _GREEDY, str(CHECKOUT / "docs/extending.md")],
}
_BY_ARMS = {
    "run": "run {} --horizon {horizon} --budget 12.5 --attack coupling",
    "certify": "certify {} --horizon {horizon} --budget 12.5",
    "attack": "attack {} --horizon {horizon} --budget 12.5",
    "threshold": "threshold {} --horizon {horizon}0",
    "plan": "plan {} --budget 100",
    "design": "design {} --horizon {horizon} --budget 12.5",
}


class Wait(NamedTuple):
    seconds: float
    megabytes: float
    printed: str


def waited(arguments: list[str], source: Path, folder: str) -> Wait:
    """A whole Python process on the package in `source`, with its cache and files in `folder`."""
    unwanted = "COMPILATION_CACHE", "DONTWRITEBYTECODE"
    env = {name: x for name, x in os.environ.items() if not any(y in name for y in unwanted)}
    env |= {"XDG_CACHE_HOME": folder, "PYTHONPATH": str(source)}
    start = time.perf_counter()
    with tempfile.TemporaryFile("w+") as printed:
        line = [sys.executable, *arguments]
        child = subprocess.Popen(line, env=env, cwd=folder, stdout=printed, stderr=printed)
        _, child.returncode, usage = os.wait4(child.pid, 0)
        took = time.perf_counter() - start
        printed.seek(0)
        if child.returncode:
            raise RuntimeError(printed.read())
        return Wait(
            took, usage.ru_maxrss / (1e6 if sys.platform == "darwin" else 1e3), printed.read()
        )


def against_release() -> None:
    """Whole commands with an empty and a warm cache, and the last release's with an empty one."""
    archive = subprocess.check_output(["git", "archive", RELEASE, "jaxbai"], cwd=CHECKOUT)
    with tempfile.TemporaryDirectory() as release:
        subprocess.run(["tar", "-x"], input=archive, cwd=release, check=True)
        waited(["-m", "compileall", "-q", release, str(CHECKOUT / "jaxbai")], CHECKOUT, release)
        imports = (
            waited(["-c", "import jax; jax.numpy.zeros(1)"], CHECKOUT, release) for _ in "123"
        )
        print(f"JAX alone takes {sorted(each.seconds for each in imports)[1]:.2f} s")
        print("command         release s  empty s  ratio   warm s  peak MB")
        for name, arguments in COMMANDS.items():
            rounds: list[tuple[float, ...]] = []
            while sum(each[0] for each in rounds) < _LEAST_SECONDS:
                with tempfile.TemporaryDirectory() as old, tempfile.TemporaryDirectory() as new:
                    waits = [waited(arguments, Path(release), old)]
                    waits += (waited(arguments, CHECKOUT, new) for _ in range(2))
                rounds.append((*(each.seconds for each in waits), waits[1].megabytes))
            before, empty, warm, peak = map(statistics.median, zip(*rounds, strict=True))
            print(
                f"{name:16}{before:9.1f}{empty:9.1f}{empty / before:7.2f}{warm:9.2f}{peak:9,.0f}",
                flush=True,
            )


def with_arms() -> None:
    """Whole commands with an empty cache, on 16 arms and on ten times the arms and the horizon."""
    for name, line in _BY_ARMS.items():
        took = []
        for arms in (16, 160):
            arguments = command(line.format(f"--three-level {arms},0.4,0.2", horizon=100 * arms))
            with tempfile.TemporaryDirectory() as folder:
                took.append(waited(arguments, CHECKOUT, folder).seconds)
        print(f"{name:10}{took[0]:7.1f} s{took[1]:7.1f} s{took[1] / took[0]:6.1f}", flush=True)
