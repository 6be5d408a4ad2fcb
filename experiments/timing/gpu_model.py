"""What XLA makes of a function for one H100, on a machine with no GPU.

XLA's real GPU compiler runs against a description of the card. The result is read for its kernel
launches, memory traffic and arithmetic, which give a ceiling on the rate. It is a model, not a
measurement: it ignores the cache, occupancy, register spills and scattered access.

It needs jax-cuda12-pjrt and jax-cuda12-plugin at jaxlib's version, and nvidia-cuda-nvcc-cu12.
"""

import math
import re
import time
from dataclasses import dataclass
from types import SimpleNamespace
from unittest import mock

import jax
from jax.experimental import topologies

BYTES_A_SECOND, OPERATIONS_A_SECOND, LAUNCH_SECONDS, WAIT_SECONDS = 3.35e12, 16.7e12, 3e-6, 2e-5
CARD = """
platform_name: "CUDA"  device_description_str: "NVIDIA H100 80GB HBM3"
dnn_version_info { major: 9 minor: 10 }
gpu_device_info {
  cuda_compute_capability { major: 9 feature_extension: ACCELERATED_FEATURES }
  core_count: 132  fpus_per_core: 128  clock_rate_ghz: 1.98
  device_memory_size: 84978434048  memory_bandwidth: 3352320000000  l2_cache_size: 52428800
  threads_per_warp: 32  threads_per_block_limit: 1024  threads_per_core_limit: 2048
  shared_memory_per_block: 49152  shared_memory_per_block_optin: 232448
  shared_memory_per_core: 233472  registers_per_core_limit: 65536  registers_per_block_limit: 65536
  block_dim_limit_x: 2147483647  block_dim_limit_y: 65535  block_dim_limit_z: 65535
}
"""
_WIDTH = {
    "pred": 1,
    "s8": 1,
    "u8": 1,
    "s16": 2,
    "u16": 2,
    "f16": 2,
    "bf16": 2,
    "s64": 8,
    "u64": 8,
    "f64": 8,
}
_KERNELS = {"fusion", "copy", "sort", "custom-call"}
_FREE = {
    "parameter",
    "constant",
    "broadcast",
    "bitcast",
    "bitcast-convert",
    "reshape",
    "transpose",
    "slice",
    "dynamic-slice",
    "dynamic-update-slice",
    "concatenate",
    "tuple",
    "get-tuple-element",
    "iota",
    "scatter",
}


@dataclass
class Cost:
    launches: int = 0
    bytes: int = 0
    operations: int = 0
    seconds: float = 0.0
    # The host decides each turn of a loop whose length XLA doesn't know. Such a loop counts once.
    open_loops: int = 0
    branches: int = 0
    scratch_bytes: int = 0
    compile_seconds: float = 0.0


def cost_on_h100(function, *arguments) -> Cost:
    """While it is traced, `function` sees a GPU as JAX's default back end."""
    device = topologies.get_topology_desc(
        platform="cuda", target_config=CARD, topology="1x1x1"
    ).devices[0]
    place = jax.sharding.SingleDeviceSharding(device)
    shapes = jax.tree.map(
        lambda x: jax.ShapeDtypeStruct(x.shape, x.dtype, sharding=place),
        jax.eval_shape(lambda: arguments),
    )
    card = SimpleNamespace(platform="gpu", memory_stats=lambda: {"bytes_limit": 63 * 10**9})
    start = time.process_time()
    with mock.patch.multiple(jax, default_backend=lambda: "gpu", local_devices=lambda: [card]):
        traced = jax.jit(function).trace(*shapes)
    compiled = traced.lower().compile()
    cost = Cost(
        compile_seconds=time.process_time() - start,
        scratch_bytes=compiled.memory_analysis().temp_size_in_bytes,
    )
    _add(cost, _parse(compiled.as_text()), "ENTRY", 1)
    return cost


def _parse(text):
    bodies, body = {}, {}
    for line in text.splitlines():
        if head := re.match(r"(ENTRY)? ?%([\w.\-]+) \(.*\{$", line):
            body = bodies[head[1] or head[2]] = {}
        elif found := re.match(r"\s+(?:ROOT )?%([\w.\-]+) = (\(.*?\)|\S+) ([\w\-]+)\((.*)", line):
            arrays = [
                (math.prod(map(int, filter(None, shape.split(",")))), _WIDTH.get(kind, 4))
                for kind, shape in re.findall(r"(\w+)\[([\d,]*)\]", found[2])
            ]
            body[found[1]] = SimpleNamespace(
                elements=sum(n for n, _ in arrays),
                bytes=sum(n * width for n, width in arrays),
                op=found[3],
                inputs=re.findall(r"%([\w.\-]+)", found[4].split(")")[0]),
                rest=found[4],
            )
    return bodies


def _add(cost, bodies, name, times):
    for step in bodies[name].values():
        called = re.findall(r"%([\w.\-]+)", step.rest.split(")", 1)[1])
        if step.op in _KERNELS:
            moved, operations = (
                _fused(bodies[called[0]], step)
                if step.op == "fusion"
                else _whole(bodies[name], step)
            )
            cost.launches += times
            cost.bytes += times * moved
            cost.operations += times * operations
            cost.seconds += times * max(
                moved / BYTES_A_SECOND, operations / OPERATIONS_A_SECOND, LAUNCH_SECONDS
            )
        elif step.op in ("while", "call"):
            trips = re.search(r'known_trip_count":\{"n":"(\d+)', step.rest)
            cost.open_loops += step.op == "while" and not trips
            for inner in filter(bodies.__contains__, called):
                _add(cost, bodies, inner, times * (int(trips[1]) if trips else 1))
        elif step.op == "conditional":  # a wait for the host, then the slowest branch
            branches = {inner: Cost() for inner in filter(bodies.__contains__, called)}
            for inner, alone in branches.items():
                _add(alone, bodies, inner, 1)
            cost.seconds += times * WAIT_SECONDS
            cost.branches += 1
            _add(
                cost,
                bodies,
                max(branches, key=lambda b: (branches[b].open_loops, branches[b].seconds)),
                times,
            )


def _whole(body, step):
    moved = step.bytes + sum(body[name].bytes for name in step.inputs)
    return moved, step.elements * (100 if step.op == "sort" else 0)


def _fused(body, step):
    """A buffer that is only sliced, or updated in place, counts for the part that is touched."""

    def uses(name):
        for own, user in body.items():
            if name in user.inputs:
                yield from (
                    uses(own)
                    if user.op == "bitcast"
                    else [(user.op if user.inputs[0] == name else "whole", user)]
                )

    read, written = 0, step.bytes
    for name, source in body.items():
        users = list(uses(name)) if source.op == "parameter" else []
        slices = [
            user.bytes for kind, user in users if kind in ("slice", "dynamic-slice", "gather")
        ]
        updates = [
            body[user.inputs[1 + (kind == "scatter")]].bytes
            for kind, user in users
            if kind in ("dynamic-update-slice", "scatter")
        ]
        if len(slices) + len(updates) < len(users):
            read += source.bytes
        else:
            read += min(source.bytes, sum(slices))
            written += sum(updates) - source.bytes * bool(updates)

    def work(part):
        if part.op == "sort":
            return 100 * part.elements
        return (
            body[part.inputs[0]].elements
            if part.op in ("reduce", "reduce-window")
            else part.elements
        )

    return read + max(written, 0), sum(work(part) for part in body.values() if part.op not in _FREE)
