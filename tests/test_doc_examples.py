"""Runs every Python example of the manual, and holds what it prints against its comments."""

import re
from pathlib import Path

import pytest

from zigzag_plus.graph.rewriting import registry
from zigzag_plus.graph.shapes import inference
from zigzag_plus.workload.lowering import custom

ROOT = Path(__file__).parents[1]
# On other pages, each section must run by itself.
READ_IN_ONE_GO = ("journal.md", "rewriting.md", "shapes.md")
NEEDS_A_CLUSTER = "dask_jobqueue"
PRINTED = re.compile(r"(?:# prints: +|print\(.*  # (?!prints:))(.*)")


def blocks(language, text):
    return re.findall(rf"```{language}\n(.*?)```", text, re.DOTALL)


def sections():
    for page in (ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))):
        text = page.read_text()
        for section in [text] if page.name in READ_IN_ONE_GO else text.split("\n## "):
            if examples := [code for code in blocks("python", section) if NEEDS_A_CLUSTER not in code]:
                yield pytest.param(examples, id=f"{page.name}: {section.splitlines()[0]}")


@pytest.fixture
def _nothing_stays_registered():
    tables = (custom._REGISTERED, inference.REGISTERED, registry._known, registry._inactive)
    before = [table.copy() for table in tables]
    yield
    for table, content in zip(tables, before, strict=True):
        table.clear()
        table.update(content)


@pytest.mark.filterwarnings("ignore:COMPAT001")
@pytest.mark.usefixtures("_nothing_stays_registered")
@pytest.mark.parametrize("examples", list(sections()))
def test_the_examples_print_what_they_say(examples, capsys, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("lab_rules.yaml").write_text(blocks("yaml", (ROOT / "docs/lint.md").read_text())[0])
    names = {"__name__": "example"}
    for code in examples:
        exec(code, names)
        assert [line.strip() for line in capsys.readouterr().out.splitlines()] == PRINTED.findall(code)
