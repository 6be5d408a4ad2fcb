"""`jaxbai attack`."""

import json
from argparse import Namespace
from pathlib import Path
from typing import Any

from jaxbai.cli.game import (
    bandit_from,
    check_attack_path,
    estimate_fields,
    interval,
    model_note,
    rules_from,
    saved_fields,
)
from jaxbai.names import learner_named
from jaxbai.sampling.bits import seed_key
from jaxbai.search.driver import FoundAttack, search_attack
from jaxbai.search.files import save_attack
from jaxbai.storage import check_replaceable

_MEANING = "This is an attack found, so an upper bound on the learner's worst-case success."


def main(arguments: Namespace) -> None:
    bandit, learner = bandit_from(arguments), learner_named(arguments.learner)
    if arguments.out:
        _check_outputs(arguments.out)
    options = {
        name: getattr(arguments, name) for name in "budget objective target adaptive trials".split()
    }
    found = search_attack(
        seed_key(arguments.seed), bandit, learner, **options, **rules_from(arguments)
    )
    fields = _fields(found)
    # The result is printed first, so that a full disk doesn't lose it.
    text = json.dumps(fields) if arguments.json else _text(found) + model_note(found.estimate)
    print(text, flush=True)
    if arguments.out:
        picture = arguments.out.with_suffix(".png")
        notes = {
            "learner": arguments.learner,
            "horizon": arguments.horizon,
            "budget": float(arguments.budget),
            "picture": picture.name,
        }
        save_attack(arguments.out, found.adversary, bandit, learner, notes=notes | fields)
        _draw(found, picture)
        if not arguments.json:
            print(f"\nSaved {arguments.out}, with a picture in {picture}.")


def _check_outputs(out: Path) -> None:
    from jaxbai.plots.style import is_marked  # matplotlib is slow to load

    check_attack_path(out)
    notes = saved_fields(out.read_bytes()).get("notes") if out.exists() else None
    # Release 0.1 didn't mark its picture, but its notes show that it drew one.
    unmarked = isinstance(notes, dict) and "description" in notes and "picture" not in notes
    check_replaceable(
        out.with_suffix(".png"),
        lambda data: is_marked(data) or (unmarked and b"Matplotlib" in data),
    )


def _draw(found: FoundAttack, path: Path) -> None:
    from jaxbai.plots.attack import attack_figure
    from jaxbai.plots.style import save_marked

    save_marked(attack_figure(found), path, dpi=150)


def _fields(found: FoundAttack) -> dict[str, Any]:
    return estimate_fields(found.estimate) | {
        "objective": found.objective,
        "value": found.value,
        "coupling": estimate_fields(found.coupling),
        "no_attack": estimate_fields(found.no_attack),
        "meaning": _MEANING,
        "description": found.describe(),
    }


def _text(found: FoundAttack) -> str:
    lines = [f"{'attack':<16}{'success':<36}mean gap"]
    for name, each in (
        ("found", found.estimate),
        ("the paper's", found.coupling),
        ("none", found.no_attack),
    ):
        lines.append(
            f"{name:<16}{interval(each.success, each.low, each.high):<35} {each.mean_gap:.4g}"
        )
    if found.objective == "target":
        rate = (float(column[found.adversary.target]) for column in found.estimate.arm_rates)
        lines.append(f"{'target wins':<16}{interval(*rate)}")
    lines.append(
        f"\nFrom {found.estimate.trials:,} fresh trials on the {found.estimate.engine} engine."
    )
    return "\n".join([*lines, _MEANING, "", found.describe()])
