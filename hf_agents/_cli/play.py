"""`hf-agents play`, which shows a saved agent's episodes or lets a person play against it."""

from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Annotated, Any

import numpy as np
import typer
from gymnasium import spaces
from pettingzoo import AECEnv

from hf_agents import EnvRecipe, load
from hf_agents._cli import options
from hf_agents._cli.options import option
from hf_envs import TabularGameEnv


def play(
    file: Annotated[
        Path, typer.Argument(metavar="FILE", help="A saved agent.", callback=options.expanded)
    ],
    episodes: Annotated[str, option("N", "How many to show.")] = "1",
    steps: Annotated[str, option("N", "The most steps of each.")] = "1000",
    env: Annotated[
        str | None, option("ID", "The environment. Default: the one in the file.")
    ] = None,
    env_kwargs: options.EnvKwargs = None,
    seed: options.Seed = None,
    window: Annotated[bool, option("", "Draw in a window, not as text.", None, "--window")] = False,
    person: Annotated[
        str | None, option("PLAYER", "Take this side of a turn-based game yourself.", None, "--as")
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
    """Print every step of the agent's episodes, and each one's return."""
    episode, total, length = 0, 0.0, 0
    for step, action, reward in agent.play(episodes, steps, seed):
        if step > 0:
            total, length = total + reward, step
            print(f"step {step}: action {_labelled(agent.env, action)}, reward {reward:g}")
        else:  # The environment has been reset.
            if episode > 0:
                print(f"Episode {episode}: return {total:g} in {length} steps.")
            episode, total, length = episode + 1, 0.0, 0
        if as_text:
            print(agent.env.render())
    print(f"Episode {episode}: return {total:g} in {length} steps.")


def _labelled(env: Any, action: Any) -> Any:
    if not isinstance(env, TabularGameEnv):
        return action
    players = zip(env.possible_agents, env.model.actions, strict=True)
    labels = {player: own[action[player]] for player, own in players}
    return {player: label for player, label in labels.items() if label is not None}


class Match:
    """A person's games against a saved agent, in a PettingZoo game of turns."""

    def __init__(self, agent: Any, person: str, seed: str | None) -> None:
        env = agent.env
        in_turns = isinstance(env, AECEnv) and not env.metadata.get("is_parallelizable")
        if not (in_turns or (isinstance(env, TabularGameEnv) and _has_turns(env))):
            raise ValueError("--as needs a game whose players take turns. To watch, leave it out.")
        if not all(isinstance(env.action_space(p), spaces.Discrete) for p in env.possible_agents):
            raise ValueError("--as needs moves that are single numbers. To watch, leave it out.")
        players = {str(player).lower(): player for player in env.possible_agents}
        if person.strip().lower() not in players:
            raise ValueError(f"--as takes {' or '.join(players)}, not {person!r}.")
        self._agent, self._env, self._person = agent, agent.env, players[person.strip().lower()]
        self._rng = np.random.default_rng(None if seed is None else _count(seed, "--seed", 0))

    def play(self, episodes: str, steps: str) -> None:
        limit = min(_count(steps, "--steps"), self._agent.horizon or np.inf)
        try:
            for _ in range(_count(episodes, "--episodes")):
                self._play_one(int(limit))
        except EOFError:
            print("\nYou left the game.")

    def _play_one(self, limit: int) -> None:
        env, step, totals = self._env, 0, dict.fromkeys(self._env.possible_agents, 0.0)
        env.reset(seed=int(self._rng.integers(2**31)))
        board = env.observe(self._person)
        for player in env.agent_iter():
            observation, _, terminated, truncated, info = env.last()
            if terminated or truncated:
                env.step(None)
                continue
            if step == limit:
                print(f"The game stops here, after {limit} moves.")
                break
            legal = self._legal(player, observation, info)
            if player == self._person:
                self._show(observation)
                env.step(_ask_for_move(legal))
            else:
                env.step(self._reply(player, observation, step, legal))
            step, board = step + 1, env.observe(self._person)
            totals = {name: total + env.rewards.get(name, 0) for name, total in totals.items()}
        self._show(board)
        self._announce(totals)

    def _announce(self, totals: dict[str, float]) -> None:
        own = totals.pop(self._person)
        [other] = totals.values()
        verdict = "You win" if own > other else "You lose" if own < other else "A draw"
        print(f"{verdict}: {own:g} to {other:g}.")

    def _legal(self, player: str, observation: Any, info: Mapping[str, Any]) -> list[int]:
        space = self._env.action_space(player)
        holder = observation if isinstance(observation, Mapping) else {}
        mask = holder.get("action_mask", info.get("action_mask"))
        ranks = np.arange(space.n) if mask is None else np.flatnonzero(mask)
        return (space.start + ranks).tolist()

    def _reply(self, player: str, observation: Any, step: int, legal: list[int]) -> int:
        start = self._env.action_space(player).start
        chances = self._agent.probabilities(observation, step, player=player)
        chances = chances[np.subtract(legal, start)]
        move = int(self._rng.choice(legal, p=chances / chances.sum() if chances.any() else None))
        known = self._agent.visits(observation, step, player=player).any()
        print(f"{player} plays {move}" + ("." if known else ", in a position that it never tried."))
        return move

    def _show(self, view: Any) -> None:
        if self._env.render_mode == "ansi":
            print(self._env.render())
            return
        if isinstance(view, Mapping):
            view = view.get("observation", view)
        space = self._env.action_space(self._person)
        is_board = np.shape(view)[2:] == (2,) and np.isin(view, (0, 1)).all()
        print(_board(np.asarray(view), int(space.n)) if is_board else f"You see: {view}")


class ModelMatch(Match):
    """A match in a known model, where the player who is not to move has the one action None."""

    def _play_one(self, limit: int) -> None:
        env, totals = self._env, dict.fromkeys(self._env.possible_agents, 0.0)
        observations, infos = env.reset(seed=int(self._rng.integers(2**31)))
        for step in range(limit):
            moves = {}
            for player, labels in zip(env.possible_agents, env.model.actions, strict=True):
                legal = self._legal(player, None, infos[player])
                named = {labels[move]: move for move in legal}
                if player == self._person and None not in named:
                    print(env.render())
                    moves[player] = named[_ask_for_move([*named])]
                else:
                    masks = np.isin(range(len(labels)), legal)
                    moves[player], _ = self._agent.predict(
                        observations, (np.array([step]),), player=player, action_masks=masks
                    )
                    if None not in named:
                        print(f"{player} plays {labels[moves[player]]}.")
            observations, rewards, _, _, infos = env.step(moves)
            totals = {name: total + rewards[name] for name, total in totals.items()}
            if not env.agents:
                break
        print(env.render())
        self._announce(totals)


def _has_turns(env: TabularGameEnv) -> bool:
    """Whether there is no state in which both players have a choice."""
    return not (np.array([mask.sum(axis=-1) for mask in env.model.legal]) > 1).all(axis=0).any()


def _count(text: str, flag: str, least: int = 1) -> int:
    with suppress(ValueError):
        if float(text).is_integer() and float(text) >= least:
            return int(float(text))
    raise ValueError(f"{flag} must be a whole number of at least {least}, not {text!r}.")


def _board(planes: np.ndarray, moves: int) -> str:
    """Draw a PettingZoo board, which has a plane for the observer's pieces and one for the other's."""
    (height, width), names = planes.shape[:2], list(map(str, range(moves)))
    cells = np.resize(names if moves == height * width else ".", (height, width))
    cells[planes[..., 0] == 1], cells[planes[..., 1] == 1] = "X", "O"
    rows = [*cells, names] if moves == width < cells.size else list(cells)
    lines = ("".join(cell.rjust(len(str(moves)) + 2) for cell in row) for row in rows)
    return "\n" + "\n".join(lines) + "    You are X.\n"


def _ask_for_move(legal: list[int]) -> int:
    moves = {str(move): move for move in legal}
    while (answer := input(f"Your move ({' '.join(moves)}, or q to quit): ").strip()) not in moves:
        if answer.lower() in ("q", "quit"):
            raise EOFError
        print(f"{answer!r} is not a legal move.")
    return moves[answer]
