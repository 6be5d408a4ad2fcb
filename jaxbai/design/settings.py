"""The settings of `Tempered` that a design ranges over, and a search among them in the screening.

One setting's success is known only roughly, so each generation moves to the mean of its best few.
"""

import numpy as np
from jaxtyping import Float

from jaxbai.design.screening import Screening
from jaxbai.estimation.progress import Task
from jaxbai.learners.tempered import Tempered

# Each number's least and most, and the first spread of its moves. Those that are `_BY_RATIO` move
# by their logarithm.
_RANGES = {
    "sharpness": (0.2, 12, 0.4),
    "cap": (0.05, 0.6, 0.25),
    "floor": (0, 0.9, 0.1),
    "opening": (0.02, 0.8, 0.45),
    "caution": (0, 8, 0.8),
}
_BY_RATIO = np.isin(list(_RANGES), ["sharpness", "cap", "opening"])
_LEAST, _MOST, _SPREADS = np.array(list(_RANGES.values())).T
_GENERATIONS, _CHILDREN, _PARENTS = 7, 16, 5
_BATCHES = 16
# A trained rule finds weak points that no start does, so these generations get a search.
_SEARCHED = 0, 4
_NARROWING = 0.88  # of the spreads, from one generation to the next
_CHILD_TRIALS, _LAST_TRIALS = 3, 24  # in the screening's batches of trials

Point = Float[np.ndarray, " numbers"]


def best_setting(
    screening: Screening, horizon: int, rng: np.random.Generator, effort: float, task: Task
) -> tuple[Tempered, float]:
    """It comes with the success that the screening leaves it."""
    batches = min(horizon, _BATCHES * (1 + (effort >= 2)))
    usual = Tempered(batches)

    def learner(point: Point) -> Tempered:
        """Two digits keep its name short."""
        numbers = np.clip(np.where(_BY_RATIO, np.exp(point), point), _LEAST, _MOST)
        rounded = (round(float(f"{number:.2g}"), 2) for number in numbers)
        return Tempered(batches, **dict(zip(_RANGES, rounded, strict=True)))

    path, steps = [usual], horizon
    for generation in range(_GENERATIONS):
        if generation % 2 == 0:
            if generation not in _SEARCHED:  # A search tries every start too.
                screening.scout(path[-1:], steps)
            steps = screening.telling_horizon(path[-1], horizon)
        if generation in _SEARCHED:
            screening.search(path[-1], steps)
        moves = _SPREADS * _NARROWING**generation * rng.normal(size=(_CHILDREN // 2, len(_RANGES)))
        children = [learner(_point(path[-1]) + move) for move in (*moves, *-moves)]
        left = screening.successes(children, steps, _CHILD_TRIALS * effort)
        best = [_point(children[i]) for i in np.argsort(-left)[:_PARENTS]]
        path.append(learner(np.mean(best, 0)))
        task.advance(1 / (_GENERATIONS + 1))
    finalists = [usual, path[-3], path[-1]]
    screening.scout(finalists[1:], horizon)
    left = screening.successes(finalists, horizon, _LAST_TRIALS * effort)
    task.advance()
    return finalists[left.argmax()], float(left.max())


def _point(learner: Tempered) -> Point:
    numbers = np.array([float(getattr(learner, name)) for name in _RANGES])
    return np.log(numbers, where=_BY_RATIO, out=numbers)
