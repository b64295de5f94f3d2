"""`hf-agents play`."""

from pathlib import Path
from typing import Annotated, Any

import typer

from hf_agents import EnvRecipe, load
from hf_agents._cli import options
from hf_agents._cli.match import Match, ModelMatch
from hf_envs import TabularGameEnv


def play(
    file: Annotated[
        Path, typer.Argument(metavar="FILE", help="A saved agent.", callback=options.expanded)
    ],
    episodes: Annotated[str, typer.Option(metavar="N", help="How many to show.")] = "1",
    steps: Annotated[str, typer.Option(metavar="N", help="The most steps of each.")] = "1000",
    env: Annotated[
        str | None,
        typer.Option(metavar="ID", help="The environment. Default: the one in the file."),
    ] = None,
    env_kwargs: options.EnvKwargs = None,
    seed: options.Seed = None,
    window: Annotated[
        bool, typer.Option("--window", help="Draw in a window, not as text.")
    ] = False,
    person: Annotated[
        str | None,
        typer.Option(
            "--as", metavar="PLAYER", help="Take this side of a turn-based game yourself."
        ),
    ] = None,
) -> None:
    """Show a saved agent's episodes, or play a turn-based game against it."""
    agent = load(file)
    recipe = EnvRecipe(env) if env else agent.recipe
    # Gymnasium would import whatever module stands before a colon.
    if recipe is None or (not env and ":" in recipe.id):
        raise ValueError(f"{file} does not name a registered environment. Pass --env ID.")
    settings = options.json_object(env_kwargs, "--env-kwargs")
    as_text = not window and "ansi" in recipe.make(**settings).metadata.get("render_modes", ())
    settings["render_mode"] = "ansi" if as_text else "human" if window else None
    agent.set_env(recipe.make(**settings))
    try:
        if person is None:
            _watch(agent, episodes, steps, seed, as_text)
        elif isinstance(agent.env, TabularGameEnv):
            ModelMatch(agent, person, seed).play(episodes, steps)
        else:
            Match(agent, person, seed).play(episodes, steps)
    finally:
        agent.env.close()


def _watch(agent: Any, episodes: str, steps: str, seed: str | None, as_text: bool) -> None:
    episode, total, length = 0, 0.0, 0
    for step, action, reward in agent.play(episodes, steps, seed):
        if step == 0 and episode:
            print(f"Episode {episode}: return {total:g} in {length} steps.")
        episode, total, length = episode + (step == 0), total + reward if step else 0.0, step
        if step:
            print(f"step {step}: action {_labelled(agent.env, action)}, reward {reward:g}")
        if as_text:
            print(agent.env.render())
    print(f"Episode {episode}: return {total:g} in {length} steps.")


def _labelled(env: Any, action: Any) -> Any:
    if not isinstance(env, TabularGameEnv):
        return action
    labels = {
        p: own[action[p]] for p, own in zip(env.possible_agents, env.model.actions, strict=True)
    }
    return {player: label for player, label in labels.items() if label is not None}
