"""Cuts jobs into chunks and keeps every core and device busy with them, in constant memory."""

import os
from collections import defaultdict, deque
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager, nullcontext
from dataclasses import replace
from functools import cache, lru_cache, partial
from importlib import import_module
from itertools import chain
from threading import Lock, Semaphore
from typing import Any, NamedTuple, cast

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jax.sharding import Mesh, PartitionSpec
from jaxtyping import Array, Int

from jaxbai.collector import collector_paused
from jaxbai.engine import tiles
from jaxbai.engine.simulation import Simulation
from jaxbai.estimation.measures import OUTCOMES, Contest, Recorder, Tally, Tile, sum_tile
from jaxbai.goals import Failure, Goal
from jaxbai.inputs import checks
from jaxbai.streams import Stream
from jaxbai.xla import form
from jaxbai.xla.form import KEPT_COMPILATIONS, local_devices, on_this_device

_LEAST_TILES, _MOST_TILES = 32, 128  # in a CPU's chunk, which holds a copy of a game for each
_CHUNK_ARMS = 2**15  # Those copies may have so many arms in all.
_BULKY_BYTES = 2**20  # A larger game is played by itself, and never copied.
_MOST_COMPILERS = 4  # each takes several hundred megabytes
_CHUNK_DRAWS = 20_000_000  # a few tenths of a second on one core
_BRIEF_DRAWS = 10**7  # Less work goes in one chunk for each thread, since each call has its cost.
# A compilation takes a CPU as long as so many draws, and an accelerator as so many trials.
_COMPILING_DRAWS, _SHORT_RUN = 5 * 10**7, 10**8
_LEAST_SHARES = 8  # A run of a few long trials is cut into up to so many tiles.
_KERNELS = Lock()  # Without it, two threads could each make the kernel of one shape.
_CHUNKS_IN_FLIGHT = 2  # An accelerator's memory has room for so many, from all threads together.
_IN_FLIGHT = Semaphore(_CHUNKS_IN_FLIGHT)
_EXACTLY_BEST = Failure()


class Job(NamedTuple):
    """Trials `start` to `stop` of a game, and of any `rival`, scored by a `goal`."""

    game: Simulation
    root: Stream
    start: int
    stop: int
    goal: Goal = _EXACTLY_BEST
    rival: Simulation | None = None

    @property
    def contest(self) -> Contest:
        games = tuple(game for game in (self.game, self.rival) if game is not None)
        assert self.goal.top == self.game.top and (self.game.regret or not self.goal.reads_pulls)
        return Contest(games, self.goal)


class _Run(NamedTuple):
    """Consecutive tiles of one job."""

    job: int
    first_tile: int
    tiles: int


def host_stream(key: Any) -> Stream:
    return jax.device_get(Stream.of(key))


def shape_of(game: Simulation | Contest) -> Hashable:
    """Games of one shape share one compilation."""
    leaves, structure = jax.tree.flatten(game)
    return structure, tuple((array.shape, array.dtype.kind) for array in map(np.asarray, leaves))


def run_jobs(
    jobs: Sequence[Job],
    *,
    recorder: Recorder = OUTCOMES,
    chunk_trials: int | None = None,
    on_trials: Callable[[int], object] = lambda trials: None,
) -> Iterator[tuple[int, Tally]]:
    """Each job's index and tally, as it finishes. `chunk_trials` changes no result."""
    unfinished: dict[int, Tally] = {}
    for index, tally in partial_tallies(jobs, recorder=recorder, chunk_trials=chunk_trials):
        on_trials(tally.trials)
        if index in unfinished:
            tally += unfinished.pop(index)
        if tally.trials == jobs[index].stop - jobs[index].start:
            yield index, tally
        else:
            unfinished[index] = tally


def partial_tallies(
    jobs: Sequence[Job], *, recorder: Recorder = OUTCOMES, chunk_trials: int | None = None
) -> Iterator[tuple[int, Tally]]:
    """A job's index with each of its chunks' tallies, in the order of its trials."""
    groups = defaultdict(list)
    for index, job in enumerate(jobs):
        groups[shape_of(job.contest), index if _is_bulky(job) else None].append(index)

    def start(indices: list[int]) -> Iterator[tuple[int, Tally]]:
        tallies = _tallies([jobs[i] for i in indices], recorder, chunk_trials, len(groups) > 1)
        return ((indices[number], tally) for number, tally in tallies)

    if len(groups) == 1:
        yield from start(*groups.values())
        return
    # Later shapes compile while earlier ones play.
    for tallies in in_threads(start, groups.values(), min(core_count(), _MOST_COMPILERS)):
        yield from tallies


def _is_bulky(job: Job) -> bool:
    """Whether it holds a table that is too large to copy for each tile."""
    return sum(getattr(x, "nbytes", 0) for x in jax.tree.leaves(job.game)) > _BULKY_BYTES


def draws_per_trial(game: Simulation) -> int:
    """A rough measure of a trial's cost."""
    if game.engine == "steps":
        return int(game.horizon) * max(1, game.arms // 8)
    return sum(game.sizes) * game.segments


def fitted_to(game: Simulation, trials: int) -> Simulation:
    """With a smaller tile, if the usual one would take longer than a compilation more.

    A few long trials make several tiles, so that cores can share them. How many doesn't depend on
    the machine, since a tile's shape can change a trial's rounding.
    """
    size = 1 << (trials - 1).bit_length()
    size = min(size, max(size // _LEAST_SHARES, tiles.LEAST_TRIALS))
    spared = (tiles.tile_size(game) - size) * draws_per_trial(game)
    return replace(game, largest_tile=size) if game.on_cpu and spared > _COMPILING_DRAWS else game


def core_count() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def searches_abreast() -> int:
    """A search leaves cores idle while it traces, compiles or decides, and others fill them."""
    return min(core_count() + 1, _MOST_COMPILERS)


@cache
def tile_summer(recorder: Recorder) -> Callable[[Contest, Tile], Any]:
    return partial(sum_tile, recorder=recorder)


def _tallies(
    jobs: list[Job], recorder: Recorder, chunk_trials: int | None, compiles_now: bool
) -> Iterator[tuple[int, Tally]]:
    """Partial tallies of jobs that have one shape."""
    jobs = _staged(jobs)
    game, contest, devices = jobs[0].game, jobs[0].contest, len(local_devices())
    size, side_by_side = contest.tile_size(recorder), not form.on_cpu()
    total = sum(-(-job.stop // size) - job.start // size for job in jobs)
    asked = None if chunk_trials is None else max(1, chunk_trials // size)
    if side_by_side:
        # Powers of two keep the shapes few, and the empty tiles fewer than the others.
        needed = 1 << (-(-total // devices) - 1).bit_length()
        fits = min(tiles.tiles_abreast(each, recorder.needs_record) for each in contest.games)
        room = min(needed, fits, asked or needed)
        threads, capacity, filled = _CHUNKS_IN_FLIGHT, room, room
    else:
        # A CPU device uses one core for this work, so threads feed it several chunks at once.
        threads = -(-core_count() // devices)
        capacity = min(_MOST_TILES, max(_LEAST_TILES, _CHUNK_ARMS // game.arms))
        draws = size * draws_per_trial(max((job.game for job in jobs), key=lambda g: g.horizon))
        turns = 1 + (total * draws > _BRIEF_DRAWS)
        brief = min(_CHUNK_DRAWS // draws, -(-total // (threads * devices * turns)))
        filled = max(1, min(capacity, asked or brief))
    one_game = (side_by_side and len(jobs) == 1) or _is_bulky(jobs[0])
    with _KERNELS:
        kernel = chunk_kernel(
            tile_summer(recorder), local_devices(), side_by_side, one_game, shape_of(contest)
        )

    def play(runs: list[_Run]) -> list[tuple[int, Tally]]:
        *arguments, places = _arguments(jobs, runs, size, capacity, one_game)
        sums = jax.device_get(kernel(*arguments))
        parts = np.split(places, np.cumsum([run.tiles for run in runs])[:-1])
        return [
            (run.job, Tally.of({name: stack[part] for name, stack in sums.items()}))
            for run, part in zip(runs, parts, strict=False)
        ]

    chunks, opening = _chunks(jobs, size, filled * devices), []
    if compiles_now:  # On a CPU that needn't play a tile.
        opening = play(next(chunks, []) if side_by_side else [])
    return chain(opening, chain.from_iterable(in_threads(play, chunks, threads)))


def _staged(jobs: list[Job]) -> list[Job]:
    """A further stage would take an accelerator longer to compile than it saves in a short run.

    Wider games draw in bands that depend on the stage, so their trials would change.
    """
    game, trials = jobs[0].game, sum(job.stop - job.start for job in jobs)
    if game.on_cpu or game.arms > form.MOST_ABREAST or trials > _SHORT_RUN or jobs[0].rival:
        return jobs
    return [job._replace(game=replace(job.game, one_stage=True)) for job in jobs]


def _chunks(jobs: list[Job], size: int, most: int) -> Iterator[list[_Run]]:
    chunk: list[_Run] = []
    room = most
    for number, job in enumerate(jobs):
        tile, end = job.start // size, -(-job.stop // size)
        while tile < end:
            chunk.append(_Run(number, tile, min(room, end - tile)))
            tile, room = tile + chunk[-1].tiles, room - chunk[-1].tiles
            if not room:
                yield chunk
                chunk, room = [], most
    if chunk:
        yield chunk


def _arguments(
    jobs: list[Job], runs: list[_Run], size: int, capacity: int, one_game: bool
) -> tuple[Contest, Tile, np.ndarray, np.ndarray]:
    """The kernel's arguments, and the place in its stacks of each tile of the runs."""
    devices = len(local_devices())
    own = [jobs[run.job] for run in runs] or jobs[:1]
    run_of = np.repeat(np.arange(len(runs)), [run.tiles for run in runs]).astype(int)
    turn = np.arange(len(run_of))
    places = turn % devices * capacity + turn // devices  # dealt out like cards
    owner, first = np.zeros((2, devices * capacity), np.int64)
    owner[places] = run_of
    first[places] = [size * (run.first_tile + i) for run in runs for i in range(run.tiles)]

    def stacked(*leaves: Any) -> np.ndarray:
        return np.array(leaves)[owner]

    root, start, stop = jax.tree.map(stacked, *(job[1:4] for job in own))
    tile = Tile(
        root=root,
        first=cast(Array, np.stack([first >> 32, first], -1).astype(np.uint32)),
        start=checks.integers(np.clip(start - first, 0, size)),
        stop=checks.integers(np.clip(stop - first, 0, size)),
    )
    games = own[0].contest if one_game else jax.tree.map(stacked, *(job.contest for job in own))
    return games, tile, np.bincount(turn % devices, minlength=devices).astype(np.int32), places


def in_threads(work: Callable[[Any], Any], items: Iterable[Any], threads: int) -> Iterator[Any]:
    """`map`, with a few items in flight. `Executor.map` would queue them all at once."""
    pool, work = ThreadPoolExecutor(threads), on_this_device(work)
    pending: deque[Future] = deque()
    try:
        for item in items:
            pending.append(pool.submit(work, item))
            if len(pending) > 2 * threads:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
    finally:
        pool.shutdown(wait=False, cancel_futures=True)


@contextmanager
def meanwhile(threads: int = 1) -> Iterator[Callable[..., Future]]:
    """A function that begins work in other threads. An error leaves without waiting for it."""
    pool = ThreadPoolExecutor(threads)
    try:
        yield lambda work, *arguments: pool.submit(on_this_device(work), *arguments)
    finally:
        pool.shutdown(wait=False, cancel_futures=True)


def chunk_function(
    sum_tile: Callable[[Any, Any], Any],
    devices: tuple[Any, ...],
    side_by_side: bool,
    one_game: bool,
) -> Callable[..., Any]:
    """A function of games, tiles and each device's count of tiles that gives each tile's sums.

    Tiles are stacked on a first axis, an equal share for each device, and so are the games
    unless there is `one_game`. The count is traced, so a short chunk needs no new compilation.
    """

    def on_device(games: Any, tiles: Any, count: Int[Array, "1"]) -> Any:
        if side_by_side:
            return jax.vmap(sum_tile, (None if one_game else 0, 0))(games, tiles)
        play = jax.jit(sum_tile)  # traced once, for its shapes and for the loop

        def arguments(number: Array) -> tuple[Any, Any]:
            take = partial(jax.tree.map, lambda stack: stack[number])
            return games if one_game else take(games), take(tiles)

        def add(number: Array, sums: Any) -> Any:
            return jax.tree.map(
                lambda old, new: old.at[number].set(new), sums, play(*arguments(number))
            )

        room, shapes = len(tiles.start), play.eval_shape(*arguments(jnp.int32(0)))
        blank = jax.tree.map(lambda leaf: jnp.zeros((room, *leaf.shape), leaf.dtype), shapes)
        return lax.fori_loop(jnp.int32(0), count[0], add, blank)

    if len(devices) == 1:
        return on_device
    split = PartitionSpec("devices")
    return jax.shard_map(
        on_device,
        mesh=Mesh(np.array(devices), ("devices",)),
        in_specs=(PartitionSpec() if one_game else split, split, split),
        out_specs=split,
        check_vma=False,
    )


@lru_cache(maxsize=KEPT_COMPILATIONS)
def chunk_kernel(
    sum_tile: Callable[[Any, Any], Any],
    devices: tuple[Any, ...],
    side_by_side: bool,
    one_game: bool,
    shape: Hashable,
) -> Callable[..., Any]:
    """`chunk_function`, compiled once however many threads call it.

    Each `shape` of game gets a kernel of its own, so that an old one's code can be freed.
    """
    function = chunk_function(sum_tile, devices, side_by_side, one_game)
    lock, by_shapes = Lock(), {}

    def call(*arguments: Any) -> Any:
        leaves, structure = jax.tree.flatten(arguments)

        def on_device(*leaves: Any) -> Any:
            return function(*jax.tree.unflatten(structure, leaves))

        shapes = tuple((leaf.shape, leaf.dtype) for leaf in map(np.asarray, leaves))
        with lock:
            if shapes not in by_shapes:
                options = tiles.options_for(arguments[0].games[0])
                with collector_paused():
                    lowered = jax.jit(on_device, compiler_options=options).lower(*leaves)
                with meanwhile() as begin:
                    # The intervals will need this slow import, and compiling leaves a core idle.
                    begin(import_module, "scipy.special")
                    by_shapes[shapes] = lowered.compile()
        with _IN_FLIGHT if side_by_side else nullcontext():
            return jax.block_until_ready(by_shapes[shapes](*leaves))

    return call
