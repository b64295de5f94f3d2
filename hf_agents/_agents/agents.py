"""The two agents: one for Gymnasium, one for PettingZoo."""

from typing import TYPE_CHECKING, Any

import numpy as np
from gymnasium import Space

from hf_agents._agents.base import BaseAgent
from hf_agents._agents.showing.methods import ShowsGameValues, ShowsValues
from hf_agents._agents.showing.structure import structure_table
from hf_agents._display.table import Table
from hf_agents._files import archive
from hf_agents._files.paths import PathLike
from hf_agents._planning.on_costs import empirical_constrained
from hf_agents._policies.policy import Policy
from hf_envs._inputs import as_choice
from hf_envs._masks import observed_mask

if TYPE_CHECKING:
    from matplotlib.figure import Figure

State = tuple[np.ndarray, ...] | None


class Agent(BaseAgent, ShowsValues):
    """Learns a Gymnasium environment, and estimates or proves how good its policy is."""

    _plays_games = False

    @property
    def observation_space(self) -> Space:
        """The observations of one environment, also after loading."""
        return self._spaces[0]

    @property
    def action_space(self) -> Space:
        """The actions of one environment, also after loading."""
        return self._spaces[1]

    @property
    def _spaces(self) -> tuple[Space, Space]:
        """The environment's own, if there is one. A file may hold others with the same elements."""
        if self.env is None:
            return self._problem.index.codecs[0].space, self._problem.index.actions[0].space
        adapter = self._state.collector.adapter
        return adapter.observations[0].space, adapter.actions[0].space

    @property
    def policy(self) -> Policy:
        """The recommended policy as it is now; further learning does not change it."""
        return self._state.policy

    def predict(
        self,
        observation: Any,
        state: State = None,
        episode_start: Any = None,
        deterministic: bool = True,
        *,
        action_masks: Any = None,
    ) -> tuple[Any, tuple[np.ndarray]]:
        """The recommended action, and a state that counts the steps; see `Policy.predict`."""
        return self._predict(0, observation, state, episode_start, action_masks=action_masks)

    def probabilities(self, observation: Any, step: int = 0) -> np.ndarray:
        """The recommended probability of each action at `step`; for a batch, a row for each."""
        return self.policy.probabilities(observation, step)

    def structure(self) -> Table:
        """What each component of the observation, the reward and the end were found to depend on.

        The columns are `name` and `depends_on`. There are no rows while no structure has been found.
        """
        return structure_table(self._state)

    def plot_costs(self) -> "Figure":
        """Under a `cost_limit`, draw return against cost, with the limit and what is proved."""
        from hf_agents._display.figure import frontier_picture  # Matplotlib is slow to import.

        if self.cost_limit is None:
            raise ValueError("Only an agent with a cost_limit records costs. Pass one to Agent.")
        own, figures = self._state.recommendation, self.report(episodes=0).figures
        model = empirical_constrained(own.problem)
        _, value, cost = model.point(own.strategies[0])
        if own.measurements:  # A picture plays nothing, so it may have only the model's figures.
            value, cost = (each.value for each in own.best_measurement)  # type: ignore[union-attr]
        for spent in (self.cost_limit, *np.linspace(model.least_cost, model.frontier[-1].cost, 30)):
            model.mixture(spent)
        frontier = np.array([(point.cost, point.value) for point in model.frontier])
        frontier[:, 1] = np.maximum.accumulate(frontier[:, 1])
        proved = figures["lower"] is not None and "refuted" not in figures
        corner = (figures["cost_upper"], figures["lower"]) if proved else (np.inf, -np.inf)
        title = f"{self._name}: {'proved safe' if figures['safe'] else 'NOT proved safe'}"
        return frontier_picture(title, frontier, (cost, value), corner, self.cost_limit)


class SelfPlay(BaseAgent, ShowsGameValues):
    """Learns both sides of a zero-sum PettingZoo game, and proves how hard they are to exploit.

    The first of `possible_agents` maximises, and the ranges are of its rewards. An observation is
    the dict of both players' observations in a Parallel game, and the mover's in a turn-based one.
    """

    _plays_games = True

    @property
    def policy(self) -> dict[str, Policy]:
        """Each player's recommended policy as it is now."""
        return self._state.policy

    def predict(
        self,
        observation: Any,
        state: State = None,
        episode_start: Any = None,
        deterministic: bool = True,
        *,
        player: str | None = None,
        action_masks: Any = None,
    ) -> tuple[Any, tuple[np.ndarray]]:
        """Sample `player`'s strategy, even if `deterministic`: its likeliest move is exploitable.

        The state counts steps, and in a turn-based game every move is a step: pass one state
        through both players' calls.
        """
        side = self._side(player)
        # A Parallel game's observation is a dict by player.
        if action_masks is None and isinstance(observation, dict):
            own = observed_mask(observation.get(self._state.env_identity.players[side]))
            action_masks = own if isinstance(own, tuple) or np.any(own) else None
        return self._predict(side, observation, state, episode_start, action_masks=action_masks)

    def probabilities(
        self, observation: Any, step: int = 0, *, player: str | None = None
    ) -> np.ndarray:
        """`player`'s probability of each action at `step`; for a batch, a row for each."""
        return self._state.recommendation.policies[self._side(player)].probabilities(
            observation, step
        )

    def _side(self, player: str | None) -> int:
        players = self._state.env_identity.players
        if player is None:
            raise ValueError(f"Say whose move it is: player={players[0]!r} or {players[1]!r}.")
        return players.index(as_choice(player, "player", players))


def load(path: PathLike) -> Agent | SelfPlay:
    """Read a saved agent of either kind."""
    kind = archive.read(path, "Agent", "SelfPlay").kind
    return (Agent if kind == "Agent" else SelfPlay).load(path)
