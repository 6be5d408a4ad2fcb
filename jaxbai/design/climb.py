"""A local search over recipes, which races each generation in the arena."""

import math
from collections.abc import Callable, Sequence
from itertools import islice
from typing import TypeVar

import numpy as np

from jaxbai.design.arena import Arena
from jaxbai.design.recipes import Recipe, first_recipes, neighbours, shrink_rates
from jaxbai.estimation.progress import Task
from jaxbai.inputs.limits import MAX_HORIZON
from jaxbai.learners.in_phases import InPhases
from jaxbai.learners.pss import PSS

_GENERATIONS, _PARENTS, _CHILDREN = 12, 3, 12
_RACE = ((1, 12), (4, 5), (12, _PARENTS))  # a round's trials in batches, and how many go on
_LAST_RACE = ((4, 8), (40, _PARENTS))
# Outside these success rates, trials hardly tell one learner from another.
_HOPELESS, _SAFE, _TELLING = 0.02, 0.998, 0.9
_BISECTIONS = 14
_PHASE_PRICE = 1.01  # A further phase must cut failure by this factor, which keeps learners simple.

Entrant = TypeVar("Entrant")


def best_recipes(
    arena: Arena, horizon: int, rng: np.random.Generator, task: Task
) -> list[tuple[Recipe, float]]:
    """A few recipes with the success that the arena leaves them, best first."""
    opening, climbing, closing = task.split(6, 12, 1)

    def race(pool: Sequence[Recipe], steps: int, rounds: tuple) -> list[tuple[Recipe, float]]:
        return _race(arena, pool, Recipe.learner, min(horizon, steps), steps, rounds)

    pool = first_recipes(arena.arms)
    steps, leaders = horizon, [recipe for recipe, _ in race(pool, horizon, _RACE[:1])]
    opening.advance()
    winners: list[Recipe] = []
    for _ in range(_GENERATIONS):
        arena.scout([leaders[0].learner()], steps)
        steps = _telling_horizon(arena, leaders[0].learner(), horizon)
        for parent in leaders[:_PARENTS]:
            pool += islice(neighbours(parent, arena.arms, rng), _CHILDREN)
        if not winners and steps == horizon:
            pool = pool[-_PARENTS * _CHILDREN :]  # The first recipes have raced at this horizon.
        leaders, pool = [recipe for recipe, _ in race(leaders + pool, steps, _RACE)], []
        winners.insert(0, leaders[0])
        climbing.advance(1 / _GENERATIONS)
    arena.scout([recipe.learner() for recipe in leaders[:_PARENTS]], steps)
    finalists = race(leaders + winners, horizon, _LAST_RACE)
    closing.advance()
    return finalists


def best_shrink_rate(arena: Arena, horizon: int) -> PSS:
    """The PSS(u) to which the arena leaves the most success."""

    def race(steps: int) -> PSS:
        pool = shrink_rates(arena.arms)
        return _race(arena, pool, lambda pss: pss, min(horizon, steps), steps, _RACE)[0][0]

    best = race(horizon)
    steps = _telling_horizon(arena, best, horizon)
    return best if steps == horizon else race(steps)


def _race(
    arena: Arena,
    pool: Sequence[Entrant],
    learner_of: Callable[[Entrant], InPhases],
    shortest: int,
    horizon: int,
    rounds: Sequence[tuple[int, int]],
) -> list[tuple[Entrant, float]]:
    """Successive halving among those that fit the `shortest` horizon. Earlier ones win ties."""
    learners = {each: learner_of(each) for each in dict.fromkeys(pool)}
    pool = [each for each, learner in learners.items() if arena.least_horizon(learner) <= shortest]
    for batches, survivors in rounds:
        successes = arena.successes([learners[each] for each in pool], horizon, batches)
        phases = np.array([len(learners[each].sizes(arena.arms)) - 1 for each in pool])
        order = np.argsort((1 - successes) * _PHASE_PRICE**phases, kind="stable")[:survivors]
        pool, left = [pool[index] for index in order], successes[order].tolist()
    return list(zip(pool, left, strict=True))


def _telling_horizon(arena: Arena, leader: InPhases, horizon: int) -> int:
    """The true horizon, unless the leader's outcome there is all but certain.

    It is then one at which the outcome is in doubt, so that the learner that needs the fewest
    pulls comes out ahead.
    """

    def success(steps: int, batches: int = 1) -> float:
        return arena.successes([leader], steps, batches)[0]

    now = success(horizon, 4)
    if _HOPELESS <= now <= _SAFE:
        return horizon
    low, high = (arena.least_horizon(leader), horizon) if now > _SAFE else (horizon, MAX_HORIZON)
    for _ in range(_BISECTIONS):
        middle = round(math.sqrt(low * high))
        low, high = (middle, high) if success(middle) < _TELLING else (low, middle)
    return high
