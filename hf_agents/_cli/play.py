"""`hf-agents play`."""

from pathlib import Path
from typing import Annotated, Any

import typer

from hf_agents._agents.actors import Actor
from hf_agents._agents.agents import Agent, SelfPlay
from hf_agents._agents.episodes import play_episode
from hf_agents._agents.session import random_stream
from hf_agents._cli import options
from hf_agents._core import archive
from hf_agents._drivers.connect import make_env
from hf_envs._inputs import as_count

_LONGEST_SHOW = 1000


def play(
    file: Annotated[Path, typer.Argument(metavar="FILE", help="A saved agent.")],
    episodes: Annotated[str, typer.Option(metavar="N", help="How many to show.")] = "1",
    steps: Annotated[str, typer.Option(metavar="N", help="The most steps to show of each.")] = str(
        _LONGEST_SHOW
    ),
    env: Annotated[
        str | None,
        typer.Option(metavar="ID", help="The environment. Default: the one in the file."),
    ] = None,
    env_kwargs: options.EnvKwargs = None,
    seed: options.Seed = None,
    window: Annotated[
        bool, typer.Option("--window", help="Draw in a window, not as text.")
    ] = False,
) -> None:
    """Show a saved agent's episodes."""
    kind, _ = archive.read(file, "Agent", "SelfPlay")
    agent = (Agent if kind == "Agent" else SelfPlay).load(file)
    recipe: Any = {"id": env} if env else _saved_recipe(agent._environment["recipe"], file)
    settings = {**recipe.get("options", {}), **options.json_object(env_kwargs, "--env-kwargs")}

    def made(**more: Any) -> Any:
        return make_env(recipe["id"], {**settings, **more}, recipe.get("stretch"))

    as_text = not window and "ansi" in made().metadata.get("render_modes", ())
    agent.set_env(made(render_mode="ansi" if as_text else "human" if window else None))
    assert agent._session.port is not None
    game, rng = agent._session.port.env, random_stream(seed, "play")
    actors = [
        Actor(*each)
        for each in zip(agent._findings.policies, agent._task._index.actions, strict=True)
    ]
    length = min(as_count(steps, "--steps"), agent.horizon or as_count(steps, "--steps"))
    for episode in range(1, as_count(episodes, "--episodes") + 1):
        total, step = 0.0, 0
        for step, move in enumerate(play_episode(game, actors, length, rng)):
            if move is not None:
                total += move.reward
                print(f"step {step}: action {move.action}, reward {move.reward:g}")
            if as_text:
                print(game.render())
        print(f"Episode {episode}: return {total:g} in {step} steps.")
    game.close()


def _saved_recipe(recipe: dict[str, Any] | None, file: Path) -> dict[str, Any]:
    # Gymnasium would import whatever module stands before a colon.
    if recipe is None or ":" in recipe["id"]:
        raise ValueError(f"{file} does not name a registered environment. Pass --env ID.")
    return recipe
