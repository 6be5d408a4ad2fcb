"""Reads from a traced program how its results depend on some of its inputs.

A score-function gradient is right only if those inputs act through the chances of random draws
alone, and the chances have no jumps. Automatic differentiation can't tell, since it gives a jump
the slope 0.
"""

import os
from collections.abc import Sequence
from itertools import takewhile
from typing import Any

import jax
import jax.numpy as jnp
from jax.extend.core import Literal

from jaxbai.inputs.gradients import ACCOUNTED

NOT_AT_ALL, SMOOTHLY, BY_JUMPS = range(3)
_JUMPS = {"floor", "ceil", "round", "sign", "rem", "stop_gradient"}
# These compare numbers inside, but their results have no jumps.
_CONTINUOUS = {*dir(jax.nn), "_softmax_deprecated", "_softmax", "logaddexp", "norm", "_interp"}
_CONTINUOUS = _CONTINUOUS - {"one_hot", "hardmax"} | {"median", "quantile"}
# JAX 0.10 traces these inline, so only a step's traceback shows that it is a part of one.
_INLINED, _JAX_FOLDER = {"softmax", "logsumexp", "ndtr"}, os.path.dirname(jax.__file__) + os.sep


def dependence(program: Any, inputs: Sequence[int]) -> list[int]:
    """How each result depends, given how each input does. What is `accounted_for` doesn't."""
    program = getattr(program, "jaxpr", program)
    known = dict(zip(program.invars[len(program.invars) - len(inputs) :], inputs, strict=True))

    def of(name: Any) -> int:
        return NOT_AT_ALL if isinstance(name, Literal) else known.get(name, NOT_AT_ALL)

    for step in program.eqns:
        if any(given := [of(name) for name in step.invars]):
            known.update(zip(step.outvars, _of_step(step, given), strict=True))
    return [of(name) for name in program.outvars]


def _of_step(step: Any, given: list[int]) -> list[int]:
    kind, options, count = step.primitive.name, step.params, len(step.outvars)
    if kind == "name" and options["name"] == ACCOUNTED:
        return [NOT_AT_ALL] * count
    if kind == "cond":
        branches = (dependence(each, given[1:]) for each in options["branches"])
        return [max(given[0], *levels) for levels in zip(*branches, strict=True)]
    if kind == "while":
        test, body = options["cond_jaxpr"], options["body_jaxpr"]
        ends = _settled(body, given[-len(body.in_avals) :], len(body.in_avals) - count, count)
        [stops] = dependence(test, given[: len(test.in_avals) - count] + ends)
        return [max(stops, level) for level in ends]
    if kind == "scan":
        body = options["jaxpr"]
        carried = _unstacked(step.outvars, body.out_avals)
        return _settled(body, given, _unstacked(step.invars, body.in_avals) - carried, carried)
    inner = options.get("jaxpr")
    if inner is not None and options.get("name") not in _CONTINUOUS:
        return dependence(inner, given)
    is_float = (jnp.issubdtype(name.aval.dtype, jnp.floating) for name in step.outvars)
    is_smooth = ((each and kind not in _JUMPS) or _is_inlined(step) for each in is_float)
    return [max(given) if each else BY_JUMPS for each in is_smooth]


def _is_inlined(step: Any) -> bool:
    """Whether one of JAX's continuous functions made this step itself."""
    frames = getattr(step.source_info.traceback, "frames", ())
    own = takewhile(lambda frame: frame.file_name.startswith(_JAX_FOLDER), frames)
    return any(frame.function_name in _INLINED for frame in own)


def _unstacked(outer: Sequence[Any], inner: Sequence[Any]) -> int:
    """How many of a scan's arrays its body sees whole."""
    return sum(name.aval.ndim == shape.ndim for name, shape in zip(outer, inner, strict=True))


def _settled(body: Any, given: list[int], first: int, carried: int) -> list[int]:
    """The results of a loop's body, once what it carries from input `first` on stops changing."""
    while True:
        results, before = dependence(body, given), given[first : first + carried]
        after = [*map(max, before, results)]
        if after == before:
            return after + results[carried:]
        given = given[:first] + after + given[first + carried :]
