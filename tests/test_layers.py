"""Imports point down this list only, and none is missing."""

import builtins
import re
import symtable
from pathlib import Path

from support import ROOT

import jaxbai

LAYERS = """
    cli paper sweep plots design live catalogue data search gradients guarantee rare estimation
    storage engine theory adversaries learners evidence threat goals bandits sampling xla streams
    bisection collector inputs errors __version__
""".split()


def test_imports_point_one_way():
    root = Path(jaxbai.__file__).parent
    for path in root.rglob("*.py"):
        own, text = path.relative_to(root).parts[0].removesuffix(".py"), path.read_text("utf-8")
        if not own.startswith("__"):
            used = re.findall(r"from jaxbai\.(\w+)", text)
            used += ", ".join(re.findall(r"from jaxbai import (.*)", text)).replace(",", "").split()
            assert set(used) <= set(LAYERS[LAYERS.index(own) :]), path


def test_every_name_is_defined():
    """The linters can't check this, since they read a shape such as "arms" as a name."""

    def globals_read(scope):
        own = {x.get_name() for x in scope.get_symbols() if x.is_global() and x.is_referenced()}
        return own.union(*map(globals_read, scope.get_children()))

    experiments = ROOT / "experiments"
    for path in (*Path(jaxbai.__file__).parent.rglob("*.py"), *experiments.rglob("*.py")):
        module = symtable.symtable(path.read_text("utf-8"), path.name, "exec")
        defined = {x.get_name() for x in module.get_symbols() if x.is_local()}
        missing = globals_read(module) - defined - set(dir(builtins))
        assert not {name for name in missing if not name.startswith("__")}, path
