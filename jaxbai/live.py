"""A learner that drives a real experiment."""

import json
import os
import secrets
import zlib
from functools import partial
from pathlib import Path
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np

from jaxbai import checks
from jaxbai.errors import InputError
from jaxbai.learners.base import Learner
from jaxbai.learners.fit import check_fit, phase_lengths
from jaxbai.limits import MAX_ARMS, MAX_FILE_BYTES, MAX_HORIZON
from jaxbai.sampling.bits import Stream, Use, seed_key
from jaxbai.storage import read_text, write_atomically

FORMAT, VERSION = "jaxbai experiment", 1
_RESTORE = "Restore it from a copy."


class Experiment:
    """Call `select`, observe a reward, call `update`, and repeat until `done`.

    Without a `seed` a secret one is drawn: an adversary who knows it can foresee every pull.
    """

    def __init__(self, learner: Learner, arms: int, horizon: int, seed: int | None = None) -> None:
        checks.refuse_tracing("An experiment", learner, "the learner's own methods")
        if not isinstance(learner, Learner):
            raise InputError(f"learner is {learner!r:.80}; give one such as jaxbai.PSS().")
        self.learner, self.arms = learner, checks.whole("arms", arms, 1, MAX_ARMS)
        check_fit(learner, self.arms, horizon)
        self.horizon = checks.whole("horizon", horizon, 1, MAX_HORIZON)
        self._played = learner.for_arms(self.arms)
        self._seed = secrets.randbits(64) if seed is None else seed
        self._stream = Stream.of(seed_key(self._seed))
        self._state, total = _start(self._played, self._stream, self.arms, self.horizon)
        self.pulls, self.total_pulls = 0, int(total)

    @property
    def done(self) -> bool:
        """Phases may leave a few steps of the horizon unused."""
        return self.pulls >= self.total_pulls

    def select(self) -> int:
        """The arm to pull now. It stays the same until `update`."""
        if self.done:
            raise InputError(f"All {self.total_pulls:,} pulls are made; call recommend.")
        arm = int(_pull(self._played, self._state, self._stream, self.pulls))
        if arm < 0:
            raise InputError("The learner's probabilities are invalid; run jaxbai.check_learner.")
        return arm

    def update(self, arm: int, reward: float) -> None:
        """Report the reward, from 0 to 1, of the arm that `select` gave."""
        if checks.real("arm", arm) != (selected := self.select()):
            raise InputError(f"arm is {arm}, but select gave {selected}; report that arm's reward.")
        number = float(reward) if isinstance(reward, bool | np.bool_) else reward
        checked = np.float32(checks.between("reward", number, 0, 1))
        self._state = _update(
            self._played, self._state, self._stream, self.pulls, selected, checked
        )
        self.pulls += 1

    def recommend(self) -> int:
        """The arm to name. Before `done` it is only the current favourite."""
        return int(self.learner.recommend(self._state, self._stream.at(Use.END).key()))

    def save(self, path: str | os.PathLike) -> None:
        """Write the state as JSON, atomically. The file holds the seed, so keep it private."""
        fields = {"format": FORMAT, "version": VERSION, "learner": _description(self.learner)}
        fields |= {
            "arms": self.arms,
            "horizon": self.horizon,
            "seed": int(self._seed),
            "pulls": self.pulls,
        }
        fields["state"] = [_plain(leaf).tolist() for leaf in jax.tree.leaves(self._state)]
        fields["checksum"] = _checksum(fields)
        write_atomically(Path(path), json.dumps(fields) + "\n")

    @classmethod
    def load(cls, path: str | os.PathLike, learner: Learner) -> "Experiment":
        """Continue a saved experiment. You give the learner, so a file never runs code."""
        text = read_text(Path(path), MAX_FILE_BYTES)
        try:
            return cls._restored(json.loads(text), learner)
        except (
            ValueError,
            KeyError,
            TypeError,
            OverflowError,
            AttributeError,
            RecursionError,
        ) as error:
            cause = error if isinstance(error, InputError) else "It is damaged, or something else."
            raise InputError(f"{path} can't be continued. {cause}") from None

    @classmethod
    def _restored(cls, fields: dict[str, Any], learner: Learner) -> "Experiment":
        if (fields["format"], fields["version"]) != (FORMAT, VERSION):
            raise InputError(
                f"It is {fields['format']} {fields['version']}, not {FORMAT} {VERSION}."
            )
        given, saved = _description(learner), fields["learner"]
        if "cumulative" in given:  # In release 0.1, PSS didn't have this option.
            saved = {"cumulative": "False"} | saved
        if any(given.get(name) != value for name, value in saved.items()):
            raise InputError(f"It was run with {saved}; give that learner, not {given}.")
        experiment = cls(
            learner, fields["arms"], fields["horizon"], checks.real("seed", fields["seed"])
        )
        experiment.pulls = checks.whole("pulls", fields["pulls"], 0, experiment.total_pulls)
        blanks, structure = jax.tree.flatten(experiment._state)
        leaves = [_like(*pair) for pair in zip(blanks, fields["state"], strict=True)]
        experiment._state = jax.tree.unflatten(structure, leaves)
        rules = learner.state_rules(experiment._state, experiment.horizon, experiment.pulls)
        for rule, holds in (rules | experiment._rules_of_any_learner()).items():
            if not holds:
                raise InputError(f"Its state is damaged: it isn't true that {rule}. {_RESTORE}")
        # Files from release 0.1 have no checksum.
        if fields.get("checksum", _checksum(fields)) != _checksum(fields):
            raise InputError(f"It is damaged, or was edited: its checksum is wrong. {_RESTORE}")
        return experiment

    def _rules_of_any_learner(self) -> dict[str, bool]:
        arm = 0 if self.done else _pull(self._played, self._state, self._stream, self.pulls)
        return {
            "the next pull is one of the arms": 0 <= arm < self.arms,
            "the favourite is one of the arms": 0 <= self.recommend() < self.arms,
        }


def _checksum(fields: dict[str, Any]) -> int:
    content = {name: value for name, value in fields.items() if name != "checksum"}
    return zlib.crc32(json.dumps(content, sort_keys=True).encode())


@partial(jax.jit, static_argnums=2)
def _start(learner: Learner, stream: Stream, arms: int, horizon: Any) -> tuple[Any, Any]:
    total = phase_lengths(learner, arms, horizon).sum()
    return learner.init(stream.at(Use.START).key(), arms, horizon), total


@jax.jit
def _pull(learner: Learner, state: Any, stream: Stream, step: Any) -> Any:
    return learner.pull(state, stream.word(Use.PULL, step))


@jax.jit
def _update(learner: Learner, state: Any, stream: Stream, step: Any, arm: Any, reward: Any) -> Any:
    return learner.update(state, stream.at(Use.LEARNER, step).key(), arm, reward)


def _description(learner: Learner) -> dict[str, str]:
    fields = {name: getattr(learner, name) for name in learner.__dataclass_fields__}  # type: ignore[attr-defined]
    shown = {
        n: getattr(v, "__qualname__", None) or str(v.tolist() if eqx.is_array(v) else v)
        for n, v in fields.items()
    }
    return {"class": type(learner).__name__, **shown}


def _is_key(leaf: Any) -> bool:
    return jnp.issubdtype(leaf.dtype, jax.dtypes.prng_key)


def _plain(leaf: Any) -> np.ndarray:
    return np.asarray(jax.random.key_data(leaf) if _is_key(leaf) else leaf)


def _like(blank: Any, saved: Any) -> Any:
    values = np.array(saved, _plain(blank).dtype).reshape(_plain(blank).shape)
    if not np.array_equal(values, np.array(saved).reshape(values.shape), equal_nan=True):
        raise InputError(f"Its state is damaged: it holds a number of the wrong kind. {_RESTORE}")
    leaf = jnp.asarray(values)
    return (
        jax.random.wrap_key_data(leaf, impl=jax.random.key_impl(blank)) if _is_key(blank) else leaf
    )
