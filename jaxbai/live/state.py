"""Everything that a live experiment knows, with arms by their numbers."""

import secrets
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
from jaxtyping import Bool, Int

from jaxbai.bandits.amount import ONE
from jaxbai.errors import InputError
from jaxbai.evidence.verdict import Comparisons, Verdict, judged
from jaxbai.inputs import checks
from jaxbai.inputs.limits import MAX_BATCH, MAX_HORIZON
from jaxbai.learners.base import Learner, policy_of
from jaxbai.learners.race import Race
from jaxbai.learners.stopping import Stopping
from jaxbai.live.arms import Arms
from jaxbai.live.history import History
from jaxbai.live.learner_steps import LearnerSteps
from jaxbai.live.ledger import Counts, Ledger, Results
from jaxbai.live.looks import Looks

if TYPE_CHECKING:
    import pandas as pd

_EXTRA_PULLS = 0.1  # A platform may overshoot an arm's pulls by this share.
_LOOK_AHEAD = 64


class LiveState:
    """`Experiment` is its public face, and says what most of its members mean.

    Attributes:
        steps: the learner's compiled steps.
        learner_state: what the learner has taken in.
        phase_starts: the value of `pulls` at which each phase starts, and the last one ends.
        ordered: so many pulls went out unshuffled, under an earlier format.
        withdrawn: the arms that were taken out. Their pulls count as made, with no reward.
        looks: what the sharper test reads, if every pull so far had equal chances.
        history: each report's results.
        notes: what the command line stores with it.
    """

    def __init__(
        self, learner: Learner, arms: int | Sequence[str], horizon: int, seed: int | None
    ) -> None:
        checks.refuse_tracing("An experiment", learner, "the learner's own methods")
        if not isinstance(learner, Learner):
            raise InputError(f"learner is {learner!r:.80}; give one such as jaxbai.PSS().")
        self.learner, self.arms = learner, Arms(arms)
        self.policy = policy_of(learner, self.arms.count, horizon).in_real_time()
        self.horizon = checks.whole("horizon", horizon, 1, MAX_HORIZON)
        self.seed = secrets.randbits(64) if seed is None else seed
        self.steps = LearnerSteps.of(self.policy, self.seed, self.arms.count)
        self.learner_state, lengths = self.steps.start(self.horizon)
        self.phase_starts = np.append(0, np.asarray(lengths, np.int64).cumsum())
        self.pulls, self.ordered, self.ledger = 0, 0, Ledger.empty(self.arms.count)
        self.withdrawn, self.history = np.zeros(self.arms.count, bool), History(self.arms.count)
        self.looks = (
            Looks(self.ledger.seen, self.ledger.seen) if self.policy.equal_chances else None
        )
        self.notes: dict[str, Any] = {}

    @property
    def total_pulls(self) -> int:
        has_stopped = self.policy.has_stopped(self.learner_state)
        return self.pulls if has_stopped else int(self.phase_starts[-1])

    @property
    def done(self) -> bool:
        return self.pulls >= self.total_pulls

    @property
    def outstanding(self) -> int:
        return int(self.ledger.outstanding.sum())

    @property
    def phases(self) -> int:
        return len(self.phase_starts) - 1

    @property
    def phase(self) -> int:
        begun = np.searchsorted(self.phase_starts, self.pulls, "left" if self.done else "right")
        return self.phases if self.pulls == self.phase_starts[-1] else int(begun)

    @property
    def phase_end(self) -> int:
        return min(int(self.phase_starts[self.phase]), self.total_pulls)

    @property
    def active(self) -> Bool[np.ndarray, " arms"]:
        return np.asarray(self.steps.progress(self.learner_state).active) & ~self.withdrawn

    def check_batches(self) -> None:
        if not self.policy.in_batches:
            raise InputError(
                f"{type(self.learner).__name__} needs each reward before its next pull, so it "
                "can't work in batches; pull one at a time, or use a learner such as funnel or "
                "thompson:batches=10."
            )

    def next_pull(self) -> int:
        if self.done:
            raise InputError(f"All {self.total_pulls:,} pulls are made; call recommend.")
        if self.outstanding:
            raise InputError(
                f"{self.outstanding:,} pulls of a batch are outstanding; report them with "
                "update_batch, or hand them back."
            )
        if self.policy.in_batches:
            return int(self._upcoming(1)[0][0])
        return int(_valid(self.steps.pull(self.learner_state, self.pulls)))

    def take_one(self, arm: int, reward: np.float32) -> None:
        """The result of `next_pull`."""
        result = self.arms.results(self.arms.as_numbers(np.array([arm])), [reward])
        if self.policy.in_batches:
            self.ledger.hand_out(result.pulls, result.pulls * self.ledger.waiting.any())
            self.take_in(result, is_report=False)
        else:
            self.learner_state = self.steps.update(self.learner_state, self.pulls, arm, reward)
            self.ledger.seen, self.pulls = self.ledger.seen.plus(result), self.pulls + 1

    def hand_out(self, count: int) -> Int[np.ndarray, " pulls"]:
        self.check_batches()
        batch = np.zeros(0, np.int64)
        while True:
            arms, repeated = self._upcoming(count - len(batch))
            self.ledger.hand_out(self.arms.tally(arms), repeated)
            batch = np.append(batch, arms[~self.withdrawn[arms]])
            if not self.withdrawn[arms].any():
                return batch
            self._give_up_withdrawn()

    def hand_back(self, counts: Counts) -> None:
        self._settle(counts := counts * ~self.withdrawn)
        self.ledger.waiting = self.ledger.waiting + counts

    def take_in(self, results: Results, is_report: bool = True) -> None:
        """Late results of a withdrawn arm are passed over."""
        ledger, results = self.ledger, Results(*np.where(self.withdrawn, 0, results))
        # Scaled down, extra pulls leave the mean as it is, and give their arm no advantage.
        slack = _EXTRA_PULLS * (ledger.outstanding + ledger.held.pulls) * self.policy.ranks_by_means
        is_near = (ledger.outstanding > 0) & (results.pulls <= ledger.outstanding + slack)
        counted = results.scaled_to(np.where(is_near, ledger.outstanding, results.pulls))
        self._settle(counted.pulls)
        ledger.seen = ledger.seen.plus(results)
        if is_report:
            self.history.add(results)
        self._hold(counted)
        self._pass_withdrawn()

    def withdraw(self, arm: int) -> None:
        self.check_batches()
        if self.done:
            raise InputError("The experiment is over, so no arm can be withdrawn.")
        if (self.active[arm] and self.active.sum() == 1) or (~self.withdrawn).sum() == 1:
            raise InputError(
                f"{self.arms.shown(arm)} is the only arm that is still being pulled; start a new "
                "experiment without it."
            )
        self.withdrawn = self.withdrawn | (np.arange(self.arms.count) == arm)
        # To have been beaten by this arm no longer rules another out.
        if self.looks is not None and (self.active | self.withdrawn).all():
            self.looks.add(Results.none(self.arms.count), self.active)
        else:
            self.looks = None
        self._give_up_withdrawn()
        self._pass_withdrawn()

    def _give_up_withdrawn(self) -> None:
        ledger = self.ledger
        void = (ledger.outstanding + ledger.waiting) * self.withdrawn
        ledger.outstanding, ledger.waiting = np.where(
            self.withdrawn, 0, (ledger.outstanding, ledger.waiting)
        )
        self._hold(Results(void, 0 * void))

    def _pass_withdrawn(self) -> None:
        """Move on to the next pull that is real, or to the end."""
        while self.withdrawn.any() and not (self.done or self.ledger.unreported):
            arms = self._upcoming(_LOOK_AHEAD)[0]
            if not (void := int(np.append(self.withdrawn[arms], False).argmin())):
                return
            self._hold(Results(self.arms.tally(arms[:void]), 0 * self.ledger.waiting))

    def _hold(self, results: Results) -> None:
        """The learner takes in what is held as soon as no pull lacks a result."""
        ledger, self.pulls = self.ledger, self.pulls + int(results.pulls.sum())
        ledger.held = ledger.held.plus(results)
        if ledger.unreported:
            return
        if ledger.held.pulls.any():
            if self.looks is not None:
                self.looks.add(ledger.held, self.active)
            news = *ledger.held.for_learner(), self.withdrawn
            self.learner_state = self.steps.absorb(self.learner_state, self.pulls - 1, *news)
            ledger.held = Results.none(self.arms.count)
        elif self.withdrawn.any():
            self.learner_state = self.steps.without(self.learner_state, self.withdrawn)

    def favourite(self) -> int:
        if self.done or not self.policy.in_batches:
            named = int(self.steps.recommend(self.learner_state))
            if not (0 <= named < self.arms.count and self.withdrawn[named]):
                return named
        order = np.random.default_rng(int(self.seed)).permutation(self.arms.count)
        return self.ledger.seen.favourite(
            self.active if self.active.any() else ~self.withdrawn, order
        )

    def verdict(self, budget: Any, confidence: Any, only: str | None) -> Verdict:
        """By default, at the learner's own `tolerate` and `confidence`, if it has a proved stop."""
        own = self.learner if isinstance(self.learner, Race | Stopping) else Race()
        budget = own.tolerate if budget is None else budget
        confidence = own.confidence if confidence is None else confidence
        seen, leader = self.ledger.seen.shown(), self.favourite()
        if self.looks is not None:
            comparisons = self.looks.comparisons(~self.withdrawn)
        else:
            comparisons = Comparisons.with_leader(seen, leader, False, ~self.withdrawn)
        return judged(seen, leader, comparisons, self.arms.labels, budget, confidence, only, 0)

    def reports(self) -> "pd.DataFrame":
        import pandas as pd

        table = pd.DataFrame(self.history.columns())
        table.insert(2, "name", np.array(self.arms.names, object)[table.arm])
        return table

    def standings(self) -> "pd.DataFrame":
        import pandas as pd  # It is slow to import, and only the tables need it.

        seen, state, active = self.ledger.seen, self.learner_state, self.active
        if self.policy.in_batches:
            state = self.policy.plus(state, *self.ledger.held.for_learner())  # type: ignore[attr-defined]
        total, scores = seen.units / ONE, np.asarray(self.steps.progress(state).scores, float)
        columns = {
            "arm": np.arange(self.arms.count),
            "name": self.arms.names,
            "pulls": seen.pulls,
            "total": total,
            "mean": total / np.where(seen.pulls, seen.pulls, np.nan),
            "score": np.where(active & (not self.done), scores, np.nan),
            "active": active,
            "withdrawn": self.withdrawn,
            "outstanding": self.ledger.outstanding,
            "phase_end": self.phase_end,
        }
        return pd.DataFrame(columns)

    def drawn(self, numbers: range) -> Int[np.ndarray, " pulls"]:
        """The arms of the pulls with these numbers, which are all in the current phase."""
        phase = range(int(self.phase_starts[max(self.phase - 1, 0)]), self.phase_end)
        return _valid(self.steps.pulls_in_phase(self.learner_state, numbers, phase, self.ordered))

    def _upcoming(self, count: int) -> tuple[Int[np.ndarray, " pulls"], Counts]:
        """The next batch, and how many of each arm's pulls in it were handed back before."""
        waiting, first = self.ledger.waiting, self.pulls + self.ledger.unreported
        count = min(count, self.phase_end - self.pulls - self.outstanding)
        if count > MAX_BATCH:
            raise InputError(f"The batch has {count:,} pulls; ask for {MAX_BATCH:,} or fewer.")
        fresh = self.drawn(range(first, first + count - int(waiting.sum())))
        if not waiting.any():
            return fresh, waiting
        # Whoever saw these pulls the first time mustn't know where they come now.
        rng = np.random.default_rng([int(self.seed), first, self.pulls, self.outstanding])
        again = rng.permutation(np.repeat(np.arange(self.arms.count), waiting))[:count]
        return rng.permutation(np.append(again, fresh)), self.arms.tally(again)

    def _settle(self, counts: Counts) -> None:
        self.check_batches()
        for arm in np.flatnonzero(counts > self.ledger.outstanding).tolist():
            raise InputError(
                f"There are {counts[arm]:,} pulls of {self.arms.shown(arm)}, and only "
                f"{self.ledger.outstanding[arm]:,} are outstanding; report each pull once, and "
                "only pulls that were handed out."
            )
        self.ledger.outstanding = self.ledger.outstanding - counts


def _valid(arms: Any) -> Any:
    if (np.asarray(arms) < 0).any():
        raise InputError("The learner's probabilities are invalid; run jaxbai.check_learner.")
    return arms
