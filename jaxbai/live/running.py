"""Running totals, which count earlier results again and must not be added to them."""

from pathlib import Path

import numpy as np

from jaxbai.bandits.amount import ONE
from jaxbai.errors import InputError
from jaxbai.live.arms import Arms
from jaxbai.live.ledger import Results
from jaxbai.live.reports import Report


def refuse_running(path: Path, report: Report, earlier: Results) -> None:
    """Ask about a report that could be the `earlier` results with some more on top."""
    listed = report.pulls > 0
    more_pulls = (report.pulls - earlier.pulls)[listed]
    more_reward = (report.totals - earlier.units / ONE)[listed].sum()
    contains = earlier.pulls[listed].any() and (more_pulls >= 0).all() and more_reward > -1e-3
    if report.last_rows is not None or (contains and more_pulls.any()):
        raise InputError(
            f"{path} may hold running totals, which would count results twice. If they count from "
            "the start of the experiment, add --running. If every result is new, add --again."
        )


def new_part(path: Path, report: Report, seen: Results, arms: Arms) -> Report:
    """What totals since the start of the experiment add to the results so far."""
    if report.rows is not None:
        raise InputError(f"{path} numbers its pulls, so none counts twice; leave out --running.")
    pulls, totals = report[:2] if report.last_rows is None else report.last_rows
    listed = pulls > 0
    pulls, totals = (pulls - seen.pulls) * listed, (totals - seen.units / ONE) * listed
    for arm in np.flatnonzero((totals < -1e-3) | (totals > pulls + 1e-3)).tolist():
        raise InputError(
            f"{path} doesn't follow from the results so far, in which {arms.shown(arm)} has a "
            f"total of {seen.units[arm] / ONE:,.12g} from {seen.pulls[arm]:,} pulls. Give totals "
            "since the start of the experiment, or leave out --running."
        )
    return Report(pulls, totals.clip(0, pulls), report.skipped)
