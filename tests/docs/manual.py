import re
import shlex
from pathlib import Path

ROOT = Path(__file__).parents[2]
PAGES = {path.name: path for path in (ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md")))}
FENCED = re.compile(r"^```(\w*)\n(.*?)^```", re.DOTALL | re.MULTILINE)


def text_of(page):
    return PAGES[page].read_text(encoding="utf-8")


def blocks(page, language):
    return [code for found, code in FENCED.findall(text_of(page)) if found == language]


def commands_in(script):
    """The arguments of each `zigzag-plus` line, up to a redirection."""
    lines = (shlex.split(line.partition(" > ")[0], comments=True) for line in script.splitlines())
    return [words[1:] for words in lines if words[:1] == ["zigzag-plus"]]
