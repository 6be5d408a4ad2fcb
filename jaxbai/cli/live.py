"""`jaxbai live`."""

import json
from argparse import Namespace
from typing import Any

from jaxbai.cli.game import verdict_fields
from jaxbai.data.layouts import names_in
from jaxbai.data.sources import read_sheet
from jaxbai.data.summaries import without_totals
from jaxbai.errors import InputError
from jaxbai.evidence.result import Verdict
from jaxbai.inputs import checks, typed
from jaxbai.inputs.limits import MAX_HORIZON
from jaxbai.live import commands, tables
from jaxbai.live.state import LiveState

_MOST_SHOWN, _MOST_JUMPS = 20, 5


def main(arguments: Namespace) -> None:
    steps = dict(start=_start, next=_next, report=_report, undo=_undo)
    steps |= dict(withdraw=_withdraw, status=_status)
    experiment, news = steps[arguments.step](arguments)
    asked = experiment.notes | _asked(arguments)
    only = "up" if "fake_clicks" in asked else None
    found = experiment.verdict(asked.get("fake_clicks"), asked.get("confidence"), only)
    if arguments.json:
        print(json.dumps(_fields(experiment, found) | {"news": news.strip()}))
    else:
        print(news + _text(experiment, found, getattr(arguments, "history", False)))


def _asked(arguments: Namespace) -> dict[str, Any]:
    """What the verdict must allow for, as far as the flags say."""
    given = {name: getattr(arguments, name, None) for name in ("fake_clicks", "confidence")}
    return {name: float(value) for name, value in given.items() if value is not None}


def _start(arguments: Namespace) -> tuple[LiveState, str]:
    game = arguments.learner, _arms(arguments), arguments.horizon, arguments.seed
    columns = {"label": arguments.label} if arguments.label else {}
    experiment = commands.start(arguments.state, *game, columns=columns, **_asked(arguments))
    advice = f"Keep {arguments.state} private. `jaxbai live next` writes the first pulls."
    return experiment, f"Started, with no results yet. {advice}\n\n"


def _arms(arguments: Namespace) -> Any:
    if (arguments.data is None) != (arguments.label is None):
        raise InputError("Give --data and --label together: a table, and its column of names.")
    if arguments.data is None:
        names = [name.strip() for name in arguments.arms.split(",")]
        if len(names) == 1 and not names[0][:1].isdigit():
            raise InputError(f"--arms is {names[0]!r:.80}; separate the arms' names with commas.")
        return names if len(names) > 1 else typed.number(names[0], "--arms, without commas,")
    sheet = read_sheet(arguments.data, [arguments.label], arguments.encoding, where=arguments.where)
    sheet = without_totals(sheet, sheet.place(arguments.label))
    return names_in(sheet.column(arguments.label)).distinct


def _next(arguments: Namespace) -> tuple[LiveState, str]:
    count = arguments.pulls
    count = None if count is None else checks.whole("--pulls", count, 1, MAX_HORIZON)
    with commands.changed(arguments.state, arguments.learner) as experiment:
        size = commands.hand_out(experiment, count, arguments.out)
    advice = "Pull them in order. Then give their rewards, or each arm's totals, to `live report`."
    batch = f"batch {len(experiment.record.batches)}"
    return experiment, f"Wrote {size:,} pulls to {arguments.out}, as {batch}. {advice}\n\n"


def _report(arguments: Namespace) -> tuple[LiveState, str]:
    with commands.changed(arguments.state, arguments.learner) as experiment:
        names = "label", "successes", "total", "by", "where", "blank", "encoding"
        batch = (
            None if arguments.batch is None else checks.whole("--batch", arguments.batch, 1, 10**9)
        )
        identity = {"batch": batch, "running": arguments.running, "again": arguments.again}
        reading = {name: getattr(arguments, name) for name in names}
        intake = commands.take_report(experiment, arguments.file, reading, **identity)
    lines = [f"Corrected: {line}." for line in intake.corrections[:_MOST_SHOWN]]
    if (more := len(intake.corrections) - _MOST_SHOWN) > 0:
        lines.append(f"... and {more:,} more corrections.")
    if intake.taken or intake.skipped:
        skipped = f" {intake.skipped:,} will be handed out again." * bool(intake.skipped)
        lines.append(f"Took the results of {intake.taken:,} pulls.{skipped}")
    unchanged = "Nothing changed, since these results were reported before."
    return experiment, "\n".join(lines or [unchanged]) + "\n\n"


def _undo(arguments: Namespace) -> tuple[LiveState, str]:
    with commands.changed(arguments.state, arguments.learner) as experiment:
        commands.undo(experiment)
    return experiment, "The last report is undone.\n\n"


def _withdraw(arguments: Namespace) -> tuple[LiveState, str]:
    with commands.changed(arguments.state, arguments.learner) as experiment:
        commands.withdraw(experiment, arguments.arm)
    return experiment, "Withdrawn. Its outstanding pulls need no results.\n\n"


def _status(arguments: Namespace) -> tuple[LiveState, str]:
    return commands.opened(arguments.state, arguments.learner), ""


def _fields(experiment: LiveState, found: Verdict) -> dict[str, Any]:
    names = "done pulls total_pulls outstanding phase phases phase_end".split()
    table = tables.standings(experiment).drop(columns="phase_end")
    return {name: getattr(experiment, name) for name in names} | {
        "favourite": table.name[experiment.favourite()],
        "standings": json.loads(table.to_json(orient="records")),
        "verdict": verdict_fields(found),
        "history": json.loads(tables.history(experiment).to_json(orient="records")),
    }


def _text(experiment: LiveState, found: Verdict, with_history: bool) -> str:
    if experiment.done:
        lines = [f"Done, after {experiment.pulls:,} pulls."]
    else:
        most = "at most " * experiment.policy.may_stop
        lines = [
            f"{experiment.pulls:,} of {most}{experiment.total_pulls:,} pulls have results, and "
            f"{experiment.outstanding:,} are outstanding."
        ]
        if experiment.phases > 1:
            end = f"ends at {experiment.phase_end:,}"
            lines.append(f"Phase {experiment.phase} of {experiment.phases} {end}.")
    if any((each.made * each.outstanding).any() for each in experiment.record.batches):
        lines.append("A batch that is only partly in may not count in the verdict yet.")
    if experiment.withdrawn.any():
        lines.append("The pulls that a withdrawn arm would have had count as made.")
    history = tables.history(experiment)
    lines += [str(found)] * bool(experiment.pulls) + _jumps(history) + ["", _standings(experiment)]
    if with_history and len(history):
        shown = history.drop(columns="arm").assign(
            jumped=history.jumped.map({True: "yes", False: ""})
        )
        lines += ["", _table(shown)]
    return "\n".join(lines)


def _jumps(history: Any) -> list[str]:
    """Each arm's first, since an arm that stays high differs from its past in later reports too."""
    first = history[history.jumped].drop_duplicates("arm").head(_MOST_JUMPS)
    return [
        f"Warning: in report {row.report}, {typed.one_line(row.name)} went from "
        f"{row.mean_before:.3g} to {row.mean:.3g}, which is more than chance allows. Check for "
        "fraud, or for a change in who saw it."
        for row in first.itertuples()
    ]


def _standings(experiment: LiveState) -> str:
    table = tables.standings(experiment)
    shown = table.sort_values(["active", "mean"], ascending=False, kind="stable").head(_MOST_SHOWN)
    active = shown.active.map({True: "yes", False: "no"}).mask(shown.withdrawn, "withdrawn")
    text = _table(shown.drop(columns=["arm", "withdrawn", "phase_end"]).assign(active=active))
    more = len(table) - _MOST_SHOWN
    return text + f"\n... and {more:,} more; --json lists them all." * (more > 0)


def _table(table: Any) -> str:
    named = table.assign(name=typed.abridged(table.name))
    formats = {"total": "{:.10g}".format}
    return named.to_string(index=False, na_rep="", float_format="{:.4f}".format, formatters=formats)
