"""Trials run in tiles. A trial's tile and place depend on its number alone.

Every tile of a game has one shape, so a trial goes through the same machine code, and rounds
the same way, however the work is chunked or shared between devices.
"""

from dataclasses import replace
from functools import lru_cache
from typing import Any, cast

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, UInt32

from jaxbai.bandits.base import Bandit
from jaxbai.bandits.sums import Amount
from jaxbai.engine import steps
from jaxbai.engine.checkpoints import SoFar
from jaxbai.engine.counts import driver as counts
from jaxbai.engine.results import Played, Record
from jaxbai.engine.simulation import Simulation
from jaxbai.inputs.modules import user_code
from jaxbai.learners.policy import Stop
from jaxbai.streams import Stream
from jaxbai.xla import form
from jaxbai.xla.across import across_trials, trials_first
from jaxbai.xla.form import KEPT_COMPILATIONS, local_devices
from jaxbai.xla.jaxprs import bytes_of, peak_bytes
from jaxbai.xla.rows import both_words

# A tile's rows then fit in a core's cache, and a slow tile ends in seconds.
_MOST_TRIALS, _MOST_SLOW_TRIALS = 2_048, 128
_MOST_CACHED_TRIALS = 512  # for a learner or a rule that reads every arm at every step or batch
_CACHED_ENTRIES = 2**13  # for each array of such a learner, over its arms and trials
LEAST_TRIALS = 64  # With fewer, starting a kernel costs a CPU as much as its work.
_MOST_TILE_BYTES = 2**32  # by `_trial_bytes`, which leaves room to spare
_ACCELERATOR_TRIALS = 2**21  # So many trials side by side fill the largest cards.
_ARM_BYTES = 64  # about what an arm of a trial takes under the widest built-in attack
_HEADROOM = 4  # for XLA's copies, a second chunk in flight, and the user's other arrays
_FEW_ARMS = 12  # Up to so many arms, XLA's own sums beat those of its library.
_MEASURED_TRIALS = 128  # A user's code is traced on so many to measure its memory.


def tile_size(game: Simulation, record: bool = False) -> int:
    """A power of two, so that a tile never straddles a 32-bit word of the trial number."""
    fits = 1 << max(0, (_MOST_TILE_BYTES // _trial_bytes(game, record)).bit_length() - 1)
    by_step = game.policy.plays_tiles or game.strategy.is_learned or game.policy.may_stop
    if game.on_cpu and (by_step if game.engine == "steps" else not game.is_phased):
        fits = min(fits, _MOST_CACHED_TRIALS)
    if game.on_cpu and game.engine == "steps" and game.policy.plays_tiles:
        fits = min(fits, max(LEAST_TRIALS, _CACHED_ENTRIES >> (game.arms - 1).bit_length()))
    return min(
        _MOST_SLOW_TRIALS if game.slow_trials else _MOST_TRIALS, fits, game.largest_tile or fits
    )


def options_for(game: Simulation) -> dict[str, Any]:
    """The compiler's options that suit this game, or a stack of such games."""
    has_few, on_steps = game.bandit.means.shape[-1] <= _FEW_ARMS, game.engine == "steps"
    in_rounds = game.policy.in_batches and not game.is_phased
    is_searched = not on_steps and game.planned.reads_history
    is_built_in = not any(user_code(game))
    return form.compiler_options(
        short_sums=has_few or in_rounds or is_searched,
        # A search of many arms repays a longer compilation.
        whole_loops=(on_steps or (is_searched and not has_few)) and is_built_in,
        tight_loops=is_built_in and not on_steps,
    )


def tile_streams(root: Stream, first: UInt32[Array, "2"], trials: int) -> Stream:
    """The streams of consecutive trials. `first` is a trial number's high and low words."""
    numbers = first[1] + jnp.arange(trials, dtype=jnp.uint32)
    return both_words(lambda: root.child(first[0], numbers))


def made_safe(game: Simulation) -> Simulation:
    """The game as an engine takes it, with no steps and no budget if its traced input is bad."""
    sound = game.is_sound()
    budget = game.budget.where(sound, Amount.zeros())
    return replace(game, horizon=jnp.where(sound, game.horizon, 0)).with_budget(budget).prepaid()


def play(
    game: Simulation, streams: Stream, record: bool = False, instances: Bandit | None = None
) -> Played:
    """One trial for each stream. Unsound input gives arm -1 and spends nothing.

    `instances` is `game.draw_instances(streams)`, if the caller has that already.
    """
    trials, sound = len(streams.high), game.is_sound()
    game = replace(game, instances=instances or game.draw_instances(streams))
    if game.arms == 1:
        table = jnp.zeros((trials, 0, 1), jnp.float32)
        kept = Record(table > 0, table, table[..., 0]) if record else None
        played = Played(jnp.zeros(trials, jnp.int32), Amount.zeros((trials,)), table[..., 0], kept)
        played = played._replace(so_far=trials_first(SoFar.start(game, streams)))
        if game.counts_pulls:
            played = played._replace(arm_pulls=jnp.zeros((trials, 1), jnp.int32))
        if game.policy.may_stop:  # A single arm needs no pulls.
            played = played._replace(stop=Stop(jnp.ones(trials, bool), played.arm))
    else:
        engine = counts.play if game.engine == "counts" else steps.play
        played = engine(safe := made_safe(game), streams, record)
        if game.nudges is not None:
            played = _with_outlay(
                played, game.budget.minus(safe.budget).where(sound, Amount.zeros())
            )
    if game.instances is not None:
        sound &= across_trials(lambda own: own.is_sound())(game.instances)
    if game.checkpoints is not None:
        marks = game.checkpoints
        read = jax.vmap(lambda own: own.at_times(marks.times, game.policy.chooses_lengths))
        played = _with_ends(played._replace(so_far=read(played.so_far)), marks.is_end)
    return played._replace(arm=jnp.where(sound, played.arm, -1))


def _with_ends(played: Played, is_end: Bool[Array, " marks"]) -> Played:
    """A checkpoint at the end has the game's own result, whichever way its ties were broken."""

    def at_end(last: Array, by_mark: Array) -> Array:
        return jnp.where(is_end[None], last[:, None], by_mark)

    assert played.so_far is not None
    arms, spent = jax.tree.map(at_end, (played.arm, played.spent), played.so_far[:2])
    so_far = played.so_far._replace(arms=arms, spent=spent)
    # A favourite that is no arm makes the trial invalid.
    return played._replace(so_far=so_far, arm=jnp.where(so_far.arms.min(1) < 0, -1, played.arm))


def _with_outlay(played: Played, outlay: Amount) -> Played:
    """What was paid before the game counts toward its first phase."""
    by_phase = played.phase_spent.at[:, 0].add(outlay.value())
    record = played.record and played.record._replace(spent=by_phase)
    if played.so_far is not None:
        played = played._replace(
            so_far=played.so_far._replace(spent=played.so_far.spent.plus(outlay))
        )
    return played._replace(spent=played.spent.plus(outlay), phase_spent=by_phase, record=record)


def tiles_abreast(game: Simulation, record: bool = False) -> int:
    """How many tiles a device plays side by side.

    A CPU plays one at a time, in its cache. An accelerator takes what a share of its memory holds.
    """
    if form.on_cpu():
        return 1
    memory = (local_devices()[0].memory_stats() or {}).get("bytes_limit", 2**33)
    size = tile_size(game, record)
    fits = memory // (size * _trial_bytes(game, record) + _HEADROOM * bytes_of(game))
    return max(1, min(fits, _ACCELERATOR_TRIALS // size))


def _trial_bytes(game: Simulation, record: bool) -> int:
    """The memory to set aside for a trial. What the user's own code holds has to be measured."""
    held = _ARM_BYTES * game.arms * (max(1, game.phases) if record else 1)
    # A phased game is slow to trace on a CPU's counts engine, and holds no state of the user's.
    is_light = game.engine == "counts" and game.on_cpu and game.is_phased
    if not is_light and any(user_code(game)):
        leaves, structure = jax.tree.flatten(game)
        shapes = (jax.ShapeDtypeStruct(jnp.shape(leaf), jnp.result_type(leaf)) for leaf in leaves)
        held = max(held, _measured_bytes(structure, tuple(shapes)))
    return _HEADROOM * held


@lru_cache(maxsize=KEPT_COMPILATIONS)
def _measured_bytes(structure: Any, shapes: tuple[jax.ShapeDtypeStruct, ...]) -> int:
    def play_tile(leaves: Any, streams: Stream) -> Played:
        return play(jax.tree.unflatten(structure, leaves), streams)

    words = cast(Array, jax.ShapeDtypeStruct((_MEASURED_TRIALS,), jnp.uint32))
    return peak_bytes(play_tile, shapes, Stream(words, words)) // _MEASURED_TRIALS
