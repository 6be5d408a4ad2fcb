"""Whole processes."""

import os
import statistics
import subprocess
import sys
import tempfile
from collections.abc import Callable
from functools import partial

from timing.clock import ROUNDS, seconds

_RUN = (
    "-m jaxbai run --three-level 32,0.4,0.2 --attack coupling --horizon 2000 --budget 12.5".split()
)
_LIBRARY = """
from timing.clock import *
run = estimator("table", "pss")
run(1)
print(*rates((run, 1_500_000)))
"""


def _python(arguments: list[str], cache: str, cores: list[int] | None = None) -> str:
    env = {name: value for name, value in os.environ.items() if "COMPILATION_CACHE" not in name}
    pinned = ["taskset", "-c", ",".join(map(str, cores))] if cores else []
    line = [*pinned, sys.executable, *arguments]
    return subprocess.check_output(
        line, env=env | {"XDG_CACHE_HOME": cache}, text=True, stderr=subprocess.PIPE
    )


def _medians(*commands: Callable[[], object]) -> list[float]:
    rounds = [[seconds(command) for command in commands] for _ in range(ROUNDS)]
    return [statistics.median(column) for column in zip(*rounds, strict=True)]


def startup() -> None:
    """A whole `jaxbai run` of 100,000 trials, beside importing JAX and making one array."""
    with tempfile.TemporaryDirectory() as cache:
        _python(_RUN, cache)
        bare, cold, warm = _medians(
            partial(_python, ["-c", "import jax; jax.numpy.zeros(1)"], cache),
            lambda: _python(_RUN, tempfile.mkdtemp(dir=cache)),
            partial(_python, _RUN, cache),
        )
    print(
        f"JAX {bare:.2f} s, empty cache {cold:.2f} s ({cold / bare:.2f}×), "
        f"warm {warm:.2f} s ({warm / bare:.2f}×)"
    )


def cores() -> None:
    """The rate on two cores over that on one, start-up apart. It needs Linux."""
    if not hasattr(os, "sched_getaffinity") or len(both := sorted(os.sched_getaffinity(0))[:2]) < 2:
        return print("not measured here")
    with tempfile.TemporaryDirectory() as cache:
        one, two = (float(_python(["-c", _LIBRARY], cache, own)) for own in (both[:1], both))
        print(f"library {two / one:.2f}", flush=True)
        took = []
        for own in (both[:1], both):
            run = partial(_python, cache=cache, cores=own)
            run([*_RUN, "--trials", "1"])
            few, many = (seconds(partial(run, [*_RUN, "--trials", n])) for n in ("1", "1e7"))
            took.append(many - few)
        print(f"command line {took[0] / took[1]:.2f}")


def reproduce() -> None:
    """A whole `jaxbai reproduce` with an empty cache, beside importing JAX and making one array."""
    with tempfile.TemporaryDirectory() as cache, tempfile.TemporaryDirectory() as out:
        [bare] = _medians(partial(_python, ["-c", "import jax; jax.numpy.zeros(1)"], cache))
        took = seconds(partial(_python, ["-m", "jaxbai", "reproduce", "--out", out], cache))
    print(f"{took:.0f} s ({took / bare:.0f}×)")
