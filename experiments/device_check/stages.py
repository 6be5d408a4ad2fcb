"""The stages of the check. Each prints and saves a result as soon as it has it."""

import argparse
import json
import math
import statistics
import time
from collections import defaultdict
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor, as_completed
from pathlib import Path
from typing import Any

import jax
import numpy as np
from scipy import stats

import jaxbai as jb
from device_check.rows import Row, all_rows, first_rows
from jaxbai.catalogue.names import attack_named, learner_named
from jaxbai.engine import tiles
from jaxbai.estimation.runner import core_count
from jaxbai.sampling.binomial import binomial
from jaxbai.sampling.coin import Coin

_ALARM = 1e-6  # the chance that a right device fails a row
_KEY = 0

Result = dict[str, Any]  # It has "right" if it was checked.


def _trials(engine: str, arms: int = 32) -> int:
    """What fills an accelerator once, so that a timing reuses the compilation of a check."""
    if jax.devices()[0].platform == "cpu":
        return 2**17 if engine == "counts" else 2**14
    return (2**21 if arms <= 32 else 2**16) if engine == "counts" else 2**18


def _estimate(row: Row, trials: int) -> jb.Estimate:
    bandit = jb.Bernoulli(row["means"]) if "means" in row else jb.three_level(*row["three_level"])
    players = bandit, learner_named(row["learner"]), attack_named(row["attack"])
    game = {name: row[name] for name in ("horizon", "budget", "engine", "sees_pull") if name in row}
    return jb.estimate(jax.random.key(_KEY), *players, **game, trials=trials, progress=False)


def _name(row: Row) -> str:
    arms = row["means"] if "means" in row else f"three_level{tuple(row['three_level'])}"
    game = f"{arms}, T={row['horizon']}, C={row['budget']}"
    return f"{row['learner']}, {row['attack']}, {game}, {row.get('engine', 'counts')}"


def checked(row: Row) -> Result:
    start, truth = time.perf_counter(), row["success"]
    found = _estimate(row, _trials(row.get("engine", "counts")))
    deviation = math.sqrt(truth * (1 - truth) * (1 / found.trials + 1 / row["trials"]))
    right = abs(found.success - truth) <= stats.norm.isf(_ALARM / 2) * deviation + 1 / found.trials
    return {
        "check": _name(row),
        "right": bool(right and found.max_spent <= row["budget"]),
        "success": round(found.success, 5),
        "expected": round(truth, 5),
        "seconds": round(time.perf_counter() - start, 1),
    }


def _check_rows(rows: list[Row]) -> Iterator[Result]:
    """The first row of each shape compiles, side by side with the others' first rows."""
    shapes = defaultdict(list)
    for row in rows:
        arms = len(row["means"]) if "means" in row else row["three_level"][0]
        shapes[arms, row["learner"], row["attack"], row.get("engine")].append(row)
    with ThreadPoolExecutor(min(core_count(), 8)) as pool:
        begun = {pool.submit(checked, first): rest for first, *rest in shapes.values()}
        for compiled in as_completed(begun):
            yield compiled.result()
            yield from map(checked, begun[compiled])


def _timed(learner: str, arms: int, horizon: int, engine: str = "counts") -> Result:
    row = {"three_level": [arms, 0.4, 0.2], "learner": learner, "attack": "coupling"}
    row |= {"horizon": horizon, "budget": horizon / 160, "engine": engine}

    def seconds(trials: int) -> float:
        start = time.perf_counter()
        _estimate(row, trials)
        return time.perf_counter() - start

    trials = _trials(engine, arms)
    first = seconds(trials)
    while seconds(trials) < 0.5:
        trials *= 4
    rate = trials / statistics.median(seconds(trials) for _ in range(3))
    return {"timing": _name(row), "trials a second": round(rate), "first call": round(first, 1)}


def first() -> Iterator[Result]:
    """Thirteen known answers, and the rate of PSS on the paper's game."""
    yield from _check_rows(first_rows())
    yield _timed("pss", 32, 2_000)


def sampler() -> Iterator[Result]:
    """The binomial sampler's CDF against SciPy's, with this device's own arithmetic."""
    rng = np.random.default_rng(0)
    n = np.exp(rng.uniform(0, np.log(2e9), (1_024, 1))).astype(np.int32)
    p = np.float32(n ** -rng.uniform(0.01, 1, n.shape))
    law = stats.binom(n.astype(np.int64), p.astype(float))
    counts = np.floor(law.mean() + law.std() * np.linspace(-6, 6, 64)[None])
    low, high = np.zeros(counts.shape, np.int64), np.full(counts.shape, 2**32)
    for _ in range(33):
        middle = np.minimum((low + high) // 2, 2**32 - 1)
        within = np.asarray(binomial(middle.astype(np.uint32), n, Coin.of(p))) <= counts
        low, high = np.where(within, middle + 1, low), np.where(within, high, middle)
    error = float(abs(low / 2**32 - law.cdf(counts)).max())
    yield {"check": "the sampler's CDF", "right": error <= 1e-5, "error": error}


def reference() -> Iterator[Result]:
    """The paper's table, budgets that end within a phase, and other schedules."""
    return _check_rows(all_rows())


def rates() -> Iterator[Result]:
    """The benchmark's three workloads, and the steps engine."""
    for learner in ("pss", "sh", "up"):
        yield from (_timed(learner, 32, horizon) for horizon in (2_000, 10**6))
    yield _timed("pss", 32, 2_000, "steps")
    yield _timed("pss", 1_024, 10**6)


STAGES: dict[str, Callable[[], Iterator[Result]]] = {
    stage.__name__: stage for stage in (first, sampler, reference, rates)
}


def main(arguments: list[str] | None = None) -> int:
    """The exit status, which is 1 if any result was wrong."""
    listed = "\n".join(f"  {name:11}{stage.__doc__}" for name, stage in STAGES.items())
    parser = argparse.ArgumentParser(
        epilog=f"stages:\n{listed}", formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("stage", nargs="?", default="first", choices=STAGES)
    parser.add_argument("--out", type=Path, default=Path("results/accelerator_check.jsonl"))
    parser.add_argument(
        "--accelerator-form", action="store_true", help="play an accelerator's form on a CPU"
    )
    options = parser.parse_args(arguments)
    if options.accelerator_form:
        jax.default_backend, tiles._ACCELERATOR_TRIALS = lambda: "gpu", 2**13
    options.out.parent.mkdir(parents=True, exist_ok=True)
    start, wrong = time.perf_counter(), 0

    def report(result: Result) -> None:
        line = json.dumps(result)
        print("WRONG " * (result.get("right") is False) + line, flush=True)
        with options.out.open("a") as saved:
            print(line, file=saved)

    card = f"{jax.local_device_count()} x {jax.devices()[0].device_kind}"
    versions = {"jax": jax.__version__, "jaxbai": jb.__version__}
    report({"stage": options.stage, "device": card, "form": jax.default_backend(), **versions})
    for result in STAGES[options.stage]():
        wrong += result.get("right") is False
        report(result)
    report({"wrong": wrong, "seconds": round(time.perf_counter() - start)})
    return int(wrong > 0)
