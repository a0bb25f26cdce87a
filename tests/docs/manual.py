import re
import shlex
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
DOCS = ROOT / "docs"
PAGES = {"README.md": ROOT / "README.md"} | {
    path.relative_to(DOCS).as_posix(): path for path in sorted(DOCS.rglob("*.md"))
}
FENCED = re.compile(r"^```(\w*)\n(.*?)^```", re.DOTALL | re.MULTILINE)
SAVED = re.compile(r"Save\s+this\s+as\s+`([^`]*)`:\n\n```yaml\n(.*?)^```", re.DOTALL | re.MULTILINE)
NUMBER = r"(?<![\w.])[<>]?\d[\d,]*(?:\.\d+)?%?"


def text_of(page):
    return PAGES[page].read_text(encoding="utf-8")


def blocks(page, language):
    return [code for found, code in FENCED.findall(text_of(page)) if found == language]


def save_files_of(page):
    """Write the files that the page tells its reader to save into the working folder."""
    for name, content in SAVED.findall(text_of(page)):
        Path(name).write_text(content, encoding="utf-8")


def commands_in(script):
    """The arguments of each `zigzag-plus` line, up to a redirection."""
    lines = (shlex.split(line.partition(" > ")[0], comments=True) for line in script.splitlines())
    return [words[1:] for words in lines if words[:1] == ["zigzag-plus"]]


def alike(shown, printed):
    """The same words, and figures within what a better search may change: 5%, or 3 points of a share."""

    def words(line):
        return re.sub(NUMBER, "#", line).split()

    def close(ours, theirs):
        first, second = (float(re.sub("[<>,%]", "", number)) for number in (ours, theirs))
        return first == pytest.approx(second, rel=0.05, abs=3 if "%" in ours + theirs else 0)

    return words(shown) == words(printed) and all(map(close, re.findall(NUMBER, shown), re.findall(NUMBER, printed)))


def check_session(page, command):
    """Run the commands of a page, each of which must print the lines that are shown after it."""
    text, printed = text_of(page), []
    save_files_of(page)
    for block in FENCED.finditer(text):
        language, code = block.groups()
        if language == "sh":
            for arguments in commands_in(code):
                status, out, err = command(*arguments, *(["--jobs", "1"] if arguments[0] == "sweep" else []))
                assert status == 0, err
                printed = out.splitlines()
        elif language == "text":
            shown = [line for line in code.splitlines() if line != "..."]
            assert [line for line in shown if not any(alike(line, other) for other in printed)] == []
    assert printed
    assert all(Path(name).is_file() for name in re.findall(r"`(\w+/report\.html)`", text))
