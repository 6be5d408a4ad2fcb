"""Tells the user, before a long run starts, how long it will take."""

import time
import warnings
from collections import defaultdict
from collections.abc import Callable, Iterable
from dataclasses import replace

import numpy as np

from jaxbai.adversaries.simple import NoAttack
from jaxbai.engine.simulation import Simulation
from jaxbai.engine.tiles import tile_size, tiles_abreast
from jaxbai.errors import InputError, SlowRun
from jaxbai.estimation.runner import Job, core_count, draws_per_trial, run_jobs, shape_of
from jaxbai.goals import Failure
from jaxbai.inputs import checks
from jaxbai.streams import Stream
from jaxbai.xla import form
from jaxbai.xla.form import local_devices

_LONG_SECONDS = 60  # A longer run gets a warning.
_SURELY_SHORT_SECONDS = 15  # A run whose first sample foretells less than this needs no other.
# A sample starts with so many steps, and grows until it takes this long.
_PROBE_SECONDS, _FIRST_PROBE_STEPS = 0.15, 64
# Less work than this is over within a minute even for a slow learner, and isn't timed.
_LEAST_DRAWS = {"steps": 3 * 10**7, "counts": 10**9}
# One tile of a game with more draws takes too long for a sample. A CPU then takes about so many
# seconds for each draw, and so many more for each row of draws, however few its trials.
_TOO_LONG_TO_TIME, _USUAL_DRAW, _USUAL_ROW = 200_000, 3e-8, 1e-5
# A batched learner's own rule may cost fifty times that, so it is timed on a tile of so many draws.
_MOST_BATCHED_DRAWS = 2**21
# The seconds of a compilation, and of one core for a draw: under a plain attack, and a learned one.
_USUAL_COMPILING = 3, 7
_USUAL_DRAWS = {"phases": (3e-8, 7e-8), "batches": (1.2e-7, 1e-7), "steps": (4e-8, 2e-7)}
_ACCELERATOR_SPEEDUP = 30  # a cautious guess, which only decides whether to time a run


def _play(game: Simulation, trials: int) -> object:
    return list(
        run_jobs([Job(game, Stream(*np.zeros(2, np.uint32)), 0, trials, Failure(top=game.top))])
    )


def warn_if_long(
    work: Iterable[tuple[Simulation, int]],
    processes: int = 1,
    play: Callable[[Simulation, int], object] = _play,
    untimed: float = 0.0,
) -> None:
    """`work` holds games and their trials. Each shape of game is timed on a small sample.

    `play` should use the kernels that the run will, so that none is compiled in vain. `untimed`
    is the seconds of any further work.
    """
    games, draws = {}, defaultdict[object, int](int)
    for game, trials in work:
        if not trials:
            continue
        shape = shape_of(game)
        games[shape] = game
        draws[shape] += max(trials, tile_size(game)) * draws_per_trial(game)
    size = sum(
        max(draws[shape] / _LEAST_DRAWS[game.engine], draws_per_trial(game) * _USUAL_ROW / 30)
        for shape, game in games.items()
    )
    if size < (1 if form.on_cpu() else _ACCELERATOR_SPEEDUP) and untimed < _LONG_SECONDS / 2:
        return
    brisk = _SURELY_SHORT_SECONDS / sum(draws.values())
    seconds = {
        shape: draws[shape] * _seconds_per_draw(game, draws[shape], play, brisk)
        for shape, game in games.items()
    }
    slowest = games[max(seconds, key=seconds.__getitem__)]
    # A search chooses its own attacks, so the user has none to change.
    obstacle = (slowest if play is _play else slowest.played_by(NoAttack())).counts_obstacle()
    reason = f" It is on the steps engine, because {obstacle}." if obstacle else ""
    unless = ", unless its learner stops early" * slowest.policy.may_stop
    total = (sum(seconds.values()) + untimed) / processes
    warn_of(total, f"{unless}.{reason}", 4 if play is _play else 5)


def warn_of(seconds: float, ending: str = ".", depth: int = 4) -> None:
    if seconds > _LONG_SECONDS:
        warnings.warn(f"This run will take about {duration(seconds)}{ending}", SlowRun, depth)


def usual_seconds(work: Iterable[tuple[Simulation, int]]) -> float:
    """What games and their trials take on a CPU, at the rates of the built-in players.

    It compiles and plays nothing, and is mostly right to within a factor of three.
    """
    compiling, playing = {}, 0.0
    for game, trials in work:
        kind = "steps" if game.engine == "steps" else "phases" if game.is_phased else "batches"
        is_learned, tiles = game.strategy.is_learned, -(-trials // tile_size(game))
        compiling[shape_of(game)] = _USUAL_COMPILING[is_learned]
        each = tile_size(game) * draws_per_trial(game) * _USUAL_DRAWS[kind][is_learned]
        playing += tiles * each / max(1, min(core_count(), tiles))
    return sum(compiling.values()) + playing


def _seconds_per_draw(
    game: Simulation, most_draws: int, play: Callable[[Simulation, int], object], brisk: float
) -> float:
    """From a sample that grows, in steps and then in trials, until a call's overhead is small.

    It needn't grow once the time of a draw, overhead and all, is below `brisk`.
    """
    most_trials = most_draws // draws_per_trial(game)
    busy = core_count() if form.on_cpu() else len(local_devices()) * tiles_abreast(game)
    tile, draws, horizon = tile_size(game), draws_per_trial(game), int(game.horizon)
    if game.engine == "counts" and form.on_cpu():
        if not game.is_phased and tile * draws > _MOST_BATCHED_DRAWS >= draws:
            tile = 1 << (_MOST_BATCHED_DRAWS // draws).bit_length() - 1
            game = replace(game, largest_tile=tile)
        elif draws > _TOO_LONG_TO_TIME:
            return (_USUAL_DRAW + _USUAL_ROW / tile) / min(busy, -(-most_trials // tile))
    trials = max(1, min(busy * tile, most_trials))
    steps = max(_FIRST_PROBE_STEPS, game.policy.least_horizon(game.arms))
    steps = min(steps, horizon) if game.engine == "steps" else horizon

    def timed(steps: int, trials: int) -> tuple[float, int]:
        short, start = replace(game, horizon=checks.integers(steps)), time.perf_counter()
        play(short, trials)
        return time.perf_counter() - start, trials * draws_per_trial(short)

    try:
        timed(steps, trials)  # compiles
        while brisk * (sample := timed(steps, trials))[1] < sample[0] < _PROBE_SECONDS:
            if steps < horizon:
                steps = min(4 * steps, horizon)
            elif form.on_cpu() and 4 * trials <= most_trials:  # An accelerator is full already.
                trials *= 4
            else:
                break
    except InputError:  # A learner may fail on a horizon that it wasn't made for.
        return 0.0
    return sample[0] / sample[1]


def duration(seconds: float) -> str:
    for unit, size in (("days", 86_400), ("hours", 3_600), ("minutes", 60)):
        if seconds >= 2 * size:
            return f"{seconds / size:,.0f} {unit}"
    return f"{round(seconds, -1 if seconds > 20 else 0):.0f} seconds"
