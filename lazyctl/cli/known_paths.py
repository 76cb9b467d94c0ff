"""`--signs` and `--integrating`, as the arguments of `identify`. Names match in any case."""

_SIGNS = {"+": 1, "+1": 1, "1": 1, "-": -1, "-1": -1, "−": -1, "−1": -1, "0": 0}
_ANSWERS = {"": True, "=yes": True, "=no": False}


def read_signs(entries: list[str], inputs: list[str], outputs: list[str]) -> dict | None:
    """Each entry is INPUT:OUTPUT=SIGN. With one output, INPUT=SIGN will do."""
    # Whole spellings are matched, since a tag's name may itself hold a colon.
    paths = {_key(f"{u}:{y}"): (u, y) for u in inputs for y in outputs}
    paths |= {_key(u): (u, outputs[0]) for u in inputs if len(outputs) == 1}
    signs: dict[str, dict[str, int]] = {}
    for entry in entries:
        path, _, sign = _key(entry).rpartition("=")
        if path not in paths or sign not in _SIGNS:
            raise ValueError(
                f"--signs takes INPUT:OUTPUT=+, - or 0, as in {inputs[0]}:{outputs[0]}=+, with "
                f"names from --inputs and --outputs; got {entry!r}"
            )
        u, y = paths[path]
        if signs.setdefault(y, {}).setdefault(u, _SIGNS[sign]) != _SIGNS[sign]:
            raise ValueError(f"--signs gives the path from {u} to {y} two signs")
    return signs or None


def read_integrating(entries: list[str], outputs: list[str]) -> dict[str, bool] | None:
    choices = {_key(y + end): (y, answer) for y in outputs for end, answer in _ANSWERS.items()}
    known: dict[str, bool] = {}
    for entry in entries:
        if _key(entry) not in choices:
            raise ValueError(
                f"--integrating takes names from --outputs, as in {outputs[0]} or {outputs[0]}=no; "
                f"got {entry!r}"
            )
        y, answer = choices[_key(entry)]
        if known.setdefault(y, answer) != answer:
            raise ValueError(f"--integrating says both yes and no of {y}")
    return known or None


def _key(text: str) -> str:
    return "".join(text.split()).casefold()
