"""The commands, and how their errors reach the user."""

import itertools
import os
import sys
import warnings
from collections.abc import Iterator
from typing import Any

import typer

from hf_agents import Agent, SelfPlay, StateLimitError
from hf_agents._cli.compare import compare
from hf_agents._cli.evaluation import certify, estimate
from hf_agents._cli.learn import command_for
from hf_agents._cli.play import play
from hf_agents._cli.show import inspect, show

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
    listing = False  # Whether the argument before this one gave a learner.
    for previous, argument in itertools.pairwise(["", *arguments]):
        if argument.startswith("-"):
            listing = argument.startswith("--learners=")
        elif listing:
            yield "--learners"
        else:
            listing = previous == "--learners"
        yield argument


def _show_warning(message: Any, *_: Any, **__: Any) -> None:
    print(f"Warning: {message}", file=sys.stderr)


def main(arguments: list[str] | None = None) -> None:
    """Run a command. Exit with 2 on bad input, 1 on a failed run, 130 on Ctrl-C and 143 on SIGTERM."""
    if os.getcwd() not in sys.path:
        sys.path.append(os.getcwd())  # For `module:Class`; last, so that it shadows nothing.
    try:
        with warnings.catch_warnings():
            warnings.showwarning = _show_warning
            arguments = sys.argv[1:] if arguments is None else arguments
            app(list(_with_flag_repeated(arguments)), prog_name="hf-agents")
    except (ValueError, TypeError, OSError, ArithmeticError, StateLimitError) as error:
        print(f"Error: {error}", file=sys.stderr)
        sys.exit(2)
