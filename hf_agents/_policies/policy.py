"""The public `Policy`, which maps an observation and a time step to action probabilities."""

from typing import TYPE_CHECKING, Any, Self

import numpy as np

from hf_agents._display.grid import grid_of
from hf_agents._display.sheet import ByAction, Sheet, ShownPolicy, sorted_by_observation
from hf_agents._display.table import Table, table_of
from hf_agents._files import archive
from hf_agents._policies.interpolation import Interpolation
from hf_agents._policies.migrations import up_to_date_policy
from hf_agents._policies.policy_table import PolicyTable, read_table, sampled
from hf_agents._policies.relabelling import element_of
from hf_envs._continuous_spaces import Vectors
from hf_envs._inputs import as_count
from hf_envs._labels import Vocabulary, as_spelling, columns_named, is_missing
from hf_envs._masks import legal_ranks
from hf_envs._spaces import Codec

if TYPE_CHECKING:
    from matplotlib.figure import Figure


class Policy:
    """Action probabilities for each observation and step.

    Args:
        table: Probabilities of shape (S, A), or (H, S, A) if they depend on the step. Row i is
            for observation i. A row of zeros marks a state in which nothing is played.
    """

    def __init__(self, table: Any) -> None:
        self._table = table if isinstance(table, PolicyTable) else read_table(table)
        self._rng: np.random.Generator | None = None
        self._stateless_calls = 0

    @property
    def is_stationary(self) -> bool:
        """Whether the probabilities are the same at every step."""
        return len(self._table.strategy.starts) == 1

    def probabilities(self, observation: Any, step: int = 0) -> np.ndarray:
        """The probability of each action at `step`, which counts from 0. A batch gets a row each."""
        observation, step = self._table.shared(observation), as_count(step, "step", 0)
        if (batch := _batch_of(observation, self._table.spaces.observations)) is None:
            return self._table.probabilities(observation, step)
        rows = [self._table.probabilities(each, step) for each in batch]
        return np.reshape(rows, (len(batch), self._table.num_actions))

    def table(self, step: int = 0) -> Table:
        """A dict of columns, with each state's likeliest action; see `Agent.table`."""
        require_listable(self._table.spaces.observations)
        return table_of(_sheet_of(self._table, as_count(step, "step", 0)))

    def plot(
        self,
        step: int = 0,
        shape: tuple[int, int] | None = None,
        *,
        coordinates: tuple[int, int] | None = None,
    ) -> "Figure":
        """Draw the probabilities; see `Agent.plot`."""
        from hf_agents._display.pictures import picture_of  # Matplotlib is slow to import.

        if isinstance(self._table.spaces.observations, Vectors):
            return continuous_picture(self._table, "The policy", coordinates)
        sheet = _sheet_of(self._table, as_count(step, "step", 0))
        return picture_of(sheet, grid_of(sheet.observations, shape))

    def predict(
        self,
        observation: Any,
        state: tuple[np.ndarray, ...] | None = None,
        episode_start: Any = None,
        deterministic: bool = True,
        *,
        action_masks: Any = None,
    ) -> tuple[Any, tuple[np.ndarray]]:
        """Choose an action for one observation, or for each of a batch, as Stable-Baselines3 does.

        A DataFrame with the state's columns is a batch, and gets an action for each row.

        Pass the returned state back in: it counts the steps. `episode_start` resets the count.
        With neither, the step is unknown, so a stationary version of the policy is played.

        A policy never explores, and its bounds hold for the probabilities as they are. So where it
        is stochastic, the action is sampled whatever `deterministic` says.
        """
        observation = self._table.shared(observation)
        batch = _batch_of(observation, self._table.spaces.observations)
        size = 1 if batch is None else len(batch)
        if isinstance(state, bool | int):
            raise TypeError(
                f"state must be None or what predict last returned, not {state!r}. "
                "Pass deterministic= by name."
            )
        steps = np.zeros(size, np.int64) if state is None else np.ravel(state[0])
        if len(steps) != size:
            raise ValueError(f"state counts {len(steps)} episodes, but {size} were observed.")
        if episode_start is not None:
            steps = np.where(np.ravel(episode_start), 0, steps)
        known = [None] * size if state is None and episode_start is None else steps.tolist()
        if self._table.needs_step and not (state is None and np.all(episode_start)):
            self._require_state(state is None)
        if batch is None:
            return self._act(observation, known[0], action_masks), (steps + 1,)
        masks = [None] * size if action_masks is None else np.reshape(action_masks, (size, -1))
        actions = list(map(self._act, batch, known, masks))
        return self._table.spaces.actions.batch(actions), (steps + 1,)

    def _require_state(self, stateless: bool) -> None:
        """An episode's first call has no state, so only a run of calls without one is a mistake.

        After a call with a state the run must be long, since episodes may end at their first step.
        """
        self._stateless_calls = self._stateless_calls + 1 if stateless else -100
        if self._stateless_calls >= 3:
            self._stateless_calls = 0
            raise ValueError(
                "This policy keeps its cost limit only if it knows the step. Pass back the state that "
                "predict returns, action, state = predict(observation, state), or at an episode's "
                "first step pass episode_start=True."
            )

    def _act(self, observation: Any, step: int | None, mask: Any) -> Any:
        actions = self._table.spaces.actions
        legal = None if mask is None else legal_ranks(mask, actions, flat_components=True)
        probabilities = self._table.probabilities(observation, step, legal)
        rank = int(probabilities.argmax())
        if probabilities[rank] < 1:
            self._rng = self._rng or np.random.default_rng()
            rank = sampled(probabilities, self._rng.random())
        action = actions.unrank(rank)
        return np.dtype(actions.space.dtype).type(action) if actions.is_scalar else action

    def save(self, path: archive.File) -> None:
        """Write the policy alone; `.zip` is added to a path without a suffix."""
        archive.write(path, "Policy", self._table.state_dict())

    @classmethod
    def load(cls, path: archive.File) -> Self:
        """Read a file that `Policy.save` wrote. No code in it is run."""
        saved = archive.read(path, "Policy")
        with archive.refusing_damage(path):
            table = PolicyTable.from_state_dict(up_to_date_policy(saved.content, saved.version))
            saved.require_unedited()
        return cls(table)

    def __repr__(self) -> str:
        sizes = f"{self._table.legal.num_states} states, {self._table.num_actions} actions"
        return f"<Policy: {sizes}, {len(self._table.strategy.starts)} runs of steps>"


def policy_table(policy: Policy) -> PolicyTable:
    """The table inside a `Policy`. All internal code reaches it through this function."""
    return policy._table  # noqa: SLF001


def seeded_policy(table: PolicyTable, rng: np.random.Generator) -> Policy:
    policy = Policy(table)
    policy._rng = rng  # noqa: SLF001
    return policy


def _batch_of(observation: Any, codec: Codec) -> list[Any] | None:
    """Return the observations of a batch or of a DataFrame's rows, or None for one observation."""
    if not hasattr(type(observation), "columns"):
        return codec.unbatch(observation)
    columns = list(getattr(observation, "column_names", None) or observation.columns)
    if isinstance(codec.space, Vocabulary) and codec.space.names:
        columns = columns_named(codec.space.names, columns)
    cells = [np.asarray(observation[name], object) for name in columns]
    rows = list(map(as_spelling, zip(*cells, strict=True) if cells[1:] else cells[0]))
    for number, row in enumerate(rows, 1):
        if is_missing(row):
            raise ValueError(f"Row {number:,} of the table lacks its state, or a part. Fill it in.")
    names = [] if isinstance(codec.space, Vocabulary) else list(map(str, columns))
    return [element_of(codec, row, names, "table") for row in rows]


def require_listable(observations: Codec) -> None:
    if isinstance(observations, Vectors):
        raise ValueError(
            "Continuous observations have no table of states. See plot(), or ask predict about any."
        )


def continuous_picture(table: PolicyTable, title: str, coordinates: Any) -> "Figure":
    """Draw the points that a policy interpolates, over two coordinates of the observation."""
    from hf_agents._display.figure import points_picture  # Matplotlib is slow to import.

    if not isinstance(policy := table.fallback, Interpolation):
        raise ValueError("There is no policy to draw yet. Learn for a hundred steps or more.")
    kept, points = policy.scaling.coordinates.tolist(), policy.scaling.unscaled(policy.points)
    observations = np.zeros((len(points), max(kept) + 1))
    observations[:, kept] = points
    q_values = policy.preferences(observations)
    shown = _most_telling(policy, q_values) if coordinates is None else list(coordinates)
    if coordinates is not None and (len(shown) != 2 or not set(shown) <= set(kept)):
        raise ValueError(
            f"coordinates takes two of {kept}, which the policy uses, not {coordinates}."
        )
    actions = table.spaces.actions
    with np.printoptions(precision=3):
        names = [str(actions.unrank(rank)) for rank in range(actions.size)]
    return points_picture(title, observations[:, shown], shown, q_values, names)


def _most_telling(policy: Interpolation, q_values: np.ndarray) -> list[int]:
    """The two coordinates that the advantages of the actions follow most, or the only one twice."""
    advantages = q_values - q_values.mean(axis=1, keepdims=True)
    slopes = np.linalg.lstsq(policy.points, np.sign(advantages), rcond=None)[0]
    order = np.argsort(-np.linalg.norm(slopes, axis=1))
    return sorted(policy.scaling.coordinates[np.resize(order, 2)].tolist())


def _sheet_of(policy: PolicyTable, step: int) -> Sheet:
    """What to display for a policy without an agent. States with no action are left out."""
    codec, numbers, _ = policy.spaces
    playing = np.ones(policy.legal.num_states, bool)
    if policy.blank is not None:
        playing = ~policy.blank[step if step < len(policy.blank) else 0]
    known = {s: codec.element(key) for key, s in numbers.items() if s < len(playing) and playing[s]}
    known = {s: seen for s, seen in known.items() if seen is not None}  # Not the placeholder.
    if policy.labels and policy.labels.states:
        ends = set(policy.labels.terminal.tolist())
        known = {s: policy.labels.states[s] for s in known if s not in ends}
    states, observations = sorted_by_observation(list(known), list(known.values()))
    chooser = chooser_of(policy, states, step)
    title = f"The policy at step {step:,}" if len(policy.strategy.starts) > 1 else "The policy"
    return Sheet(title, observations, [chooser], parts=getattr(codec.space, "names", ()))


def chooser_of(policy: PolicyTable, states: np.ndarray, step: int) -> ShownPolicy:
    weights = policy.strategy.holding(policy.row(step)).weights(policy.legal)
    chances = ByAction(policy.legal, weights, states, policy.num_actions)
    return ShownPolicy(
        "",
        policy.spaces.actions,
        chances,
        action_labels=policy.labels.actions if policy.labels else (),
    )
