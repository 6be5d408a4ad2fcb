"""Imports point down this list only."""

import re
from pathlib import Path

import jaxbai

LAYERS = """
    cli paper sweep plots design live catalogue data search guarantee rare estimation storage
    engine theory adversaries learners bandits sampling inputs errors __version__
""".split()


def test_imports_point_one_way():
    root = Path(jaxbai.__file__).parent
    for path in root.rglob("*.py"):
        own, text = path.relative_to(root).parts[0].removesuffix(".py"), path.read_text("utf-8")
        if not own.startswith("__"):
            used = re.findall(r"from jaxbai\.(\w+)", text)
            used += ", ".join(re.findall(r"from jaxbai import (.*)", text)).replace(",", "").split()
            assert set(used) <= set(LAYERS[LAYERS.index(own) :]), path
