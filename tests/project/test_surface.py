"""The public names, signatures and flags are a promise. surface.txt may only gain lines."""

import inspect
import pkgutil
import re
from pathlib import Path

import gymnasium as gym
import pettingzoo
import typer

import hf_agents
import hf_envs
from hf_agents._agents.showing.state_values import Values
from hf_agents._cli.app import app
from hf_agents._display.table import Table
from hf_agents._evaluation.exact import Solution
from hf_agents._experiments.results import Standing
from hf_agents._learners.paper.constants import Constants
from hf_agents._learners.paper.staged import Stage
from hf_agents._learners.registry import LEARNERS
from hf_envs import _catalogue

MODULES = [hf_agents, hf_agents.assumptions, hf_agents.average_reward, hf_envs]


def parameters(name, function):
    """One line for each, so that adding a parameter takes no line away."""
    for place, p in enumerate(inspect.signature(function).parameters.values()):
        position = f" at {place}" if p.kind == p.POSITIONAL_OR_KEYWORD else ""
        yield f"{name}({p.replace(annotation=p.empty)}){position}"


def members(name, value):
    yield name
    if not inspect.isclass(value):
        yield from parameters(name, value) if callable(value) else ()
        return
    if issubclass(value, BaseException):
        return
    ours = [cls for cls in value.__mro__ if cls.__module__.startswith("hf_")]
    for attribute in sorted(
        {a for cls in ours for a in [*vars(cls), *inspect.get_annotations(cls)]}
    ):
        member = getattr(value, attribute, None)
        made_by_users = attribute == "__init__" and value.__name__ not in RESULTS
        if made_by_users or not attribute.startswith("_"):
            yield f"{name}.{attribute}"
            if inspect.isfunction(member) or inspect.ismethod(member):
                yield from parameters(f"{name}.{attribute}", member)


RESULTS = {
    "Batch",
    "Certificate",
    "Comparison",
    "Exploration",
    "Report",
    "Solution",
    "Stage",
    "Task",
    "Constants",
}


def surface():
    for module in MODULES:
        for name in module.__all__:
            yield from members(f"{module.__name__}.{name}", getattr(module, name))
    yield from members("stage", Stage)
    yield from members("solution", Solution)
    yield from members("table", Table)
    yield from members("values", Values)
    yield from members("standing", Standing)
    yield from members("constant", Constants)
    for name, cls in LEARNERS.items():
        yield from parameters(f"learner {name}", cls)
    for name, build in (_catalogue._MDPS | _catalogue._GAMES).items():
        yield from parameters(f"environment {name}", build)
    yield from (
        f"id {name}" for name in [*gym.registry, *pettingzoo.parallel_registry] if "hf/" in name
    )
    for name, command in typer.main.get_command(app).commands.items():
        yield from (f"hf-agents {name} {p.opts[0]}" for p in command.params)


def test_the_public_surface_is_as_recorded():
    recorded, found = (
        set(Path(__file__).with_name("surface.txt").read_text().splitlines()),
        set(surface()),
    )
    required = {re.sub(r"=.*\)", ")", line) for line in found}  # Gaining a default breaks nothing.
    required |= {re.sub(r" at \d+$", "", line) for line in found}  # Nor does gaining a position.
    assert not recorded - found - required, "This breaks programs written against a release."
    assert not found - recorded, "If these are meant to be promised, add them to surface.txt."


def test_everything_else_is_private():
    for package, public in ((hf_agents, ["assumptions", "average_reward"]), (hf_envs, [])):
        names = [module.name for module in pkgutil.iter_modules(package.__path__)]
        assert [name for name in names if not name.startswith("_")] == public
