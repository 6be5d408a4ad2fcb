"""Sums over trials. They are integers, so they don't depend on how the trials were chunked."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int, UInt32

from jaxbai.bandits.amount import ONE
from jaxbai.engine import tiles
from jaxbai.engine.game import Game
from jaxbai.errors import InputError
from jaxbai.sampling.bits import Stream


class Tile(NamedTuple):
    """Which trials to play: those from place `start` to `stop` of the tile that `first` begins."""

    root: Stream
    first: UInt32[Array, "2"]
    start: Int[Array, ""]
    stop: Int[Array, ""]


class TileSums(NamedTuple):
    """One tile's sums, on the device.

    Attributes:
        outputs: how often each arm was named. The last entry counts the invalid trials.
        spent: the total spend, with each word of an `Amount` cut in halves so that it fits in
            int32.
        most_spent: the largest spend, as the two words of an `Amount`.
        best_active: how many trials had a best arm active in each phase, if they were recorded.
        phase_spent: the total spend in each phase, likewise.
    """

    outputs: Int[Array, " arms+1"]
    spent: Int[Array, "4"]
    most_spent: Int[Array, "2"]
    best_active: Int[Array, " phases"]
    phase_spent: Float[Array, " phases"]


def sum_tile(game: Game, tile: Tile, record: bool) -> TileSums:
    size = tiles.tile_size(game, record)
    played = tiles.play(game, tiles.tile_streams(tile.root, tile.first, size), record)
    place = jnp.arange(size, dtype=jnp.int32)
    counted = (place >= tile.start) & (place < tile.stop)
    arm = jnp.where(played.arm < 0, game.arms, played.arm)
    outputs = jnp.zeros(game.arms + 1, jnp.int32).at[arm].add(counted.astype(jnp.int32))
    whole, units = (jnp.where(counted, part, 0) for part in played.spent)
    limbs = whole >> 16, whole & 0xFFFF, units >> 12, units & 0xFFF
    spent = jnp.stack([limb.sum(dtype=jnp.int32) for limb in limbs])
    # With 0 for -1, whole spends would make a large constant, which XLA takes seconds to fold.
    most = jnp.stack([whole.max(), jnp.where(whole == whole.max(), units, -1).max()])
    best_active, phase_spent = jnp.zeros(0, jnp.int32), jnp.zeros(0, jnp.float32)
    if played.record is not None:
        is_best = game.bandit.means == game.bandit.means.max()
        alive = (played.record.active & is_best[None, None]).any(-1) & counted[:, None]
        best_active = alive.sum(0, dtype=jnp.int32)
        phase_spent = jnp.where(counted[:, None], played.record.spent, 0.0).sum(0)
    return TileSums(outputs, spent, most, best_active, phase_spent)


def refuse_invalid(trials: int) -> None:
    """`trials` counts those that named no arm."""
    if trials:
        raise InputError(
            f"{trials:,} trials had no valid result. A mean or probability is outside "
            "[0, 1], a reward is, or the learner's `select` or `recommend` is invalid; "
            "jaxbai.check_learner says which rule a learner breaks."
        )


@dataclass(frozen=True)
class Tally:
    """`TileSums` for any number of trials, on the host.

    Attributes:
        outputs: how often each arm was named.
        spent, most_spent: the total and the largest spend, in the units of `Amount`.
        best_active, phase_spent: as in `TileSums`. They are empty unless the trials were recorded.
    """

    outputs: Int[np.ndarray, " arms"]
    spent: int
    most_spent: int
    best_active: Int[np.ndarray, " phases"]
    phase_spent: Float[np.ndarray, " phases"]

    @property
    def trials(self) -> int:
        return int(self.outputs.sum())

    @staticmethod
    def of(sums: TileSums) -> "Tally":
        """The total of several tiles, whose sums are stacked on a first axis."""
        outputs, spent, most, best_active = (np.asarray(x, np.int64) for x in sums[:4])
        outputs = outputs.sum(0)
        refuse_invalid(outputs[-1])
        high, low, coarse, fine = spent.sum(0).tolist()
        return Tally(
            outputs[:-1],
            ((high << 16) + low) * ONE + (coarse << 12) + fine,
            int((most[:, 0] * ONE + most[:, 1]).max()),
            best_active.sum(0),
            np.asarray(sums.phase_spent, np.float64).sum(0),
        )

    def as_json(self) -> dict[str, Any]:
        return {
            "outputs": self.outputs.tolist(),
            "spent": self.spent,
            "most_spent": self.most_spent,
        }

    @staticmethod
    def from_json(fields: dict[str, Any]) -> "Tally":
        outputs, unrecorded = np.array(fields["outputs"], np.int64), np.zeros(0)
        return Tally(outputs, fields["spent"], fields["most_spent"], unrecorded, unrecorded)

    def __add__(self, other: "Tally") -> "Tally":
        return Tally(
            self.outputs + other.outputs,
            self.spent + other.spent,
            max(self.most_spent, other.most_spent),
            self.best_active + other.best_active,
            self.phase_spent + other.phase_spent,
        )
