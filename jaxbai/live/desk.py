"""A live experiment that lives in a state file, and is run by one command after another.

Each pull that goes out gets a *ticket*, its number in the batch's file. The state's notes keep the
tickets that are still open and a digest of each report that had none, so that nothing counts twice.
"""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
from filelock import FileLock, Timeout
from jaxtyping import Int

from jaxbai.errors import InputError
from jaxbai.learners.base import Learner
from jaxbai.live import files
from jaxbai.live.experiment import Experiment
from jaxbai.live.reports import Report, batch_text, read_report
from jaxbai.names import LEARNERS, canonical, learner_named
from jaxbai.storage import check_folder, write_atomically

_PATIENCE_SECONDS = 120


def start(state: Path, learner: str, arms: Any, horizon: int, seed: int | None) -> Experiment:
    experiment = Experiment(learner_named(learner), arms, horizon, seed)
    experiment._check_batches()
    experiment._notes["learner"] = canonical(learner)
    check_folder(state.parent)
    state.parent.mkdir(parents=True, exist_ok=True)
    with _locked(state):
        if os.path.lexists(state):
            raise InputError(f"{state} exists; choose another name for a new experiment.")
        experiment.save(state)
    return experiment


def opened(state: Path, learner: str | None) -> Experiment:
    def learner_for(fields: dict[str, Any]) -> Learner:
        saved = fields.get("notes", {}).get("learner", "")
        # Only a built-in name is taken from the file, since another would import code.
        if learner is None and saved.partition(":")[0] not in LEARNERS:
            raise InputError("It doesn't name a built-in learner; give its learner with --learner.")
        return learner_named(learner or saved)

    return files.load(Experiment, state, learner_for)


@contextmanager
def changed(state: Path, learner: str | None) -> Iterator[Experiment]:
    """The experiment, which is saved if the block ends without an error."""
    if not state.is_file():
        raise InputError(f"{state} doesn't exist; begin with jaxbai live start.")
    state = state.resolve()  # Saving through a link must change the file behind it.
    with _locked(state):
        yield (experiment := opened(state, learner))
        experiment.save(state)


def hand_out(experiment: Experiment, count: int | None, out: Path) -> int:
    """Write the next batch, and return its size.

    The state is saved after this. If a kill comes between, the same command writes the same file.
    """
    batch = experiment.select_batch(experiment.total_pulls if count is None else count)
    if experiment.done:
        raise InputError("The experiment is over; jaxbai live status shows its result.")
    if not len(batch):
        raise InputError(
            f"The phase's last {experiment.outstanding:,} pulls are outstanding; report their "
            "results first, and mark as skipped any that never happened."
        )
    first = experiment._notes.get("tickets", 0) + 1
    text = batch_text(experiment._arms, batch, first)
    if os.path.lexists(out) and not (out.is_file() and out.read_bytes() == text.encode()):
        raise InputError(f"{out} exists, and may hold results; choose another --out.")
    write_atomically(out, text, private=True)
    experiment._notes["tickets"] = first + len(batch) - 1
    _keep_open(experiment, np.append(_open_tickets(experiment), first + np.arange(len(batch))))
    return len(batch)


def take_report(experiment: Experiment, path: Path, encoding: str | None, again: bool) -> Report:
    report = read_report(path, experiment._arms, encoding)
    still_open, digests = _open_tickets(experiment), experiment._notes.setdefault("reports", [])
    if report.tickets is not None:
        _check_tickets(path, report.tickets, still_open, experiment._notes.get("tickets", 0))
        still_open = still_open[~np.isin(still_open, report.tickets)]
    elif report.digest() in digests and not again:
        raise InputError(
            f"{path} has the same results as an earlier report. If they are new ones, add --again."
        )
    digests.append(report.digest())
    if report.skipped.sum() > experiment.outstanding:
        raise InputError(
            f"{path} skips more than the {experiment.outstanding:,} outstanding pulls."
        )
    experiment.hand_back(np.repeat(np.arange(experiment.arms), report.skipped))
    experiment.update_totals(report.pulls, report.totals)
    _keep_open(experiment, still_open if experiment.outstanding else still_open[:0])
    return report


def _check_tickets(path: Path, tickets: np.ndarray, still_open: np.ndarray, issued: int) -> None:
    distinct, times = np.unique(tickets, return_counts=True)
    for ticket in distinct[times > 1]:
        raise InputError(f"{path} has pull {ticket} twice; keep one of its rows.")
    for ticket in distinct[~np.isin(distinct, still_open)]:
        if not 1 <= ticket <= issued:
            raise InputError(f"{path} has pull {ticket}, which this experiment never handed out.")
        raise InputError(
            f"{path} has pull {ticket}, which was reported before; report only new results."
        )


def _open_tickets(experiment: Experiment) -> Int[np.ndarray, " tickets"]:
    runs = (np.arange(first, last + 1) for first, last in experiment._notes.get("open", []))
    return np.concatenate([np.zeros(0, np.int64), *runs])


def _keep_open(experiment: Experiment, tickets: Int[np.ndarray, " tickets"]) -> None:
    """They are stored as runs, each with its first and last ticket."""
    firsts, lasts = (tickets[~np.isin(tickets + step, tickets)] for step in (-1, 1))
    experiment._notes["open"] = np.transpose([firsts, lasts]).tolist()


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
