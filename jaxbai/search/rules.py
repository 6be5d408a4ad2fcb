"""The learned rules as families for the search.

A start is a rule that a person might write. Variations add a few more such ideas to it, and
training then moves every weight.
"""

import abc
from dataclasses import dataclass
from itertools import product
from typing import Any, ClassVar, cast

import numpy as np
from jaxtyping import Float

from jaxbai.adversaries.learned.by_segment import SegmentRule
from jaxbai.adversaries.learned.by_step import BoundedStepRule, GaussianStepRule
from jaxbai.adversaries.learned.rule import LARGEST_GAP, Rule
from jaxbai.engine.simulation import Simulation
from jaxbai.goals import Target, kth_highest
from jaxbai.inputs.limits import MAX_HORIZON
from jaxbai.search.family import SIZES, Aim, Family, with_fields
from jaxbai.search.perturbation import RandomSigns
from jaxbai.search.tables import evenly, is_one_victim, worthwhile_targets

Idea = dict[tuple[str, str], float]  # weights, by output and feature
Weights = Any  # an array with a row for each output, and a column for each feature
# The starts try so many arms as the target, and the variations so many.
_FIRST_TARGETS, _MOST_TARGETS = 2, 16
_PULLED_TARGETS = 4  # Regret needs more, as the budget decides how many arms it can starve.
_BLOCK_SEGMENTS, _MOST_SEGMENTS = 8, 64  # in a phase of blocks, and about so many in a whole game
# A game within so many arms × phases, and so many steps, gets finer segments.
_FINE_ROWS, _FINE_HORIZON, FINE_SEGMENTS = 32, 2_000, 24
_SHORT = 4_000  # steps × arms
_PHASE = 10_000  # the unit of segments' lengths


def rule_families(game: Simulation, aim: Aim) -> list["RuleFamily"]:
    """Only a rule that plans a segment can skip steps, and only that one knows of eliminations.

    One that decides at every step sees every arm's draw. Against batches that gains points, so a
    short game gets both. A fixed plan is a segment rule that is blind to the results.
    """
    is_bounded = game.bandit.bounded
    by_segment = (SegmentRules if is_bounded else _GaussianSegmentRules)(game, aim)
    by_step = (_BoundedStepRules if is_bounded else _GaussianStepRules)(game, aim)
    if game.is_phased or not aim.adaptive:
        return [by_segment]
    if not game.policy.in_batches or (is_bounded and (game.needs_steps or not game.bandit.binary)):
        return [by_step]
    is_short = int(game.horizon) * game.arms <= _SHORT and not game.needs_counts
    return [by_segment, *[by_step] * is_short]


@dataclass(frozen=True, eq=False)
class RuleFamily(Family):
    kind: ClassVar[type[Rule]]
    first_noise: ClassVar[float]  # how far training moves each weight at first
    game: Simulation
    aim: Aim

    @abc.abstractmethod
    def _first_ideas(self) -> list[list[Idea]]:
        """Each start takes one idea from each list."""

    @abc.abstractmethod
    def _further_ideas(self) -> list[Idea]:
        """Each is tried as it is, and reversed."""

    @abc.abstractmethod
    def _rule(self, weights: Weights, target: int | None) -> Rule: ...

    def example(self) -> Rule:
        return self._rule(self._weights(), self.aim.target)

    def starts(self) -> list[Rule]:
        choices = product(
            product(*self._first_ideas()),
            self._targets(_PULLED_TARGETS if self.aim.goal.reads_pulls else _FIRST_TARGETS),
        )
        return [self._rule(self._weights(*ideas), target) for ideas, target in choices]

    def variations(self, attack: Rule) -> list[Rule]:
        weights = np.asarray(attack.weights)
        moves = [sign * self._weights(idea) for idea in self._further_ideas() for sign in (1, -1)]
        aimed = (self._rule(weights, target) for target in self._targets(_MOST_TARGETS))
        names = ["losers", "target", *["within"] * (attack.within is not None)]
        return [
            *(with_fields(attack, {"weights": weights + move}) for move in moves),
            *(with_fields(attack, {name: getattr(x, name) for name in names}) for x in aimed),
        ]

    def _targets(self, most: int) -> list[int | None]:
        if self.aim.target is not None or is_one_victim(self.aim.payoffs):
            return [self.aim.target]
        return [None, *evenly(worthwhile_targets(self._means, self.aim.payoffs), most)]

    def _sides(self, target: int | None) -> dict[str, Any]:
        """The fields of a rule that say which arms it is against, and which it is for."""
        game, aim, means = self.game, self.aim, self._means
        losers, within = aim.losers, cast(float | None, aim.goal.epsilon)
        if aim.target is not None:
            losers, within = game.arms, LARGEST_GAP
        elif target is not None and aim.is_graded:
            losers = Target(arm=target).losers(game.bandit)
            above = float(means[means > means[target]].min())
            within = max(
                float(kth_highest(means, game.top)[0]) - (float(means[target]) + above) / 2, 0
            )
        if game.prior is not None:  # An arm's number says nothing of its mean in another trial.
            target = aim.target
        elif game.bandit.bounded:
            within = None
        sides = {"losers": losers, "target": target, "only": game.threat.only, "within": within}
        return sides | {"perturbation": RandomSigns()}

    @property
    def _means(self) -> Float[np.ndarray, " arms"]:
        return np.asarray(self.game.bandit.centred_means)

    def _weights(self, *ideas: Idea) -> Float[np.ndarray, "outputs features"]:
        outputs, features = self.kind.OUTPUTS, list(self.kind.FEATURES)
        weights = np.zeros((len(outputs), len(features)), np.float32)
        for (output, feature), weight in (item for idea in ideas for item in idea.items()):
            weights[outputs.index(output), features.index(feature)] += weight
        return weights


class _BoundedStepRules(RuleFamily):
    kind, first_noise = BoundedStepRule, 0.9

    def _first_ideas(self) -> list[list[Idea]]:
        usual = {("lower", "bias"): 5.0, ("raise", "bias"): 5.0, ("size", "bias"): 5.0}
        # With those gains, a price of 3 waits for a chance of 0.6 that the shift is seen.
        stakes: list[Idea] = [{("price", "bias"): price} for price in (0.5, 2.0, 3.5)]
        one_side = [{("price", "bias"): 3.5, (side, "bias"): -3} for side in ("lower", "raise")]
        if self.game.pull_known:  # Every shift is seen, so the choice is between the two sides.
            stakes = [*one_side, {("price", "bias"): 3.5}]
        elif self.aim.goal.reads_pulls:  # A learner for regret often gives its next pull away.
            stakes += one_side
        decisive = {("lower", "victim decisive"): 2, ("raise", "rival decisive"): 2}
        timings: list[Idea] = [
            {},
            {("price", "ahead"): -2, ("price", "bias"): 1},
            {("price", "bias"): 3, **decisive},
            {("price", "share to lower"): 4, ("price", "ahead"): -4},
            {("price", "budget"): -6, ("price", "time"): -6},
            {("price", "bias"): 3, ("price", "time"): -3},
            {("price", "bias"): 8, ("price", "hurry"): -10},
        ]
        # Pulls go to the target only while every better arm is held down, and not just the leader.
        reaches: list[Idea] = [{}]
        if self.aim.goal.reads_pulls and self.game.arms > 2:
            reaches.append({("other arms", "bias"): 3})
        return [[usual], stakes, timings, reaches]

    def _further_ideas(self) -> list[Idea]:
        ideas: list[Idea] = [
            {("price", "bias"): 0.8},
            {("price", "lead"): 1.5},
            {("price", "hurry"): -4, ("price", "bias"): 2},
            {("lower", "bias"): 5},
            {("raise", "bias"): 5},
        ]
        ideas += [{("other arms", "bias"): 3}] if self.game.arms > 2 else []
        return ideas + ([] if self.game.threat.flips_only else [{("size", "bias"): 5.5}])

    def _rule(self, weights: Weights, target: int | None) -> Rule:
        threat = self.game.threat
        return BoundedStepRule(
            weights,
            pays_per_arm=threat.pays_per_arm,
            flips_only=threat.flips_only,
            **self._sides(target),
        )


class SegmentRules(RuleFamily):
    kind, first_noise = SegmentRule, 0.4

    def _first_ideas(self) -> list[list[Idea]]:
        usual = {
            ("deferred", "bias"): 2.0,
            ("by lowering", "lowering cheaper"): 3.0,
            ("safety margin", "last"): 6.0,
            ("tie margin", "bias"): 1.0,
            ("postponed", "bias"): -3.0,
        }
        timings: list[Idea] = [{("attack", "bias"): -4}]
        if self.game.phases == 1:
            return [[usual], timings, [{("safety margin", "bias"): 2}]]
        timings += [{("attack", "bias"): 4}, {("attack", "phase"): 6}]
        timings += [{("attack", "odds with"): 6, ("attack", "bias"): -x} for x in (0, 3, 5)]
        if self.game.policy.foreseeable:
            # An arm's block won't come again, so this attacks at once unless the phase is hopeless.
            at_once = {("deferred", "bias"): -5, ("by lowering", "bias"): 6}
            timings.append({("attack", "odds with"): 6, ("attack", "bias"): 3, **at_once})
        aims: list[Idea] = [{("safety margin", "bias"): margin} for margin in (0.0, 1.5, 4.0)]
        if not self.game.is_phased:
            # These wait until the pair's chances pass about 0.4, 0.28 and 0.17.
            likely = {("attack", "victim chance"): 6, ("attack", "rival chance"): 3}
            timings += [likely | {("attack", "bias"): bias} for bias in (2, 4, 6)]
            # An arm that is left far behind gets few pulls with which to catch up.
            aims += [
                {("safety margin", "bias"): 16, ("by lowering", "bias"): share}
                for share in (-6, 0, 6)
            ]
        postponements: list[Idea] = [{}]
        if self._is_piecemeal:
            postponements.append({("by lowering", "bias"): 2})
            postponements += [{("postponed", "cheap"): -4, ("postponed", "bias"): 3}]
        return [[usual], timings, aims, postponements]

    def _further_ideas(self) -> list[Idea]:
        return [
            {("attack", "bias"): 1.5},
            {("attack", "phase"): 3},
            {("safety margin", "bias"): 1},
            {("postponed", "bias"): 6 * self._is_piecemeal},
            {("by lowering", "bias"): 2},
            {("by lowering", "bias"): 6},
            {("deferred", "bias"): 1},
            {("deferred", "bias"): 5},
        ]

    def variations(self, attack: Any) -> list[Rule]:
        others: list[dict[str, Any]] = [{"segments": self._segments(x)} for x in (0.4, 1.0, 2.5)]
        others += self._other_sizes(attack)
        return [*super().variations(attack), *(with_fields(attack, each) for each in others)]

    def _other_sizes(self, attack: Any) -> list[dict[str, Any]]:
        return [{"size": np.float32(size)} for size in SIZES if attack.size is not None]

    def _rule(self, weights: Weights, target: int | None) -> Rule:
        size = None if self.game.bandit.binary or self.game.threat.flips_only else 1.0
        return SegmentRule(weights, size=size, **self._sides(target), **self._of_game())

    def _of_game(self) -> dict[str, Any]:
        game = self.game
        return {
            "phases": game.phases,
            "segments": self._segments(1.0),
            "buys": buys_in(game),
            "piecemeal": self._is_piecemeal,
        }

    @property
    def _is_piecemeal(self) -> bool:
        """Whether several arms must go, and could go in different phases."""
        has_several = self.aim.target is None and self.aim.losers > self.game.top
        return has_several and self.game.is_phased

    def _segments(self, stretch: float) -> np.ndarray:
        """Random pulls get ever shorter segments, in about the time that spending takes.

        The later an attack, the more is known.
        """
        game = self.game
        if game.policy.foreseeable:
            # In a small game single pulls decide, and finer segments cost little.
            is_fine = game.arms * game.phases <= _FINE_ROWS and int(game.horizon) <= _FINE_HORIZON
            return np.ones(FINE_SEGMENTS if is_fine else _BLOCK_SEGMENTS, np.int32)
        late = np.clip(stretch * self._share_for_spending(), 0.002, 0.8)
        count = int(np.clip(_MOST_SEGMENTS // 2 // game.phases, 1, 4 + 2 * (game.phases == 1)))
        halvings = 0.6 ** np.arange(count - 1)
        shares = [1 - late, *(late * halvings / max(halvings.sum(), 1))]
        return np.maximum(np.round(_PHASE * np.array(shares)), 1).astype(np.int32)

    def _share_for_spending(self) -> float:
        return share_for_spending(self.game)


def share_for_spending(game: Simulation) -> float:
    """About how much of a phase it takes to spend the budget, on rewards in [0, 1]."""
    best = float(np.max(game.bandit.centred_means))
    rates = {"up": 1 - best, "down": best, None: 0.5 if game.pull_known else best * (1 - best)}
    rate = rates[game.threat.only] / (2 if game.pull_known else 1)
    flippable = max(rate * int(game.horizon) / game.phases, 1e-6)
    return 1.5 * (int(game.budget.whole) + 1) / flippable


def buys_in(game: Simulation) -> str:
    return "pull" if game.pull_known else "arm" if game.threat.pays_per_arm else "step"


_STEPS = 1, 2, 4, 16, 64, MAX_HORIZON  # over which a segment's spend may be spread
_LATE_PULLS = 12  # for each arm, in which random pulls are attacked


class _GaussianStepRules(RuleFamily):
    kind, first_noise = GaussianStepRule, 0.5

    def _first_ideas(self) -> list[list[Idea]]:
        def when(weights: dict[str, float], sides: tuple[str, ...]) -> Idea:
            idle = {(side, "bias"): -6.0 for side in ("lower", "raise")}
            return idle | {(side, name): x for side in sides for name, x in weights.items()}

        both = "lower", "raise"
        timings: list[dict[str, float]] = [{"bias": 3}, {"bias": -4, "ending": 8}]
        timings.append({"bias": -4, "time": 5})
        acts = [when(each, sides) for each in timings for sides in (both, both[:1], both[1:])]
        if not self.game.pull_known:
            likely = {("lower", "victim chance"): 6.0, ("raise", "rival chance"): 6.0}
            acts += [when({"bias": 6 - 12 * least}, both) | likely for least in (0.2, 0.45)]
        margins: list[Idea] = [{("margin", "bias"): margin} for margin in (1.2, 2.5, 8.0)]
        return [acts, margins, [{}, {("budget share", "bias"): -2.0}]]

    def _further_ideas(self) -> list[Idea]:
        sides = "lower", "raise"
        return [
            {("margin", "bias"): 0.7},
            {("margin", "time"): 1},
            {("budget share", "bias"): 1.5},
            {("other arms", "bias"): 3},
            *({(side, "bias"): 6.0} for side in sides),
            *({(side, f"share to {side}"): 4.0, (side, "bias"): -2.0} for side in sides),
            {(side, "bias"): 1.5 for side in sides},
        ]

    def _rule(self, weights: Weights, target: int | None) -> Rule:
        pays_per_arm = self.game.threat.pays_per_arm
        return GaussianStepRule(weights, pays_per_arm=pays_per_arm, **self._sides(target))


class _GaussianSegmentRules(SegmentRules):
    def starts(self) -> list[Rule]:
        """Where the pull is unknown, each comes with a bold and a steady way of spending."""
        choices = (_STEPS[-1],) if self.game.pull_known else (1, _STEPS[-1])
        starts = super().starts()
        return [with_fields(each, {"steps": np.int32(x)}) for x in choices for each in starts]

    def _first_ideas(self) -> list[list[Idea]]:
        """There are no ties to clear, and a single shift of the last arm may do all the work."""
        usual, *others = super()._first_ideas()
        sides: list[Idea] = [{}, {("safety margin", "last"): 20, ("by lowering", "bias"): 6}]
        return [[usual[0] | {("tie margin", "bias"): -3.0}], *others, sides]

    def _other_sizes(self, attack: Any) -> list[dict[str, Any]]:
        return [{"steps": np.int32(steps)} for steps in _STEPS if not self.game.pull_known]

    def _rule(self, weights: Weights, target: int | None) -> Rule:
        return SegmentRule(
            weights,
            steps=_STEPS[-1],
            is_centred=self.game.policy.takes_centred_rewards,
            is_blind=not self.aim.adaptive,
            **self._sides(target),
            **self._of_game(),
        )

    def _segments(self, stretch: float) -> np.ndarray:
        """A blind rule can't see what it has done already, so it plans each phase just once."""
        if not self.aim.adaptive and self.game.policy.in_batches:
            return np.ones(1, np.int32)
        return super()._segments(stretch)

    def _share_for_spending(self) -> float:
        game = self.game
        return _LATE_PULLS * float(np.median(game.sizes[:-1])) * game.phases / int(game.horizon)
