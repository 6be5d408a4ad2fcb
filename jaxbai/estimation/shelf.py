"""Compiled kernels on disk, found by a game's shape, so that a later run needn't even trace them.

JAX's own cache is found by the traced program, and tracing takes longer than most runs.
"""

import hashlib
import os
import pickle
import platform
import uuid
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

import jax
import jaxlib
from jax.experimental.serialize_executable import deserialize_and_load, serialize

from jaxbai.storage.writing import write_atomically

# The command line sets this. A program that imports jaxbai may have changed what a shape traces to.
FOLDER_VARIABLE = "JAXBAI_KERNEL_DIR"
USUAL_NAME = "on_device"


def shelved(name: str, devices: tuple[Any, ...], compile_as: Callable[[str], Any]) -> Any:
    """A kernel, from the shelf if it is there. `name` tells it from any other.

    `compile_as` takes what to call the compiled function.
    """
    if not (folder := os.environ.get(FOLDER_VARIABLE)):
        return compile_as(USUAL_NAME)
    machine = [(each.client.platform_version, each.device_kind, each.id) for each in devices]
    key = hashlib.sha256(f"{name}{machine}{_setting()}".encode()).hexdigest()
    path = Path(folder) / f"kernel-{key}-cache"
    with suppress(Exception):  # An entry that is missing or damaged is made again.
        digest, stored = (data := path.read_bytes())[:32], data[32:]
        if hashlib.sha256(stored).digest() == digest:
            code, takes, gives = pickle.loads(stored)
            return deserialize_and_load(code, takes, gives, devices[0].client, devices)
    # A kernel that came from JAX's cache is stored without its code, so this one must miss that.
    compiled = compile_as(unique := f"{USUAL_NAME}_{uuid.uuid4().hex}")
    with suppress(OSError, ValueError, jax.errors.JaxRuntimeError):
        for twin in Path(folder).glob(f"jit_{unique}-*"):
            twin.unlink()
        stored = pickle.dumps(serialize(compiled))
        write_atomically(path, hashlib.sha256(stored).digest() + stored)
    return compiled


@cache
def _setting() -> str:
    """All else that a kernel depends on. Its machine code may suit only this host's processor."""
    files = sorted(Path(__file__).parent.parent.rglob("*.py"))
    source = hashlib.sha256(b"".join(path.read_bytes() for path in files)).hexdigest()
    options = sorted(item for item in os.environ.items() if item[0].startswith(("JAX_", "XLA_")))
    return f"{source}{jax.__version__}{jaxlib.__version__}{platform.uname()}{options}"
