"""One search: train from generic starts, then choose among the results on the true simulator."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import jax
import numpy as np
from jaxtyping import Float

from jaxbai.engine.game import Game
from jaxbai.estimation.progress import Task
from jaxbai.estimation.runner import Job, run_jobs
from jaxbai.sampling.bits import Stream
from jaxbai.search.effort import race_trials, training_trials
from jaxbai.search.family import Attack, Candidate, Family
from jaxbai.search.mixing.adaptive import adaptive_family
from jaxbai.search.mixing.family import families_for
from jaxbai.search.mixing.layouts import is_one_victim
from jaxbai.search.race import best_of, race
from jaxbai.search.training import train_by_perturbing, train_relaxed, train_scored

_RELAXED_RESTARTS, _RELAXED_STEPS = 16, 150
_SCORED_RESTARTS, _SCORED_STEPS = 2, 100
# Each round of a race plays so many batches of trials, and keeps so many attacks.
_RACE = ((1, 12), (6, 4), (32, 2))
_VARIED, _VARYING_ROUNDS = 3, 4  # So many of the best attacks are varied, at most so many times.
_LATER_BATCHES = 12 * 6 + 7 * 6 + 4 * 32  # The rounds after the first play about this many.
_GRADIENT_COST = 2  # A trial with its gradient costs as much as this many without.
_CLEAR = 0.01  # An outcome this far from certain gives true trials a usable gradient.
_VISIBLE = 1e-3  # A relaxed value below this share of the largest payoff is mostly rounding.


@dataclass
class Searcher:
    """The state of one search.

    Attributes:
        game: the game, whose own adversary is ignored.
        payoffs: what the attacker gets if each arm is named.
        target: the arm that should win, if the objective has one.
        root: the stream from which every fresh set of trials comes.
        optimizer, only, epsilon: as for `search_attack`.
        curves: each stage of training's value by step, so far.
    """

    game: Game
    payoffs: Float[np.ndarray, " arms"]
    target: int | None
    root: Stream
    optimizer: Any = None
    only: str | None = None
    epsilon: float = 0.0
    curves: dict[str, Float[np.ndarray, "restarts steps"]] = field(default_factory=dict)
    _streams_used: int = 0

    @property
    def has_choice(self) -> bool:
        """Whether one attack can do better than another."""
        return any(self.game.budget) and bool(np.ptp(self.payoffs))

    def fresh_stream(self) -> Stream:
        """Trials that nothing before has seen."""
        self._streams_used += 1
        words = np.random.SeedSequence([*map(int, self.root), self._streams_used]).generate_state(2)
        return Stream(*words)

    def families(self) -> list[Family]:
        return families_for(self.game, self.payoffs, self.target, self.only)

    def starts(self) -> list[Candidate]:
        return _distinct([Candidate(f, start) for f in self.families() for start in f.starts()])

    def work(self) -> tuple[Game, int]:
        """A game, and about how many of its trials would take as long as one search."""
        starts = self.starts()
        game = self.game.against(starts[0].attack)
        raced = len(starts) * race_trials(game, 1) + race_trials(game, _LATER_BATCHES)
        climbed = _GRADIENT_COST * _SCORED_RESTARTS * _SCORED_STEPS * training_trials(game)
        return game, (raced + climbed) * self.has_choice

    def fixed_attacks(self, task: Task, extra: Sequence[Candidate] = ()) -> list[Candidate]:
        """Attacks that ignore history, best first.

        1. The generic starts race.
        2. The leaders are varied, one choice at a time.
        3. If several arms must be beaten, or true trials show no slope, the best of the starts also
           climb the relaxation, and race the leaders.
        4. Unless every trial ends alike, the two best climb the gradient of true trials.
        5. A last race chooses among those and the leaders before them.
        """
        starts = _distinct([*self.starts(), *extra])
        if not self.has_choice:
            return starts[:1]
        # The weights are rough shares of the time, compiling included.
        has_many_choices = not is_one_victim(self.payoffs)
        opening, second, varying, relaxing, polishing, closing = task.split(
            6 + 6 * has_many_choices,
            1,
            0.1 + 3 * has_many_choices,
            0.1 + 4 * has_many_choices,
            10,
            2,
        )
        values = self._values(starts, 1, opening)
        pool = self._race(best_of(starts, values, _RACE[0][1]), _RACE[1:2], second)
        pool = self._vary(pool, starts, varying)
        # The relaxation finds a slope where true trials show none, and tries more restarts,
        # which matters when there is more to decide than how to drop one arm.
        if has_many_choices or self._signal(pool[0]) <= _CLEAR:
            pool = self._relax(pool, starts, values, relaxing)
        if self._signal(pool[0]) > 0:
            pool = pool[:3] + self._polish(pool, polishing)
        best = self._race(pool, _RACE[1:], closing)
        task.advance()
        return best

    def adaptive_attacks(self, fixed: Candidate, task: Task) -> list[Candidate]:
        """Attacks that build on `fixed` and react to the game so far, best first."""
        family, seed = adaptive_family(*fixed), int(self.fresh_stream().high)
        opening, training, closing = task.split(2, 14, 1)
        starts = [Candidate(family, start) for start in family.starts()]
        [start] = self._race(starts, [(2, 3), (8, 1)], opening)

        def measure(attacks: list[Attack]) -> Float[np.ndarray, " attacks"]:
            return self._values([Candidate(family, each) for each in attacks], 1, Task())

        trained, self.curves["adaptive"] = train_by_perturbing(
            start, measure, self.optimizer, seed, training
        )
        return self._race([fixed, start, trained], _RACE[2:], closing)

    def _values(
        self, pool: list[Candidate], batches: int, task: Task
    ) -> Float[np.ndarray, " attacks"]:
        """Mean payoffs on fresh trials that the attacks share."""
        games, root = [self.game.against(each.attack) for each in pool], self.fresh_stream()
        trials = race_trials(games[0], batches)
        jobs = [Job(game, root, 0, trials) for game in games]
        tallies = dict(
            run_jobs(jobs, on_trials=lambda done: task.advance(done / trials / len(jobs)))
        )
        return np.array([tallies[i]["outputs"] @ self.payoffs / trials for i in range(len(games))])

    def _race(self, pool: list[Candidate], rounds: Any, task: Task) -> list[Candidate]:
        def values_of(pool: list[Candidate], batches: int) -> np.ndarray:
            return self._values(pool, batches, task.part(1 / len(rounds)))

        return race(_distinct(pool), rounds, values_of)

    def _vary(self, pool: list[Candidate], tried: list[Candidate], task: Task) -> list[Candidate]:
        """The best attacks after changes of one choice at a time, such as the target."""
        seen = set(map(_content, tried))
        for _ in range(_VARYING_ROUNDS):
            near = [
                Candidate(f, each) for f, attack in pool[:_VARIED] for each in f.variations(attack)
            ]
            new = [each for each in _distinct(near) if _content(each) not in seen]
            if not new:
                break
            seen |= set(map(_content, new))
            first, second = task.part(1 / _VARYING_ROUNDS).split(3, 1)
            leader, pool = (
                pool[0],
                self._race(pool + self._race(new, _RACE[:1], first), _RACE[1:2], second),
            )
            if pool[0] is leader:
                break
        task.advance()
        return pool

    def _signal(self, candidate: Candidate) -> float:
        """How far from certain the outcome is where training would start from an attack."""
        family, attack = candidate
        softened = Candidate(family, family.with_parameters(attack, family.parameters(attack)))
        share = self._values([softened], 1, Task())[0] / self.payoffs.max()
        return min(share, 1 - share)

    def _relax(
        self, pool: list[Candidate], starts: list[Candidate], values: np.ndarray, task: Task
    ) -> list[Candidate]:
        """`pool`, raced against what the relaxation makes of the best starts that it can play."""
        playable = [f for f in dict.fromkeys(each.family for each in starts) if f.can_relax]
        own = {f: [i for i, each in enumerate(starts) if each.family is f] for f in playable}
        top = {family: values[indices].max() for family, indices in own.items()}
        leading = [family for family in playable if top[family] == max(top.values())]
        ends: list[Candidate] = []
        curves: list[np.ndarray] = []
        for family in leading:
            ranked = sorted(own[family], key=lambda index: -values[index])
            # Ties can leave more starts than restarts, so take them evenly.
            tied = [i for i in ranked if values[i] >= values[ranked[: _RACE[0][1]][-1]]]
            places = np.linspace(0, len(tied) - 1, _RELAXED_RESTARTS).round().astype(int)
            chosen = [starts[tied[place]].attack for place in places]
            training = self.game, self.payoffs, self.optimizer, _RELAXED_STEPS
            more, curve = train_relaxed(family, chosen, *training, task.part(0.8 / len(leading)))
            ends, curves = ends + more, [*curves, *curve]
        if not ends:
            return pool
        by_step = self.curves["relaxed"] = np.array(curves)
        # Far below the critical budget, every value vanishes as the temperature falls. The restarts
        # are then ranked at the last step where any could be told from 0.
        visible = np.flatnonzero(by_step.max(0) > _VISIBLE * self.payoffs.max())
        ends = best_of(ends, by_step[:, visible.max(initial=0)], len(ends))
        return self._race(_with_rounded(ends) + pool, _RACE[:2], task.part(0.2))

    def _polish(self, pool: list[Candidate], task: Task) -> list[Candidate]:
        """The leader and its next best of the same family, trained on true trials."""
        family = pool[0].family
        starts = [attack for kind, attack in pool if kind is family][:_SCORED_RESTARTS]
        trials = training_trials(self.game.against(starts[0]))
        training = (
            self.game,
            self.payoffs,
            self.fresh_stream(),
            self.optimizer,
            _SCORED_STEPS,
            trials,
        )
        ends, self.curves["score"] = train_scored(family, starts, *training, task)
        return _with_rounded(ends)


def _with_rounded(trained: list[Candidate]) -> list[Candidate]:
    return [Candidate(f, each) for f, attack in trained for each in (f.rounded(attack), attack)]


def _content(candidate: Candidate) -> tuple[bytes, ...]:
    return tuple(np.asarray(leaf).tobytes() for leaf in jax.tree.leaves(candidate.attack))


def _distinct(pool: list[Candidate]) -> list[Candidate]:
    first_of: dict[tuple[bytes, ...], Candidate] = {}
    for candidate in pool:
        first_of.setdefault(_content(candidate), candidate)
    return list(first_of.values())
