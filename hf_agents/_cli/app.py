"""The commands, and how their errors reach the user."""

import os
import sys
import warnings
from collections.abc import Iterator
from typing import Any

import typer

from hf_agents import Agent, SelfPlay, StateLimitError
from hf_agents._cli.certify import certify
from hf_agents._cli.compare import compare
from hf_agents._cli.estimate import estimate
from hf_agents._cli.inspect import inspect
from hf_agents._cli.learn import command_for
from hf_agents._cli.play import play
from hf_agents._cli.show import show

app = typer.Typer(
    help="Learn small discrete environments and games from few episodes, with proof of the result.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)
app.command(
    "learn", help="Learn a Gymnasium environment or a log, and prove how good the policy is."
)(command_for(Agent))
app.command(
    "self-play",
    help="Learn a two-player zero-sum PettingZoo game, and prove how hard it is to exploit.",
)(command_for(SelfPlay))
for command in (estimate, certify, show, play, compare, inspect):
    app.command()(command)


def _with_flag_repeated(arguments: list[str]) -> Iterator[str]:
    """Typer wants `--learners a --learners b` where users write `--learners a b`."""
    names = None
    for argument in arguments:
        if argument.startswith("-"):
            flag, _, first = argument.partition("=")
            names = int(bool(first)) if flag == "--learners" else None
        elif names is not None:
            if names:
                yield "--learners"
            names += 1
        yield argument


def _show_warning(message: Any, *_: Any, **__: Any) -> None:
    print(f"Warning: {message}", file=sys.stderr)


def main(arguments: list[str] | None = None) -> None:
    """Exits with 2 on bad input, 1 if a compared run failed, 130 on Ctrl-C and 143 on SIGTERM."""
    if os.getcwd() not in sys.path:
        sys.path.append(os.getcwd())  # For `module:Class`; last, so that it shadows nothing.
    try:
        with warnings.catch_warnings():
            warnings.showwarning = _show_warning
            given = sys.argv[1:] if arguments is None else arguments
            app(list(_with_flag_repeated(given)), prog_name="hf-agents")
    except (ValueError, TypeError, OSError, ArithmeticError, StateLimitError) as error:
        print(f"Error: {error}", file=sys.stderr)
        sys.exit(2)
