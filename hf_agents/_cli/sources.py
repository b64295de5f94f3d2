"""What a command learns from: an environment or a log."""

import os

from hf_agents import EnvRecipe, Log
from hf_agents._cli import options
from hf_agents._files.paths import names_a_file


def source_of(
    name: str,
    env_kwargs: str | None,
    stretch: float | None,
    columns: str | None,
    initial: str | None,
    repeats: str | None = None,
) -> EnvRecipe | Log:
    if not names_a_file(name):
        if columns or initial or repeats:
            raise ValueError(
                f"--columns, --initial and --repeats are for a log, and {name} is no file."
            )
        return EnvRecipe(name, options.json_object(env_kwargs, "--env-kwargs"), stretch)
    if env_kwargs or stretch is not None:
        raise ValueError(f"--env-kwargs and --stretch are for an environment, and {name} is a log.")
    return log_of(name, columns, initial, repeats)


def log_of(
    path: str | os.PathLike[str],
    columns: str | None,
    initial: str | None,
    repeats: str | None = None,
) -> Log:
    chances = initial is not None and initial.lstrip().startswith("{")
    return Log(
        path,
        columns=options.json_object(columns, "--columns"),
        initial=options.json_object(initial, "--initial") if chances else initial,
        repeats=repeats,
    )
