"""The tables and diagrams that scripts write are up to date."""

import runpy

import pytest

from tests.docs.manual import DOCS, PAGES, text_of

REFERENCE = runpy.run_path(str(DOCS / "make_reference.py"))
DIAGRAMS = runpy.run_path(str(DOCS / "images/make_diagrams.py"))["DIAGRAMS"]


@pytest.mark.parametrize("page", [page for page in PAGES if "<!-- generated" in text_of(page)])
def test_the_tables_are_those_of_the_definitions(page):
    assert text_of(page) == REFERENCE["with_tables"](text_of(page)), "Run `python docs/make_reference.py`."


def test_a_table_that_was_edited_is_written_anew():
    page = "before\n<!-- generated: options report -->\n| edited |\n<!-- end -->\nafter"
    written = REFERENCE["with_tables"](page)
    assert "edited" not in written
    assert "| `DIR` |" in written
    assert written.startswith("before\n")
    assert written.endswith("\nafter")


@pytest.mark.parametrize("name", ["accelerator", "mapping", "workload", "sweep", "measurements", "result", "llm"])
def test_every_key_of_a_schema_is_in_the_reference(name):
    schema = REFERENCE["schema_of"](name)
    keys = {key for block in (schema, *schema["$defs"].values()) for key in block.get("properties", ())}
    reference = "".join(text_of(page) for page in PAGES if page.startswith("reference/"))
    forms = ("`{}`", "`{}:", "{{{}:", " {}:", "{{{},", " {}}}")
    assert {key for key in keys if not any(form.format(key) in reference for form in forms)} == set()


@pytest.mark.parametrize("name", DIAGRAMS)
def test_the_diagrams_show_current_results(name):
    stored = (DOCS / "images" / name).read_text(encoding="utf-8")
    assert stored == DIAGRAMS[name](), "Run `python docs/images/make_diagrams.py`, and check the text beside it."
