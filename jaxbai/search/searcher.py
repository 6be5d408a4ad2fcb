"""One search: train from generic starts, then choose among the results on the true simulator."""

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, NamedTuple, Self

import numpy as np
from jaxtyping import Float

from jaxbai.adversaries.learned.rule import Rule
from jaxbai.engine.simulation import Simulation
from jaxbai.estimation.forecast import warn_if_long
from jaxbai.estimation.measures import Tally
from jaxbai.estimation.progress import Task
from jaxbai.search.arena import Arena, content, distinct, families
from jaxbai.search.effort import (
    best_of,
    contenders,
    race_trials,
    rule_training,
    training_trials,
    trains_twice,
    value_seconds,
)
from jaxbai.search.family import Candidate, Family
from jaxbai.search.rules import RuleFamily
from jaxbai.search.sharing import is_small
from jaxbai.search.states import can_learn_states, state_rules
from jaxbai.search.tables import MixingFamily, is_one_victim
from jaxbai.search.training import train_relaxed, train_rule, train_scored
from jaxbai.search.values import batch_rules, can_learn_batches

# Tables train from so many starts for so many steps: on the relaxation, and then on true trials.
_RELAXED_RESTARTS, _RELAXED_STEPS = 16, 150
_SCORED_RESTARTS, _SCORED_STEPS = 2, 100
# Each round of a race plays so many batches of trials, and keeps so many attacks.
_RACE, _LAST_RACE = ((1, 12), (6, 4)), ((4, 3), (16, 3))
_RULE_RACE = ((1, 4), (4, 2))  # for rules, which cost more, and which training then improves
_VALUE_RACE = ((1, 3), (3, 1))  # for those with learned values, which cost most
# So many of the best attacks are varied, at most so many times.
_VARYING, _RULE_VARYING = (3, 4), (1, 2)
_RACED_BATCHES = 150  # The races of one kind of attack play about this many in all.
_GRADIENT_COST = 2  # A trial with its gradient costs as much as this many without.
_CLEAR = 0.01  # An outcome this far from certain gives true trials a usable gradient.
_VISIBLE = 1e-3  # A relaxed value below this share of the largest payoff is mostly rounding.
_FORECAST_ERROR = 0.05  # A guarantee may lie so many of one trial's deviations below its forecast.
# A quicker search skips the stages that take long to compile or to solve.
_LEAST_CLIMBING_EFFORT, _LEAST_SOLVING_EFFORT = 0.2, 0.5
_FOLLOWING_SHARE = 0.125  # A search that starts from a neighbour's attack needs this much effort.
_WITHIN_REACH = 0.97  # Training may yet bring a table ahead that has this share of the best value.
_WORTH_VARYING = 0.9  # Fixed plans are varied only if one starts with this share of the best value.

Pool = list[Candidate]  # best first


class _Look(NamedTuple):
    """The starts of one kind of attack, their rough values, and the standard error of the best."""

    starts: list[Candidate]
    values: Float[np.ndarray, " starts"]
    error: float


@dataclass
class Searcher(Arena):
    """The state of one search. `curves` has each stage of training's value by step, so far."""

    optimizer: Any = None
    curves: dict[str, Float[np.ndarray, "restarts steps"]] = field(default_factory=dict)
    _share: float = 1.0  # `effort` is this share of what was asked for, which decides the stages.

    def after_a_neighbour(self) -> Self:
        """The search that is enough with a start from a game nearby: all stages, on fewer trials.

        Learned values don't carry over, so a search that learns them saves nothing.
        """
        share = 1.0 if self.value_learning else _FOLLOWING_SHARE
        return replace(self, effort=share * self.effort, _share=share)

    def _asks_for(self, effort: float) -> bool:
        return self.effort >= self._share * effort

    def starts(self) -> Pool:
        """Those of the simplest kind. They make sense at any budget and horizon."""
        return self._starts(families(self.game, self.aim)[0])

    def starts_on_counts(self) -> Pool:
        """Those of every kind that the counts engine plays."""
        every = (each for kind in families(self.game, self.aim) for each in self._starts(kind))
        return [each for each in every if self.game.played_by(each.attack).engine == "counts"]

    def work(self, searches: float) -> list[tuple[Simulation, int]]:
        """About how many trials so many searches play, under an attack of each kind."""
        work = []
        for [family, *_] in families(self.game, self.aim):
            game = self.attacked(Candidate(family, family.example()))
            trials = race_trials(game, _RACED_BATCHES * self.trial_share)
            if isinstance(family, RuleFamily):
                trials += 2 * math.prod(rule_training(game, self.trial_share))
            elif not is_small(game):
                trials += _GRADIENT_COST * _SCORED_RESTARTS * _SCORED_STEPS * training_trials(game)
            work.append((game, int(searches * trials * self.has_choice)))
        return work

    @property
    def learning_seconds(self) -> float:
        """The time that `work` leaves out, which is that of learning values."""
        learns = self.has_choice and self.value_learning is not None
        return value_seconds(self.game, self.effort) if learns else 0.0

    def warn_if_long(self, searches: float, further_trials: int) -> None:
        """Of so many searches, and of further trials under the costliest kind of attack."""
        work = self.work(searches)

        def play(game: Simulation, trials: int) -> object:
            return self.tallies([game], trials, Task(), self.root)

        untimed = searches * self.learning_seconds * self.game.on_cpu
        warn_if_long([*work, (work[-1][0], further_trials)], play=play, untimed=untimed)

    def best_attacks(self, task: Task, extra: Sequence[Candidate] = ()) -> Pool:
        """A few of the best attacks, best first.

        0. A small game of whole flips is solved, which ends the search.
        1. For each kind the generic starts race, and the leaders are varied one choice at a time.
           The search ends if they come within sampling error of the guarantee.
        2. The leading rule is trained.
        3. So are the leading tables, unless they are far behind.
        4. A small game is solved for whole flips, or else a user's learner has its values learned.
        5. A last race chooses among them all, each with and without deciding ties.
        """
        self.curves = {}
        if not self.has_choice:
            return self.starts()[:1]
        if self.optimum is not None:
            task.advance()
            return [Candidate(None, self.optimum.attack)]
        kinds, learns = families(self.game, self.aim), self.value_learning is not None
        # The weights are rough shares of the time, compiling included.
        *shares, climbing, learning, closing = task.split(
            8, *[6] * (len(kinds) - 1), 3, 24 * learns, 1
        )
        pools: list[Pool] = []
        parts = [
            x.split(6, 1, 2, 8 * _is_rule(kind)) for kind, x in zip(kinds, shares, strict=True)
        ]
        looks: Iterable[_Look] = map(partial(self._first_look, extra), kinds, (x[0] for x in parts))
        bar = 0.0
        if is_small(self.game) and is_one_victim(self.aim.payoffs):  # One compilation serves all.
            looks = list(looks)
            bar = _WORTH_VARYING * max(look.values.max() for look in looks)
        for kind, (starts, values, error), part in zip(kinds, looks, parts, strict=True):
            is_rule, (_, second, varying, training) = _is_rule(kind), part
            rounds = _RULE_RACE if is_rule else _RACE
            if is_rule or values.max() + 2 * error >= bar:
                leaders = self._both_ways(contenders(starts, values, error, rounds[0][1]))
                raced = self.race(leaders, rounds[1:], second)
                pool = self._vary(raced, starts, is_rule, varying)
            else:
                pool = best_of(starts, values, 1)
            if self._is_unbeatable(pool[0]):
                task.advance()
                return pool[:1]
            if is_rule:
                others = (
                    x for x in raced + best_of(starts, values, 2) if x.attack is not raced[0].attack
                )
                pool = self._trained_rules(pool[0], next(others, pool[0]), training) + pool[:1]
            pools.append(pool)
            if len(pools) == 1:
                tables = starts, values
        has_gradient = not self.aim.goal.reads_stop and isinstance(pools[0][0].family, MixingFamily)
        # Against one victim a trained table seldom passes a rule, so a quick search does without.
        is_spare = _is_rule(kinds[-1]) and is_one_victim(self.aim.payoffs)
        least = _LEAST_SOLVING_EFFORT if is_spare else _LEAST_CLIMBING_EFFORT
        has_gradient &= self.game.prior is None and self._asks_for(least)
        if has_gradient and self._tables_may_lead(pools):
            pools[0] = self.race(self._climb(pools[0], *tables, climbing), _RACE[1:], Task())
        pools.append(self._solved_for_flips() or self._value_rules(learning))
        pools.append([each for each in extra if each.family is None])
        finalists = self._both_ways([each for pool in pools for each in pool[:2]])
        ranked = self.race(finalists, _LAST_RACE, closing)
        task.advance()
        return ranked

    def _first_look(self, extra: Sequence[Candidate], kind: list[Family], task: Task) -> _Look:
        own = [each for each in extra if type(each.family) is type(kind[0])]
        starts = distinct([*self._starts(kind), *own])
        return _Look(starts, *self.measure(starts, 1, task))

    @property
    def value_learning(self) -> Callable[..., Iterator[tuple[Any, float]]] | None:
        """How an attack can learn this learner's values from its trials, if one can."""
        game = self.game
        if not self.aim.may_react or (game.bandit.binary and not game.budget.whole):
            return None
        if can_learn_batches(game):
            return batch_rules
        return state_rules if self.one_horizon and can_learn_states(game) else None

    def _value_rules(self, task: Task) -> Pool:
        """The last round's rule. Its `earlier` one is that of the round before."""
        if (learn := self.value_learning) is None:
            return []

        def best_of(rules: list[Any]) -> Any:
            return self.race([Candidate(None, x) for x in rules], _VALUE_RACE, Task())[0].attack

        root = self.fresh_stream()
        rounds = [*learn(self.game, self.aim, root, self.effort, best_of, task)]
        if len(rounds) < 3:
            return []
        rules, payoffs = zip(*rounds, strict=True)
        self.curves["values"] = np.array([payoffs])
        return [Candidate(None, rules[-1], self._ties_are_free, rules[-2])]

    def _solved_for_flips(self) -> Pool:
        """Smaller shifts may do better, so it has to race."""
        if not self._asks_for(_LEAST_SOLVING_EFFORT) or self.game.threat.flips_only:
            return []
        losers = np.asarray(self.aim.payoffs == 0) if self.may_decide_ties else None
        return [Candidate(None, each.attack) for each in [self.solution(losers)] if each]

    @property
    def _ties_are_free(self) -> bool:
        """A fraction of a flip has no better use than to decide ties."""
        return self.may_decide_ties and bool(self.game.budget.units)

    def _starts(self, kind: list[Family]) -> Pool:
        return distinct([Candidate(f, x, self._ties_are_free) for f in kind for x in f.starts()])

    def _both_ways(self, pool: Pool) -> Pool:
        ways = (False, True) if self.may_decide_ties else (False,)
        return [each._replace(decides_ties=way) for each in pool for way in ways]

    def _vary(self, pool: Pool, tried: Pool, is_rule: bool, task: Task) -> Pool:
        """The best attacks after changes of one choice at a time, such as the target."""
        seen = {content(each)[1:] for each in tried}
        rounds, (varied, times) = (_RULE_RACE, _RULE_VARYING) if is_rule else (_RACE, _VARYING)
        for _ in range(times):
            near = [
                leader._replace(attack=each)
                for leader in pool[:varied]
                for each in leader.family.variations(leader.attack)
            ]
            new = [each for each in distinct(near) if content(each)[1:] not in seen]
            if not new:
                break
            seen |= {content(each)[1:] for each in new}
            first, second = task.part(1 / times).split(3, 1)
            leader, hopeful = pool[0], self.race([pool[0], *new], rounds[:1], first)
            pool = self.race(pool + hopeful, rounds[1:], second)
            if pool[0] is leader:
                break
        task.advance()
        return pool

    def _is_unbeatable(self, candidate: Candidate) -> bool:
        """Whether it is within sampling error of what no attack can pass."""
        payoffs, goal, budget = self.aim.payoffs, self.aim.goal, self.game.budget
        pays_for_failure = not (goal.reads_pulls or payoffs[goal.good_arms(self.game.bandit)].any())
        guarantor, most = self.guarantor if pays_for_failure else None, float(payoffs.max())
        # The guarantee itself is worked out only for an attack that comes near its forecast.
        hoped = guarantor.forecast(budget) if guarantor else 1.0
        hoped -= _FORECAST_ERROR * math.sqrt(hoped * (1 - hoped))
        for batches, errors in ((1, 4), (32, 3)):
            [value], error = self.measure([candidate], batches, Task())
            if not value or value + errors * error < most * hoped:
                return False
        if guarantor is None:
            return True
        proved = guarantor.at(budget)
        return value + errors * error >= most * (proved.failure - proved._margin)

    def _tables_may_lead(self, pools: list[Pool]) -> bool:
        if len(pools) == 1:
            return True
        values, _ = self.measure([pool[0] for pool in pools], 4, Task())
        return values[0] >= _WITHIN_REACH * values.max()

    def _trained_rules(self, varied: Candidate, start: Candidate, task: Task) -> Pool:
        """A start may lead into a poor local optimum, so a short game trains another too."""
        origins = distinct([varied, start._replace(decides_ties=varied.decides_ties)])
        origins = origins if trains_twice(self.attacked(varied), self.effort) else origins[:1]
        parts = task.split(*[1] * len(origins))
        trained = [rule for each in zip(origins, parts, strict=True) for rule in self._train(*each)]
        return self.race(trained, _LAST_RACE[:1], Task())

    def _train(self, start: Candidate, task: Task) -> Pool:
        """The rule after training, unless every trial ends alike."""
        if not 0 < self.measure([start], 1, Task())[0][0] < self.aim.payoffs.max():
            return []
        steps, trials = rule_training(self.attacked(start), self.trial_share)

        def play(rules: list[Rule]) -> list[Tally]:
            games = [self.attacked(start._replace(attack=rule)) for rule in rules]
            return self.tallies(games, trials, Task())

        [trained], [earlier], [curve] = train_rule(
            start.attack, start.family.first_noise, play, self.optimizer, steps, task
        )
        stage = "rule by segment" if start.attack.has_plans else "rule by step"
        self.curves[stage] = np.array([*self.curves.get(stage, ()), curve])
        return [start._replace(attack=trained, earlier=earlier)]

    def _climb(self, pool: Pool, starts: Pool, values: np.ndarray, task: Task) -> Pool:
        """The leading tables, and what gradients make of them."""
        has_many_choices = not is_one_victim(self.aim.payoffs)
        relaxing, polishing = task.split(0.1 + 4 * has_many_choices, 10)
        # The relaxation finds a slope where true trials show none, and tries more restarts,
        # which matters when there is more to decide than how to drop one arm.
        if has_many_choices or self._signal(pool[0]) <= _CLEAR:
            pool = self._relax(pool, starts, values, relaxing)
        if self._signal(pool[0]) > 0 and (has_many_choices or self._has_slope(pool[0])):
            return pool[:3] + self._polish(pool, polishing)
        return pool

    def _has_slope(self, leader: Candidate) -> bool:
        """In a small game, trying a few steps costs far less than compiling the gradient."""
        if not is_small(self.attacked(leader)):
            return True
        probes = [leader._replace(attack=each) for each in leader.family.probes(leader.attack)]
        hopeful = self.race(probes, ((4, 2),), Task())
        values, error = self.measure([leader, *hopeful], 32, Task())
        return values.max() > values[0] + error

    def _signal(self, candidate: Candidate) -> float:
        """How far from certain the outcome is where training would start from an attack."""
        family, attack, *_ = candidate
        softened = family.with_parameters(attack, family.parameters(attack))
        value = self.measure([candidate._replace(attack=softened)], 1, Task())[0][0]
        return min(share := value / self.aim.payoffs.max(), 1 - share)

    def _relax(self, pool: Pool, starts: Pool, values: np.ndarray, task: Task) -> Pool:
        """`pool`, raced against what the relaxation makes of the best starts that it can play."""
        playable = [f for f in dict.fromkeys(each.family for each in starts) if f.can_relax]
        own = {f: [i for i, each in enumerate(starts) if each.family is f] for f in playable}
        top = {family: values[indices].max() for family, indices in own.items()}
        leading = [family for family in playable if top[family] == max(top.values())]
        ends: Pool = []
        curves: list[np.ndarray] = []
        for family in leading:
            ranked = sorted(own[family], key=lambda index: -values[index])
            # Ties can leave more starts than restarts, so take them evenly.
            tied = [i for i in ranked if values[i] >= values[ranked[: _RACE[0][1]][-1]]]
            places = np.linspace(0, len(tied) - 1, _RELAXED_RESTARTS).round().astype(int)
            chosen = [starts[tied[place]].attack for place in places]
            game = self.game.against(chosen[0])
            training = game, self.aim.goal, self.optimizer, _RELAXED_STEPS
            more, _, curve = train_relaxed(family, chosen, *training, task.part(0.8 / len(leading)))
            ends += [Candidate(family, each, pool[0].decides_ties) for each in more]
            curves += [*curve]
        if not ends:
            return pool
        by_step = self.curves["relaxed"] = np.array(curves)
        # Far below the critical budget, every value vanishes as the temperature falls. The restarts
        # are then ranked at the last step where any could be told from 0.
        visible = np.flatnonzero(by_step.max(0) > _VISIBLE * self.aim.payoffs.max())
        ends = best_of(ends, by_step[:, visible.max(initial=0)], len(ends))
        return self.race(_with_rounded(ends) + pool, _RACE, task.part(0.2))

    def _polish(self, pool: Pool, task: Task) -> Pool:
        """The leader and its next best of the same family, trained on true trials."""
        leader, game = pool[0], self.attacked(pool[0])
        alike = (each._replace(decides_ties=False) for each in pool if each.family is leader.family)
        starts = [each.attack for each in distinct([*alike])][:_SCORED_RESTARTS]
        effort = _SCORED_STEPS * math.ceil(self.effort), training_trials(game)
        training = game, self.aim.goal, self.fresh_stream(), self.optimizer, *effort
        ends, earlier, self.curves["score"] = train_scored(leader.family, starts, *training, task)
        return _with_rounded(
            [leader._replace(attack=x, earlier=y) for x, y in zip(ends, earlier, strict=True)]
        )


def _is_rule(kind: list[Family]) -> bool:
    return isinstance(kind[0], RuleFamily)


def _with_rounded(trained: Pool) -> Pool:
    return [
        each._replace(attack=attack)
        for each in trained
        for attack in (each.family.rounded(each.attack), each.attack)
    ]
