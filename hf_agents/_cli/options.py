"""The options that commands share. Counts arrive as text, so that `1e6` is one."""

import json
import os
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, Any

import typer

_BUDGET, _TASK, _OUTPUT = "When to stop (the first one reached)", "The task", "Output"
_LOG = "Logs"


def _text(metavar: str, text: str, panel: str | None = None, *names: str) -> Any:
    return typer.Option(
        *names, metavar=metavar, help=text, rich_help_panel=panel, show_default=False
    )


def expanded(path: Path | None) -> Path | None:
    """The callback of every path, since a shell leaves the `~` in `--flag=~/name`."""
    return path and Path(os.path.expanduser(path))  # pathlib would refuse `~draft.zip`.


def path(metavar: str, text: str, panel: str | None = None) -> Any:
    return typer.Option(
        metavar=metavar, help=text, rich_help_panel=panel, show_default=False, callback=expanded
    )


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
    str | None, _text("POLICY", "Another policy, whose value is subtracted.", None, "--against")
]
Log = Annotated[Path | None, path("FILE", "A log of the environment, to learn from first.", _LOG)]
Columns = Annotated[
    str | None, _text("JSON", """Other names of columns, such as '{"episode": "patient"}'.""", _LOG)
]
Initial = Annotated[
    str | None,
    _text("STATE", "Where episodes start, or a JSON object of each state's chance.", _LOG),
]
Repeats = Annotated[
    str | None,
    _text("skip|count", "What to do with episodes that the agent may already have.", _LOG),
]
FixedInAdvance = Annotated[
    bool,
    _text(
        "",
        "The policy was chosen independently of the log, so narrower bounds hold.",
        _LOG,
        "--fixed-in-advance",
    ),
]
Epsilon = Annotated[
    float | None, _text("GAP", "Once the policy is proven within this of the best.", _BUDGET)
]
Episodes = Annotated[str | None, _text("N", "After this many episodes; 1e6 is fine.", _BUDGET)]
Steps = Annotated[str | None, _text("N", "After this many steps.", _BUDGET)]
Horizon = Annotated[
    str | None,
    _text(
        "N",
        "Steps in an episode, or inf for the total until the end. Default: the time limit.",
        _TASK,
    ),
]
Gamma = Annotated[
    float | None,
    _text("DISCOUNT", "Such as 0.99. With no --horizon, the discounted sum is infinite.", _TASK),
]
StepDependent = Annotated[
    bool | None, _text("", "What happens depends on the step, as with seasons.", _TASK)
]
RewardRange = Annotated[
    tuple[float, float] | None,
    _text("LOW HIGH", "Bounds on one reward. A proof needs them.", _TASK),
]
ValueRange = Annotated[
    tuple[float, float] | None,
    _text(
        "LOW HIGH",
        "Bounds on the expected total of the remaining rewards, from any state under any policy. "
        "They make a proof much quicker.",
        _TASK,
    ),
]
ReturnRange = Annotated[
    tuple[float, float] | None, _text("LOW HIGH", "Sure bounds on the total of an episode.", _TASK)
]
DeterministicSteps = Annotated[
    bool | None,
    _text("", "Each action in a state always has the same successor and reward.", _TASK),
]
MinProbability = Annotated[
    str | None,
    _text("CHANCE", "No outcome of an action, and no start, is rarer; 1/300 is fine.", _TASK),
]
CostLimit = Annotated[
    float | None, _text("COST", "The most that the expected total of the costs may be.", _TASK)
]
CostRange = Annotated[
    tuple[float, float] | None,
    _text(
        "LOW HIGH", "Sure bounds on a step's cost and on an episode's. They prove safety.", _TASK
    ),
]
Stretch = Annotated[
    float | None,
    _text("FACTOR", "Slow a known model down, so that episodes are this many times longer.", _TASK),
]
EnvKwargs = Annotated[
    str | None, _text("JSON", """The environment's options, such as '{"size": 20}'.""", _TASK)
]
Seed = Annotated[str | None, _text("N", "Makes the run repeatable.")]
Delta = Annotated[
    float | None, _text("CHANCE", "The chance that the proof is wrong. Default: 0.05.")
]
Learner = Annotated[
    str | None, _text("NAME", "A learner, or module:Class for your own. Default: horizon-free.")
]
LearnerKwargs = Annotated[str | None, _text("JSON", "The learner's options.")]
MaxStates = Annotated[str | None, _text("N", "Stop beyond this many states. Default: 1e6.")]
Resume = Annotated[Path | None, path("FILE", "Continue a saved agent, with its own settings.")]
Save = Annotated[Path | None, path("FILE", "Save the agent, now and then and at the end.", _OUTPUT)]
CheckpointSeconds = Annotated[float, _text("SECONDS", "Time between saves. Default: 60.", _OUTPUT)]
Plot = Annotated[Path | None, path("FILE", "Draw the bounds as they close.", _OUTPUT)]
Json = Annotated[
    bool,
    typer.Option("--json", help="Print one JSON object, and no prose.", rich_help_panel=_OUTPUT),
]


def json_object(text: str | None, flag: str) -> dict[str, Any]:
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
