"""Column names: what they say about their contents, and finding one, and citing them in notes."""

import difflib
import re
import unicodedata
from collections import Counter
from collections.abc import Iterable, Sequence

import numpy as np

_BRACKETED_UNIT = re.compile(r"\s*[(\[（]\s*([^()\[\]（）]*?)\s*[)\]）]$")
_CLOCK = re.compile(
    r"((date|elapsed|local|utc|sample|rel(ative)?|run|sim)\W*)?"
    r"(time( ?stamp)?|date|datum|(uhr)?zeit(stempel)?|temps|heure|tiempo|fecha|hora|tempo|tijd?"
    r"|sekunden|elapsed|seconds|secs?|minutes|hours|x value|tout|ts|t)"
    r"(\W+(utc|local|ms|s|secs?|seconds|min|minutes|h|hours))?"
)
_UNIT = re.compile(
    r"[(\[].*[)\]]|.*[%°/].*|-+|units?|deg ?[cfk]?|(hh:|yyyy|dd\W).*|secs?|seconds|min|rpm|ph"
    r"|[kmμ]?(s|h|m|l|g|v|a|w|wh|n|pa|hz|bar[ag]?)|psi[ag]?|pp[mb]|gpm|volts?|[ck]"
)
_SECONDS_IN = {
    spelling: seconds
    for seconds, spellings in {
        1e-9: "ns",
        1e-6: "us μs",
        1e-3: "ms msec millis milliseconds",
        1.0: "s sec secs second seconds",
        60.0: "min mins minute minutes",
        3600.0: "h hr hrs hour hours",
        86400.0: "d day days",
    }.items()
    for spelling in spellings.split()
}


def plain(name: str) -> str:
    """The name without regard to case, spacing or the apostrophe that marks text in a sheet."""
    return " ".join(unicodedata.normalize("NFKC", name).casefold().lstrip("'").split())


def unit_in(name: str) -> str:
    """The unit of "Level (m)" or "Level [m]"; empty if there is none."""
    found = _BRACKETED_UNIT.search(name)
    return found[1] if found else ""


def stem(name: str) -> str:
    """The plain name without its unit or a comment mark, and with spaces for underscores."""
    return plain(_BRACKETED_UNIT.sub("", name).replace("_", " ").lstrip("#%"))


def names_a_clock(name: str) -> bool:
    return bool(_CLOCK.fullmatch(stem(name)))


def is_unit(cell: str) -> bool:
    return bool(_UNIT.fullmatch(plain(cell))) and not (unit_in(cell) and stem(cell))


def seconds_in(unit: str) -> float | None:
    return _SECONDS_IN.get(plain(unit))


def numbered(names: Sequence[str]) -> list[str]:
    """Tell repeated names apart, as "PV (1)" and "PV (2)"."""
    total, seen = Counter(names), Counter[str]()
    result = []
    for name in names:
        seen[name] += 1
        result.append(name if total[name] == 1 else f"{name} ({seen[name]})")
    return result


def listing(names: Iterable[object], most: int = 40) -> str:
    quoted = [repr(str(name)) for name in names]
    rest = f" and {len(quoted) - most} more" if len(quoted) > most else ""
    return ", ".join(quoted[:most]) + rest


def at_lines(lines: Sequence[int] | np.ndarray) -> str:
    shown = ", ".join(map(str, lines[:3]))
    rest = f" and {len(lines) - 3} more" if len(lines) > 3 else ""
    return f"line {shown}" if len(lines) == 1 else f"lines {shown}{rest}"


def matches(wanted: str, names: Sequence[str]) -> list[str]:
    """The names that fit best: exactly, else in any case, else with the unit left off."""
    return (
        [name for name in names if name == wanted]
        or [name for name in names if plain(name) == plain(wanted)]
        or [name for name in names if stem(name) == plain(wanted.replace("_", " "))]
    )


def find(wanted: str, names: Sequence[str], kind: str = "column") -> str:
    found = matches(wanted, names)
    if len(found) == 1:
        return found[0]
    if found:
        raise ValueError(f"{wanted!r} fits several {kind}s. Name one of {listing(found)}.")
    by_stem = {stem(name): name for name in names}
    close = difflib.get_close_matches(stem(wanted), by_stem, n=1)
    hint = f" Did you mean {by_stem[close[0]]!r}?" if close else ""
    choices = f"The {kind}s are {listing(names)}." if names else f"There are no {kind}s."
    raise ValueError(f"there is no {kind} {wanted!r}.{hint} {choices}")
