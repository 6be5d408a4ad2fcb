"""From a plan to the chances of what each arm shows, in each of three classes of step.

A step is *unwanted* if the adversary would change nothing on it. A wanted step is *corrupted*
while the budget lasts, and *spared* after. Every formula here adds and multiplies chances
without subtracting one sum from another, so a chance that should be 0 or 1 is exactly that: a
stray 1e-8 would decide ties at T = 1e9.
"""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Int

from jaxbai.adversaries.planned import Plan
from jaxbai.sampling.coin import Coin
from jaxbai.sampling.rows import row_numbers, stack

_LOG_NEVER = -80.0
_DRAWS = (0, 1)

ByDraw = list[Any]  # one entry for a draw of 0, and one for a draw of 1


class Chances(NamedTuple):
    """The chance that a step is wanted, and that the arm shows 1 given each class of step."""

    wanted: Coin
    if_unwanted: Coin
    if_corrupted: Coin
    if_spared: Coin


class _Arm(NamedTuple):
    draw: ByDraw  # the chance of the draw
    flip: ByDraw  # the chance of a flip, if the attack acts


class _Elsewhere(NamedTuple):
    """Given one arm's draw, what the attack does to the others."""

    idle: ByDraw  # doesn't act
    quiet: ByDraw  # acts, and flips none
    loud: ByDraw  # acts, and flips some

    def with_more_arms(self, log_calm: Array) -> "_Elsewhere":
        """Counting further arms, none of which is flipped with chance exp(log_calm)."""
        calm, stir = jnp.exp(log_calm), -jnp.expm1(log_calm)
        loud = [self.loud[y] + self.quiet[y] * stir for y in _DRAWS]
        return _Elsewhere(self.idle, [quiet * calm for quiet in self.quiet], loud)


def _share(part: Array, rest: Array) -> Array:
    """part / (part + rest): exactly 1 without a rest, and with a finite gradient."""
    total = part + rest
    return jnp.where((rest > 0) | (part <= 0), part / jnp.maximum(total, 1e-18), 1.0)


def coin_of(heads: Array, tails: Array) -> Coin:
    """From two weights. Where both are 0 it shows tails."""
    return Coin(_share(heads, tails), jnp.where(heads > 0, _share(tails, heads), 1.0))


def _classes(arm: _Arm, elsewhere: _Elsewhere) -> Chances:
    (draw, flip), (idle, quiet, loud) = arm, elsewhere
    unwanted = [draw[y] * (idle[y] + quiet[y] * (1 - flip[y])) for y in _DRAWS]
    flipped = [draw[y] * (quiet[y] + loud[y]) * flip[y] for y in _DRAWS]
    passed = [draw[y] * loud[y] * (1 - flip[y]) for y in _DRAWS]
    wanted = [flipped[y] + passed[y] for y in _DRAWS]
    return Chances(
        wanted=coin_of(wanted[0] + wanted[1], unwanted[0] + unwanted[1]),
        if_unwanted=coin_of(unwanted[1], unwanted[0]),
        if_corrupted=coin_of(passed[1] + flipped[0], passed[0] + flipped[1]),
        if_spared=coin_of(wanted[1], wanted[0]),
    )


def _over(partner: _Arm, act: Array) -> _Elsewhere:
    """What one lead sees of the other. `act` is indexed by its own draw, then the partner's."""
    draw, flip = partner
    return _Elsewhere(
        [sum(draw[x] * (1 - act[y, x]) for x in _DRAWS) for y in _DRAWS],
        [sum(draw[x] * act[y, x] * (1 - flip[x]) for x in _DRAWS) for y in _DRAWS],
        [sum(draw[x] * act[y, x] * flip[x] for x in _DRAWS) for y in _DRAWS],
    )


def _over_both(victim: _Arm, seen_by_victim: _Elsewhere) -> _Elsewhere:
    """What any other arm sees of the two leads. Its own draw makes no difference."""
    (draw, flip), (idle, quiet, loud) = victim, seen_by_victim
    parts = (
        sum(draw[y] * idle[y] for y in _DRAWS),
        sum(draw[y] * quiet[y] * (1 - flip[y]) for y in _DRAWS),
        sum(draw[y] * (loud[y] + quiet[y] * flip[y]) for y in _DRAWS),
    )
    return _Elsewhere(*([jnp.expand_dims(part, 0)] * 2 for part in parts))


def _by_role(
    plan: Plan,
    lead_means: list[Coin],
    means: Coin,
    is_other: Bool[Array, "slots trials"],
    *,
    pull_known: bool,
) -> tuple[list[Chances], Chances | None]:
    """Each lead's chances, and each slot's if it is neither."""
    down, up = plan.leads
    leads = [_Arm([mean.tails, mean.heads], [up[i], down[i]]) for i, mean in enumerate(lead_means)]
    both = [*leads, _Arm([1.0, 0.0], [0.0, 0.0])][:2]
    victim, rival = (arm._replace(flip=[0.0, 0.0]) if pull_known else arm for arm in both)
    seen = [_over(rival, plan.act), _over(victim, plan.act.swapaxes(0, 1))]
    others = None
    if plan.others is not None:
        down, up = plan.others
        seen_by_others = _over_both(victim, seen[0])
        if not pull_known:
            stirred = jnp.where(is_other, means.heads * down + means.tails * up, 0.0)
            logs = jnp.where(
                stirred < 1, jnp.log1p(-jnp.where(stirred < 1, stirred, 0)), _LOG_NEVER
            )
            total = logs.sum(0)
            seen = [elsewhere.with_more_arms(total) for elsewhere in seen]
            seen_by_others = seen_by_others.with_more_arms(total[None] - logs)
        others = _classes(_Arm([means.tails, means.heads], [up, down]), seen_by_others)
    return [_classes(arm, elsewhere) for arm, elsewhere in zip(leads, seen, strict=False)], others


def reached_chances(
    plan: Plan,
    lead_means: list[Coin],
    means: Coin,
    size: Int[Array, ""],
    pull_known: bool,
) -> Chances:
    """A row for each lead or, if the plan has `others`, each slot. Its last axis is trials.

    If `pull_known`, a row is for the steps that pull its arm, on which no other is flipped.
    """
    slots = row_numbers(len(means.heads))
    is_lead = [slots == slot[None] for slot in plan.slots]
    is_other = (slots < size) & ~is_lead[0] & ~is_lead[-1]
    leads, rows = _by_role(plan, lead_means, means, is_other, pull_known=pull_known)
    if rows is None:
        return jax.tree.map(lambda *each: stack(each), *leads)
    for here, lead in zip(is_lead, leads, strict=True):
        rows = jax.tree.map(lambda own, rest, at=here: jnp.where(at, own[None], rest), lead, rows)
    return rows
