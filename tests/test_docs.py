"""The manual's code runs, and its links lead somewhere.

A page's `python` blocks run in order, in one namespace and an empty folder. A block that needs a
server or a cluster is marked `py`, and is only parsed.
"""

import re
from pathlib import Path

import pytest

import lazyctl

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/**/*.md"))]
FENCE = re.compile(r"^```(\w*)\n(.*?)^```$", re.MULTILINE | re.DOTALL)


def name_of(page):
    return page.relative_to(ROOT).as_posix()


def blocks_of(page, language):
    """The compiled blocks, padded so that a traceback gives the line in the page."""
    text = page.read_text(encoding="utf-8")
    return [
        compile("\n" * text.count("\n", 0, block.start(2)) + block[2], page, "exec")
        for block in FENCE.finditer(text)
        if block[1] == language
    ]


def prose_of(page):
    return FENCE.sub("", page.read_text(encoding="utf-8"))


def anchors_of(page):
    headings = re.findall(r"^#+ (.*)", prose_of(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def leads_somewhere(link, page):
    path, _, anchor = link.partition("#")
    target = page.parent / path if path else page
    return target.exists() and (not anchor or anchor in anchors_of(target))


@pytest.mark.parametrize("page", PAGES, ids=name_of)
def test_code_runs(page, workspace):
    blocks_of(page, "py")
    namespace = {"__name__": "__main__"}
    for block in blocks_of(page, "python"):
        exec(block, namespace)


@pytest.mark.parametrize("page", PAGES, ids=name_of)
def test_relative_links_resolve(page):
    prose = re.sub(r"`[^`]*`", "", prose_of(page))
    links = re.findall(r"\]\((?!\w+:)([^)\s]+)\)", prose)
    assert [link for link in links if not leads_somewhere(link, page)] == []


def test_the_api_page_names_every_export():
    named = re.findall(r"`(?:lazyctl\.)?(\w+)", prose_of(ROOT / "docs" / "api.md"))
    assert set(lazyctl.__all__) <= set(named)
