"""From a plan to the chances of what each arm shows, in each of three classes of step.

A step is *unwanted* if the adversary would change nothing on it. A wanted step is *corrupted*
while the budget lasts, and *spared* after. Every formula here adds and multiplies chances
without subtracting one sum from another, so a chance that should be 0 or 1 is exactly that: a
stray 1e-8 would decide ties at T = 1e9.
"""

from collections.abc import Callable
from functools import partial, reduce
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Float, Int

from jaxbai.adversaries.flips import FlipPlan, Flips
from jaxbai.adversaries.strategy import Clock
from jaxbai.sampling import elementary
from jaxbai.sampling.coin import Coin
from jaxbai.streams import Stream, Use, Words
from jaxbai.xla import form
from jaxbai.xla.rows import Band, choose, over_rows, pick

_LOG_NEVER = -80.0  # This stands for log 0, which would turn a difference into NaN.
_LONGEST_SUM = 64  # A float32 sum of this many terms doesn't drift.
_DRAWS = (0, 1)

ByDraw = list[Any]  # one entry for a draw of 0, and one for a draw of 1
Picked = Band | Int[Array, "picks trials"]  # the same rows in every trial, or each trial's own


class Chances(NamedTuple):
    """The chance that a step is wanted, and that the arm shows 1 given each class of step."""

    wanted: Coin
    if_unwanted: Coin
    if_corrupted: Coin
    if_spared: Coin


class _Arm(NamedTuple):
    """One arm on one step.

    Attributes:
        draw: the chance that it draws 0, and that it draws 1.
        flip: the chance that each of those draws is flipped, if the attack acts.
    """

    draw: ByDraw
    flip: ByDraw

    @staticmethod
    def of(mean: Coin, flips: Flips) -> "_Arm":
        return _Arm([mean.tails, mean.heads], [flips.up, flips.down])


class _Elsewhere(NamedTuple):
    """Given one arm's draw, the chances of what the attack does to the other arms.

    Attributes:
        rests: the attack doesn't act on this step.
        flips_none: it acts, and flips none of them.
        flips_some: it acts, and flips at least one of them.
    """

    rests: ByDraw
    flips_none: ByDraw
    flips_some: ByDraw

    def with_more_arms(self, log_unflipped: Array) -> "_Elsewhere":
        """Counting further arms, none of which is flipped with chance exp(log_unflipped)."""
        none, some = elementary.exp(log_unflipped), -elementary.expm1(log_unflipped)
        flips_some = [self.flips_some[y] + self.flips_none[y] * some for y in _DRAWS]
        return _Elsewhere(self.rests, [each * none for each in self.flips_none], flips_some)


def coin_of(heads: Array, tails: Array) -> Coin:
    """From two weights. A side with no weight is exactly 0, and two such show tails."""
    total = jnp.maximum(heads + tails, 1e-18)  # which keeps the gradient finite
    return Coin(
        jnp.where((tails > 0) | (heads <= 0), heads / total, 1.0),
        jnp.where(heads > 0, tails / total, 1.0),
    )


def _weights(arm: _Arm, elsewhere: _Elsewhere) -> Chances:
    """Each coin as a pair of weights, which `coin_of` then scales to sum to 1."""
    (draw, flip), (rests, flips_none, flips_some) = arm, elsewhere
    unwanted = [draw[y] * (rests[y] + flips_none[y] * (1 - flip[y])) for y in _DRAWS]
    flipped = [draw[y] * (flips_none[y] + flips_some[y]) * flip[y] for y in _DRAWS]
    # On these steps the arm is left alone, but another is flipped, so the step is still wanted.
    passed = [draw[y] * flips_some[y] * (1 - flip[y]) for y in _DRAWS]
    wanted = [flipped[y] + passed[y] for y in _DRAWS]
    return Chances(
        wanted=Coin(wanted[0] + wanted[1], unwanted[0] + unwanted[1]),
        if_unwanted=Coin(unwanted[1], unwanted[0]),
        if_corrupted=Coin(passed[1] + flipped[0], passed[0] + flipped[1]),
        if_spared=Coin(wanted[1], wanted[0]),
    )


def _seen_of_partner(partner: _Arm, act: Array) -> _Elsewhere:
    """What one of the pair sees of the other. `act` is indexed by its own draw first."""
    draw, flip = partner
    return _Elsewhere(
        [sum(draw[x] * (1 - act[y, x]) for x in _DRAWS) for y in _DRAWS],
        [sum(draw[x] * act[y, x] * (1 - flip[x]) for x in _DRAWS) for y in _DRAWS],
        [sum(draw[x] * act[y, x] * flip[x] for x in _DRAWS) for y in _DRAWS],
    )


def _seen_of_pair(victim: _Arm, seen_by_victim: _Elsewhere) -> _Elsewhere:
    """What any other arm sees of the pair. Its own draw makes no difference."""
    (draw, flip), (rests, flips_none, flips_some) = victim, seen_by_victim
    parts = (
        sum(draw[y] * rests[y] for y in _DRAWS),
        sum(draw[y] * flips_none[y] * (1 - flip[y]) for y in _DRAWS),
        sum(draw[y] * (flips_some[y] + flips_none[y] * flip[y]) for y in _DRAWS),
    )
    return _Elsewhere(*([part] * 2 for part in parts))


class Reach(NamedTuple):
    """The arms that a plan reaches, one to a row: its pair or, if it has `others`, every slot.

    A row's chances are worked out when they are asked for, so that empty slots cost nothing. If
    the pull is known, they are for the steps that pull its arm, on which no other is flipped.

    Attributes:
        plan: the segment's plan.
        arms: each row's arm, as whatever `means_of` takes. For the engine that is a rank.
        pair_arms: the same for the victim and the rival.
        means_of: a function from those arms to their means.
        elsewhere: what the attack does to the other arms, as seen by the victim, by the rival, and
            by any further arm.
        log_unflipped: the log-chance that each row isn't flipped when the attack acts. It is 0 for
            one of the pair, which `elsewhere` covers.
        log_none_flipped: the sum of those.
    """

    plan: FlipPlan
    arms: Any
    pair_arms: Any
    means_of: Callable[[Any], Coin]
    elsewhere: list[_Elsewhere]
    log_unflipped: Float[Array, "rows trials"] | None
    log_none_flipped: Float[Array, "1 trials"] | None

    @staticmethod
    def of(
        plan: FlipPlan,
        arms: Any,
        means_of: Callable[[Any], Coin],
        size: Int[Array, ""],
        *,
        pull_known: bool,
        differentiable: bool,
    ) -> "Reach":
        """`arms` has a row for each slot. Every array has trials on its last axis."""
        pair_arms = pick(arms, plan.slots)
        pair = [
            _Arm.of(*jax.tree.map(lambda x, i=i: x[i][None], (means_of(pair_arms), plan.pair)))
            for i in range(len(pair_arms))
        ]
        both, act = [*pair, _Arm([1.0, 0.0], [0.0, 0.0])][:2], plan.act[:, :, None]
        victim, rival = (arm._replace(flip=[0.0, 0.0]) if pull_known else arm for arm in both)
        elsewhere = [_seen_of_partner(rival, act), _seen_of_partner(victim, act.swapaxes(0, 1))]
        if plan.others is None:
            return Reach(plan, pair_arms, pair_arms, means_of, elsewhere, None, None)
        elsewhere.append(_seen_of_pair(victim, elsewhere[0]))
        reach = Reach(plan, arms, pair_arms, means_of, elsewhere, None, None)
        return reach if pull_known else reach._with_others_flips(size, differentiable)

    @property
    def every_slot(self) -> bool:
        return self.plan.others is not None

    @property
    def shape(self) -> tuple[int, int]:
        return self.arms.shape

    def without_gradient(self) -> "Reach":
        """A gradient can't cross the loops that draw."""
        fixed = lax.stop_gradient(self._replace(means_of=None))  # type: ignore[arg-type]
        return fixed._replace(means_of=lambda arms: lax.stop_gradient(self.means_of(arms)))

    def chances(self, rows: Picked | None = None) -> Chances:
        """Of the given rows, or of all."""
        rows = Band(jnp.int32(0), self.shape[0]) if rows is None else rows
        return self._by_row(lambda weights: Chances(*(coin_of(*coin) for coin in weights)))(rows)

    def any_wanted(self) -> Coin:
        """Whether a step is wanted. If the pull isn't known, that is the same for every row."""
        return coin_of(*self._pair_weights(Band(jnp.int32(0), 1)).wanted)

    def shows_one(self, kind: Int[Array, ""]) -> Callable[[Picked], Coin]:
        """`chances` for one class of step: 0 is unwanted, 1 corrupted and 2 spared."""

        def of_class(weights: Chances) -> Coin:
            sides = zip(*weights[1:], strict=True)
            return coin_of(*(choose([kind == 0, kind == 1], side) for side in sides))

        return self._by_row(of_class)

    def _by_row(self, finish: Callable[[Chances], Any]) -> Callable[[Picked], Any]:
        """The pair is worked out once, so that a loop over every slot reads few arrays."""
        if not self.every_slot:
            return lambda rows: finish(self._pair_weights(rows))
        pair = finish(self._pair_weights(Band(jnp.int32(0), len(self.plan.slots))))

        def of_rows(rows: Picked) -> Any:
            is_paired = [_numbers(rows) == slot[None] for slot in self.plan.slots]
            others = finish(self._other_weights(rows))
            return jax.tree.map(lambda own, x: choose(is_paired, [*own[:, None], x]), pair, others)

        return of_rows

    def _pair_weights(self, rows: Picked) -> Chances:
        elsewhere, of_rival, *_ = self.elsewhere
        if len(self.plan.slots) > 1:
            is_victim = _numbers(rows) == 0
            elsewhere = jax.tree.map(partial(jnp.where, is_victim), elsewhere, of_rival)
        if self.log_none_flipped is not None:
            elsewhere = elsewhere.with_more_arms(self.log_none_flipped)
        arms, flips = _take(rows, (self.pair_arms, self.plan.pair))
        return _weights(_Arm.of(self.means_of(arms), flips), elsewhere)

    def _other_weights(self, rows: Picked) -> Chances:
        arms, flips, log_own = _take(rows, (self.arms, self.plan.others, self.log_unflipped))
        elsewhere = self.elsewhere[-1]
        if log_own is not None:
            elsewhere = elsewhere.with_more_arms(self.log_none_flipped - log_own)
        return _weights(_Arm.of(self.means_of(arms), flips), elsewhere)

    def _with_others_flips(self, size: Int[Array, ""], differentiable: bool) -> "Reach":
        """An adversary that can't see the pull pays for a flip of any active arm."""
        victim, rival, others = self.plan.slots[:1], self.plan.slots[-1:], self.plan.others

        def log_unflipped(band: Band) -> Array:
            mean, (down, up) = self.means_of(band.of(self.arms)), jax.tree.map(band.of, others)
            is_other = (band.numbers < size) & (band.numbers != victim) & (band.numbers != rival)
            flipped = jnp.where(is_other, mean.heads * down + mean.tails * up, 0.0)
            logs = elementary.log1p(-jnp.where(flipped < 1, flipped, 0))
            return jnp.where(flipped < 1, logs, _LOG_NEVER)

        if differentiable:
            logs = log_unflipped(Band(jnp.int32(0), self.shape[0]))
        else:
            # The other arms decide nothing if every step on which it acts flips one of the pair.
            rows = jnp.where((self.elsewhere[-1].flips_none[0] > 0).any(), size, 0)
            blank = jnp.zeros(self.shape, jnp.float32)
            logs = over_rows(
                len(blank), rows, lambda b, logs: b.into(logs, log_unflipped(b)), blank
            )
        total = form.fenced(lambda: _sum_of_rows(logs))
        return self._replace(log_unflipped=logs, log_none_flipped=total)


def _numbers(rows: Picked) -> Int[Array, "picks #trials"]:
    return rows.numbers if isinstance(rows, Band) else rows


def _take(rows: Picked, arrays: Any) -> Any:
    return jax.tree.map(rows.of if isinstance(rows, Band) else lambda x: pick(x, rows), arrays)


def _sum_of_rows(terms: Float[Array, "rows trials"]) -> Float[Array, "1 trials"]:
    """Many rows are added in rounds, since one long float32 sum would drift."""
    while len(terms) > _LONGEST_SUM:
        terms = jnp.pad(terms, ((0, -len(terms) % 8), (0, 0)))
        terms = lax.optimization_barrier(terms.reshape(8, -1, terms.shape[1]).sum(0))
    return reduce(jnp.add, terms[:, None])


CLASSES = 3  # unwanted, corrupted and spared, in that order

# From a band's words, its packed means, the rows to skip and a state to totals and the next state.
DrawArms = Callable[[Words, Array, Array, Any], tuple[Int[Array, "height trials"], Any]]


class Segment(NamedTuple):
    """All that is needed to draw one segment of a phase. Its rows are those of `reach`.

    Attributes:
        streams: each trial's random stream, in the shape (1, trials).
        clock: where the segment lies in the game.
        time: its number, counted over the whole trial.
        is_whole_phase: whether the phase has no other segment.
        reach: the arms that the plan can flip, and their chances.
        differentiable_reach: the same with its gradient, if a log-likelihood is wanted.
        needs_pulls: whether the score needs each arm's pulls.
        pull_known: whether the adversary knows each pull, and so pays only for the pulled arm.
        flips_left: how many more steps the budget can corrupt, however many arms each one flips.
        earlier: the rows' totals and pulls to add to, each None if it isn't kept.
        pull_chances: each row's chance of a random pull, if they aren't all the same.
    """

    streams: Stream
    clock: Clock
    time: Int[Array, ""]
    is_whole_phase: bool
    reach: Reach
    differentiable_reach: Reach | None
    needs_pulls: bool
    pull_known: bool
    flips_left: Int[Array, "1 trials"]
    earlier: tuple[Any, Any]
    pull_chances: Float[Array, "rows trials"] | None = None

    def hashed(self, number: Array, kind: Int[Array, ""]) -> Stream:
        """Two random words for a class of step, and a row or a pair of rows."""
        return self.streams.at(Use.REACHED, self.time, CLASSES * number + kind)


class Drawn(NamedTuple):
    """What was drawn for a segment.

    Attributes:
        ones: each row's total, with `Segment.earlier` added.
        unreached_steps: how many random pulls fell on an arm outside the rows.
        flips_left: the budget that is then left.
        log_likelihood: that of the draws, up to terms that don't depend on the attack.
        pulls: each row's pulls, if they were drawn.
    """

    ones: Int[Array, "rows trials"]
    unreached_steps: Int[Array, "1 trials"]
    flips_left: Int[Array, "1 trials"]
    log_likelihood: Float[Array, " trials"] | None
    pulls: Int[Array, "rows trials"] | None = None


class Classes(NamedTuple):
    """How many steps are of each class."""

    unwanted: Int[Array, "*shape"]
    corrupted: Int[Array, "*shape"]
    spared: Int[Array, "*shape"]

    @staticmethod
    def of(steps: Array, wanted: Array, flips_left: Array) -> "Classes":
        corrupted = jnp.minimum(wanted, flips_left)
        return Classes(steps - wanted, corrupted, wanted - corrupted)

    def size(self, kind: Int[Array, ""]) -> Array:
        return jnp.where(kind == 0, self.unwanted, jnp.where(kind == 1, *self[1:]))


def log_power(count: Int[Array, "*shape"], chance: Float[Array, "*shape"]) -> Array:
    """log(chance ** count), with a finite gradient where the count is 0."""
    count = count.astype(jnp.float32)
    return count * jnp.log(jnp.where((count > 0) & (chance > 0), chance, 1.0))


def log_coin(heads: Array, tails: Array, coin: Coin) -> Array:
    return log_power(heads, coin.heads) + log_power(tails, coin.tails)
