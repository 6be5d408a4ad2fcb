"""Builds the manual and the API reference: `sphinx-build -W -c docs . build/manual`."""

from typing import Any

import jaxbai

project, release = "jaxbai", jaxbai.__version__
extensions = ["myst_parser", "sphinx.ext.autodoc", "sphinx.ext.napoleon"]
root_doc = "docs/index"
include_patterns = ["*.md", "docs/*"]
myst_heading_anchors = 3
default_role = "py:obj"  # So a name in a docstring's backticks links to its entry.
autodoc_member_order = "bysource"
autodoc_typehints = "none"  # The docstrings say what each argument is, and array types are long.
napoleon_custom_sections = [("Attributes", "params_style")]  # An entry may have several names.

_PLAYERS = jaxbai.Learner, jaxbai.Adversary, jaxbai.Bandit
_TO_SUBCLASS = *_PLAYERS, jaxbai.Batched, jaxbai.Trainable


def _is_left_out(app: Any, what: str, name: str, member: Any, *rest: Any) -> bool | None:
    """A base class describes its players' methods, and a result's docstring its fields."""
    owner = getattr(jaxbai, app.env.current_document.autodoc_class or "?", object)
    is_built_in = what == "class" and issubclass(owner, _PLAYERS) and owner not in _TO_SUBCLASS
    return is_built_in or isinstance(member, type(jaxbai.Rates.low)) or None


def setup(app: Any) -> None:
    app.connect("autodoc-skip-member", _is_left_out)
