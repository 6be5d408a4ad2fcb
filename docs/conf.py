"""Builds the manual and the API reference: `sphinx-build -W -c docs . build/manual`."""

from jaxbai import __version__ as release  # noqa: F401

project = "jaxbai"
extensions = ["myst_parser", "sphinx.ext.autodoc", "sphinx.ext.napoleon"]
root_doc = "docs/index"
include_patterns = ["*.md", "docs/*"]
myst_heading_anchors = 3
default_role = "py:obj"  # So a name in a docstring's backticks links to its entry.
autodoc_member_order = "bysource"
autodoc_typehints = "none"  # The docstrings say what each argument is, and array types are long.
napoleon_use_ivar = True
