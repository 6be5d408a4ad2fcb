"""Rates with their intervals."""

from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Float, Int
from scipy.special import betaincinv

from jaxbai.bandits.amount import ONE
from jaxbai.bandits.base import Bandit
from jaxbai.bandits.tolerance import good_arms
from jaxbai.engine.game import Game
from jaxbai.estimation.tally import Tally


class Rates(NamedTuple):
    """Shares of the trials.

    Attributes:
        share: the share itself.
        low, high: the ends of its 95% Clopper-Pearson interval.
    """

    share: Float[np.ndarray, "*shape"]
    low: Float[np.ndarray, "*shape"]
    high: Float[np.ndarray, "*shape"]


def rates(counts: Any, trials: Any) -> Rates:
    """Clopper-Pearson intervals, which hold their level even for counts of 0."""
    hits, misses = np.asarray(counts, float), np.asarray(trials - counts, float)
    low = np.where(hits > 0, betaincinv(np.maximum(hits, 1), misses + 1, 0.025), 0.0)
    high = np.where(misses > 0, betaincinv(hits + 1, np.maximum(misses, 1), 0.975), 1.0)
    return Rates(hits / trials, low, high)


@dataclass(frozen=True, eq=False)
class Estimate:
    """A success rate with its interval, as `estimate` returns it.

    Attributes:
        success: the share of trials whose arm was within `epsilon` of the best.
        low, high: the ends of its 95% Clopper-Pearson interval.
        trials, successes: how many trials there were, and how many succeeded.
        mean_gap: the best mean less the named arm's, on average.
        mean_spent, max_spent: what the adversary spent on average, and at most.
        engine: the one that played the trials, "counts" or "steps".
        epsilon: the largest gap that counted as a success.
        sees_pull: whether the adversary saw each pull before it paid.
        arm_counts: how often each arm was named.
        lost_counts: with `record=True`, how often each phase dropped the last best arm.
        phase_spent: with `record=True`, each phase's mean spend.
    """

    success: float
    low: float
    high: float
    trials: int
    successes: int
    mean_gap: float
    mean_spent: float
    max_spent: float
    engine: str
    epsilon: float
    sees_pull: bool
    arm_counts: Int[np.ndarray, " arms"] = field(repr=False)
    lost_counts: Int[np.ndarray, " phases"] | None = field(default=None, repr=False)
    phase_spent: Float[np.ndarray, " phases"] | None = field(default=None, repr=False)

    @property
    def hint(self) -> str | None:
        """Where to turn when no trial failed."""
        if self.successes < self.trials:
            return None
        return (
            f"No trial failed, so all that is known is that failure is below {1 - self.low:.2g}. "
            "To measure it, use estimate_rare, --rare, or rare = true in a spec."
        )

    def __str__(self) -> str:
        summary = f"success {self.success:.6g} (95%: {self.low:.6g} to {self.high:.6g})"
        model = ", with the adversary seeing each pull" if self.sees_pull else ""
        return f"{summary} from {self.trials:,} trials{model}. {self.hint or ''}".rstrip()

    @property
    def arm_rates(self) -> Rates:
        """`arm_counts` as shares of the trials, with their intervals."""
        return rates(self.arm_counts, self.trials)

    @property
    def lost_rates(self) -> Rates | None:
        """`lost_counts` as shares of the trials, with their intervals."""
        return None if self.lost_counts is None else rates(self.lost_counts, self.trials)


def gaps_of(bandit: Bandit) -> Float[np.ndarray, " arms"]:
    means = bandit.exact_means()
    return means.max() - means


def summarise(tally: Tally, game: Game, epsilon: float, record: bool = False) -> Estimate:
    means = np.asarray(game.bandit.means)
    trials, gaps = tally.trials, np.where(means < means.max(), gaps_of(game.bandit), 0)
    successes = int(tally.outputs[good_arms(means, epsilon)].sum())
    success, low, high = map(float, rates(successes, trials))
    best_active = np.append(tally.best_active, tally.outputs[gaps == 0].sum())
    return Estimate(
        success=success,
        low=low,
        high=high,
        trials=trials,
        successes=successes,
        mean_gap=float((gaps * tally.outputs).sum() / trials),
        mean_spent=tally.spent / (ONE * trials),
        max_spent=tally.most_spent / ONE,
        engine=game.engine,
        sees_pull=game.sees_pull,
        epsilon=epsilon,
        arm_counts=tally.outputs,
        lost_counts=-np.diff(best_active) if record else None,
        phase_spent=tally.phase_spent / trials if record else None,
    )
