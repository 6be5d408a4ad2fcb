"""The phased learners that a design ranges over, and a local search among them."""

import math
from collections.abc import Callable, Iterator, Sequence
from fractions import Fraction
from itertools import islice
from typing import NamedTuple

import numpy as np

from jaxbai.design.screening import Screening
from jaxbai.estimation.progress import Task
from jaxbai.learners.base import Learner
from jaxbai.learners.in_phases import InPhases
from jaxbai.learners.phased import Phased
from jaxbai.learners.pss import PSS
from jaxbai.learners.schedule import shrinking_sizes
from jaxbai.search.effort import Entrant, Rounds, race

_FEWEST_PHASES, _MOST_PHASES = 6, 12  # the bounds on how many phases a design may use
_SHARE_UNITS = 100  # Whole percentages keep a learner's name short.


class Choices(NamedTuple):
    blocks: bool
    realised: bool
    cumulative: bool


# Under blocks the arms get equal pulls, so `realised` changes nothing.
CHOICES = [
    Choices(blocks, realised, cumulative)
    for blocks, realised in ((False, True), (False, False), (True, False))
    for cumulative in (True, False)
]


class Recipe(NamedTuple):
    """The arguments of a `Phased` learner, in one spelling so that equal ones are seen to be."""

    keep: tuple[int, ...]
    shares: tuple[int, ...]
    choices: Choices

    @staticmethod
    def of(keep: Sequence[int], shares: Sequence[float], choices: Choices) -> "Recipe":
        parts = [max(1, round(_SHARE_UNITS * share / sum(shares))) for share in shares]
        choices = choices._replace(cumulative=choices.cumulative and bool(keep))
        return Recipe(tuple(keep), tuple(part // math.gcd(*parts) for part in parts), choices)

    def learner(self) -> Phased:
        return Phased(
            self.keep, self.shares if max(self.shares) > 1 else None, **self.choices._asdict()
        )


def most_phases(arms: int) -> int:
    halvings = (arms - 1).bit_length()
    return max(1, min(arms - 1, max(halvings, _FEWEST_PHASES), _MOST_PHASES))


def shrink_rates(arms: int) -> list[PSS]:
    """PSS(u) for a ladder of u, each with its own sizes, from one phase to the most."""
    even = (math.ceil(10 * arms ** (1 / phases)) / 10 for phases in range(1, _MOST_PHASES + 1))
    whole = (base << power for power in range(arms.bit_length()) for base in (2, 3))
    by_sizes: dict[tuple[int, ...], float] = {}
    for u in (max(arms, 2), *whole, *(u for u in even if u > 1)):
        by_sizes.setdefault(shrinking_sizes(arms, Fraction(str(u))), u)
    fitting = (u for sizes, u in by_sizes.items() if len(sizes) - 1 <= most_phases(arms))
    return [PSS(u) for u in sorted(fitting, reverse=True)]


def first_recipes(arms: int) -> list[Recipe]:
    """The schedules of PSS(u), with every combination of the three choices."""
    keeps = [learner.sizes(arms)[1:-1] for learner in shrink_rates(arms)]
    recipes = (Recipe.of(keep, [1] * (len(keep) + 1), each) for each in CHOICES for keep in keeps)
    return list(dict.fromkeys(recipes))


def neighbours(recipe: Recipe, arms: int, rng: np.random.Generator) -> Iterator[Recipe]:
    """An endless supply of recipes that differ from this one by a few random changes."""
    while True:
        changed = recipe
        for _ in range(rng.geometric(0.6)):
            changed = _changed(changed, arms, rng)
        yield changed


def _changed(recipe: Recipe, arms: int, rng: np.random.Generator) -> Recipe:
    # A phase is its number of arms, and its share of the horizon.
    phases: list[tuple[int, float]] = list(zip((arms, *recipe.keep), recipe.shares, strict=True))
    choices, at = recipe.choices, int(rng.integers(len(phases)))
    size, share = phases[at]
    factor = math.exp(rng.normal(0, rng.choice([0.15, 0.5])))
    match rng.choice(["share", "size", "split", "merge", "choices"], p=[0.4, 0.3, 0.1, 0.1, 0.1]):
        case "size" if at:
            step = round(size * factor) - size or (1 if factor > 1 else -1)
            phases[at] = min(size + step, arms - 1), share
        case "split" if len(phases) < most_phases(arms):
            following = (*recipe.keep, 1)[at]
            between = round(following * (size / following) ** rng.uniform(0.2, 0.8))
            later = rng.uniform(0.1, 0.6) * share
            phases[at : at + 1] = [(size, share - later), (between, later)]
        case "merge" if at:
            phases[at - 1 : at + 1] = [(phases[at - 1][0], phases[at - 1][1] + share)]
        case "choices":
            choices = CHOICES[rng.integers(len(CHOICES))]
        case _:
            phases[at] = size, share * factor
    sizes = sorted({size for size, _ in phases[1:] if 1 < size < arms}, reverse=True)
    shares = [sum(share for own, share in phases if own == size) for size in (arms, *sizes)]
    return Recipe.of(sizes, shares, choices)


# In each generation, each of so many leading recipes has so many neighbours.
_GENERATIONS, _PARENTS, _CHILDREN = 12, 3, 12
_RACE = ((0.5, 10), (2, 5), (8, _PARENTS))  # a round's trials in batches, and how many go on
_LAST_RACE = ((4, 8), (40, _PARENTS))
_PHASE_PRICE = 1.01  # A further phase must cut failure by this factor, which keeps learners simple.
_MOST_GAIN = 1.25  # After the first, all the generations cut failure by less than this factor.


def best_recipes(
    screening: Screening,
    horizon: int,
    rng: np.random.Generator,
    effort: float,
    task: Task,
    to_beat: float,
) -> list[tuple[Learner, float]]:
    """A few learners with the success that the screening leaves them, best first.

    There are none if the success `to_beat` proves out of their reach.
    """
    opening, climbing, closing = task.split(6, 12, 1)

    def raced(pool: Sequence[Recipe], steps: int, rounds: tuple) -> list[tuple[Recipe, float]]:
        rounds = tuple((effort * batches, count) for batches, count in rounds)
        return _best_learners(screening, pool, Recipe.learner, min(horizon, steps), steps, rounds)

    pool = first_recipes(screening.arms)
    steps, leaders = horizon, [recipe for recipe, _ in raced(pool, horizon, _RACE[:1])]
    opening.advance()
    winners: list[Recipe] = []
    for _ in range(_GENERATIONS):
        if leaders[0] not in winners[1:]:
            screening.scout([leaders[0].learner()], steps)
            steps = screening.telling_horizon(leaders[0].learner(), horizon)
        for parent in leaders[:_PARENTS]:
            pool += islice(neighbours(parent, screening.arms, rng), _CHILDREN)
        if not winners and steps == horizon:
            pool = pool[-_PARENTS * _CHILDREN :]  # The first recipes have raced at this horizon.
        results, pool = raced(leaders + pool, steps, _RACE), []
        leaders = [recipe for recipe, _ in results]
        winners.insert(0, leaders[0])
        climbing.advance(1 / _GENERATIONS)
        if steps == horizon and 1 - results[0][1] > _MOST_GAIN * (1 - to_beat):
            task.advance()
            return []
    screening.scout([recipe.learner() for recipe in leaders[:_PARENTS]], steps)
    finalists = raced(leaders + winners, horizon, _LAST_RACE)
    closing.advance()
    return [(recipe.learner(), left) for recipe, left in finalists]


def best_shrink_rate(screening: Screening, horizon: int) -> PSS:
    """The PSS(u) to which the screening leaves the most success."""

    def raced(steps: int) -> PSS:
        pool = shrink_rates(screening.arms)
        return _best_learners(screening, pool, lambda pss: pss, min(horizon, steps), steps, _RACE)[
            0
        ][0]

    best = raced(horizon)
    steps = screening.telling_horizon(best, horizon)
    return best if steps == horizon else raced(steps)


def _best_learners(
    screening: Screening,
    pool: Sequence[Entrant],
    learner_of: Callable[[Entrant], InPhases],
    shortest: int,
    horizon: int,
    rounds: Rounds,
) -> list[tuple[Entrant, float]]:
    """The winners of a race among those that fit the `shortest` horizon, with their success."""
    learners = {each: learner_of(each) for each in dict.fromkeys(pool)}
    pool = [
        each for each, learner in learners.items() if screening.least_horizon(learner) <= shortest
    ]
    left: dict[Entrant, float] = {}

    def values_of(pool: list[Entrant], batches: float) -> tuple[np.ndarray, float]:
        successes = screening.successes([learners[each] for each in pool], horizon, batches)
        left.update(zip(pool, successes.tolist(), strict=True))
        phases = np.array([len(learners[each].sizes(screening.arms)) - 1 for each in pool])
        # An attack may yet be found that changes the order, so a clear lead doesn't end the race.
        return (successes - 1) * _PHASE_PRICE**phases, math.inf

    if len(pool) == 1:  # which no race would measure
        values_of(pool, rounds[-1][0])
    return [(each, left[each]) for each in race(pool, rounds, values_of)]
