"""The driver for a known model. The learner still sees nothing but samples."""

import numpy as np

from hf_agents._core.layout import END
from hf_agents._core.objectives import Objective
from hf_agents._data.counts import ROW, Batch, batch_of
from hf_agents._data.states import StateIndex
from hf_agents._sources.drivers.assignment import Assignment
from hf_agents._sources.drivers.driver import NO_EPISODE, RECENT_EPISODES, Driver, Summary
from hf_agents._sources.drivers.simulation import BUFFER, CURSOR, PlanArrays, arrays_of, simulate
from hf_envs._models import TabularModel, model_table


class Simulator(Driver):
    """A driver that samples a known model in a kernel, and never calls `env.step`."""

    keeps_histories = False  # A model is Markov.

    def __init__(
        self, model: TabularModel, index: StateIndex, objective: Objective, rng: np.random.Generator
    ) -> None:
        super().__init__(index, objective)
        self._table, self._rng = model_table(model), rng
        self._arrays = arrays_of(model, objective.has_cost_limit)
        self._cursor = np.zeros(1, CURSOR)
        self._cursor["observation"] = NO_EPISODE
        rows = np.zeros(BUFFER + 2 * self._arrays.widest, ROW)
        endings = np.zeros((BUFFER + 1, 6))  # A `ReturnRow`, and the start of a `Summary`.
        self._buffers = rows, np.zeros(BUFFER, np.int64), endings

    def start_or_resume(self) -> tuple[int, int]:
        cursor, bounds = self._cursor[0], self._arrays.start_cumulative
        if cursor["observation"] == NO_EPISODE:
            self.index.require_room()
            observation = int(bounds.searchsorted(self._rng.random() * bounds[-1], "right"))
            self._discover([observation])
            cursor["observation"], cursor["step"] = observation, 0
            self._starts = np.append(self._starts, self._arrays.states[observation])
        return int(self._arrays.states[cursor["observation"]]), int(cursor["step"])

    def _discover(self, observations: list[int]) -> None:
        """Add any new `observations` to the index, and catch up with what other drivers added."""
        table, arrays = self.index.tables[0], self._arrays
        if new := [observation for observation in observations if observation not in table]:
            self._register(new)
        if self._cursor["known"][0] < len(table):
            known, states = np.array(list(table)), np.array(list(table.values()))
            arrays.states[known], arrays.observations[states] = states, known
            arrays.state_pairs[: len(table) + 1] = first = self.index.layout.first_pair
            if (np.diff(first)[states] != np.diff(arrays.first_pairs)[known]).any():
                raise ValueError(
                    "The model allows other actions than the environment that the agent learned "
                    "in. Use the same model, or start a new agent."
                )
            self._cursor["known"] = len(table)

    def _register(self, observations: list[int]) -> None:
        if self._table.legal is None:
            self.index.add_unmasked(observations)
            return
        for observation in observations:
            sides = [np.flatnonzero(mask[observation]).tolist() for mask in self._table.legal]
            self.index.add(0, observation, sides[0], sides[1] if sides[1:] else [0])

    def begun(self) -> int:
        cursor = self._cursor[0]
        return int(cursor["observation"] != NO_EPISODE and cursor["step"] > 0)

    def forget_episodes(self) -> int:
        begun, self._cursor["observation"] = self.begun(), NO_EPISODE
        return begun

    def play(self, assignment: Assignment, steps: int, episodes: int) -> None:
        self.index.require_room()
        self._discover([])
        arrays, known = self._arrays, self.index.layout.num_states
        pairs = self.index.layout.num_pairs
        assignment.cover(pairs + min(64, len(arrays.states) - known) * arrays.widest)
        room = known + (len(assignment.tried) - pairs) // arrays.widest
        plan = PlanArrays(
            assignment.strategy,
            assignment.tried,
            assignment.limits,
            assignment.planned_states,
            assignment.patience,
            assignment.played,
            assignment.last_step,
            bool(assignment.ordered),
            not (assignment.ordered or self.keeps_steps),
            min(steps, assignment.steps_left),
            min(episodes, assignment.episodes_left),
            min(room, self.index.max_states),
            self.objective.gamma,
            self.objective.is_infinite,
            self._fallback(assignment.fallback),
        )
        simulate(arrays, plan, self._cursor, *self._buffers, self._rng)
        _, _, now_known, rows, starts, played, ended, exhausted, *_ = self._cursor[0].item()
        if now_known > known:
            self._register(arrays.observations[known:now_known].tolist())
        self._rows = self._buffers[0][:rows]
        self._starts = np.append(self._starts, self._buffers[1][:starts])
        self._episodes += ended
        endings = self._buffers[2][:ended]
        latest = endings[-RECENT_EPISODES:, 3:].tolist()
        self.summaries.extend(
            Summary(reward, int(length), end > 0) for reward, length, end in latest
        )
        wanted = endings[: self.returns_wanted, :3]
        self.returns = np.append(self.returns, wanted).reshape(-1, 3)
        self.returns_wanted -= len(wanted)
        assignment.exhausted = bool(exhausted)
        assignment.advance(played, ended)
        if ended and not self.objective.is_episodic and (self._rows["next_state"] == END).any():
            raise self._early_ending(0, True) or AssertionError

    def _fallback(self, preference: np.ndarray | None) -> np.ndarray:
        """The position of each observation's preferred action. Without a preference, it is the first."""
        size = self._table.num_states
        if preference is None:
            return np.zeros(size, np.int64)
        legal = self._table.legal_pairs().reshape(size, -1)
        best = np.where(legal, preference, -np.inf).argmax(axis=1)
        return (legal.cumsum(axis=1) - 1)[np.arange(size), best]

    def sample_everywhere(self, samples: int) -> Batch:
        """Draw `samples` outcomes of every pair, as a generative model.

        Each pair counts as an episode.
        """
        arrays, size = self._arrays, self._table.num_states
        table = self._table.outcomes._replace(terminated=self._table.endings())
        self.index.require_room(size)
        self._discover(list(range(size)))
        chances = np.split(table.probabilities, arrays.offsets[1:-1])
        counts = np.concatenate([self._rng.multinomial(samples, p) for p in chances])
        # A continuous reward needs a row for each sample.
        noisy = table.spreads > 0
        copies = np.repeat(np.arange(len(counts)), np.where(noisy, counts, counts > 0))
        table = table.where(copies)
        rows = np.ones(len(copies), ROW)
        observation = table.pairs // arrays.widest
        position = (
            arrays.offsets.searchsorted(copies, "right") - 1 - arrays.first_pairs[observation]
        )
        rows["pair"] = arrays.state_pairs[arrays.states[observation]] + position
        rows["reward"] = table.rewards + table.spreads * self._rng.uniform(-1, 1, len(copies))
        rows["next_state"] = np.where(table.terminated, END, arrays.states[table.successors])
        rows["count"] = np.where(noisy, 1, counts)[copies]
        return batch_of(rows, np.zeros(0, np.int64), len(chances), self.index.layout)
