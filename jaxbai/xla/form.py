"""The two forms of the engines, which play the same games by the same rules.

A CPU is best at short loops that stop as soon as they can. An accelerator waits for the host at
every branch, and at every turn of a loop whose length it doesn't know, so its form has neither.
"""

import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, TypeVar

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Bool, Int

from jaxbai.xla import form

Carry = TypeVar("Carry")
Result = TypeVar("Result")

ROWS_A_PASS = 8  # how many rows a CPU counts at once
MOST_ABREAST = 32  # An accelerator takes up to so many rows at once, which fit in a mask.
_NARROWER = 4  # a stage's phases have more than one in this many of its rows
_WORTH_A_STAGE = 1 / 8  # the share of all rows that a further stage must save


def on_cpu() -> bool:
    """Which form is being traced."""
    return platform() == "cpu"


def repeat(
    start: Any, stop: Any, most: int, body: Callable[[Int[Array, ""], Carry], Carry], carry: Carry
) -> Carry:
    """Turns `start` to `stop` of `body`. An accelerator takes all turns from 0 to `most`.

    So on the other turns `body` must change nothing that is used.
    """
    if on_cpu() and most > 1:
        return lax.fori_loop(jnp.int32(start), jnp.int32(stop), body, carry)
    turns = jnp.arange(most, dtype=jnp.int32)
    return lax.scan(lambda carry, turn: (body(turn, carry), None), carry, turns)[0]


def repeat_while(
    unfinished: Callable[[Carry], Bool[Array, ""]],
    most: int,
    body: Callable[[Int[Array, ""], Carry], Carry],
    carry: Carry,
) -> Carry:
    """From one to `most` turns of `body`. It is for a CPU's form alone."""

    def turn(state: tuple[Array, Carry, Array]) -> tuple[Array, Carry, Array]:
        carry = body(state[0], state[1])
        return state[0] + 1, carry, (state[0] + 1 < most) & unfinished(carry)

    return lax.while_loop(lambda state: state[2], turn, (jnp.int32(0), carry, jnp.bool_(True)))[1]


def if_needed(needed: Bool[Array, ""], change: Callable[[Carry], Carry], carry: Carry) -> Carry:
    """`change(carry)`, which a CPU skips when it would change nothing."""
    return lax.cond(needed, change, lambda carry: carry, carry) if on_cpu() else change(carry)


def shortcut(applies: Bool[Array, ""], quick: Callable[[], Any], general: Callable[[], Any]) -> Any:
    """`general()`, or on a CPU `quick()` where that gives the same."""
    return lax.cond(applies, quick, general) if on_cpu() else general()


def fenced(compute: Callable[..., Result], *arguments: Any) -> Result:
    """`compute(*arguments)`, which a CPU works out once and stores. No result depends on this.

    XLA would otherwise fuse it into each of its uses, repeat it there, and often not vectorise it.
    `optimization_barrier` doesn't prevent that, but a branch does. Here the barrier only hides
    that the branch is always taken.
    """
    if not on_cpu():
        return compute(*arguments)
    traced = jax.jit(lambda: compute(*arguments))  # traced once, for its shapes and for the branch
    shapes, always = traced.eval_shape(), lax.optimization_barrier(0) >= 0
    return lax.cond(always, traced, lambda: jax.tree.map(jnp.zeros_like, shapes))


def rows_abreast(rows: int) -> int:
    """How many of an array's rows one turn of a loop takes. It divides `rows`."""
    return math.gcd(rows, _abreast(rows))


def rows_a_pass(rows: int) -> int:
    """How many rows one turn of a selection takes. It divides `rows`, and they fit in a mask."""
    most = ROWS_A_PASS if on_cpu() else MOST_ABREAST
    return rows if rows <= most else math.gcd(rows, most)


def _abreast(rows: int) -> int:
    if on_cpu() or rows <= MOST_ABREAST:
        return 1
    return min(MOST_ABREAST, 1 << rows.bit_length() // 2)


class Stage(NamedTuple):
    """Consecutive phases that are compiled once, on arrays with this many rows."""

    phases: range
    rows: int


def stages(sizes: Sequence[int], just_one: bool = False) -> list[Stage]:
    """From each phase's active arms. A CPU skips the rows that aren't live, so it needs one stage.

    An accelerator pays for every row, and so narrows its arrays a few times as the game shrinks.
    """
    starts, worth = [0], _WORTH_A_STAGE * sum(sizes)
    for phase, size in enumerate(() if on_cpu() or just_one else sizes):
        width = sizes[starts[-1]]
        if _NARROWER * size <= width and (width - size) * (len(sizes) - phase) >= worth:
            starts.append(phase)
    stops = [*starts[1:], len(sizes)]
    return [Stage(range(a, b), _rounded_up(sizes[a])) for a, b in zip(starts, stops, strict=True)]


def _rounded_up(rows: int) -> int:
    unit = ROWS_A_PASS if on_cpu() and rows > ROWS_A_PASS else _abreast(rows)
    return max(2, -(-rows // unit) * unit)  # An attack has a victim and a rival.


def local_devices() -> tuple[Any, ...]:
    """The default device if the user set one, and otherwise all of this process's."""
    chosen = jax.default_device.value
    if isinstance(chosen, str):
        return tuple(jax.local_devices(backend=chosen))
    return tuple(jax.local_devices()) if chosen is None else (chosen,)


def platform() -> str:
    return (
        jax.default_backend() if jax.default_device.value is None else local_devices()[0].platform
    )


def on_this_device(work: Callable[..., Result]) -> Callable[..., Result]:
    """`work` for another thread, which wouldn't see this thread's default device."""
    chosen = jax.default_device.value

    def placed(*arguments: Any) -> Result:
        with jax.default_device(chosen):
            return work(*arguments)

    return placed


# A compilation for a CPU takes hundreds of memory mappings, and Linux aborts a process at 65,530.
KEPT_COMPILATIONS = 32
_SLOWING_PASSES = (
    "cpu-parallel-task-assigner",  # splits loops between cores that are all busy already
    "tree_reduction_rewriter",  # turns a reduction over a tile into four slow kernels
)
# These move work out of loops, and take a tenth of a compilation.
_OUT_OF_LOOPS = "while-loop-invariant-code-motion", "while-loop-constant-sinking"
_TO_LIBRARY = "dot-library-rewriter"  # hands sums to a library, which repays only long ones
# It makes a whole loop one kernel. That spares a brief step the start of each of its own, but takes
# longer to compile, and runs some other loops at a third of their rate.
_TO_ONE_KERNEL = "small-while-loop-hoisting"


def compiler_options(
    short_sums: bool = False, whole_loops: bool = False, tight_loops: bool = False
) -> dict[str, Any]:
    """`tight_loops` says that the code's loops repeat no work which could be done before them."""
    if not form.on_cpu():
        return {}
    unwanted = [*_SLOWING_PASSES, *_OUT_OF_LOOPS * tight_loops]
    unwanted += [_TO_LIBRARY] * short_sums + [_TO_ONE_KERNEL] * (not whole_loops)
    return {
        "xla_backend_optimization_level": 1,  # It vectorises as well as 2, and compiles sooner.
        # The default is 256 bits, even where the processor has AVX-512.
        "xla_cpu_prefer_vector_width": 512,
        "xla_disable_hlo_passes": ",".join(unwanted),
    }
