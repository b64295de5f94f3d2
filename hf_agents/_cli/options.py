"""The options that commands share, and how they are read. Counts stay text, so that `1e6` is one."""

import json
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Annotated, Any

import typer

from hf_agents import EnvRecipe, Log
from hf_agents._files import paths

_LOG, _OUTPUT = "Logs", "Output"  # Panels of the help.

# The options that reach the library under their own names.
_KEYWORDS = (
    *("horizon", "gamma", "step_dependent", "reward_range", "value_range", "return_range"),
    *("deterministic_steps", "min_probability", "cost_limit", "cost_range", "delta"),
)


def option(metavar: str, text: str, panel: str | None = None, *flags: str, **more: Any) -> Any:
    """Declare an option. One with no `metavar` is a switch."""
    more |= {"rich_help_panel": panel, "show_default": metavar != ""}
    return typer.Option(*flags, metavar=metavar, help=text, **more)


def expanded(path: Path | None) -> Path | None:
    """The callback of every path, since a shell leaves the `~` in `--flag=~/name`."""
    return path and paths.expanded(path)


def path(metavar: str, text: str, panel: str | None = None) -> Any:
    return option(metavar, text, panel, callback=expanded)


_of_task = partial(option, panel="The task")
_of_budget = partial(option, panel="When to stop (the first one reached)")

Env = Annotated[str, typer.Argument(metavar="ENV", help="A Gymnasium or PettingZoo id.")]
Source = Annotated[
    str, typer.Argument(metavar="ENV", help="A Gymnasium or PettingZoo id, or the file of a log.")
]
Policy = Annotated[
    str,
    typer.Argument(
        metavar="POLICY",
        help="A saved agent or policy, a table with the columns state and action, or module:name "
        "for any policy in Python.",
    ),
]
Against = Annotated[
    str | None, option("POLICY", "Another policy, whose value is subtracted.", None, "--against")
]
LogFile = Annotated[
    Path | None, path("FILE", "A log of the environment, to learn from first.", _LOG)
]
Columns = Annotated[
    str | None,
    option("JSON", """Other names of columns, such as '{"episode": "patient"}'.""", _LOG),
]
Initial = Annotated[
    str | None,
    option("STATE", "Where episodes start, or a JSON object of each state's chance.", _LOG),
]
Repeats = Annotated[
    str | None,
    option("skip|count", "What to do with episodes that the agent may already have.", _LOG),
]
FixedInAdvance = Annotated[
    bool,
    option(
        "",
        "The policy was chosen independently of the log, so narrower bounds hold.",
        _LOG,
        "--fixed-in-advance",
    ),
]
Epsilon = Annotated[
    float | None, _of_budget("GAP", "Once the policy is proven within this of the best.")
]
Episodes = Annotated[str | None, _of_budget("N", "After this many episodes; 1e6 is fine.")]
Steps = Annotated[str | None, _of_budget("N", "After this many steps.")]
Horizon = Annotated[
    str | None,
    _of_task(
        "N", "Steps in an episode, or inf for the total until the end. Default: the time limit."
    ),
]
Gamma = Annotated[
    float | None,
    _of_task("DISCOUNT", "Such as 0.99. With no --horizon, the discounted sum is infinite."),
]
StepDependent = Annotated[
    bool | None, _of_task("", "What happens depends on the step, as with seasons.")
]
RewardRange = Annotated[
    tuple[float, float] | None, _of_task("LOW HIGH", "Bounds on one reward. A proof needs them.")
]
ValueRange = Annotated[
    tuple[float, float] | None,
    _of_task(
        "LOW HIGH",
        "Bounds on the expected total of the remaining rewards, from any state under any policy. "
        "They make a proof much quicker.",
    ),
]
ReturnRange = Annotated[
    tuple[float, float] | None, _of_task("LOW HIGH", "Sure bounds on the total of an episode.")
]
DeterministicSteps = Annotated[
    bool | None, _of_task("", "Each action in a state always has the same successor and reward.")
]
MinProbability = Annotated[
    str | None,
    _of_task("CHANCE", "No outcome of an action, and no start, is rarer; 1/300 is fine."),
]
CostLimit = Annotated[
    float | None, _of_task("COST", "The most that the expected total of the costs may be.")
]
CostRange = Annotated[
    tuple[float, float] | None,
    _of_task("LOW HIGH", "Sure bounds on a step's cost and on an episode's. They prove safety."),
]
Stretch = Annotated[
    float | None,
    _of_task("FACTOR", "Slow a known model down, so that episodes are this many times longer."),
]
EnvKwargs = Annotated[
    str | None, _of_task("JSON", """The environment's options, such as '{"size": 20}'.""")
]
Seed = Annotated[str | None, option("N", "Makes the run repeatable.")]
Delta = Annotated[
    float | None, option("CHANCE", "The chance that the proof is wrong. Default: 0.05.")
]
Learner = Annotated[
    str | None, option("NAME", "A learner, or module:Class for your own. Default: horizon-free.")
]
LearnerKwargs = Annotated[str | None, option("JSON", "The learner's options.")]
MaxStates = Annotated[str | None, option("N", "Stop beyond this many states. Default: 1e6.")]
EstimateEpisodes = Annotated[
    float | None, option("N", "The episodes to play for the estimate. 0 leaves it out.", min=0)
]
Resume = Annotated[Path | None, path("FILE", "Continue a saved agent, with its own settings.")]
Save = Annotated[Path | None, path("FILE", "Save the agent, now and then and at the end.", _OUTPUT)]
CheckpointSeconds = Annotated[float, option("SECONDS", "Time between saves.", _OUTPUT)]
Plot = Annotated[Path | None, path("FILE", "Draw the bounds as they close.", _OUTPUT)]
Json = Annotated[bool, option("", "Print one JSON object, and no prose.", _OUTPUT, "--json")]


def keywords(context: typer.Context, *others: str) -> dict[str, Any]:
    """Return the task's options that the user passed, with any `others`, as keyword arguments."""
    names = *_KEYWORDS, *others
    return {name: context.params[name] for name in names if context.params.get(name) is not None}


def json_object(text: str | None, flag: str) -> dict[str, Any]:
    """Parse the JSON object that was passed to `flag`. No text is an empty object."""
    try:
        value = json.loads(text or "{}")
    except ValueError:
        value = None
    if not isinstance(value, dict):
        raise ValueError(
            f"""{flag} must be a JSON object, such as '{{"size": 20, "is_slippery": false}}', """
            f"with double quotes and lower-case true and false, not {text}"
        )
    for name, word in _quoted_booleans(value, flag):
        raise ValueError(
            f'In {flag}, {name} is the quoted text "{word}", not a boolean, and any such text '
            f"would count as true. Write {word.strip().lower()} without quotes."
        )
    return value


def _quoted_booleans(value: Any, name: str) -> Iterator[tuple[str, str]]:
    if isinstance(value, dict):
        for key, each in value.items():
            yield from _quoted_booleans(each, key)
    elif isinstance(value, list):
        for each in value:
            yield from _quoted_booleans(each, name)
    elif isinstance(value, str) and value.strip().lower() in ("true", "false"):
        yield name, value


def source_of(
    name: str, env_kwargs: str | None, stretch: float | None, **log_options: str | None
) -> EnvRecipe | Log:
    """Return the environment or the log that `name` stands for, and refuse the other's options."""
    if paths.names_a_file(name):
        if env_kwargs or stretch is not None:
            raise ValueError(
                f"--env-kwargs and --stretch are for an environment, and {name} is a log."
            )
        return log_of(name, **log_options)
    if any(log_options.values()):
        raise ValueError(
            f"--columns, --initial and --repeats are for a log, and {name} is no file."
        )
    return EnvRecipe(name, json_object(env_kwargs, "--env-kwargs"), stretch)


def log_of(
    file: str | Path,
    columns: str | None = None,
    initial: str | None = None,
    repeats: str | None = None,
) -> Log:
    is_distribution = initial is not None and initial.lstrip().startswith("{")
    start = json_object(initial, "--initial") if is_distribution else initial
    return Log(file, columns=json_object(columns, "--columns"), initial=start, repeats=repeats)
