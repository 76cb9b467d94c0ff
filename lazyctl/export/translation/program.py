"""A C file in the making: named definitions, of which it keeps those that are used."""

import ast
import dataclasses
import re
from collections.abc import Mapping
from importlib import resources
from typing import Any

from lazyctl.export.translation import spelling
from lazyctl.export.translation.kinds import (
    NUMBERS,
    Array,
    Kind,
    Tuple,
    c_name,
    declared,
    joined,
    kind_of,
)
from lazyctl.export.translation.source import source_of
from lazyctl.export.translation.statements import Body
from lazyctl.kernels.compiler.simd import WIDTH

_COMMENTS_AND_MEMBERS = re.compile(r'/\*.*?\*/|"[^"\n]*"|(?:->|\.)[a-z]\w*', re.DOTALL)
_DEFINED = re.compile(r"#define (\w+)|^static [^(]*?(\w+)\(|\} (\w+);$", re.MULTILINE)
_HELPER = re.compile(r"\b(?:lanes|real|whole|complex)_\w+(?=\()")


def template(name: str) -> str:
    return resources.files("lazyctl.export").joinpath("templates", name).read_text("utf-8")


@dataclasses.dataclass(frozen=True)
class Function:
    name: str
    kinds: list[Kind]
    result: Kind
    acts: bool


class Program:
    """`settled` gives the outcome of each `if` that has only one. `openings` start kernels."""

    def __init__(
        self,
        settled: Mapping[ast.AST, bool] | None = None,
        openings: Mapping[Any, str] | None = None,
    ) -> None:
        self.settled, self.openings = settled or {}, openings or {}
        self.definitions = {"WIDTH": f"#define WIDTH {WIDTH}"}
        for paragraph in template("runtime.c").strip().split("\n\n")[1:]:
            found: Any = _DEFINED.search(paragraph)
            self.definitions[found[found.lastindex]] = paragraph
        self._functions: dict[Any, Function | None] = {}

    def constant(self, name: str, value: str) -> str:
        name = name.lstrip("_").upper()
        while self.definitions.setdefault(name, text := f"#define {name} {value}") != text:
            name += "_"
        return name

    def declare(self, kind: Tuple) -> None:
        members = [declared(part, f"part{place}") for place, part in enumerate(kind.parts)]
        if kind.uniform:
            members = [declared(kind.parts[0], f"at[{len(kind.parts)}]")]
        name = c_name(kind)
        self.definitions[name] = f"typedef struct {{ {'; '.join(members)}; }} {name};"

    def view(self, kind: Array, which: str) -> str:
        """The name of the function that gives an array's "row", "slice" or "flat" form."""
        name, later = f"{c_name(kind)}_{which}", [f"a.n{axis}" for axis in range(1, kind.ndim)]
        skip = "".join(f" * {length}" for length in later)
        ndim, parameters, members = {
            "row": (kind.ndim - 1, ", int64_t i", [f"a.at + place_in(a.n0, i){skip}", *later]),
            "slice": (
                kind.ndim,
                ", int64_t from, int64_t to",
                [f"a.at + edge_in(a.n0, from){skip}", "slice_length(a.n0, from, to)", *later],
            ),
            "flat": (1, "", ["a.at", f"a.n0{skip}"]),
        }[which]
        result = c_name(Array(kind.element, ndim))
        self.definitions[name] = (
            f"static inline {result} {name}({c_name(kind)} a{parameters}) {{\n"
            f"    return ({result}){{{', '.join(members)}}};\n}}"
        )
        return name

    def function(self, kernel: Any, given: list[Kind] | None = None) -> Function:
        """Translate a kernel for arguments of these types, or else of those annotated."""
        source = source_of(kernel)
        try:
            kinds = [kind_of(p.annotation) for p in source.signature.parameters.values()]
            result = kind_of(source.signature.return_annotation)
            for i, kind in enumerate(given or []):
                widens = kind in NUMBERS or isinstance(kind, Tuple)
                kinds[i] = joined(kinds[i], kind) if widens else kind
        except TypeError as what:
            raise source.unknown(source.tree, what) from None
        key = (kernel, *kinds)
        if key not in self._functions:
            self._functions[key] = None
            self._functions[key] = self._translate(kernel, kinds, result)
        if (function := self._functions[key]) is None:
            raise source.unknown(source.tree, "recursion")
        return function

    def _translate(self, kernel: Any, kinds: list[Kind], result: Kind) -> Function:
        source = source_of(kernel)
        body = Body(self, source, kinds, result)
        lines, name = body.lines(), f"{source.module}_{source.tree.name.lstrip('_')}"
        while name in self.definitions:
            name += "_"
        kinds = [body.variables[parameter] for parameter in body.parameters]
        for kind in (*kinds, body.result):
            if isinstance(kind, Tuple):
                self.declare(kind)
        if missing := set(_HELPER.findall(" ".join(lines))) - self.definitions.keys():
            raise source.unknown(source.tree, f"{min(missing)}, which runtime.c lacks")
        opening = [self.openings[kernel]] if kernel in self.openings else []
        head = f"{name}({', '.join(map(declared, kinds, body.parameters)) or 'void'})"
        small = "inline " * (len(lines) <= 2)
        text = spelling.comment(doc) if (doc := ast.get_docstring(source.tree)) else []
        text += [f"static {small}{declared(body.result, head)} {{"]
        text += [*spelling.indented(opening + lines), "}"]
        self.definitions[name] = "\n".join(map(spelling.folded, text))
        return Function(name, kinds, body.result, body.acts)

    def needed_by(self, text: str) -> str:
        """The definitions that some code uses, each after those that it uses itself."""
        kept: dict[str, str] = {}
        seen: set[str] = set()

        def visit(code: str) -> None:
            for word in re.findall(r"\w+", _COMMENTS_AND_MEMBERS.sub(" ", code)):
                if word in self.definitions and word not in seen:
                    seen.add(word)
                    visit(self.definitions[word])
                    kept[word] = self.definitions[word]

        visit(text)
        lines = [d for d in kept.values() if d.startswith("#define") and "\n" not in d]
        return "\n\n".join(["\n".join(lines), *(d for d in kept.values() if d not in lines)])
