"""Statistical assertions, each with a false-alarm rate near 1e-6, and where the files are."""

import json
from pathlib import Path

import jax
import numpy as np
from scipy import stats

import jaxbai as jb

ALARM = 1e-6
SIGMAS = stats.norm.isf(ALARM / 2)
KEY = jax.random.key(0)
ROOT = Path(__file__).parent.parent
CASES, STORED = ROOT / "tests/cases", ROOT / "tests/stored"
REFERENCE = json.loads((ROOT / "tests/references/reference.json").read_text())


def bandit_of(row):
    return jb.Bernoulli(row["means"]) if "means" in row else jb.three_level(*row["three_level"])


def assert_law(counts, chances):
    """Each count is a plausible binomial draw with its exact chance."""
    counts, chances = np.asarray(counts), np.clip(chances, 0, 1)
    law = stats.binom(counts.sum(), chances)
    tails = np.minimum(law.cdf(counts), law.sf(counts - 1))
    assert tails.min() > ALARM / (2 * len(counts)), (counts / counts.sum(), chances)


def assert_same_law(first, second):
    """Two samples' counts plausibly come from one law, by Fisher's test on each entry."""
    first, second = np.asarray(first), np.asarray(second)
    law = stats.hypergeom(first.sum() + second.sum(), first + second, first.sum())
    tails = np.minimum(law.cdf(first), law.sf(first - 1))
    assert tails.min() > ALARM / (2 * len(first)), (first / first.sum(), second / second.sum())


def assert_close(mean, expected, deviation, *sample_sizes, rounding=0.0):
    """`deviation` is at least one trial's standard deviation."""
    error = deviation * np.sqrt(sum(1 / size for size in sample_sizes))
    assert abs(mean - expected) <= SIGMAS * error + rounding, (mean, expected, error)


def assert_matches_row(found, row):
    """Success, mean gap and mean spend against a row of the reference."""
    sizes, success = (found.trials, row["trials"]), row["success"]
    widest = float(np.ptp(np.asarray(bandit_of(row).means)))
    assert_close(found.success, success, np.sqrt(success * (1 - success)), *sizes)
    # A variable in [0, top] with mean m has a variance of at most m (top - m).
    for name, top, rounding in (("gap", widest, 5e-6), ("spent", int(row["budget"]), 5e-4)):
        expected = row[f"mean_{name}"]
        deviation = np.sqrt(expected * (top - expected + rounding))
        assert_close(getattr(found, f"mean_{name}"), expected, deviation, *sizes, rounding=rounding)
    assert found.max_spent <= row["budget"]


def in_blocks(learner):
    return learner.parts(100).allocation.foreseeable
