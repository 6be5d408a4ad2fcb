"""A *round* is a phase or a batch. This is what its learner, its attack and its rewards share."""

import abc
from collections.abc import Callable
from functools import partial
from typing import Any, ClassVar, NamedTuple

import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Float, Int, Real

from jaxbai.adversaries.planned import Standing
from jaxbai.adversaries.strategy import Clock, attack_keys
from jaxbai.bandits.sums import Amount, Total
from jaxbai.engine.counts.block_pulls import block_places
from jaxbai.engine.counts.ranking import Ranking
from jaxbai.engine.results import Likelihood
from jaxbai.engine.simulation import Simulation
from jaxbai.inputs.gradients import accounted_for
from jaxbai.learners.policy import History, Progress, Stop
from jaxbai.streams import Stream
from jaxbai.xla import form
from jaxbai.xla.form import fenced
from jaxbai.xla.rows import row_numbers


class Rows(NamedTuple):
    """The arms of a round, one to a row. The active ones come first, unless it is a batch.

    Attributes:
        ranks: each row's arm, by its rank in the game's `Ranking`.
        totals: its count of 1s, or its total of Gaussian rewards.
        pulls: its pulls, if they are random and something reads them.
    """

    ranks: Int[Array, "rows trials"]
    totals: Real[Array, "rows trials"]
    pulls: Int[Array, "rows trials"] | None


class Round(NamedTuple):
    """A round as the learner has opened it, with whatever has been drawn of it so far.

    Attributes:
        number: its number, from 0.
        rows: its arms and their results.
        budget_left: the adversary's funds.
        likelihood: that of the trial's draws so far, if a gradient is wanted.
        length: its steps, if each trial has its own.
        earlier: for a batch, where the learner stood as it began, with its chances.
    """

    number: Int[Array, ""]
    rows: Rows
    budget_left: Any = None
    likelihood: Likelihood | None = None
    length: Int[Array, "1 trials"] | None = None
    earlier: Progress | None = None

    @property
    def chances(self) -> Float[Array, "rows trials"] | None:
        """Each row's chance of a pull, unless they are all the same."""
        return None if self.earlier is None else accounted_for(self.earlier.chances)

    def progress(self) -> Progress:
        """For a batch, where the learner would stand with the results so far."""
        earlier, (_, totals, pulls) = self.earlier, self.rows
        assert earlier is not None and earlier.pulls is not None and pulls is not None
        return earlier._replace(totals=earlier.totals + totals, pulls=earlier.pulls + pulls)


class Draws(abc.ABC):
    """How one reward model's totals are drawn under an attack, for a tile of trials.

    Attributes:
        game, ranking: the game, and the order in which this engine takes its arms.
        streams: each trial's random stream, in the shape (1, trials).
        with_likelihood: whether a gradient is wanted.
        private: the attack's `private_draw`.
    """

    total_type: ClassVar[Any]

    def __init__(
        self, game: Simulation, ranking: Ranking, streams: Stream, with_likelihood: bool
    ) -> None:
        self.game, self.ranking, self.with_likelihood = game, ranking, with_likelihood
        self.streams = Stream(streams.high[None], streams.low[None])
        self.private = fenced(lambda: game.strategy.private_draw(attack_keys(streams)))

    @abc.abstractmethod
    def funds(self) -> Any:
        """The whole budget, in the shape (1, trials)."""

    @abc.abstractmethod
    def spent(self, before: Any, after: Any) -> Amount: ...

    @abc.abstractmethod
    def drawn(self, round_: Round) -> Round:
        """The round after all its steps."""

    @abc.abstractmethod
    def totals(self, rows: Rows) -> Total:
        """The rows' totals as the learner sees them."""

    def statistics(self, rows: Rows) -> tuple[Array, ...]:
        """The rows' sums of a phased learner's `Score.statistics`, where its totals imply them."""
        return ()

    @property
    def overwrites_totals(self) -> bool:
        """Whether a phase whose scores start afresh needs no clearing of the totals."""
        return False

    @property
    def counts_pulls(self) -> bool:
        """Whether `Rows` has pulls. Those of blocks follow from the schedule."""
        game = self.game
        if not game.is_phased:
            return True
        # To raise an arm's 0s by number, or to pad them, the engine must know how many it had.
        counts_zeros = game.planned.has_allowances or bool(game.nudges and game.nudges.pads)
        is_read = game.parts.score.needs_pulls or game.counts_pulls or counts_zeros
        return is_read and not game.parts.allocation.equal_pulls

    def places(self, round_: Round) -> Int[Array, "rows trials"] | None:
        """Each row's place in the order of blocks, if the attack reads that."""
        if not (self.game.policy.foreseeable and self.game.planned.reads_history):
            return None
        clock = self.game.clock(round_.number, jnp.int32(0))
        return block_places(self.streams, clock, len(round_.rows.ranks))

    def standing(self, round_: Round, clock: Clock, budget_left: Array, places: Any) -> Standing:
        """What the attack plans a segment from."""
        ranks, totals, pulls = round_.rows
        if round_.earlier is not None:
            totals, pulls = round_.progress().totals, round_.progress().pulls
        elif not self.game.parts.score.needs_pulls:
            pulls = None
        return Standing(
            clock=clock,
            ranked=self.ranking.ranked,
            target_rank=self.ranking.target,
            ranks=ranks,
            totals=totals,
            budget_left=budget_left[0],
            pulls=pulls,
            places=places,
            chances=round_.earlier and round_.earlier.chances,
            history=round_.earlier and round_.earlier.history,
            private=self.private,
            ignores_pulls=self.game.parts.score.really_total if self.game.is_phased else None,
        )

    def over_segments(self, round_: Round, draw: Callable[[Clock, Round], Round]) -> Round:
        """The round after `draw` has added each of its segments."""
        game = self.game

        def play(before: Round, number: Int[Array, ""]) -> tuple[Round, None]:
            clock = game.clock(round_.number, number, round_.length)
            changed = partial(draw, clock)
            if isinstance(game.strategy.segment_weights, tuple):
                return changed(before), None
            # An attack with traced segments may have empty ones.
            return form.if_needed((clock.stop > clock.start).any(), changed, before), None

        return lax.scan(play, round_, jnp.arange(game.segments, dtype=jnp.int32))[0]


class Rounds(abc.ABC):
    """How one kind of learner opens and closes its rounds, for a tile of trials."""

    def __init__(self, game: Simulation, draws: Draws, streams: Stream) -> None:
        self.game, self.draws, self.streams = game, draws, streams

    @abc.abstractmethod
    def start(self, width: int) -> Any:
        """Its state before the first round, which needs so many rows."""

    def narrowed(self, state: Any, width: int) -> Any:
        """The same state, when the rounds to come need only so many rows."""
        return state

    @abc.abstractmethod
    def unless_over(self, state: Any, number: Array, play: Callable, skip: Callable) -> Any:
        """`play()`, or `skip()` if no trial has this round."""

    @abc.abstractmethod
    def opened(self, state: Any, number: Array) -> tuple[Any, Round]:
        """Its state with the round open, and the round's arms, length and chances."""

    @abc.abstractmethod
    def observed(self, state: Any, round_: Round) -> Any:
        """Its state with the results of the round."""

    @abc.abstractmethod
    def scores(self, state: Any, number: Array) -> Float[Array, "ranks trials"]:
        """Each arm's score once the round is observed, or NaN where it wasn't active."""

    @abc.abstractmethod
    def favourites(self, state: Any, number: Array) -> Int[Array, "top trials"]:
        """The ranks of the arms that it would then name."""

    @abc.abstractmethod
    def closed(self, state: Any, number: Array) -> Any:
        """Its state before the next round."""

    @abc.abstractmethod
    def named(self, state: Any) -> Int[Array, "top trials"]:
        """The ranks of the arms that it names at the end, or -1 if the trial was invalid."""

    def stop(self, state: Any) -> Stop | None:
        return None

    def history(self, state: Any) -> History | None:
        return None


def by_their_ranks(values: Array, ranks: Array, size: Array, arms: int, missing: Any) -> Array:
    """The first `size` rows of `values`, each moved to the row of its rank."""
    places = jnp.where(row_numbers(len(ranks)) < size, ranks, arms)
    blank = jnp.full((arms, ranks.shape[1]), missing, values.dtype)
    return blank.at[places, lax.broadcasted_iota("i4", ranks.shape, 1)].set(values, mode="drop")
