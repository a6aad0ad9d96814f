"""Writing a report quickly, and reading its page as text."""

import re
from unittest import mock

from markupsafe import Markup

import cubeturn
from cubeturn.analysis.report.figures.panels import PanelFigure


def write_draft_report(study, **options):
    """Write the report of `study` with empty figure files. The figures are built, but not encoded, which is slow."""
    with mock.patch.object(PanelFigure, "savefig"):
        return cubeturn.report(study, **options)


def read_page_html(report, section_id=None):
    """Return the HTML of the page of `report` without its stylesheet, or only the section with `section_id`."""
    html = report.path.read_text("utf-8")
    if section_id is None:
        return re.sub("<style>.*</style>", "", html, flags=re.DOTALL)
    return re.search(f'<section id="{section_id}">.*?</section>', html, re.DOTALL)[0]


def to_plain_text(html):
    """Return `html` without tags or non-breaking spaces, and with a space after each table cell."""
    return Markup(re.sub("</t[dh]>", " ", html)).striptags().replace("\u00a0", " ")


def read_page_text(report, section_id=None):
    return to_plain_text(read_page_html(report, section_id))
