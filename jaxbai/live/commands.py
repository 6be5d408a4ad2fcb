"""The steps of `jaxbai live`, each of which opens a state file, changes it and saves it."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
from filelock import FileLock, Timeout

from jaxbai.catalogue.names import LEARNERS, canonical, learner_named
from jaxbai.errors import InputError
from jaxbai.learners.base import Learner
from jaxbai.learners.race import Race
from jaxbai.learners.stopping import Stopping
from jaxbai.live import files
from jaxbai.live.receipts import Receipts
from jaxbai.live.reports import Report, batch_text, read_report
from jaxbai.live.running import new_part, refuse_running
from jaxbai.live.state import LiveState
from jaxbai.storage.writing import check_folder, write_atomically

_PATIENCE_SECONDS = 120
_SPREADSHEETS = (".xls", ".xlsx", ".ods")


def start(
    state: Path, learner: str, arms: Any, horizon: int, seed: int | None, **notes: Any
) -> LiveState:
    """`notes` may hold the `fake_clicks` to allow for, and the `columns` of its reports."""
    player, fake_clicks = learner_named(learner), notes.get("fake_clicks", 0)
    # A learner that stops must not do so before the verdict that was asked for is settled.
    for option, asked in (("tolerate", fake_clicks), ("confidence", notes.get("confidence"))):
        if asked and isinstance(player, Race | Stopping) and getattr(player, option) != asked:
            if option in canonical(learner):
                raise InputError(
                    f"{learner} has another {option} than the flags ask for; give one."
                )
            mark = "," if ":" in learner.rpartition("/")[2] else ":"
            player = learner_named(learner := f"{learner}{mark}{option}={asked:.15g}")
    experiment = LiveState(player, arms, horizon, seed)
    experiment.check_batches()
    experiment.verdict(fake_clicks, notes.get("confidence"), None)  # This checks both.
    experiment.notes = {"learner": canonical(learner), **notes}
    _check_state_name(state)
    check_folder(state.parent)
    state.parent.mkdir(parents=True, exist_ok=True)
    with _locked(state):
        if os.path.lexists(state):
            raise InputError(f"{state} exists; choose another name for a new experiment.")
        files.save(experiment, state)
    return experiment


def opened(state: Path, learner: str | None) -> LiveState:
    def learner_for(fields: dict[str, Any]) -> Learner:
        saved = fields.get("notes", {}).get("learner", "")
        # Only a built-in name is taken from the file, since another would import code.
        if learner is None and not _is_built_in(saved):
            raise InputError("It doesn't name a built-in learner; give its learner with --learner.")
        return learner_named(learner or saved)

    _check_state_name(state)
    return files.load(state, learner_for)


def _is_built_in(learner: str) -> bool:
    first, *around = (part.partition(":")[0] for part in learner.split("/"))
    return first in LEARNERS and around in ([], ["stopping"])


@contextmanager
def changed(state: Path, learner: str | None) -> Iterator[LiveState]:
    """The experiment, which is saved if the block ends without an error."""
    if not state.is_file():
        raise InputError(f"{state} doesn't exist; begin with jaxbai live start.")
    state = state.resolve()  # Every link to a state must lead to the same lock.
    with _locked(state):
        yield (experiment := opened(state, learner))
        files.save(experiment, state)


def hand_out(experiment: LiveState, count: int | None, out: Path) -> int:
    """Write the next batch, and return its size.

    The state is saved after this. If a kill comes between, the same command writes the same file.
    """
    if out.suffix.lower() in _SPREADSHEETS:
        raise InputError(f"A batch is a CSV file; give --out {out.with_suffix('.csv')}.")
    policy: Any = experiment.policy
    batch = experiment.hand_out(
        count or policy.usual_batch(experiment.arms.count, experiment.pulls)
    )
    if experiment.done:
        raise InputError("The experiment is over; jaxbai live status shows its result.")
    if not len(batch):
        raise InputError(
            f"The phase's last {experiment.outstanding:,} pulls are outstanding; report their "
            "results first, and mark as skipped any that never happened."
        )
    receipts = _receipts(experiment)
    text = batch_text(experiment.arms, batch, receipts.issued + 1)
    if os.path.lexists(out) and not (out.is_file() and out.read_bytes() == text.encode()):
        raise InputError(f"{out} exists, and may hold results; choose another --out.")
    write_atomically(out, text, private=True)
    receipts.issue(batch)
    experiment.notes["receipts"] = receipts.as_json()
    return len(batch)


def take_report(
    experiment: LiveState, path: Path, reading: dict[str, Any], again: bool, running: bool
) -> Report:
    """Take in a report, and return the part of it that was new.

    `reading` holds the options of `read_report`. Those that name columns are remembered.
    """
    named = {key: reading[key] for key in ("label", "successes", "total") if reading.get(key)}
    usual = experiment.notes["columns"] = experiment.notes.get("columns", {}) | named
    arms, receipts = experiment.arms, _receipts(experiment)
    report, seen, phase = (
        read_report(path, arms, usual, **reading),
        experiment.ledger.seen,
        experiment.phase,
    )
    if running:
        report = new_part(path, report, seen, arms)
    elif report.rows is None and not again and not receipts.is_whole_batch(report, arms):
        refuse_running(path, report, receipts.latest(seen))
    report = receipts.take(path, report, arms, again or running)
    pulls, totals, skipped = (np.where(experiment.withdrawn, 0, each) for each in report[:3])
    report = Report(pulls, totals, skipped)
    if report.skipped.sum() > experiment.outstanding:
        raise InputError(
            f"{path} skips more than the {experiment.outstanding:,} outstanding pulls."
        )
    experiment.hand_back(report.skipped)
    experiment.take_in(arms.totalled(report.pulls, report.totals))
    _keep(experiment, receipts, phase)
    return report


def withdraw(experiment: LiveState, arm: str) -> None:
    phase = experiment.phase
    experiment.withdraw(experiment.arms.number(arm))
    _keep(experiment, _receipts(experiment), phase)


def _keep(experiment: LiveState, receipts: Receipts, phase_before: int) -> None:
    if not experiment.outstanding:
        receipts = receipts.settled(experiment.ledger.seen, experiment.phase > phase_before)
    experiment.notes["receipts"] = receipts.as_json()


def _receipts(experiment: LiveState) -> Receipts:
    return Receipts.from_json(experiment.notes.get("receipts", {}))


def _check_state_name(state: Path) -> None:
    if state.suffix.lower() == ".csv":
        raise InputError(f"{state} is named like a CSV file; give the state's .json file first.")


@contextmanager
def _locked(state: Path) -> Iterator[None]:
    """A second command waits its turn. The system drops the lock if its holder dies."""
    lock = state.with_name(f".{state.name}.lock")
    try:
        with FileLock(lock, timeout=_PATIENCE_SECONDS, mode=0o600):
            yield
    except Timeout:
        raise InputError(
            f"Another command is using {state}; try again. If none is running, delete {lock}."
        ) from None
