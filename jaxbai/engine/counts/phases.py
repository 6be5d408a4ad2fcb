"""A phased learner's rounds. Its state is its `Rows`, of which it keeps the best."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Float, Int

from jaxbai.engine.counts.round import Draws, Round, Rounds, Rows, by_their_ranks
from jaxbai.engine.simulation import Simulation
from jaxbai.learners.score import Results
from jaxbai.sampling.top import keep_top, top_row, with_ties_decided
from jaxbai.streams import Stream, Use, Words
from jaxbai.xla.rows import both_words, map_rows, pick, row_numbers, with_row


class Phases(Rounds):
    def __init__(self, game: Simulation, draws: Draws, streams: Stream) -> None:
        super().__init__(game, draws, streams)
        self.ties = both_words(lambda: streams.at(Use.TIES))

    def start(self, width: int) -> Rows:
        ranks = self.draws.ranking.best_first(jnp.minimum(row_numbers(width), self.game.arms - 1))
        ranks = jnp.broadcast_to(ranks, (width, len(self.streams.high)))
        pulls = jnp.zeros_like(ranks) if self.draws.counts_pulls else None
        return Rows(ranks, jnp.zeros(ranks.shape, self.draws.total_type), pulls)

    def narrowed(self, state: Rows, width: int) -> Rows:
        return jax.tree.map(lambda rows: rows[:width], state)

    def unless_over(self, state: Rows, number: Array, play: Callable, skip: Callable) -> Any:
        schedule = self.game.parts.schedule
        is_padding = schedule.size(number) == self.game.top
        return lax.cond(is_padding, skip, play) if schedule.may_end_early else play()

    def opened(self, state: Rows, number: Array) -> tuple[Rows, Round]:
        return state, Round(number, state)

    def observed(self, state: Rows, round_: Round) -> Rows:
        return round_.rows

    def scores(self, state: Rows, number: Array) -> Float[Array, "ranks trials"]:
        game, results = self.game, self._results(state, number)
        scores = game.shown_scores(game.parts.scores(results, number, game.horizon), state.pulls)
        return by_their_ranks(
            scores, state.ranks, game.parts.schedule.size(number), game.arms, jnp.nan
        )

    def favourites(self, state: Rows, number: Array) -> Int[Array, "top trials"]:
        if (top := self.game.top) == 1:
            return self._leader(state, number, self.ties.low)[None]
        return self._best(state, number, jnp.int32(top), state.ranks)[:top]

    def closed(self, state: Rows, number: Array) -> Rows:
        game, sums = self.game, (state.totals, state.pulls)
        if game.phases == game.top == 1:
            winner = self._leader(state, number, self.ties.high)
            return state._replace(ranks=with_row(state.ranks, 0, winner))
        keep, cargo = (
            game.parts.schedule.size(number + 1),
            (state.ranks, game.parts.score.carried(sums)),
        )
        ranks, carried = self._best(state, number, keep, cargo)
        if carried is None:
            carried = sums if self.draws.overwrites_totals else jax.tree.map(jnp.zeros_like, sums)
        return Rows(ranks, *carried)

    def named(self, state: Rows) -> Int[Array, "top trials"]:
        return state.ranks[: self.game.top]

    def _best(self, rows: Rows, number: Array, keep: Array, cargo: Any) -> Any:
        """`cargo`, with the rows of the `keep` highest scores first."""
        keys, size = self._keys(rows, number, keep), self.game.parts.schedule.size(number)
        return keep_top(
            keys, size, keep, lambda row: self.ties.lot(number * self.game.arms + row), cargo
        )

    def _leader(self, rows: Rows, number: Array, tie_breaker: Words) -> Int[Array, " trials"]:
        keys, size = self._keys(rows, number, jnp.int32(1)), self.game.parts.schedule.size(number)
        return pick(rows.ranks, top_row(keys, size, tie_breaker))

    def _results(self, rows: Rows, number: Array) -> Results:
        parts = self.game.parts
        if parts.allocation.equal_pulls:
            phases = jnp.arange(self.game.phases, dtype=jnp.int32)
            blocks = parts.lengths(self.game.horizon) // parts.schedule.size(phases)
            rows = rows._replace(
                pulls=jnp.full_like(rows.ranks, parts.score.counted(blocks)[number])
            )
        return Results(self.draws.totals(rows), rows.pulls, self.draws.statistics(rows))

    def _keys(self, rows: Rows, number: Array, keep: Array) -> Int[Array, "rows trials"]:
        """Integers with the same `keep` best rows as the scores have."""
        score, size = self.game.parts.score, self.game.parts.schedule.size(number)

        def of_any_score() -> Array:
            return map_rows(lambda some: score.keys(self._results(some, number))[0], size, rows)

        def of_totals() -> Array:
            if self.game.nudges is None:
                return rows.totals
            whole, fractions = self._results(rows, number).totals.keys()
            return with_ties_decided(whole, fractions, size, keep)

        if score.really_total is not None:
            return lax.cond(score.really_total, of_totals, of_any_score)
        return (
            of_any_score() if score.needs_pulls or rows.totals.dtype != jnp.int32 else of_totals()
        )
