"""`jaxbai verdict`."""

import json
from argparse import Namespace
from pathlib import Path
from typing import Any

import numpy as np

from jaxbai.cli.game import entry_from, verdict_fields
from jaxbai.data.load import observe
from jaxbai.errors import InputError
from jaxbai.evidence.verdict import Verdict, are_even, verdict
from jaxbai.storage.writing import check_folder, check_replaceable

_MOST_SHOWN = 20
_REPORT_COLUMNS = {"label": "arm", "successes": "total", "total": "pulls"}


def main(arguments: Namespace) -> None:
    names = "budget", "confidence", "only", "epsilon", "equal_chances"
    pulls, totals, labels = _results(arguments)
    found = verdict(pulls, totals, labels=labels, **{x: getattr(arguments, x) for x in names})
    if arguments.out:
        _draw(found, arguments.out)
    print(json.dumps(verdict_fields(found)) if arguments.json else _text(found, arguments.out))


def _results(arguments: Namespace) -> tuple[Any, Any, list[str] | None]:
    options = entry_from(arguments)
    if (path := options.pop("data", None)) is None:
        if options or arguments.totals is None:
            raise InputError("Give --pulls with --totals, or --data with the names of its columns.")
        return arguments.pulls, arguments.totals, None
    if arguments.totals is not None:
        raise InputError("--totals goes with --pulls; for a table, name its column with --total.")
    is_described = options.keys() & {"mean", "successes", "ratings", "wide", "total"}
    observed = observe(
        Path(path).expanduser(), **options if is_described else _REPORT_COLUMNS | options
    )
    if not observed.is_counted:
        raise InputError(
            "A verdict needs each arm's number of pulls; name its column with --total."
        )
    if observed.labels and observed.labels.count("") > 1:
        raise InputError("Several rows have no name; give each row its arm's name.")
    if observed.labels and len(set(observed.labels)) < len(observed.labels):
        raise InputError(
            "Several rows have one name, so each would be judged as an arm of its own. If they are "
            "one arm's days, add --group with the column of names. If the file holds several "
            "tests, choose one with --where."
        )
    # A rate that is weighed by its views may come out a hair over them.
    is_rounding = np.isclose(observed.totals, observed.views, 1e-12)
    return observed.views, np.where(is_rounding, observed.views, observed.totals), observed.labels


def _text(found: Verdict, picture: Path | None) -> str:
    arms = np.argsort(-np.nan_to_num(found.means, nan=-1), kind="stable")
    lines = [str(found), "", f"{'pulls':>13}{'total':>13}  {'mean':<9}{'interval':<22}arm"]
    for arm in arms[:_MOST_SHOWN].tolist():
        ends = f"{found.low[arm]:.4g} to {found.high[arm]:.4g}"
        note = "" if arm in found.contenders else " (beaten)"
        pulls, mean = found.pulls[arm], found.means[arm]
        counts = f"{pulls:13,.0f}{round(np.nan_to_num(pulls * mean), 2):13,.11g}"
        lines.append(f"{counts}  {mean:<9.4g}{ends:<22}{found.name(arm)}{note}")
    if len(arms) > _MOST_SHOWN:
        lines.append(f"... and {len(arms) - _MOST_SHOWN:,} more; --json lists them all.")
    if not found.settled:
        lines.append("\nIt is safe to ask again as often as you like, as new results come.")
        if not found.equal_chances and are_even(found.pulls):
            lines.append("If the pulls were split evenly at random, --equal-chances needs fewer.")
    return "\n".join(lines) + f"\n\nDrew {picture}." * bool(picture)


def _draw(found: Verdict, out: Path) -> None:
    from jaxbai.plots.intervals import verdict_intervals  # matplotlib is slow to load
    from jaxbai.plots.style import is_marked, panels, save_marked

    if out.suffix.lower() not in (".png", ".pdf"):
        raise InputError(f"--out is {out}; give a name that ends in .png or .pdf.")
    check_folder(out.parent)
    check_replaceable(out, is_marked)
    figure, [ax] = panels(width=7, height=2 + 0.28 * min(len(found.pulls), _MOST_SHOWN))
    verdict_intervals(found, ax)
    out.parent.mkdir(parents=True, exist_ok=True)
    save_marked(figure, out, dpi=150)
