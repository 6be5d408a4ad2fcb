"""How many trials a search can afford, and the races in which it spends them."""

import math
from collections.abc import Callable, Sequence
from typing import TypeVar

import numpy as np

from jaxbai.engine.simulation import Simulation
from jaxbai.engine.tiles import tile_size, tiles_abreast
from jaxbai.inputs import checks
from jaxbai.inputs.limits import EFFORTS

_EASY_WORK = {"counts": 500, "steps": 125}  # per trial; harder games get fewer trials
# The same for a rule, whose work grows once it has more than so many segments.
_EASY_RULE_WORK, _USUAL_SEGMENTS = {"counts": 200, "steps": 125}, 4
# A rule trains on so many pairs of trials in all, in between so many and so many steps.
_RULE_PAIRS, _RULE_STEPS = {"counts": 2**18, "steps": 2**19}, (24, 80)
_EASY_VALUE_WORK = {"counts": 1_200, "steps": 600}  # and for the trials that values are fitted to
_VALUE_ROUNDS, _VALUE_TILES = 6, 20
# The seconds that compiling for values takes, and those of a tile for each arm and batch or step.
_VALUE_COMPILING, _VALUE_BATCH, _VALUE_STEP = 12, 1.5e-3, 7e-5
_FIT_TILES = 20  # The fit of a batched learner's values takes as long as so many tiles.
_BATCH_COST = 8  # Every arm is drawn in each batch, and then allocated or tested for a stop.
_NETWORK_COST = 16  # An attack with learned values makes a trial take so many times as long.
_MOST_ROOM = 32  # which is also about how many attacks are measured side by side


def checked_effort(effort: float) -> float:
    return float(checks.between("effort", effort, *EFFORTS))


def affordable(game: Simulation, trials: int, least: int, easy: dict[str, int] = _EASY_WORK) -> int:
    """`trials`, halved until a costly game takes about as long as the paper's."""
    steps = int(game.horizon) * game.bandit._step_cost
    work = steps if game.engine == "steps" else game.arms * max(1, game.phases)
    work *= _BATCH_COST if game.engine == "counts" and not game.is_phased else 1
    if game.strategy.asks_learner or (game.engine == "counts" and game.strategy.reads_batches):
        work *= _NETWORK_COST
    while work > easy[game.engine] and trials >= 2 * least:
        work, trials = work // 2, trials // 2
    return trials


def race_trials(game: Simulation, batches: float) -> int:
    """The trials for each attack in a round of a race. Fewer than a tile would save nothing."""
    tile = tile_size(game)
    return max(tile, int(batches * affordable(game, 4_096, min(tile, 512))) * _room(game))


def training_trials(game: Simulation) -> int:
    """The trials for each step of training."""
    trials = affordable(game, 2_048, 64 if game.slow_trials else 256)
    return min(trials, tile_size(game)) * _room(game)


def rule_training(game: Simulation, effort: float) -> tuple[int, int]:
    """The steps in which a rule is trained, and the pairs of trials for each."""
    tile = tile_size(game)
    pairs = (
        int(effort * _RULE_PAIRS[game.engine])
        * _room(game)
        // game.segments
        * min(game.segments, _USUAL_SEGMENTS)
    )
    pairs = affordable(game, pairs, 1, _EASY_RULE_WORK)
    steps = int(np.clip(pairs // tile, *_RULE_STEPS))
    return steps, tile * max(1, pairs // tile // steps)


def value_training(game: Simulation, effort: float) -> tuple[int, int]:
    """The rounds in which values are learned, and the tiles for each."""
    more = math.sqrt(effort)
    tiles = affordable(
        game, max(2, round(_VALUE_TILES * more)), _VALUE_TILES // 4, _EASY_VALUE_WORK
    )
    return max(3, round(_VALUE_ROUNDS * more)), tiles


def value_seconds(game: Simulation, effort: float) -> float:
    """About how long a CPU takes to learn values, and to race the attacks that they give."""
    rounds, tiles = value_training(game, effort)
    by_batch = _VALUE_BATCH * game.phases * (tiles + _FIT_TILES)
    each = by_batch if game.policy.in_batches else _VALUE_STEP * int(game.horizon) * tiles
    return _VALUE_COMPILING + rounds * game.arms * each


def trains_twice(game: Simulation, effort: float) -> bool:
    """A learner that adapts has several weak points, and a start leads to just one of them."""
    is_cheap = game.engine == "counts" or affordable(game, 2, 1) == 2
    return effort >= 2 or (effort >= 1 and is_cheap and not game.is_phased)


def _room(game: Simulation) -> int:
    """How many times a CPU's trials an accelerator needs to be kept busy by a search."""
    return max(1, min(_MOST_ROOM, tiles_abreast(game) // _MOST_ROOM))


Entrant = TypeVar("Entrant")
Rounds = Sequence[tuple[float, int]]  # each round's batches of trials, and how many entrants go on
# From a pool and so many batches to each entrant's value, and the standard error of one of those.
Measure = Callable[[list[Entrant], float], tuple[np.ndarray, float]]

_CLEAR = 4  # An entrant that is so many standard errors behind the leader is dropped.


def race(pool: Sequence[Entrant], rounds: Rounds, measure: Measure) -> list[Entrant]:
    """The survivors, best first. It ends early once one is clearly ahead."""
    survivors = list(pool)
    for batches, count in rounds:
        if len(survivors) > 1:
            survivors = contenders(survivors, *measure(survivors, batches), count)
    return survivors


def contenders(
    pool: Sequence[Entrant], values: np.ndarray, error: float, count: int
) -> list[Entrant]:
    return best_of(pool, values, min(count, (values >= values.max() - _CLEAR * error).sum()))


def best_of(pool: Sequence[Entrant], values: np.ndarray, count: int) -> list[Entrant]:
    """Earlier entrants win ties."""
    return [pool[index] for index in np.argsort(-values, kind="stable")[:count]]
