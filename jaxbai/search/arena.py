"""Plays a search's attacks on the true simulator, and races them."""

import math
from collections.abc import Hashable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Self, cast

import jax
import numpy as np
from jaxtyping import Bool, Float

from jaxbai.adversaries.base import Adversary
from jaxbai.adversaries.coupling import Coupling
from jaxbai.adversaries.learned.rule import Rule
from jaxbai.adversaries.strategy import marked
from jaxbai.adversaries.ties import DecideTies
from jaxbai.bandits.sums import ONE
from jaxbai.engine.simulation import Simulation
from jaxbai.estimation.measures import OUTCOMES, Recorder, Tally
from jaxbai.estimation.progress import Task
from jaxbai.estimation.result import Estimate, summarise
from jaxbai.estimation.runner import Job, run_jobs
from jaxbai.goals import Failure
from jaxbai.guarantee.certificate import Guarantor, obstacle
from jaxbai.guarantee.exact.solution import solved
from jaxbai.guarantee.exact.step import Solution, Unsolvable
from jaxbai.search.effort import Rounds, race, race_trials
from jaxbai.search.family import Aim, Candidate, Family
from jaxbai.search.perturbation import RandomSigns, payoffs_if_up
from jaxbai.search.rules import rule_families
from jaxbai.search.sharing import Shape, is_small, kind_of, room_for_phases, with_usual_phases
from jaxbai.search.splits import SplitFamily
from jaxbai.search.tables import is_one_victim, table_families
from jaxbai.streams import Stream

_NO_DOUBT = 4.5  # A rate that is so many standard errors from a level needs no more trials.
SEARCH = Recorder(
    (*OUTCOMES.measures, "phase_spent", "payoffs", "payoff_squares"),
    own_sums=(("payoffs_if_up", payoffs_if_up),),
)


@dataclass
class Arena:
    """One game and one aim, with a supply of fresh trials.

    Attributes:
        game: the game, whose own adversary is ignored.
        aim: what attacks are measured by.
        root: the stream from which every fresh set of trials comes.
        effort: the share of a full search's trials that it may use.
        one_horizon: whether an attack that is made for just this horizon will do.
    """

    game: Simulation
    aim: Aim
    root: Stream
    effort: float = 1.0
    one_horizon: bool = True
    _streams_used: int = 0
    _shapes: dict[Hashable, Shape] = field(default_factory=dict)

    @property
    def has_choice(self) -> bool:
        """Whether one attack can do better than another."""
        return any(self.game.budget) and bool(np.ptp(self.aim.payoffs))

    @property
    def trial_share(self) -> float:
        """The share of a full search's trials for its races and its rules.

        Dropping one Bernoulli arm from built-in phases is an easy task, for which half will do.
        """
        game, goal = self.game, self.aim.goal
        is_easy = type(goal) is Failure and is_one_victim(self.aim.payoffs) and game.bandit.binary
        is_easy &= game.is_phased and game.prior is None and not game.unusual_part
        return min(self.effort, max(self.effort / 2, 0.5)) if is_easy else self.effort

    @property
    def may_decide_ties(self) -> bool:
        has_ties = self.game.bandit.bounded and int(self.game.horizon) < ONE
        return has_ties and not (self.game.threat.flips_only or self.aim.tables_only)

    @cached_property
    def guarantor(self) -> Guarantor | None:
        return None if obstacle(self.game) else Guarantor(self.game, self.aim.goal)

    @cached_property
    def optimum(self) -> Solution | None:
        """The worst attack there is, if the game is one of whole flips and can be solved."""
        threat, guarantor = self.game.threat, self.guarantor
        # The attacks that attain an analytic bound are quicker to find, to play and to read.
        if not threat.flips_only or (guarantor and guarantor.analytic(threat.budget).exact):
            return None
        return self.solution()

    def solution(self, loses_ties: Bool[np.ndarray, " arms"] | None = None) -> Solution | None:
        if not (self.one_horizon and self.aim.may_react) or self.game.needs_counts:
            return None
        with suppress(Unsolvable):
            return solved(self.game, self.aim.goal, loses_ties)
        return None

    def fresh_stream(self) -> Stream:
        """Trials that nothing before has seen."""
        self._streams_used += 1
        words = np.random.SeedSequence([*map(int, self.root), self._streams_used]).generate_state(2)
        return Stream(*words)

    def on(self, game: Simulation) -> Self:
        """The same aim in another game, with trials of its own."""
        return replace(self, game=game, root=self.fresh_stream())

    def adversary(self, candidate: Candidate) -> Adversary:
        """The attack as a user gets it."""
        if isinstance(candidate.attack, Rule):
            candidate = candidate._replace(attack=replace(candidate.attack, perturbation=None))
        attack = self._deciding_ties(candidate) if candidate.decides_ties else candidate.attack
        return marked(attack, self.game.threat.sees_pull)

    def candidate(self, adversary: Adversary) -> Candidate | None:
        """The inverse of `adversary`, if one of this game's families has such an attack."""
        decides_ties = isinstance(adversary, DecideTies)
        attack = cast(DecideTies, adversary).attack if decides_ties else adversary
        if isinstance(attack, Rule):
            attack = replace(attack, perturbation=RandomSigns())
        every = (family for kind in families(self.game, self.aim) for family in kind)
        own = (family for family in every if kind_of(family.example()) == kind_of(attack))
        return next((Candidate(family, attack, decides_ties) for family in own), None)

    def attacked(self, candidate: Candidate) -> Simulation:
        """An attack that decides ties for no arm shares a compilation with one that does."""
        wraps = self.may_decide_ties or candidate.decides_ties
        return self.game.against(self._deciding_ties(candidate) if wraps else candidate.attack)

    def coupled(self) -> Simulation:
        """The game under the paper's attack."""
        attack = Candidate(None, Coupling())
        return self.attacked(attack) if is_small(self.game) else self.game.against(attack.attack)

    def _deciding_ties(self, candidate: Candidate) -> DecideTies:
        game, aim = self.game, self.aim
        losers = aim.losers if aim.target is None else game.arms
        # Padding matters only to arms without a single 1, and may need the engine to count pulls.
        counts_pulls = not game.is_phased or game.parts.score.needs_pulls or game.pull_known
        only = game.threat.only or (None if counts_pulls else "down")
        return DecideTies(candidate.attack, losers * candidate.decides_ties, aim.target, only)

    def job(self, game: Simulation, root: Stream, start: int, stop: int) -> Job:
        """Of a game under one of this search's attacks, or the paper's."""
        if is_small(game) and not game.bandit.bounded:
            game = with_usual_phases(game)
        elif is_small(game):
            key = game.arms, game.pull_known, room_for_phases(game), game.policy.foreseeable
            if key not in self._shapes:
                examples = (f.example() for kind in families(game, self.aim) for f in kind)
                on_counts = [x for x in examples if game.played_by(x).engine == "counts"]
                self._shapes[key] = Shape(game, on_counts)
            game = self._shapes[key].given_to(game)
        return Job(game, root, start, stop, self.aim.goal)

    def tallies(
        self, games: Sequence[Simulation], trials: int, task: Task, root: Stream | None = None
    ) -> list[Tally]:
        """Of trials that the games share, which are fresh by default."""
        root = root or self.fresh_stream()
        return play([self.job(game, root, 0, trials) for game in games], task)

    def rough_estimate(self, game: Simulation, trials: int, root: Stream, level: float) -> Estimate:
        """`estimate`, from fewer trials if they leave no doubt on which side of `level` it is."""
        tally, stop = None, 0
        while stop < trials:
            start, stop = stop, min(trials, max(4 * stop, race_trials(game, 1)))
            [more] = play([self.job(game, root, start, stop)], Task())
            tally = more if tally is None else tally + more
            noise = math.sqrt(stop * level * (1 - level)) + 1
            if abs(tally["successes"] - level * stop) > _NO_DOUBT * noise:
                break
        assert tally is not None
        return summarise(tally, game, self.aim.goal)

    def estimate(self, game: Simulation, trials: int, root: Stream) -> Estimate:
        return summarise(self.tallies([game], trials, Task(), root)[0], game, self.aim.goal)

    @staticmethod
    def value(tally: Tally) -> float:
        return float(tally["payoffs"] / tally.trials)

    def error(self, tally: Tally) -> float:
        """The standard error of a `value`, which is never quite 0."""
        variance = tally["payoff_squares"] / tally.trials - self.value(tally) ** 2
        least = float(self.aim.payoffs.max()) ** 2 / tally.trials
        return math.sqrt((max(variance, 0) + least) / tally.trials)

    def measure(
        self, pool: Sequence[Candidate], batches: float, task: Task
    ) -> tuple[Float[np.ndarray, " attacks"], float]:
        """Each attack's value on fresh trials, and the standard error of the best."""
        games = [self.attacked(each) for each in pool]
        kinds = {type(game.strategy): game for game in games}.values()
        trials = min(race_trials(game, batches * self.trial_share) for game in kinds)
        tallies = self.tallies(games, trials, task)
        values = np.array([*map(self.value, tallies)])
        return values, self.error(tallies[values.argmax()])

    def race(self, pool: Sequence[Candidate], rounds: Rounds, task: Task) -> list[Candidate]:
        def measure(pool: list[Candidate], batches: float) -> tuple[np.ndarray, float]:
            return self.measure(pool, batches, task.part(1 / len(rounds)))

        return race(distinct(pool), rounds, measure)


def play(jobs: Sequence[Job], task: Task) -> list[Tally]:
    trials = sum(job.stop - job.start for job in jobs)
    done = dict(run_jobs(jobs, recorder=SEARCH, on_trials=lambda n: task.advance(n / trials)))
    return [done[number] for number in range(len(jobs))]


def content(candidate: Candidate) -> tuple[Any, ...]:
    numbers = (np.asarray(leaf).tobytes() for leaf in jax.tree.leaves(candidate.attack))
    return candidate.decides_ties, *numbers


def distinct(pool: Sequence[Candidate]) -> list[Candidate]:
    first_of: dict[tuple[Any, ...], Candidate] = {}
    for candidate in pool:
        first_of.setdefault(content(candidate), candidate)
    return list(first_of.values())


def families(game: Simulation, aim: Aim) -> list[list[Family]]:
    """A list for each kind, the simplest first."""
    if not game.bandit.bounded:
        return [[family] for family in rule_families(game, aim)]
    kinds: list[list[Family]] = []
    # Against a learner that chooses pull by pull, a rule can do all that a fixed plan can.
    if game.policy.in_batches or not aim.may_react:
        kinds.append([*table_families(game, aim)])
        if game.pull_known and game.phases and not aim.tables_only:
            kinds.append([SplitFamily(game, aim)])
    if aim.may_react and (game.phases or not kinds):
        kinds += [[family] for family in rule_families(game, aim)]
    return kinds
