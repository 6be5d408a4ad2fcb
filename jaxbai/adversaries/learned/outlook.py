"""A small network that foretells an attack's payoff from how a batch ends.

It knows nothing of how the learner scores the arms. It reads each arm's means batch by batch, in
order of time and of size, and its places among the arms. It turns those into a few scores of its
own, and compares the losers' scores with those of the others.
"""

import math
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, Int, Real

from jaxbai.adversaries.learned.rule import squashed
from jaxbai.learners.policy import History
from jaxbai.xla.form import fenced, repeat

_HIDDEN, _SCORES = 24, 6  # the widths of its layers
_FARTHEST = 12.0  # A mean counts as at most so many units from the best true mean.
_SETTLED, _MOVING = 7, 5  # an arm's features that the coming shifts leave alone, and the others
_SHARP = 0.03  # A lead of so many units counts as clear.

ByArm = Float[Array, " arms"]


class BatchEnd(NamedTuple):
    """How a batch ends, before any shift that is still to be chosen.

    Attributes:
        batch: its number, from 0.
        history: the batches before it. Any later entries are ignored.
        pulls, totals: each arm's, from the start of the game.
        means: the true ones.
        is_loser: the arms that the attack is against.
        variances: those of the totals, from the pulls that are still to come.
    """

    batch: Int[Array, ""]
    history: History
    pulls: Real[Array, " arms"]
    totals: ByArm
    means: ByArm
    is_loser: Bool[Array, " arms"]
    variances: ByArm


class _Network(NamedTuple):
    """The weights for one batch. Saved attacks hold these, so their order and meaning are fixed.

    Attributes:
        settled, moving: from each kind of an arm's features to its hidden layer.
        scoring: from there to its scores.
        comparing: from the scores of all the arms, and the budget, to a second hidden layer.
        judging: from both of those to the log-odds of the largest payoff.
    """

    settled: Float[Array, "hidden features"]
    moving: Float[Array, "hidden features"]
    scoring: Float[Array, "scores hidden"]
    comparing: Float[Array, "hidden pooled"]
    judging: Float[Array, " hidden+pooled"]

    @staticmethod
    def of(weights: Float[Array, " weights"], batches: int) -> "_Network":
        shapes = _shapes(batches)
        parts = jnp.split(weights, np.cumsum([*map(math.prod, shapes)])[:-1])
        return _Network(*map(jnp.reshape, parts, shapes))


def _shapes(batches: int) -> list[tuple[int, ...]]:
    pooled = 3 * _SCORES + 3
    by_arm = (_HIDDEN, 2 * batches + _SETTLED), (_HIDDEN, batches + _MOVING), (_SCORES, _HIDDEN)
    return [*by_arm, (_HIDDEN, pooled), (_HIDDEN + pooled,)]


def first_spreads(batches: int) -> Float[np.ndarray, " weights"]:
    """The deviations of the weights before training. Such a network foretells the same of all."""
    return np.repeat([0.1, 0.25, 0.2, 0.2, 0], [*map(math.prod, _shapes(batches))])


class Shifted(NamedTuple):
    """What a network reads of the last shifts, and the `share` of the budget that they leave."""

    moving: Float[Array, "features arms"]
    is_loser: Bool[Array, " arms"]
    share: Float[Array, ""]


class Outlook:
    """What a network foretells of one end of a batch, from its `Features`."""

    def __init__(
        self, weights: Float[Array, " weights"], settled: Float[Array, "features arms"]
    ) -> None:
        self._network = _Network.of(weights, (len(settled) - _SETTLED) // 2)
        self._settled = self._network.settled @ settled

    def log_odds(self, shifted: Shifted) -> Float[Array, ""]:
        """Of the largest payoff."""
        network, is_loser, share = self._network, shifted.is_loser[None], shifted.share
        scores = network.scoring @ jax.nn.relu(self._settled + network.moving @ shifted.moving)
        lowest = scores.min(1, keepdims=True)
        of_losers, of_others = (jnp.where(x, scores, lowest).max(1) for x in (is_loser, ~is_loser))
        ahead = jnp.where(is_loser, 0.0, 1 + squashed(scores - of_losers[:, None])).sum(1)
        budget = jnp.stack([jnp.float32(1), share, jnp.minimum(4 * share, 1)])
        pooled = jnp.concatenate([of_losers, of_others - of_losers, jnp.log1p(ahead), budget])
        return network.judging @ jnp.concatenate([jax.nn.relu(network.comparing @ pooled), pooled])


class Features:
    """What a network reads of one end of a batch. No weight enters, so a fit works them out once.

    `scales` has the sizes that count as 1: a difference between two means in a batch, an arm's
    pulls in a batch, and the budget.
    """

    def __init__(self, scales: Float[Array, "3"], end: BatchEnd) -> None:
        self.end, (self._usual_lead, self._usual_pulls, self._budget) = end, scales
        began = jax.tree.map(lambda by_batch: by_batch[:, end.batch], end.history)
        self._pulls = jnp.float32(end.pulls - began.pulls), jnp.float32(end.pulls)
        self._totals = end.totals - began.totals, end.totals
        pulls, totals = (jnp.diff(jnp.float32(each)).T for each in end.history)
        is_past = jnp.arange(len(pulls), dtype=jnp.int32)[:, None] < end.batch
        pulls = jnp.where(is_past, pulls, 0.0)
        means = self._mean(totals, pulls)
        rows = jnp.where(is_past, means, _FARTHEST)

        def with_batch(batch: Int[Array, ""], so_far: Any) -> Any:
            """A CPU sorts many short columns far faster by insertion than by XLA's sort."""
            own = _places(means[batch], pulls[batch], _SHARP)
            return _inserted(so_far[0], rows[batch]), jax.tree.map(jnp.add, so_far[1], own)

        blank = jnp.full_like(means, _FARTHEST), (jnp.zeros_like(end.means),) * 2
        self._ordered, places = repeat(0, end.batch, len(means), with_batch, blank)
        by_arm = (
            jnp.ones_like(end.means),
            jnp.float32(end.is_loser),
            self._mean(end.means, jnp.ones_like(end.means)),
            self._weight(self._pulls[0]),
            self._weight(self._pulls[1] / jnp.float32(end.batch + 1)),
            *places,
        )
        self.settled = jnp.concatenate([means, self._weight(pulls), jnp.stack(by_arm)])
        self._is_filled = jnp.arange(len(pulls), dtype=jnp.int32)[:, None] <= end.batch
        self._blur = (
            _SHARP + jnp.sqrt(2 * end.variances) / jnp.maximum(self._pulls[0], 1) / self._usual_lead
        )

    def shifted(self, shifts: ByArm, budget_left: Float[Array, ""]) -> Shifted:
        """If `shifts` are added to the arms' totals."""
        share = jnp.maximum(budget_left, 0) / self._budget
        in_batch, in_all = (
            self._mean(totals + shifts, pulls)
            for totals, pulls in zip(self._totals, self._pulls, strict=True)
        )
        places = fenced(_places, in_batch, self._pulls[0], self._blur)
        in_order = jnp.where(self._is_filled, _inserted(self._ordered, in_batch), 0.0)
        moving = jnp.stack([in_batch, in_all, jnp.full_like(in_all, share), *places])
        return Shifted(jnp.concatenate([moving, in_order]), self.end.is_loser, share)

    def _mean(self, totals: Array, pulls: Array) -> Array:
        above = totals / jnp.maximum(pulls, 1e-3) - self.end.means.max()
        return jnp.minimum(pulls, 1) * jnp.clip(above / self._usual_lead, -_FARTHEST, _FARTHEST)

    def _weight(self, pulls: Array) -> Array:
        return jnp.sqrt(pulls / self._usual_pulls)


def _places(means: ByArm, pulls: ByArm, blur: ByArm | float) -> tuple[ByArm, ByArm]:
    """About the chance that each arm has a batch's highest mean, and the share that it beats."""
    is_in = jnp.minimum(pulls, 1)
    others = is_in[None] * (1 - jnp.eye(len(means), dtype=jnp.float32))
    behind = (
        others * (1 + squashed((means[None] - means[:, None]) / jnp.reshape(blur, (-1, 1)))) / 2
    )
    return is_in * (1 - behind.max(1)), is_in * (1 - behind.sum(1) / jnp.maximum(others.sum(1), 1))


def _inserted(ordered: Float[Array, "rows arms"], row: ByArm) -> Float[Array, "rows arms"]:
    """Rising columns with one more entry each, in place of their last."""
    below = jnp.pad(ordered[:-1], ((1, 0), (0, 0)), constant_values=-_FARTHEST)
    return jnp.clip(row[None], below, ordered)
