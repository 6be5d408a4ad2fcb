"""Whole processes."""

import os
import subprocess
import sys
import tempfile
from functools import partial

from timing.clock import seconds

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
