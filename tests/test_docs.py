"""Every Python example in the docs runs, a page at a time."""

import re
import subprocess
import sys

import pytest
from support import ROOT

import jaxbai as jb

PAGES = [ROOT / "README.md", ROOT / "CONTRIBUTING.md", *sorted((ROOT / "docs").glob("*.md"))]
EXAMPLE = re.compile(r"^```python\n(.*?)^```", re.MULTILINE | re.DOTALL)
SHELL = re.compile(r"^```sh\n(.*?)^```", re.MULTILINE | re.DOTALL)


def text_of(page):
    return page.read_text(encoding="utf-8")


@pytest.mark.parametrize(
    "page", [p for p in PAGES if EXAMPLE.search(text_of(p))], ids=lambda p: p.name
)
@pytest.mark.thorough
def test_examples(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    exec(
        compile("\n".join(EXAMPLE.findall(text_of(page))), page.name, "exec"), {"__name__": "docs"}
    )


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links(page):
    for link in re.findall(r"\]\((?!http|#)([^)#]+)", text_of(page)):
        assert (page.parent / link).exists(), link


def test_the_manual_covers_every_public_name():
    manual = " ".join(map(text_of, PAGES))
    names = [*jb.__all__, *jb.theory.__all__, *jb.plots.__all__]
    assert [name for name in names if not re.search(rf"`(\w+\.)*{name}\b", manual)] == []


@pytest.mark.thorough
def test_the_commands_of_the_worked_example(tmp_path):
    page = text_of(ROOT / "docs" / "ads.md")
    script = "\n".join([f'jaxbai() {{ "{sys.executable}" -m jaxbai "$@"; }}', *SHELL.findall(page)])
    printed = subprocess.check_output(["bash", "-ec", script], cwd=tmp_path, text=True)
    row = re.compile(r"^(\S+) +([\d,]+) +([\d,]+)$", re.MULTILINE)
    shown, found = (
        {name: [int(x.replace(",", "")) for x in pulls] for name, *pulls in row.findall(text)}
        for text in (page, printed)
    )
    assert len(found) == len(shown)
    assert all(pulls == pytest.approx(shown[name], rel=0.03) for name, pulls in found.items())
    before, after, _ = re.findall(r"^```text\n(.*?)^```", page, re.MULTILINE | re.DOTALL)
    assert before in printed and after in printed
    pulls = re.search(r"^pulls +([\d,]+) on average", printed, re.MULTILINE)[1]
    assert int(pulls.replace(",", "")) == pytest.approx(111_000, rel=0.02)
