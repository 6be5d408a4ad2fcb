"""Wrong verdicts on random tests, with drift, ramps, adaptive splits, pauses, ties and fraud."""

from typing import Any, NamedTuple

import numpy as np
from scipy import special, stats

import jaxbai as jb

CONFIDENCE, RUNS, TESTS = 0.7, 150, 100  # At so low a level, few runs show an excess.


class Test(NamedTuple):
    """Arm 0 is at least as good as any other in every block, and mostly exactly as good."""

    means: np.ndarray
    sizes: np.ndarray
    split: str
    rewards: str
    arrival: str
    terms: dict[str, Any]


def drawn(seed: int) -> Test:
    rng = np.random.default_rng(seed)
    arms, blocks = rng.integers(2, 5), rng.integers(6, 13)
    drift = rng.normal(rng.uniform(-3, 1.5), 0.1) + rng.normal(0, 0.4, blocks).cumsum()
    gaps = np.append(0, rng.choice([0, 0, 0.03], arms - 1))
    sizes = (10 ** rng.uniform(0.8, 4) * rng.uniform(0.3, 2, blocks)).astype(int) + 2
    terms = {"budget": rng.choice([0, 3, 20]), "only": rng.choice([None, "up", "down"])}
    return Test(
        means=special.expit(drift[:, None] - gaps),
        sizes=sizes,
        split=rng.choice(["ramp", "to the leader", "to the last", "pauses", "pairs"]),
        rewards=rng.choice(["clicks", "clicks", "graded"]),
        arrival=rng.choice(["in order", "late", "in parts"]),
        terms=terms | {"confidence": CONFIDENCE},
    )


def played(test: Test, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """The clean pulls and totals, as [halves, blocks, arms]."""
    blocks, arms = test.means.shape
    each = 10 if test.split == "pairs" else 1
    pulls, totals = np.zeros((2, 2, blocks * each, arms))
    for block in range(blocks * each):
        so_far = (totals.sum((0, 1)) + 1) / (pulls.sum((0, 1)) + 2)
        weights = {
            "ramp": 20.0 ** ((2 * block / blocks - 1) * (np.arange(arms) > 0)),
            "to the leader": 1 + 19 * (so_far == so_far.max()),
            "to the last": 1 + 19 * (so_far == so_far.min()),
        }.get(test.split, 1e-9 + (rng.random(arms) > 0.3))
        own = rng.multinomial(test.sizes[block // each] // 2, weights / weights.sum(), 2)
        own = np.outer([1, 0], np.ones(arms, int)) if test.split == "pairs" else own
        # Graded arms have other laws than arm 0: they show a steady part, and seldom much more.
        floor = test.means[block // each] * 0.8 * (np.arange(arms) > 0) * (test.rewards == "graded")
        hits = rng.binomial(own, (test.means[block // each] - floor) / (1 - floor))
        pulls[:, block], totals[:, block] = own, floor * own + (1 - floor) * hits
    return pulls, totals


def corrupted(pulls: np.ndarray, totals: np.ndarray, budget: float, only: str | None) -> np.ndarray:
    """For arm 1 against arm 0, with hindsight, wherever a flip moves their difference most."""
    share = pulls[:, 0] / pulls[:, :2].sum(1).clip(1)
    worth = np.transpose([(1 - share) * (only != "up"), share * (only != "down")])
    room = np.transpose([totals[:, 0], pulls[:, 1] - totals[:, 1]]) * (worth > 0)
    order = np.argsort(-(worth * (pulls[:, :2].min(1) > 0)[:, None]).ravel(), kind="stable")
    spent, ranked = np.zeros(room.size), room.ravel()[order]
    spent[order] = np.clip(budget - (ranked.cumsum() - ranked), 0, ranked)
    shown = totals.copy()
    shown[:, :2] += spent.reshape(room.shape) * [-1, 1]
    return shown.clip(0, pulls)


def is_ever_wrong(test: Test, rng: np.random.Generator, pooled: bool = False) -> bool:
    """With `pooled` each arm's results are added up, and no budget is allowed for."""
    (pulls, totals), looks = played(test, rng), len(test.means)
    order = np.arange(pulls.shape[1]) + rng.uniform(0, 4, pulls.shape[1]) * (test.arrival == "late")
    is_tied = (test.means[:, 1:] == test.means[:, :1]).all(0).any()
    for look in range(1, looks + 1):
        seen = np.argsort(order)[: look * len(order) // looks]
        is_in = np.ones((2, len(seen), 1))
        is_in[1, -1] = test.arrival != "in parts"  # The last block is still filling.
        own_pulls, own_totals = ((each[:, seen] * is_in).sum(0) for each in (pulls, totals))
        shown = corrupted(own_pulls, own_totals, test.terms["budget"], test.terms["only"])
        if pooled:
            found = jb.verdict(own_pulls.sum(0), shown.sum(0), confidence=CONFIDENCE)
        else:
            found = jb.verdict(own_pulls, shown, **test.terms)
        if found.settled and (found.leader != 0 or is_tied):
            return True
    return False


def wrong_share(seed: int, runs: int = RUNS, pooled: bool = False) -> float:
    test, rng = drawn(seed), np.random.default_rng([seed, 1])
    return float(np.mean([is_ever_wrong(test, rng, pooled) for _ in range(runs)]))


def report() -> None:
    shares = np.array([wrong_share(seed) for seed in range(TESTS)]) / (1 - CONFIDENCE)
    print(f"wrong verdicts over their limit: at most {shares.max():.2f}, mean {shares.mean():.2f}")
    bar = stats.binom.isf(1e-3, 20, 1 - CONFIDENCE) / 20
    pooled = sum(wrong_share(seed, 20, pooled=True) > bar for seed in range(TESTS))
    print(f"pooled, and allowing for no budget, it passes the limit in {pooled} of {TESTS} tests")


def pulls_to_settle(runs: int) -> np.ndarray:
    """For rates of 5% and 4%, at 1,000 pulls an arm each day."""
    rng, pulls, days = np.random.default_rng(0), np.full((200, 2), 1_000), []
    for _ in range(runs):
        totals = rng.binomial(pulls, [0.05, 0.04])
        days.append(next(n for n in range(1, 200) if jb.verdict(pulls[:n], totals[:n]).settled))
    return 2_000 * np.array(days)


def sharpness() -> None:
    print(f"5% against 4% settles at a median of {np.median(pulls_to_settle(2_000)):,.0f} pulls")
