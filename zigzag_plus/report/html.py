"""A result as one page that needs no other file and no script."""

import jinja2

from zigzag_plus.report import summary, tables, text
from zigzag_plus.report.loop_nest import loop_nest
from zigzag_plus.report.run_document import Plain, Run


def report_html(document: Plain) -> str:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("zigzag_plus.report"),
        autoescape=True,
        finalize=lambda value: text.printable(value) if type(value) is str else value,
    )
    template = environment.get_template("report.html")
    return template.render(run=Run(document), summary=summary, tables=tables, text=text, loop_nest=loop_nest)
