"""Options for the compilations that jaxbai starts itself. They change no JAX setting."""

from typing import Any

from jaxbai.sampling import form

# A compilation for a CPU takes hundreds of memory mappings, and Linux aborts a process at 65,530.
KEPT_COMPILATIONS = 32
_SLOWING_PASSES = (
    "cpu-parallel-task-assigner",  # splits loops between cores that are all busy already
    "small-while-loop-hoisting",  # in JAX 0.12, runs loops at a third of the rate
    "tree_reduction_rewriter",  # turns a reduction over a tile into four slow kernels
)
_TO_LIBRARY = "dot-library-rewriter"  # hands sums to a library, which repays only long ones


def compiler_options(short_sums: bool = False) -> dict[str, Any]:
    if not form.on_cpu():
        return {}
    return {
        # The default is 256 bits, even where the processor has AVX-512.
        "xla_cpu_prefer_vector_width": 512,
        "xla_disable_hlo_passes": ",".join(_SLOWING_PASSES + (_TO_LIBRARY,) * short_sums),
    }
