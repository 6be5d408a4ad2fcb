"""Options for the compilations that jaxbai starts itself. They change no JAX setting."""

from typing import Any

from jaxbai.sampling import form

# A compilation for a CPU takes hundreds of memory mappings, and Linux aborts a process at 65,530.
KEPT_COMPILATIONS = 32
_CPU_OPTIONS = {
    # The default is 256 bits, even where the processor has AVX-512.
    "xla_cpu_prefer_vector_width": 512,
    "xla_disable_hlo_passes": ",".join(
        [
            "cpu-parallel-task-assigner",  # splits loops between cores that are all busy already
            "small-while-loop-hoisting",  # in JAX 0.12, runs loops at a third of the rate
            "tree_reduction_rewriter",  # turns a reduction over a tile into four slow kernels
        ]
    ),
}


def compiler_options() -> dict[str, Any]:
    return _CPU_OPTIONS if form.on_cpu() else {}
