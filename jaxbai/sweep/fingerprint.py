"""Tells whether a bandit or an attack is still the one that a folder was computed with."""

import hashlib
from typing import Any

import jax
import numpy as np


def fingerprint(tree: Any) -> str:
    """A hash of its numbers. Stored folders hold these, so the recipe is part of the format."""
    digest = hashlib.sha256()
    # What float32 rounds off a mean isn't in the recipe.
    unhashed = getattr(tree, "remainders", None)
    for leaf in (leaf for leaf in jax.tree.leaves(tree) if leaf is not unhashed):
        digest.update(np.asarray(leaf, "<f4").tobytes() + str(np.shape(leaf)).encode())
    digest.update(str(getattr(tree, "segments", "")).encode())
    return digest.hexdigest()[:24]
