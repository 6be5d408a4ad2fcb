"""The cheapest tilts under which a scenario is what usually happens.

This is the saddle point of large deviations. Each phase has a *level*, its cut. An arm whose
expected score is on the wrong side of it is pushed just far enough, and a phase's pushes up and
down balance. The budget has the price at which it makes no difference when it runs out.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from jaxtyping import Float

from jaxbai.rare.host_game import BySlot, HostGame
from jaxbai.rare.laws import MOST_TILT, PerTrial, growth, tilted
from jaxbai.rare.phase import Carryover, PlayedPhase, Tilt, at_slots, by_rank, pull, tilts_of
from jaxbai.rare.scenarios import ByArm, ScenarioPhase, Scenarios

_MOST_STEPS, _STEPS_AT_FIRST_PRICE = 160, 12
_SETTLED = 0.03  # a step, in standard deviations of the total that it moves
_TIE = 0.25  # of a reward; a tie can drop an arm, so a total may miss the level by this much
_MOST_PUSH = MOST_TILT / 2
WINDOW = 20.0  # a scenario that is this many nats less likely than the best doesn't matter


class Saddle(NamedTuple):
    """`log_bound` is Chernoff's bound on each scenario's chance, and -inf if it can't happen.

    `log_slack` is about how far that bound overshoots.
    """

    pushes: ByArm
    levels: Float[np.ndarray, "phases scenarios"]
    price: PerTrial
    scores: ByArm
    sides: ByArm
    active: ByArm
    log_bound: PerTrial
    log_slack: PerTrial
    path: list[PlayedPhase]  # the expected one


class _ExpectedScores(NamedTuple):
    """A phase's expected scores. `noise` is at least the variance that a pull adds to a total."""

    scores: BySlot
    divisors: BySlot
    noise: BySlot


@dataclass
class _Pace:
    """A step size that grows while the steps agree, and halves when one turns back."""

    size: PerTrial
    most: float
    last: np.ndarray | float = 0.0

    def learn(self, step: np.ndarray) -> None:
        agreement = np.atleast_2d(step * self.last).sum(0)
        change = np.select([agreement > 0, agreement < 0], [1.25, 0.5], 1.0)
        self.size, self.last = np.minimum(self.size * change, self.most), step


def solve(host_game: HostGame, scenarios: Scenarios, phases: list[ScenarioPhase]) -> Saddle:
    arms, count = scenarios.favour.shape
    sides = np.array([by_rank(planned.sides, planned.start.ranks, arms) for planned in phases])
    pushes, price, levels = (
        sides * scenarios.pushes,
        scenarios.price,
        np.zeros((len(phases), count)),
    )
    paces = [_Pace(np.full(count, 0.7), 30.0) for _ in phases]
    price_pace = _Pace(np.full(count, 0.25), 1.0)
    for step in range(_MOST_STEPS + 1):
        path, tilts, expected = _expect(host_game, phases, pushes, levels, price)
        if step == _MOST_STEPS:
            break
        unrest = np.zeros(count)
        for phase, (planned, in_phase) in enumerate(zip(phases, expected, strict=True)):
            ranks = planned.start.ranks
            old = at_slots(pushes[phase], ranks)
            new, levels[phase] = _rebalanced(old, planned.sides, in_phase, paces[phase].size)
            paces[phase].learn(new - old)
            pushes[phase] = by_rank(new, ranks, arms)
            moved = np.abs(new - old) * np.sqrt(in_phase.divisors * in_phase.noise)
            unrest = np.maximum(unrest, moved.max(0) / np.minimum(paces[phase].size, 1))
        if host_game.budget and step >= _STEPS_AT_FIRST_PRICE:
            gap = _fair_price(host_game, path, tilts) - price
            price_pace.learn(gap)
            change = np.clip(gap, -price_pace.size, price_pace.size)
            price = np.clip(price + change, -_MOST_PUSH, _MOST_PUSH)
            unrest = np.maximum(unrest, np.abs(change) * np.sqrt(host_game.budget))
        if step > _STEPS_AT_FIRST_PRICE and step % 4 == 0:
            bound = _log_bound(host_game, phases, path, tilts, expected, levels, pushes)
            if (unrest[bound >= 1.2 * bound.max() - WINDOW] < _SETTLED).all():
                break
    path, tilts, expected = _expect(host_game, phases, pushes, levels, price)
    bound = _log_bound(host_game, phases, path, tilts, expected, levels, pushes)

    def ranked(values: list[BySlot]) -> ByArm:
        pairs = zip(values, phases, strict=True)
        return np.array([by_rank(each, planned.start.ranks, arms) for each, planned in pairs])

    spreads = ranked([np.sqrt(each.divisors * each.noise) for each in expected])
    slack = np.log1p(2.5 * np.abs(pushes) * spreads).sum((0, 1))
    scores = ranked([each.scores for each in expected])
    return Saddle(pushes, levels, price, scores, sides, spreads > 0, bound, slack, path)


def _expect(
    host_game: HostGame,
    phases: list[ScenarioPhase],
    pushes: ByArm,
    levels: np.ndarray,
    price: PerTrial,
) -> tuple[list[PlayedPhase], list[Tilt], list[_ExpectedScores]]:
    """The game with every draw replaced by its expectation under the tilts."""
    left, carryover = np.full(len(price), float(host_game.budget)), Carryover(host_game, len(price))
    per_one, per_pull = tilts_of(host_game, pushes, levels)
    path, tilts, expected = [], [], []
    for phase, (start, _) in enumerate(phases):
        ranks = start.ranks
        tilt = Tilt(at_slots(per_one[phase], ranks), at_slots(per_pull[phase], ranks), price)
        pulled = pull(host_game.cells, start, tilt, left, None)
        left = left - pulled.spent
        ones = (pulled.pulls * tilted(start.law.shows_one, tilt.per_one)).sum(0)
        totals, pulls = carryover.carried(ranks)
        totals, pulls = totals + ones, pulls + pulled.pulls.sum(0)
        carryover.close_phase(ranks, totals, pulls)
        divisors = np.maximum(host_game.divisors(phase, pulls), 1e-9)
        scores = totals / divisors
        noise = host_game.parts.variance(scores, len(ranks))
        path.append(PlayedPhase(start, pulled, ones, np.zeros(ranks.shape, bool)))
        tilts.append(tilt)
        expected.append(_ExpectedScores(scores, divisors, np.maximum(noise, 0) + 0.1 / divisors))
    return path, tilts, expected


def _rebalanced(
    pushes: BySlot, sides: BySlot, in_phase: _ExpectedScores, pace: PerTrial
) -> tuple[BySlot, PerTrial]:
    """One Newton step for a phase's pushes, and the level at which they balance."""
    scores, counts = in_phase.scores + sides * _TIE / in_phase.divisors, in_phase.divisors
    gain = pace / in_phase.noise
    # An arm is pushed once the level passes its `onset`, and then in proportion to the excess.
    onset, weights = scores - pushes / gain, counts * gain
    lowest_kept = np.where(sides > 0, onset, np.inf).min(0)
    level = (lowest_kept + np.where(sides < 0, onset, -np.inf).max(0)) / 2
    for _ in range(4):
        pushed = weights * (sides * (level - onset) > 0)
        total = pushed.sum(0)
        level = np.where(total > 0, (pushed * onset).sum(0) / np.maximum(total, 1e-300), level)
    step = sides * np.maximum(sides * gain * (level - onset), 0) - pushes
    new = pushes + step / np.maximum(np.abs(step).max(0), 1)
    return np.clip(new, -_MOST_PUSH, _MOST_PUSH), level.clip(0, None)


def _fair_price(host_game: HostGame, path: list[PlayedPhase], tilts: list[Tilt]) -> PerTrial:
    """What a flip is worth in the cell where the budget runs out, and 0 if it never does."""
    price = np.zeros(len(tilts[0].price))
    for (start, pulled, _, _), tilt in zip(path, tilts, strict=True):
        law, segments = start.law, len(start.law.wanted)
        runs_out = (pulled.flips > 1e-6) & (pulled.funded < start.steps[:segments] * (1 - 1e-12))
        if runs_out.any():
            corrupted, spared = (
                host_game.cells.pool(law.wanted * growth(p, tilt.per_one) * np.exp(-tilt.per_pull))
                for p in (law.shows_one[segments:-1], law.if_spared)
            )
            price += (runs_out * np.log((corrupted + 1e-300) / (spared + 1e-300))).sum((0, 1))
    return price


def _log_bound(
    host_game: HostGame,
    phases: list[ScenarioPhase],
    path: list[PlayedPhase],
    tilts: list[Tilt],
    expected: list[_ExpectedScores],
    levels: np.ndarray,
    pushes: ByArm,
) -> PerTrial:
    bound = np.zeros(levels.shape[1])
    for phase, ((start, sides), (scores, divisors, _)) in enumerate(
        zip(phases, expected, strict=True)
    ):
        own = np.abs(at_slots(pushes[phase], start.ranks))
        shortfall = sides * (levels[phase] - scores) * divisors - _TIE * np.abs(sides)
        bound -= path[phase].log_ratio(host_game.cells, tilts[phase]) + (own * shortfall).sum(0)
        # An arm that the hardest push leaves short of the level can't get there.
        bound[((own == _MOST_PUSH) & (shortfall > 0.1)).any(0)] = -np.inf
    return np.minimum(bound, 0)
