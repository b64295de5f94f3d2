"""The methods by which agents show what they have learned."""

import html
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import numpy as np

from hf_agents._agents.showing.inspector import Inspector
from hf_agents._agents.showing.maps import action_names, map_of, name_of
from hf_agents._agents.showing.state_values import Values
from hf_agents._bounds.certificate import Certificate
from hf_agents._display.sheet import Sheet
from hf_agents._display.table import Table, table_of
from hf_agents._policies.policy import continuous_picture, policy_table, require_listable
from hf_agents._training.state import AgentState

if TYPE_CHECKING:
    from matplotlib.figure import Figure


class ShowsValues:
    _state: AgentState
    _latest_inspector: Inspector | None = None

    def values(self, observation: Any, step: int = 0) -> Values:
        """The value of an observation, or of each in a batch, from `step` on.

        Returns `lower`, `estimate` and `upper`. With the certificate's own probability, for all
        observations and steps at once, lower ≤ the policy's value ≤ the optimal value ≤ upper.
        """
        self._require_index(observation)
        return self._inspector().values(observation, step, None)

    def q_values(self, observation: Any, step: int = 0) -> np.ndarray:
        """The policy's estimated Q-value of each action. NaN if it is illegal or untried."""
        self._require_index(observation)
        return self._inspector().q_values(observation, step, None)

    def visits(self, observation: Any, step: int | None = None) -> np.ndarray:
        """How often each action was played. Only a step-dependent agent counts each `step` apart."""
        self._require_index(observation)
        return self._inspector(checked=False).visits(observation, step, None)

    def table(self, step: int = 0) -> Table:
        """A dict of columns, with the policy and the values of each state that has been seen.

        pandas takes it, printing it lines it up, and its `to_csv(path)` writes it.
        """
        return table_of(self._sheet(step))

    def plot(
        self,
        step: int = 0,
        shape: tuple[int, int] | None = None,
        *,
        coordinates: tuple[int, int] | None = None,
    ) -> "Figure":
        """Draw the policy, its values and how sure they are.

        Observations of two or three small numbers go on a map or a strategy chart. So do FrozenLake
        and CliffWalking, and single numbers if `shape` gives the (rows, columns). All else is a
        table of states by actions. Continuous observations are drawn over two of their `coordinates`.
        """
        from hf_agents._display.pictures import picture_of  # Matplotlib is slow to import.

        if self._state.problem.index.is_continuous:
            title = f"{self._name} after {self._state.data.timesteps:,} steps"
            return continuous_picture(policy_table(self._state.policy), title, coordinates)
        inspector, sheet = self._inspector(), self._sheet(step)
        shown, environment = list(sheet.observations), self._state.env_identity
        if not environment.players:
            names = action_names(environment, self._state.env, inspector.problem.num_actions)
            sheet = sheet._replace(policies=[sheet.policies[0]._replace(action_names=names)])
        return picture_of(
            sheet, map_of(inspector.problem, environment, self._state.env, shown, shape)
        )

    def __repr__(self) -> str:
        data = self._state.data
        sizes = f"{data.episodes:,} episodes, {data.timesteps:,} steps"
        place = f" on {name}" if (name := name_of(self._state.env_identity)) else ""
        states = "continuous" if data.index.is_continuous else f"{data.index.layout.num_states:,}"
        facts = f"{self._state.learner_name}{place}, {sizes}, {states} states"
        return f"<{type(self).__name__}: {facts}>"

    def _repr_html_(self) -> str:
        try:
            table, certificate = self.table(), self._certificate_if_any()
            parts = [part._repr_html_() for part in (certificate, table) if part]
        except ValueError as error:  # The data contradict a declaration.
            parts = [f"<p>{html.escape(str(error))}</p>"]
        return f"<p><b>{html.escape(repr(self)[1:-1])}</b></p>{''.join(parts)}"

    @property
    def _name(self) -> str:
        return name_of(self._state.env_identity) or type(self).__name__

    def _require_index(self, observation: Any) -> None:
        """Refuse a plain number that is one state's index and another's label."""
        if not self._state.labels or isinstance(observation, np.ndarray | np.integer | Mapping):
            return
        states = self._state.labels[0].states
        for number in np.ravel(observation).tolist():
            if number in states and states.index(number) != number:
                raise ValueError(
                    f"An observation is the index of a state, but {number!r} is a label. For that state "
                    f"pass np.int64({states.index(number)}), or see table(), which shows labels."
                )

    def _sheet(self, step: int) -> Sheet:
        """In the labels of the environment's model, if it has any."""
        sheet = self._inspector().sheet(step, self._name)
        if not (labels := self._state.labels):
            return sheet
        policies = [
            c._replace(action_labels=own.actions)
            for c, own in zip(sheet.policies, labels, strict=True)
        ]
        if not labels[0].states:  # A wrapper shows other observations.
            return sheet._replace(policies=policies)
        indices = [
            next(iter(s.values())) if isinstance(s, Mapping) else s for s in sheet.observations
        ]
        return sheet._replace(
            observations=[labels[0].states[s] for s in indices], policies=policies
        )

    def _certificate_if_any(self) -> Certificate | None:
        return self.certificate() if self._state.can_certify else None  # type: ignore[attr-defined]

    def _inspector(self, checked: bool = True) -> Inspector:
        """The inspector of the present recommendation. With `checked`, test the assumptions first."""
        state, latest = self._state, self._latest_inspector
        require_listable(state.problem.index.codecs[0])
        if checked and self._certificate_if_any() is None:
            state.monitor.check_markov()
        if latest is None or latest.recommendation is not state.recommendation:
            players = state.env_identity.players
            latest = Inspector(state.recommendation, state.monitor, players)
        self._latest_inspector = latest
        return latest


class ShowsGameValues(ShowsValues):
    def values(self, observation: Any, step: int = 0, *, player: str | None = None) -> Values:
        """The first player's value of a position, or of each in a batch, from `step` on.

        Returns `lower`, `estimate` and `upper`. With the certificate's own probability, for all
        positions and steps at once, the first player secures `lower` and the second concedes at
        most `upper`. In a turn-based game, `player` says whose move it is.
        """
        self._require_index(observation)
        return self._inspector().values(observation, step, player)

    def q_values(self, observation: Any, step: int = 0, *, player: str | None = None) -> np.ndarray:
        """The first player's estimated Q-values: (A, B), or over the mover's actions if turn-based."""
        self._require_index(observation)
        return self._inspector().q_values(observation, step, player)

    def visits(
        self, observation: Any, step: int | None = None, *, player: str | None = None
    ) -> np.ndarray:
        """How often each action was played, in the shape of `q_values`."""
        self._require_index(observation)
        return self._inspector(checked=False).visits(observation, step, player)
