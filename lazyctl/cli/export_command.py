"""`lazyctl export`: a saved controller as C, or a saved controller or model as an FMU."""

import math
import warnings
from pathlib import Path
from typing import Annotated, Any

import typer
from typer import Argument, Option

import lazyctl
from lazyctl.cli.log_options import check_target
from lazyctl.cli.terminal import note
from lazyctl.kernels.compiler.notice import announcing_compilation
from lazyctl.storage.archive import read_archive

_CONTROLLERS = ("OptimalController", "SelfTuningController")


def export(
    saved: Annotated[Path, Argument(help="A saved controller or, for an FMU, a model.")],
    output: Annotated[Path, Argument(help="A folder for the C, or a file that ends in .fmu.")],
    *,
    name: Annotated[str | None, Option(show_default="ctl", help="The C's prefix.")] = None,
    preview: Annotated[
        int | None, Option(show_default="1", help="Rows of set-points that the C takes.")
    ] = None,
    fmi: Annotated[
        int | None, Option(min=2, max=3, show_default="2", help="The FMU's version.")
    ] = None,
    max_samples: Annotated[int | None, Option(help="Cap the memory, to save RAM.")] = None,
    max_degree: Annotated[int, Option(min=1, max=2, help="1 saves more RAM.")] = 2,
) -> None:
    """Write a saved controller as C99, or a controller or model as an FMU."""
    as_fmu, (kind, state) = output.suffix.lower() == ".fmu", read_archive(saved)
    if as_fmu and (name, preview) != (None, None):
        raise ValueError("--name and --preview are for C: an FMU is named after its file")
    if not as_fmu and fmi:
        raise ValueError(f"--fmi is for an FMU, whose name ends in .fmu; got {output}")
    if needs := state.get("needs"):
        raise ValueError(
            f"{saved} holds a {kind} whose {needs[0]} is Python, and cannot be exported"
        )
    if kind not in _CONTROLLERS + ("NARX",) * as_fmu:
        raise ValueError(
            f"{saved} holds a {kind}. C needs an {' or a '.join(_CONTROLLERS)}; an FMU also "
            "takes a NARX"
        )
    cap: dict[str, Any] = {"max_samples": max_samples, "max_degree": max_degree}
    with announcing_compilation(), warnings.catch_warnings(record=True) as caught:
        if as_fmu:
            check_target(output, [saved])
            lazyctl.export_fmu(lazyctl.load(saved), output, version=fmi or 2, **cap)
            typer.echo(f"Wrote {output}")
        else:
            written = lazyctl.export_c(
                lazyctl.load(saved),
                output,
                name="ctl" if name is None else name,
                preview=1 if preview is None else preview,
                **cap,
            )
            ram, flash = (
                math.ceil(n / 1024) for n in (written.state_bytes, written.constant_bytes)
            )
            typer.echo(f"Wrote {written.header} and {written.source}")
            typer.echo(f"The state takes about {ram:,} KiB, and the constants {flash:,} KiB")
    for warning in caught:
        note(f"Note: {warning.message}")
