"""Learners that drop arms in phases. Their step functions follow from three choices."""

import abc
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, Bool, Float, Int, PRNGKeyArray, UInt32

from jaxbai import checks
from jaxbai.amount import ONE, Amount
from jaxbai.learners.base import Learner, Progress
from jaxbai.sampling.bits import Stream, below
from jaxbai.sampling.order import ascending_fairly, flagged_first, inverse


class PhasedState(NamedTuple):
    horizon: Int[Array, ""]
    phase: Int[Array, ""]
    step: Int[Array, ""]  # within the phase
    order: Int[Array, " arms"]  # the active arms first, in the order of their blocks
    place: Int[Array, " arms"]  # each arm's index in `order`
    totals: Amount
    pulls: Int[Array, " arms"] | None


class Phased(Learner):
    """A schedule (`sizes` and `length`), an allocation (`in_blocks`) and a score (reward totals).

    By default the phases share the horizon equally.
    """

    @property
    @abc.abstractmethod
    def in_blocks(self) -> bool:
        """Whether the active arms get one block of pulls each, rather than random pulls."""

    @property
    def keeps_totals(self) -> bool:
        """Whether totals carry over from phase to phase."""
        return False

    @property
    def counts_pulls(self) -> bool:
        """Whether a total is divided by the random pulls that its arm got."""
        return False

    def __check_init__(self) -> None:
        checks.refuse_overrides(self, "init", "select", "update", "recommend")

    def counts_obstacle(self) -> None:
        return None

    def least_horizon(self, arms: int) -> int:
        return max(1, (len(self.sizes(arms)) - 1) * (arms if self.in_blocks else 1))

    def size(self, phase: Int[Array, ""], arms: int) -> Int[Array, ""]:
        return jnp.asarray(np.array(self.sizes(arms), np.int32)).at[phase].get(mode="clip")

    def length(self, phase: Int[Array, ""], arms: int, horizon: Int[Array, ""]) -> Int[Array, ""]:
        share = horizon // max(1, len(self.sizes(arms)) - 1)
        return share - share % self.size(phase, arms) if self.in_blocks else share

    def pulls_so_far(self, phase: Int[Array, ""], arms: int, horizon: Int[Array, ""]) -> Array:
        """An active arm's pulls in blocks, up to the end of `phase`."""
        phases = jnp.arange(len(self.sizes(arms)) - 1, dtype=jnp.int32)
        blocks = self.length(phases, arms, horizon) // self.size(phases, arms)
        return jnp.where(phases <= phase, blocks, 0).sum()

    def expected_pulls(self, phase: Int[Array, ""], arms: int, horizon: Int[Array, ""]) -> Array:
        """How many pulls, on average, are in an arm's total at the end of `phase`."""
        if self.keeps_totals:
            return self.pulls_so_far(phase, arms, horizon).astype(jnp.float32)
        steps = self.length(phase, arms, horizon).astype(jnp.float32)
        return steps / self.size(phase, arms).astype(jnp.float32)

    def scores(
        self, totals: Amount, pulls: Array | None, phase: Int[Array, ""], arms: int, horizon: Array
    ) -> Float[Array, " arms"]:
        if pulls is None:
            return totals.value() / self.expected_pulls(phase, arms, horizon)
        return totals.value() / jnp.maximum(pulls, 1).astype(jnp.float32)

    def init(self, key: PRNGKeyArray, arms: int, horizon: Int[Array, ""]) -> PhasedState:
        order = self._arrange(key, jnp.ones(arms, bool))
        zero, totals = jnp.int32(0), Amount.zeros((arms,))
        pulls = totals.whole if self.counts_pulls else None
        return PhasedState(jnp.int32(horizon), zero, zero, order, inverse(order), totals, pulls)

    def select(self, state: PhasedState) -> Float[Array, " arms"]:
        if self.in_blocks:
            return (state.place == self._block(state)).astype(jnp.float32)
        size = self.size(state.phase, len(state.order))
        return jnp.where(state.place < size, 1 / size.astype(jnp.float32), 0.0)

    def pull(self, state: PhasedState, word: UInt32[Array, ""]) -> Int[Array, ""]:
        size = self.size(state.phase, len(state.order))
        return state.order[self._block(state) if self.in_blocks else below(word, size)]

    def observe(
        self, state: PhasedState, key: PRNGKeyArray, arm: Int[Array, ""], reward: Float[Array, ""]
    ) -> PhasedState:
        totals = state.totals.added_at(arm, jnp.asarray(reward))
        pulls = None if state.pulls is None else state.pulls.at[arm].add(1)
        return state._replace(step=state.step + 1, totals=totals, pulls=pulls)

    def close_phase(self, state: PhasedState, key: PRNGKeyArray) -> PhasedState:
        arms = len(state.order)
        ranking_key, order_key = (Stream.of(key).child(1, use).key() for use in range(2))
        kept = inverse(self._ranking(state, ranking_key)) < self.size(state.phase + 1, arms)
        order = self._arrange(order_key, kept)
        sums = state.totals, state.pulls
        sums = sums if self.keeps_totals else jax.tree.map(jnp.zeros_like, sums)
        return PhasedState(
            state.horizon, state.phase + 1, jnp.int32(0), order, inverse(order), *sums
        )

    def update(
        self, state: PhasedState, key: PRNGKeyArray, arm: Int[Array, ""], reward: Float[Array, ""]
    ) -> PhasedState:
        arms = len(state.order)

        def is_over(state: PhasedState) -> Bool[Array, ""]:
            running = state.phase < len(self.sizes(arms)) - 1
            return running & (state.step >= self.length(state.phase, arms, state.horizon))

        def close(state: PhasedState) -> PhasedState:
            return self.close_phase(state, Stream.of(key).child(2, state.phase).key())

        # A loop, since the next phase may have no pulls at all.
        return lax.while_loop(is_over, close, self.observe(state, key, arm, reward))

    def recommend(self, state: PhasedState, key: PRNGKeyArray) -> Int[Array, ""]:
        return self._ranking(state, key)[0]

    def progress(self, state: PhasedState, arms: int) -> Progress:
        scores = self.scores(state.totals, state.pulls, state.phase, arms, state.horizon)
        return Progress(state.place < self.size(state.phase, arms), state.totals.whole, scores)

    def state_rules(self, state: PhasedState, horizon: int, pulls: int) -> dict[str, Any]:
        arms, order, phase = len(state.order), np.asarray(state.order), int(state.phase)
        sizes = np.array(self.sizes(arms))
        lengths = np.asarray(self.length(jnp.arange(len(sizes) - 1), arms, jnp.int32(horizon)))
        ends = np.cumsum(np.broadcast_to(lengths, len(sizes) - 1), dtype=np.int64)
        due = int((ends <= pulls).sum())
        step = pulls - (ends[due - 1] if due else 0)
        rules = {
            "its horizon is the experiment's": state.horizon == horizon,
            "its phase and step follow from the pulls made": (phase, state.step) == (due, step),
            "the order lists each arm once": np.array_equal(np.sort(order), np.arange(arms)),
            "the places match the order": np.array_equal(state.place, np.argsort(order)),
        }
        if not all(rules.values()):
            return rules
        counted, place = pulls if self.keeps_totals else step, np.asarray(state.place)
        most = np.where(self.keeps_totals | (place < sizes[phase]), counted, 0)
        if self.in_blocks:
            blocks = np.append(np.diff(ends, prepend=0) // sizes[:-1], 0)
            most = np.clip(step - place * blocks[phase], 0, blocks[phase])
            most += blocks[:phase].sum() * self.keeps_totals
        if state.pulls is not None:
            most = np.minimum(most, state.pulls)
            rules["the arms' pulls add up to those made"] = (
                most.sum() == counted == state.pulls.sum()
            )
        total = np.sum(state.totals.whole, dtype=np.int64) + np.sum(state.totals.units / ONE)
        within = state.totals.is_within(most) and total <= counted + 1e-3
        return rules | {"no total exceeds its arm's pulls": within}

    def _block(self, state: PhasedState) -> Int[Array, ""]:
        arms = len(state.order)
        size = self.size(state.phase, arms)
        each = self.length(state.phase, arms, state.horizon) // size
        return jnp.minimum(state.step // jnp.maximum(each, 1), size - 1)

    def _arrange(self, key: PRNGKeyArray, active: Bool[Array, " arms"]) -> Int[Array, " arms"]:
        inactive = (~active).astype(jnp.int32)
        return ascending_fairly(key, inactive) if self.in_blocks else flagged_first(active)

    def _ranking(self, state: PhasedState, key: PRNGKeyArray) -> Int[Array, " arms"]:
        active = self.progress(state, len(state.order)).active
        keys = state.totals if state.pulls is None else [state.totals.mean_over(state.pulls)]
        return ascending_fairly(key, *(jnp.where(active, -each, 1) for each in keys))
