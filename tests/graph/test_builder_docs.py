import re
from pathlib import Path

import pytest

DOCS = Path(__file__).parents[2] / "docs"
SECTIONS = {
    section.partition("\n")[0]: snippets
    for page in ("builder.md", "how-to.md")
    for section in (DOCS / page).read_text().split("\n## ")
    if (snippets := re.findall(r"```python\n(.*?)```", section, re.DOTALL))
}


@pytest.mark.parametrize("title", SECTIONS)
def test_the_snippets_of_a_section_run_in_turn_and_print_what_they_say(title, capsys):
    names = {"__name__": "example"}
    for code in SECTIONS[title]:
        exec(code, names)
        assert capsys.readouterr().out.splitlines() == re.findall(r"# prints: (.*)", code)
