"""`jaxbai live`."""

import json
from argparse import Namespace
from typing import Any

from jaxbai.data.sheet import read_sheet
from jaxbai.data.summaries import without_totals
from jaxbai.errors import InputError
from jaxbai.inputs import checks, typed
from jaxbai.inputs.limits import MAX_HORIZON
from jaxbai.live import commands
from jaxbai.live.state import LiveState

_MOST_SHOWN = 20


def main(arguments: Namespace) -> None:
    step = {"start": _start, "next": _next, "report": _report, "status": _status}[arguments.step]
    experiment, news = step(arguments)
    print(json.dumps(_fields(experiment)) if arguments.json else news + _text(experiment))


def _start(arguments: Namespace) -> tuple[LiveState, str]:
    game = arguments.learner, _arms(arguments), arguments.horizon, arguments.seed
    return commands.start(arguments.state, *game), f"Started. Keep {arguments.state} private.\n\n"


def _arms(arguments: Namespace) -> Any:
    if (arguments.data is None) != (arguments.label is None):
        raise InputError("Give --data and --label together: a table, and its column of names.")
    if arguments.data is None:
        names = [name.strip() for name in arguments.arms.split(",")]
        if len(names) == 1 and not names[0][:1].isdigit():
            raise InputError(f"--arms is {names[0]!r:.80}; separate the arms' names with commas.")
        return names if len(names) > 1 else typed.number(names[0], "--arms, without commas,")
    sheet = read_sheet(arguments.data, [arguments.label], arguments.encoding)
    names = without_totals(sheet, sheet.place(arguments.label)).column(arguments.label).cells
    return list(dict.fromkeys(names))


def _next(arguments: Namespace) -> tuple[LiveState, str]:
    count = arguments.pulls
    count = None if count is None else checks.whole("--pulls", count, 1, MAX_HORIZON)
    with commands.changed(arguments.state, arguments.learner) as experiment:
        size = commands.hand_out(experiment, count, arguments.out)
    advice = "Pull them in order, fill in the rewards, and report the file."
    return experiment, f"Wrote {size:,} pulls to {arguments.out}. {advice}\n\n"


def _report(arguments: Namespace) -> tuple[LiveState, str]:
    with commands.changed(arguments.state, arguments.learner) as experiment:
        options = arguments.encoding, arguments.again, arguments.running
        report = commands.take_report(experiment, arguments.file, *options)
    skipped = f" {report.skipped.sum():,} will be handed out again." if report.skipped.any() else ""
    return experiment, f"Took the results of {report.pulls.sum():,.0f} pulls.{skipped}\n\n"


def _status(arguments: Namespace) -> tuple[LiveState, str]:
    return commands.opened(arguments.state, arguments.learner), ""


def _fields(experiment: LiveState) -> dict[str, Any]:
    names = "done pulls total_pulls outstanding phase phases phase_end".split()
    table = experiment.standings().drop(columns="phase_end")
    return {name: getattr(experiment, name) for name in names} | {
        "favourite": table.name[experiment.favourite()],
        "standings": json.loads(table.to_json(orient="records")),
    }


def _text(experiment: LiveState) -> str:
    table = experiment.standings()
    favourite = typed.one_line(table.name[experiment.favourite()])
    if experiment.done:
        lines = [f"Done, after {experiment.pulls:,} pulls. The winner is {favourite}."]
        if (ties := (table["mean"] == table["mean"][experiment.favourite()]).sum()) > 1:
            lines.append(f"It is one of {ties:,} arms with the same mean.")
    else:
        lines = [
            f"{experiment.pulls:,} of {experiment.total_pulls:,} pulls have results, and "
            f"{experiment.outstanding:,} are outstanding.",
            f"Phase {experiment.phase} of {experiment.phases} ends at {experiment.phase_end:,}."
            + f" The favourite so far is {favourite}." * bool(experiment.pulls),
        ]
    shown = table.sort_values(["active", "mean"], ascending=False, kind="stable").head(_MOST_SHOWN)
    shown = shown.drop(columns=["arm", "phase_end"]).assign(
        name=shown.name.map(lambda name: typed.one_line(name)[:40]),
        active=shown.active.map({True: "yes", False: "no"}),
    )
    formats = {"total": "{:.10g}".format}
    lines += [
        "",
        shown.to_string(index=False, na_rep="", float_format="{:.4f}".format, formatters=formats),
    ]
    if len(table) > _MOST_SHOWN:
        lines.append(f"... and {len(table) - _MOST_SHOWN:,} more; --json lists them all.")
    return "\n".join(lines)
