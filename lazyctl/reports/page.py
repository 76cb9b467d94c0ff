"""Build one self-contained HTML page. All text is escaped on the way in."""

import base64
import io
import os
import textwrap
from collections.abc import Iterable, Sequence
from html import escape

from matplotlib.figure import Figure

from lazyctl.storage.atomic import replacing

_HEAD = """<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy"
      content="default-src 'none'; img-src data:; style-src 'unsafe-inline'">
<style>
body { font: 15px/1.5 system-ui, sans-serif; color: #1c2127; background: #fff;
       max-width: 62rem; margin: 2rem auto; padding: 0 1rem; overflow-wrap: break-word }
h1 { font-size: 1.6rem; margin-bottom: 0 }
h2 { font-size: 1.15rem; margin: 2rem 0 0; padding-top: .8rem; border-top: 1px solid #d8dee4 }
p { margin: .3rem 0 .8rem; color: #4a545f }
img { width: 100%; break-inside: avoid }
table { border-collapse: collapse; margin: .8rem 0; display: block; overflow-x: auto;
        font-variant-numeric: tabular-nums }
th, td { text-align: left; padding: .25rem 1.4rem .25rem 0; border-bottom: 1px solid #e6eaee }
.verdicts, .warnings { padding: .6rem 1rem .6rem 2rem; border-left: 4px solid }
.verdicts { background: #eef5fa; border-color: #0072b2 }
.warnings { background: #fdf1e7; border-color: #d55e00 }
</style>"""


class Page:
    def __init__(self, title: str) -> None:
        self._parts = [_HEAD, _tag("title", title), _tag("h1", title)]

    def section(self, heading: str, text: str) -> None:
        self._parts.append(_tag("h2", heading))
        self.text(text)

    def text(self, text: str) -> None:
        self._parts.append(_tag("p", text))

    def items(self, items: Sequence[str], style: str = "") -> None:
        if items:
            self._parts += [f'<ul class="{style}">', *(_tag("li", i) for i in items), "</ul>"]

    def table(self, header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
        lines = ["".join(_tag("th", cell) for cell in header)]
        lines += ["".join(_tag("td", cell) for cell in row) for row in rows]
        self._parts += ["<table>", *(f"<tr>{line}</tr>" for line in lines), "</table>"]

    def figure(self, figure: Figure, description: str) -> None:
        """As an image, in which a browser runs nothing and fetches nothing."""
        drawing = io.BytesIO()
        figure.savefig(drawing, format="svg", metadata={"Date": None, "Creator": None})
        source = "data:image/svg+xml;base64," + base64.b64encode(drawing.getvalue()).decode()
        self._parts.append(f'<img alt="{escape(description)}" src="{source}">')

    def save(self, path: str | os.PathLike[str]) -> None:
        with replacing(path) as temporary:
            temporary.write_text("\n".join([*self._parts, "</html>\n"]), "utf-8", "replace")


def label(name: str) -> str:
    """A name that fits on an axis, without the control characters that SVG forbids."""
    return textwrap.fill("".join(c if c.isprintable() else " " for c in name), 24, max_lines=2)


def _tag(name: str, content: object) -> str:
    return f"<{name}>{escape(str(content))}</{name}>"
