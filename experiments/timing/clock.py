"""Timing helpers."""

import json
import resource
import statistics
import subprocess
import sys
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import jax

import jaxbai as jb
from jaxbai.catalogue.names import learner_named
from timing.baselines import WORKLOADS

LEARNERS = ("pss", "sh", "up")
ROUNDS = 3


def seconds(work: Callable[[], Any]) -> float:
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def rates(*contenders: tuple[Callable[[int], Any], int]) -> list[float]:
    """Median trials a second. Contenders take turns, so a drift in the machine hits them alike."""
    rounds = [[n / seconds(partial(run, n)) for run, n in contenders] for _ in range(ROUNDS)]
    return [statistics.median(column) for column in zip(*rounds, strict=True)]


def estimator(workload: str, learner: str, **changes: Any) -> Callable[[int], Any]:
    arms, horizon, budget, _ = WORKLOADS[workload]
    bandit = jb.three_level(changes.pop("arms", arms), 0.4, 0.2)
    players = (
        jax.random.key(0),
        bandit,
        learner_named(learner),
        changes.pop("attack", jb.Coupling()),
    )
    game = {"horizon": horizon, "budget": budget, "progress": False} | changes
    return lambda trials: jb.estimate(*players, **game, trials=trials)


def on_cpu() -> bool:
    return jax.default_backend() == "cpu"


def enough(trials: int) -> int:
    """An accelerator needs far more trials than a CPU to show its steady rate."""
    return trials * (1 if on_cpu() else 100)


def peak_megabytes() -> float:
    """On Linux `ru_maxrss` starts at the parent's peak, so it would hide a smaller child's."""
    if sys.platform != "linux":
        return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6
    return int(Path("/proc/self/status").read_text().split("VmHWM:")[1].split()[0]) * 1024 / 1e6


def in_fresh_process(code: str) -> dict[str, float]:
    """The `seconds` that `code`, with this module's names, takes, and its peak `megabytes`."""
    script = f"""
from timing.clock import *
jax.config.update("jax_enable_compilation_cache", False)
print(json.dumps(dict(seconds=seconds(lambda: {code}), megabytes=peak_megabytes())))
"""
    return json.loads(subprocess.check_output([sys.executable, "-c", script]))
