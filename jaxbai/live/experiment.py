"""`Experiment`."""

import os
import secrets
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from jaxtyping import Bool, Int

from jaxbai.bandits.amount import ONE
from jaxbai.errors import InputError
from jaxbai.inputs import checks
from jaxbai.inputs.limits import MAX_BATCH, MAX_HORIZON
from jaxbai.learners.base import Learner, Progress
from jaxbai.learners.fit import check_fit
from jaxbai.learners.in_phases import InPhases
from jaxbai.live import files, moves
from jaxbai.live.arms import Arms, reward_units
from jaxbai.live.ledger import Counts, Ledger, Results
from jaxbai.sampling.bits import Stream, seed_key

if TYPE_CHECKING:
    import pandas as pd


class Experiment:
    """A learner that chooses among real options, a pull or a batch at a time, until `done`.

    A call that is refused changes nothing.

    Args:
        learner: any learner. Batches need one that drops arms in phases.
        arms: their number, or a list of their names. Results may give an arm either way.
        horizon: the most pulls to make.
        seed: by default a secret one, since whoever knows it can foresee every pull.

    Attributes:
        pulls: how many pulls have a result.
        total_pulls: how many there will be. Phases may leave a few steps of the horizon unused.

    Raises:
        InputError: if the learner doesn't fit the arms and the horizon, or two names are the same.

    Example:
        >>> import jaxbai as jb
        >>> experiment = jb.Experiment(jb.PSS(), ["red", "green", "blue"], horizon=600)
        >>> while not experiment.done:
        ...     arms = experiment.select_batch(250)
        ...     experiment.update_batch(arms, arms == 2)
        >>> experiment.labels[experiment.recommend()]
        'blue'
    """

    def __init__(
        self, learner: Learner, arms: int | Sequence[str], horizon: int, seed: int | None = None
    ) -> None:
        checks.refuse_tracing("An experiment", learner, "the learner's own methods")
        if not isinstance(learner, Learner):
            raise InputError(f"learner is {learner!r:.80}; give one such as jaxbai.PSS().")
        self.learner, self._arms = learner, Arms(arms)
        self.arms, self.labels = self._arms.count, self._arms.labels
        check_fit(learner, self.arms, horizon)
        self.horizon = checks.whole("horizon", horizon, 1, MAX_HORIZON)
        self._played: Any = learner.for_arms(self.arms)
        self._seed = secrets.randbits(64) if seed is None else seed
        self._stream = Stream.of(seed_key(self._seed))
        self._state, lengths = moves.start(self._played, self._stream, self.arms, self.horizon)
        self._phase_starts = np.append(0, np.asarray(lengths, np.int64).cumsum())
        self.pulls, self.total_pulls = 0, int(self._phase_starts[-1])
        self._ledger = Ledger.empty(self.arms)
        self._ordered = 0  # So many pulls went out unshuffled, under an earlier format.
        self._notes: dict[str, Any] = {}  # The command line keeps its receipts here.

    def __repr__(self) -> str:
        pulls = f"{self.pulls:,} of {self.total_pulls:,} pulls"
        return f"Experiment({self.learner!r}, {self.arms:,} arms, {pulls})"

    @property
    def done(self) -> bool:
        """Whether every pull has its result."""
        return self.pulls >= self.total_pulls

    @property
    def outstanding(self) -> int:
        """How many pulls were handed out in batches, and have no result yet."""
        return int(self._ledger.outstanding.sum())

    @property
    def phases(self) -> int:
        """The number of phases."""
        return len(self._phase_starts) - 1

    @property
    def phase(self) -> int:
        """The current phase, counting from 1. Once `done`, it is the last."""
        return min(int(np.searchsorted(self._phase_starts, self.pulls, "right")), self.phases)

    @property
    def phase_end(self) -> int:
        """The value of `pulls` at which the current phase ends."""
        return int(self._phase_starts[self.phase])

    def select(self) -> int:
        """Choose one pull. It stays the same until `update`.

        Returns:
            The arm to pull now.

        Raises:
            InputError: if the experiment is done, or a batch is outstanding.
        """
        if self.done:
            raise InputError(f"All {self.total_pulls:,} pulls are made; call recommend.")
        if self.outstanding:
            raise InputError(
                f"{self.outstanding:,} pulls of a batch are outstanding; report them with "
                "update_batch, or hand them back."
            )
        if self._takes_batches:
            return int(self._upcoming(1)[0][0])
        if (arm := int(moves.pull(self._played, self._state, self._stream, self.pulls))) < 0:
            raise InputError("The learner's probabilities are invalid; run jaxbai.check_learner.")
        return arm

    def update(self, arm: int | str, reward: float) -> None:
        """Report the result of the pull that `select` gave.

        Args:
            arm: that arm, by number or by name.
            reward: its reward, from 0 to 1.

        Raises:
            InputError: if it is another arm, or the reward is out of range.
        """
        given = self._arms.number(arm) if isinstance(arm, str) else checks.real("arm", arm)
        if given != (selected := self.select()):
            raise InputError(f"arm is {arm}, but select gave {selected}; report that arm's reward.")
        number = float(reward) if isinstance(reward, bool | np.bool_) else reward
        checked = np.float32(checks.between("reward", number, 0, 1))
        result = self._results([selected], [checked])
        if self._takes_batches:
            self._hand_out(result.pulls, result.pulls * self._ledger.waiting.any())
            self._take_in(result)
        else:
            players = self._played, self._state, self._stream
            self._state = moves.update(*players, self.pulls, selected, checked)
            self._ledger.seen, self.pulls = self._ledger.seen.plus(result), self.pulls + 1

    def select_batch(self, count: int) -> Int[np.ndarray, " pulls"]:
        """Hand out pulls, which are then outstanding until they are reported or handed back.

        Args:
            count: the most to hand out.

        Returns:
            Their arms, in the order to pull them. A batch stops at the end of a phase, and is empty
            until the phase's outstanding pulls have their results.

        Raises:
            InputError: if the batch is too large, or the learner needs each reward before its next
                pull.
        """
        self._check_batches()
        arms, repeated = self._upcoming(checks.whole("count", count, 0, 2**62))
        self._hand_out(self._arms.tally(arms), repeated)
        return self._arms.as_numbers(arms)

    def update_batch(self, arms: Any, rewards: Any) -> None:
        """Report any of the outstanding pulls, in any order.

        Args:
            arms: each pull's arm, by number or by name.
            rewards: each pull's reward, from 0 to 1.

        Raises:
            InputError: if a reward is invalid, an arm has more results than outstanding pulls, or
                an integer is the number of one arm and the name of another.
        """
        self._check_batches()
        self._take_in(self._results(arms, rewards))

    def update_totals(self, pulls: Any, totals: Any) -> None:
        """Report outstanding pulls as a count and a total for each arm, of new results only.

        Args:
            pulls: the number of pulls, as a list for every arm or a mapping from arms.
            totals: the sums of their rewards, in the same form.

        Raises:
            InputError: if a total exceeds its pulls, or an arm has fewer pulls outstanding.
        """
        self._check_batches()
        counts, sums = self._arms.by_arm("pulls", pulls), self._arms.by_arm("totals", totals)
        for arm in np.flatnonzero((counts % 1 > 0) | (sums > counts)).tolist():
            raise InputError(
                f"For {self._arms.shown(arm)}, the total is {sums[arm]:,.12g} from "
                f"{counts[arm]:,.12g} pulls; give whole pulls, each with a reward of at most 1."
            )
        self._take_in(Results(counts.astype(np.int64), np.round(sums * ONE).astype(np.int64)))

    def hand_back(self, arms: Any) -> None:
        """Give back outstanding pulls that never happened. A later batch has them again.

        Args:
            arms: each pull's arm, by number or by name.

        Raises:
            InputError: if an arm has fewer pulls outstanding.
        """
        self._check_batches()
        counts = self._arms.tally(self._arms.numbers(arms))
        self._settle(counts)
        self._ledger.waiting = self._ledger.waiting + counts

    def recommend(self) -> int:
        """Name an arm.

        Returns:
            The winner's number, once the experiment is `done`. Until then it is only the favourite,
            which for a phased learner is the active arm with the best mean over every result so
            far.
        """
        if self._takes_batches and not self.done:
            order = np.random.default_rng(int(self._seed)).permutation(self.arms)
            return self._ledger.seen.favourite(self._active, order)
        return int(moves.recommend(self._played, self._state, self._stream))

    def standings(self) -> "pd.DataFrame":
        """Show how the arms stand.

        Returns:
            A table with a row for each arm. Its `pulls`, `total` and `mean` cover the whole
            experiment. `score` is what ranks the `active` arms when the phase ends, at `phase_end`
            pulls in all.
        """
        import pandas as pd  # It is slow to import, and nothing else here needs it.

        seen, progress = self._ledger.seen, self._progress()
        total, is_scored = seen.units / ONE, self._active & (not self.done)
        columns = {
            "arm": np.arange(self.arms),
            "name": self._arms.names,
            "pulls": seen.pulls,
            "total": total,
            "mean": total / np.where(seen.pulls, seen.pulls, np.nan),
            "score": np.where(is_scored, np.asarray(progress.scores, float), np.nan),
            "active": self._active,
            "outstanding": self._ledger.outstanding,
            "phase_end": self.phase_end,
        }
        return pd.DataFrame(columns)

    def save(self, path: str | os.PathLike) -> None:
        """Write the state as JSON, atomically, and readable by its owner only.

        Args:
            path: the file.

        Raises:
            InputError: if the state is too large to be loaded again.
            OSError: if the file can't be written.
        """
        files.save(self, Path(path))

    @classmethod
    def load(cls, path: str | os.PathLike, learner: Learner) -> "Experiment":
        """Continue a saved experiment.

        Args:
            path: the file that `save` wrote.
            learner: the experiment's learner. You give it, so that a file runs no code.

        Returns:
            The experiment, which goes on with the same pulls.

        Raises:
            InputError: if the file is unreadable or damaged, or was run with another learner.
        """
        return files.load(cls, Path(path), lambda fields: learner)

    @property
    def _takes_batches(self) -> bool:
        return isinstance(self._played, InPhases)

    def _check_batches(self) -> None:
        if not self._takes_batches:
            raise InputError(
                f"{type(self.learner).__name__} needs each reward before its next pull, so it "
                "can't work in batches; pull one at a time, or use a phased learner such as funnel."
            )

    def _progress(self) -> Progress:
        state = self._state
        if self._takes_batches:
            state = state.plus(*self._ledger.held.for_learner())
        return moves.progress(self._played, state, self.arms)

    @property
    def _active(self) -> Bool[np.ndarray, " arms"]:
        return np.asarray(moves.progress(self._played, self._state, self.arms).active)

    def _drawn(self, numbers: range) -> Int[np.ndarray, " pulls"]:
        phase = range(int(self._phase_starts[max(self.phase - 1, 0)]), self.phase_end)
        players = self._played, self._state, self._stream
        return moves.pulls_in_phase(*players, numbers, phase, self._ordered)

    def _upcoming(self, count: int) -> tuple[Int[np.ndarray, " pulls"], Counts]:
        """The next batch, and how many of each arm's pulls in it were handed back before."""
        waiting, first = self._ledger.waiting, self.pulls + self._ledger.unreported
        count = min(count, self.phase_end - self.pulls - self.outstanding)
        if count > MAX_BATCH:
            raise InputError(f"The batch has {count:,} pulls; ask for {MAX_BATCH:,} or fewer.")
        fresh = self._drawn(range(first, first + count - int(waiting.sum())))
        if not waiting.any():
            return fresh, waiting
        # Whoever saw these pulls the first time mustn't know where they come now.
        rng = np.random.default_rng([int(self._seed), first, self.pulls, self.outstanding])
        again = rng.permutation(np.repeat(np.arange(self.arms), waiting))[:count]
        return rng.permutation(np.append(again, fresh)), self._arms.tally(again)

    def _hand_out(self, counts: Counts, repeated: Counts) -> None:
        self._ledger.outstanding = self._ledger.outstanding + counts
        self._ledger.waiting = self._ledger.waiting - repeated

    def _results(self, arms: Any, rewards: Any) -> Results:
        numbers = self._arms.numbers(arms)
        units = reward_units(rewards, len(numbers))
        return Results(self._arms.tally(numbers), self._arms.tally(numbers, units))

    def _settle(self, counts: Counts) -> None:
        for arm in np.flatnonzero(counts > self._ledger.outstanding).tolist():
            raise InputError(
                f"There are {counts[arm]:,} pulls of {self._arms.shown(arm)}, and only "
                f"{self._ledger.outstanding[arm]:,} are outstanding; report each pull once, and "
                "only pulls that were handed out."
            )
        self._ledger.outstanding = self._ledger.outstanding - counts

    def _take_in(self, results: Results) -> None:
        self._settle(results.pulls)
        ledger, self.pulls = self._ledger, self.pulls + int(results.pulls.sum())
        ledger.seen, ledger.held = ledger.seen.plus(results), ledger.held.plus(results)
        if ledger.held.pulls.any() and not ledger.unreported:
            players = self._played, self._state, self._stream
            self._state = moves.absorb(*players, self.pulls - 1, ledger.held)
            ledger.held = Results.none(self.arms)
