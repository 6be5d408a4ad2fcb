"""A segment's plan for rewards in [0, 1]: chances of flips, or exact numbers of them."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int, PRNGKeyArray

from jaxbai.adversaries.base import Shifts, View
from jaxbai.adversaries.planned import Seats, Standing, within_steps
from jaxbai.adversaries.strategy import Clock
from jaxbai.bandits.sums import Amount, to_units
from jaxbai.learners.policy import Progress
from jaxbai.streams import Stream, happens
from jaxbai.xla.form import fenced, repeat
from jaxbai.xla.rows import both_words, row, with_row


class Flips(NamedTuple):
    """The probabilities, on a step on which the attack acts, of turning 1 to 0 and 0 to 1."""

    down: Float[Array, " rows"]
    up: Float[Array, " rows"]


class Allowances(NamedTuple):
    """Exact numbers of flips for a segment. Rewards between 0 and 1 count as part of a flip.

    Attributes:
        flips: how many of an arm's 0s become 1s or, if negative, how many of its 1s become 0s.
        skipped: how many of those rewards pass first. The flips then set a level for its total.
        offered: on the steps engine, how much of such rewards each arm has drawn in the segment.
    """

    flips: Int[Array, "rows *trials"]
    skipped: Int[Array, "rows *trials"]
    offered: Amount | None = None

    def granted(self, size: Array, flips_left: Int[Array, " trials"]) -> "Allowances":
        """The active slots' allowances in order, as far as the budget goes, so none is dropped."""

        def grant(slot: Array, carry: tuple[Array, Array]) -> tuple[Array, Array]:
            (flips, left), asked = carry, row(self.flips, slot)
            own = jnp.where(slot < size.reshape(-1), jnp.clip(asked, -left, left), 0)
            return with_row(flips, slot, own), left - abs(own)

        start = jnp.zeros_like(self.flips), flips_left
        return self._replace(flips=repeat(0, size.max(), len(self.flips), grant, start)[0])

    def made(self, ones: Int[Array, "rows *trials"], pulls: Int[Array, "rows *trials"]) -> Array:
        """The signed flips that are made, given what each arm drew on its pulls."""
        flippable = jnp.where(self.flips > 0, pulls - ones, ones)
        return jnp.sign(self.flips) * jnp.clip(flippable - self.skipped, 0, abs(self.flips))

    def played(self, view: View) -> tuple["Allowances", Float[Array, " arms"]]:
        """The same flips one step at a time: the allowances after this step, and its shifts."""
        (flips, skipped, before), rewards = self, view.rewards
        assert before is not None
        shifts = jnp.where(view.may_pull, jnp.where(flips > 0, 1 - rewards, -rewards), 0.0)
        after = Amount.carried(before.whole, before.units + to_units(abs(shifts)))
        is_due = after.whole + jnp.sign(after.units) > skipped
        is_due &= (before.whole - skipped < abs(flips)) & (flips != 0)
        return self._replace(offered=after), jnp.where(is_due, shifts, 0.0)


class FlipPlan(NamedTuple):
    """One segment's attack. Its *pair* is the victim and, if it has one, the rival.

    Attributes:
        act: the chance of acting on a step, by the victim's draw and then the rival's. A missing
            rival counts as drawing 0.
        slots: the pair's slots.
        pair: the pair's chances of a flip, on a step on which it acts.
        others: the same for every slot, if it flips other arms too. The pair's entries are ignored.
        most_steps: how many steps it may pay for, if fewer than the budget allows.
        allowances: each slot's exact flips, for a plan that tosses no coins.
    """

    act: Float[Array, "2 2"]
    slots: Int[Array, " pair"]
    pair: Flips
    others: Flips | None = None
    most_steps: Int[Array, ""] | None = None
    allowances: Allowances | None = None

    @staticmethod
    def of_allowances(asked: Allowances, standing: Standing) -> "FlipPlan":
        allowances = asked.granted(standing.clock.size, standing.budget_left)
        trials = allowances.flips.shape[1:]
        never = Flips(*jnp.zeros((2, 1, *trials), jnp.float32))
        act, victim = jnp.zeros((2, 2, *trials), jnp.float32), jnp.zeros((1, *trials), jnp.int32)
        return FlipPlan(act, victim, never, allowances=allowances)

    def by_arm(self, seats: Seats, clock: Clock, progress: Progress) -> "FlipPlan":
        arms, slots = seats
        others, allowances = jax.tree.map(lambda x: x[slots], (self.others, self.allowances))
        allowances = allowances and allowances._replace(offered=Amount.zeros(arms.shape))
        return self._replace(slots=arms[self.slots], others=others, allowances=allowances)

    def played(self, key: PRNGKeyArray, view: View) -> tuple["FlipPlan", Shifts]:
        if self.allowances is None:
            tosses, allowances = toss(self, key, view), None
            arms, shifts = tosses.arms, jnp.where(tosses.acts, tosses.shifts_if_acting(), 0.0)
        else:
            allowances, shifts = self.allowances.played(view)
            arms = jnp.arange(len(shifts), dtype=jnp.int32)
        most_steps, shifts = within_steps(self.most_steps, shifts)
        return self._replace(most_steps=most_steps, allowances=allowances), Shifts(arms, shifts)

    def payable(self, flips_left: Int[Array, "1 trials"]) -> Int[Array, "1 trials"]:
        """How many of the segment's steps it can corrupt."""
        if self.most_steps is None:
            return flips_left
        return jnp.minimum(flips_left, self.most_steps[None])

    def while_funded(self, flips_left: Int[Array, "1 trials"]) -> "FlipPlan":
        """With no budget left every step is clean, and one class of step is cheaper than two."""
        return self._replace(act=jnp.where(self.payable(flips_left)[None] > 0, self.act, 0.0))


class Tosses(NamedTuple):
    """One step's coins, for the arms that the plan reaches.

    Attributes:
        arms, rewards: those arms, and what they drew.
        pullable: whether each may be pulled on this step.
        act_chance, flip_chances: the coins' chances, which a gradient needs.
        acts: whether the attack acts.
        down, up: whether each arm is then set to 0, and to 1.
    """

    arms: Int[Array, " reached"]
    rewards: Float[Array, " reached"]
    pullable: Bool[Array, " reached"]
    act_chance: Float[Array, ""]
    flip_chances: Flips
    acts: Bool[Array, ""]
    down: Bool[Array, " reached"]
    up: Bool[Array, " reached"]

    def shifts_if_acting(self) -> Float[Array, " reached"]:
        # An arm that is told to go both ways goes to the farther end.
        lowered = self.down & ~(self.up & (self.rewards < 0.5))
        shifts = jnp.where(lowered, -self.rewards, jnp.where(self.up, 1 - self.rewards, 0.0))
        return jnp.where(self.pullable, shifts, 0.0)


def toss(plan: FlipPlan, key: PRNGKeyArray, view: View) -> Tosses:
    """`plan` has arms in place of slots."""
    stream, pair = Stream.of(key), list(plan.slots)
    rewards = view.rewards_of(plan.slots)
    victim, rival = [*rewards, 0.0][:2]
    # Between 0 and 1 the table is read by interpolation.
    by_rival = plan.act[0] * (1 - victim) + plan.act[1] * victim
    act = by_rival[0] * (1 - rival) + by_rival[1] * rival
    arms, flips = plan.slots, plan.pair
    if plan.others is not None:
        arms, (down, up) = jnp.arange(len(view.means), dtype=jnp.int32), plan.others
        for role, arm in enumerate(pair):
            down = jnp.where(arms == arm, plan.pair.down[role], down)
            up = jnp.where(arms == arm, plan.pair.up[role], up)
        flips, rewards = Flips(down, up), view.rewards
    act_word = fenced(lambda: stream.child(1, 0).high)
    if view._bandit.binary:  # Only one of an arm's two coins can matter, so they share a word.
        flip_words = Stream(*[fenced(lambda: stream.child(0, arms).high)] * 2)
    else:
        flip_words = both_words(lambda: stream.child(0, arms))
    return Tosses(
        arms=arms,
        rewards=rewards,
        pullable=view.may_pull[arms],
        act_chance=act,
        flip_chances=flips,
        acts=happens(act_word, act),
        down=happens(flip_words.high, flips.down),
        up=happens(flip_words.low, flips.up),
    )
