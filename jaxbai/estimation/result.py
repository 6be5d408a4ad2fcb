"""What `estimate` returns."""

import math
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from jaxtyping import Float, Int

from jaxbai.bandits.amount import ONE
from jaxbai.bandits.base import Bandit
from jaxbai.engine.game import Game
from jaxbai.estimation.interval import Rates, engine_bias, rates
from jaxbai.estimation.tally import Tally

STOPS = ["mean_pulls", "stopped", "stopped_wrong"]


@dataclass(frozen=True, eq=False)
class Estimate:
    """A success rate with its interval, as `estimate` returns it.

    Attributes:
        success: the share of trials whose arm was within `epsilon` of the best.
        low, high: the ends of its 95% interval.
        trials, successes: how many trials there were, and how many succeeded.
        mean_gap: the best mean less the named arm's, on average.
        mean_spent, max_spent: what the adversary spent on average, and at most.
        mean_pulls: the pulls that the learner made, on average.
        stopped, stopped_wrong: the share of all trials in which the learner chose to stop, and in
            which it stopped at an arm that isn't a success. Both are 0 if it never stops.
        engine: the one that played the trials, "counts" or "steps".
        epsilon: the largest gap that counted as a success.
        sees_pull: whether the adversary saw each pull before it paid.
        arm_counts: how often each arm was named.
        lost_counts: with `record=True`, how often each phase dropped the last best arm for good.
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
    mean_pulls: float
    stopped: float
    stopped_wrong: float
    engine: str
    epsilon: float
    sees_pull: bool
    arm_counts: Int[np.ndarray, " arms"] = field(repr=False)
    lost_counts: Int[np.ndarray, " phases"] | None = field(default=None, repr=False)
    phase_spent: Float[np.ndarray, " phases"] | None = field(default=None, repr=False)
    _bias: float = field(default=0.0, repr=False)

    @property
    def hint(self) -> str | None:
        """Where to turn when no trial failed."""
        if self.successes < self.trials or self.stopped:
            return None
        return (
            f"No trial failed, so all that is known is that failure is below {1 - self.low:.2g}. "
            "To measure it, use estimate_rare, --rare, or rare = true in a spec."
        )

    def __str__(self) -> str:
        summary = f"success {self.success:.6g} (95%: {self.low:.6g} to {self.high:.6g})"
        model = ", with the adversary seeing each pull" if self.sees_pull else ""
        stops = (
            f" It stopped in {self.stopped:.4g} of them, and wrongly in {self.stopped_wrong:.4g}, "
            f"after {self.mean_pulls:,.0f} pulls on average."
        ) * (self.stopped > 0)
        return f"{summary} from {self.trials:,} trials{model}.{stops} {self.hint or ''}".rstrip()

    @property
    def stop_rates(self) -> Rates:
        """`stopped` and `stopped_wrong`, with their intervals."""
        counts = np.round(self.trials * np.array([self.stopped, self.stopped_wrong]))
        return rates(counts, self.trials, self._bias)

    @property
    def arm_rates(self) -> Rates:
        """`arm_counts` as shares of the trials, with their intervals."""
        return rates(self.arm_counts, self.trials, self._bias)

    @property
    def lost_rates(self) -> Rates | None:
        """`lost_counts` as shares of the trials, with their intervals."""
        lost = self.lost_counts
        return None if lost is None else rates(lost, self.trials, self._bias)


def gaps_of(bandit: Bandit) -> Float[np.ndarray, " arms"]:
    means = bandit.exact_means()
    return means.max() - means


def _stops(tally: Tally, game: Game) -> dict[str, Any]:
    if "stops" in tally:
        high, low, stopped, wrong = (int(each) / tally.trials for each in tally["stops"])
        return {"mean_pulls": 2**16 * high + low, "stopped": stopped, "stopped_wrong": wrong}
    if game.learner.may_stop:  # The trials were stored before stops were counted.
        return dict.fromkeys(STOPS, math.nan)
    return dict(zip(STOPS, (float(game.total_pulls), 0.0, 0.0), strict=True))


def summarise(tally: Tally, game: Game, epsilon: float) -> Estimate:
    means = np.asarray(game.bandit.means)
    trials, gaps = tally.trials, np.where(means < means.max(), gaps_of(game.bandit), 0)
    successes = int(tally["successes"])
    bias = engine_bias(game)
    success, low, high = map(float, rates(successes, trials, bias))
    recorded = "best_in_play" in tally
    return Estimate(
        success=success,
        low=low,
        high=high,
        trials=trials,
        successes=successes,
        mean_gap=float((gaps * tally["outputs"]).sum() / trials),
        mean_spent=tally["spent"] / (ONE * trials),
        max_spent=tally["most_spent"] / ONE,
        **_stops(tally, game),
        engine=game.engine,
        sees_pull=game.rules.sees_pull,
        epsilon=epsilon,
        arm_counts=tally["outputs"],
        lost_counts=-np.diff(tally["best_in_play"]) if recorded else None,
        phase_spent=tally["phase_spent"] / trials if recorded else None,
        _bias=bias,
    )
