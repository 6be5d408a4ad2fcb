"""A live experiment as a JSON file.

Version 1 holds the learner's state. Version 2 adds the arms' names, the ledger and notes. Version 3
shuffles blocks, and says how many pulls went out in order before that. Version 4 adds the withdrawn
arms, the history of reports, and the looks of the sharper test.
"""

import json
import re
import zlib
from collections.abc import Callable
from pathlib import Path
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np

from jaxbai.bandits.amount import ONE
from jaxbai.errors import InputError
from jaxbai.inputs import checks
from jaxbai.inputs.identity import digest, structure
from jaxbai.inputs.limits import MAX_FILE_BYTES
from jaxbai.learners.base import Learner
from jaxbai.live.history import Entry, History
from jaxbai.live.ledger import Ledger, Results
from jaxbai.live.looks import Looks
from jaxbai.live.state import LiveState
from jaxbai.storage.reading import read_text
from jaxbai.storage.writing import write_atomically

FORMAT, VERSION = "jaxbai experiment", 4
_CLASS_SETTINGS = "_open", "_allocates_tiles"
_RESTORE = "Restore it from a copy."
_DAMAGE = (
    ValueError,
    KeyError,
    TypeError,
    OverflowError,
    AttributeError,
    RecursionError,
    IndexError,
)


def save(experiment: LiveState, path: Path) -> None:
    fields = {
        "format": FORMAT,
        "version": VERSION,
        "learner": _description(experiment.learner),
        "arms": experiment.arms.labels or experiment.arms.count,
        "horizon": experiment.horizon,
        "seed": int(experiment.seed),
        "pulls": experiment.pulls,
        "state": [_on_host(leaf).tolist() for leaf in jax.tree.leaves(experiment.learner_state)],
        "ledger": experiment.ledger.rows().tolist(),
        "ordered": experiment.ordered,
        "withdrawn": np.flatnonzero(experiment.withdrawn).tolist(),
        "looks": experiment.looks and experiment.looks.rows().tolist(),
        "history": experiment.history.as_json(),
        "notes": experiment.notes,
    }
    text = json.dumps(fields | {"checksum": _checksum(fields)}) + "\n"
    if len(text) > MAX_FILE_BYTES:
        raise InputError(f"The state would be over {MAX_FILE_BYTES:,} bytes, too large to load.")
    write_atomically(path, text, private=True)


def load(path: Path, learner_for: Callable[[dict[str, Any]], Learner]) -> LiveState:
    """`learner_for` gives the learner, from the file's fields."""
    text = read_text(path, MAX_FILE_BYTES)
    try:
        fields = json.loads(text)
        if fields["format"] != FORMAT or fields["version"] not in range(1, VERSION + 1):
            raise InputError(
                f"It is {fields['format']} {fields['version']}, and this jaxbai reads {FORMAT} 1 "
                f"to {VERSION}."
            )
        return _restored(fields, learner_for(fields))
    except _DAMAGE as error:
        cause = error if isinstance(error, InputError) else "It is damaged, or something else."
        raise InputError(f"{path} can't be continued. {cause}") from None


def _restored(fields: dict[str, Any], learner: Learner) -> LiveState:
    given, saved = _description(learner), fields["learner"]
    if fields["version"] == 1 and "cumulative" in given:  # PSS didn't have this option then.
        saved = {"cumulative": "False"} | saved
    if any(_compared(given.get(name, "")) != _compared(value) for name, value in saved.items()):
        raise InputError(f"It was run with {saved}; give that learner, not {given}.")
    experiment = LiveState(
        learner, fields["arms"], fields["horizon"], checks.real("seed", fields["seed"])
    )
    experiment.pulls = checks.whole("pulls", fields["pulls"], 0, experiment.total_pulls)
    blanks, layout = jax.tree.flatten(experiment.learner_state)
    leaves = [_like(*pair) for pair in zip(blanks, fields["state"], strict=True)]
    experiment.learner_state = jax.tree.unflatten(layout, leaves)
    if fields["version"] > 1:
        rows = np.array(fields["ledger"], np.int64).reshape(-1, experiment.arms.count)
        experiment.ledger, experiment.notes = Ledger.from_rows(rows), dict(fields["notes"])
    drawn = experiment.pulls + experiment.ledger.unreported
    ordered = fields["ordered"] if fields["version"] > 2 else drawn
    experiment.ordered = checks.whole("ordered", ordered, 0, drawn)
    if fields["version"] > 3:
        arms, looks = experiment.arms.count, fields["looks"]
        experiment.withdrawn[fields["withdrawn"]] = True
        experiment.history = History.from_json(arms, fields["history"])
        experiment.looks = looks and Looks.from_rows(np.array(looks, np.int64).reshape(4, arms))
    _check_rules(experiment)
    # A file of version 1 may have no checksum.
    if fields.get("checksum", _checksum(fields)) != _checksum(fields):
        raise InputError(f"It is damaged, or was edited: its checksum is wrong. {_RESTORE}")
    if fields["version"] == 1 and experiment.policy.in_batches:
        experiment.ledger.seen = _results_in_state(experiment)
    if fields["version"] < 4 and experiment.pulls:
        # How the arms stood when each was dropped wasn't kept, so the general test must serve.
        experiment.looks, experiment.history.entries = None, [Entry.of(0, experiment.ledger.seen)]
    return experiment


def _check_rules(experiment: LiveState) -> None:
    def require(rules: dict[str, Any]) -> None:
        for rule in (rule for rule, holds in rules.items() if not holds):
            raise InputError(f"Its state is damaged: it isn't true that {rule}. {_RESTORE}")

    state, ledger, arms = experiment.learner_state, experiment.ledger, range(experiment.arms.count)
    taken_in = experiment.pulls - int(ledger.held.pulls.sum())
    require(experiment.policy.state_rules(state, experiment.horizon, taken_in))
    arm = 0 if experiment.done else experiment.steps.pull(state, taken_in)
    fits = experiment.pulls + ledger.unreported <= experiment.phase_end
    require(
        {
            "its results fit the pulls handed out": fits
            and ledger.is_sound(experiment.active | experiment.withdrawn),
            "the next pull is one of the arms": int(arm) in arms,
            "the favourite is one of the arms": experiment.favourite() in arms,
        }
    )


def _results_in_state(experiment: Any) -> Results:
    """Version 1 kept no more than the learner's scores count, so results start from those."""
    state, (schedule, _, score) = experiment.learner_state, experiment.policy.parts
    units = np.asarray(state.totals.whole, np.int64) * ONE + np.asarray(state.totals.units)
    if state.pulls is not None:
        return Results(np.asarray(state.pulls, np.int64), units)
    starts = experiment.phase_starts[: int(state.phase) + 1]
    earlier = score.carried(round(sum(np.diff(starts) / schedule.sizes[: len(starts) - 1]))) or 0
    pulls = earlier + experiment.arms.tally(experiment.drawn(range(starts[-1], experiment.pulls)))
    # The earlier pulls are those that an active arm could expect, which luck may have exceeded.
    return Results(
        np.maximum(pulls, -(-units // ONE)) * experiment.active, units * experiment.active
    )


def _checksum(fields: dict[str, Any]) -> int:
    content = {name: value for name, value in fields.items() if name != "checksum"}
    return zlib.crc32(json.dumps(content, sort_keys=True).encode())


def _description(learner: Learner) -> dict[str, str]:
    """Saved experiments hold this text, so it must not follow changes to any library's reprs."""
    names = (name for name in learner.__dataclass_fields__ if name not in _CLASS_SETTINGS)
    fields = {name: _as_text(getattr(learner, name)) for name in names if hasattr(learner, name)}
    has_modules = any(isinstance(value, eqx.Module) for value in vars(learner).values())
    inner = {"its numbers": digest(learner)} if has_modules else {}
    return {"class": type(learner).__name__} | fields | inner


def _as_text(value: Any) -> str:
    if isinstance(value, eqx.Module):
        return structure(value)
    listed = value.tolist() if eqx.is_array(value) else value
    return getattr(value, "__qualname__", None) or str(listed)


def _compared(text: str) -> str:
    """Earlier versions broke long lines, and wrote a PSS inside a learner without one option."""
    return re.sub(r"(?<=[(,])\s+|\s+(?=\))", "", text).replace(",cumulative=False", "")


def _is_key(leaf: Any) -> bool:
    return jnp.issubdtype(leaf.dtype, jax.dtypes.prng_key)


def _on_host(leaf: Any) -> np.ndarray:
    return np.asarray(jax.random.key_data(leaf) if _is_key(leaf) else leaf)


def _like(blank: Any, saved: Any) -> Any:
    values = np.array(saved, _on_host(blank).dtype).reshape(_on_host(blank).shape)
    if not np.array_equal(values, np.array(saved).reshape(values.shape), equal_nan=True):
        raise InputError(f"Its state is damaged: it holds a number of the wrong kind. {_RESTORE}")
    leaf = jnp.asarray(values)
    return (
        jax.random.wrap_key_data(leaf, impl=jax.random.key_impl(blank)) if _is_key(blank) else leaf
    )
