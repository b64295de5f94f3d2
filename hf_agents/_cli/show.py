"""`hf-agents show`."""

import os
from pathlib import Path
from typing import Annotated, Any

import typer

from hf_agents import Policy, load
from hf_agents._cli import options
from hf_agents._cli.outputs import require_writable


def show(
    file: Annotated[
        Path,
        typer.Argument(metavar="FILE", help="A saved agent or policy.", callback=options.expanded),
    ],
    step: Annotated[str, typer.Option(metavar="N", help="The step to show, from 0.")] = "0",
    plot: Annotated[Path | None, options.path("FILE", "Draw the policy and its values.")] = None,
    shape: Annotated[
        tuple[int, int] | None,
        typer.Option(metavar="ROWS COLUMNS", help="Draw numbered states on a map of this size."),
    ] = None,
    csv: Annotated[Path | None, options.path("FILE", "Write a row for every state.")] = None,
) -> None:
    """Print a saved agent's or policy's actions and values, state by state."""
    if shape is not None and plot is None:
        raise ValueError("--shape is the size of a picture's map. Add --plot FILE.")
    if plot is not None:
        from hf_agents._cli.plot import image_format  # Matplotlib is slow to import.

        kind = image_format(plot)
    saved = _read(file)
    _check_outputs(file, [path for path in (plot, csv) if path is not None])
    table = saved.table(step)
    print(saved if isinstance(saved, Policy) else f"{saved}\n{saved.report()}", end="\n\n")
    print(table)
    if csv is not None:
        table.to_csv(csv)
    if plot is not None:
        saved.plot(step, shape).savefig(plot, format=kind, dpi=130)


def _read(file: Path) -> Any:
    try:
        return load(file)
    except ValueError as not_an_agent:
        try:
            return Policy.load(file)
        except ValueError as not_a_policy:
            raise (
                not_a_policy if "holds a saved Policy" in str(not_an_agent) else not_an_agent
            ) from None


def _check_outputs(file: Path, outputs: list[Path]) -> None:
    taken = {os.path.realpath(file), os.path.realpath(f"{file}.zip")}
    for path in outputs:
        if os.path.realpath(path) in taken:
            raise ValueError(f"{path} is named twice. Give each output a file of its own.")
        taken.add(os.path.realpath(path))
        require_writable(path)
