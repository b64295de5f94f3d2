"""Learners that run a program of Li & Yang's stages, as a state machine that can be saved."""

import math
from abc import abstractmethod
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from hf_agents._core.compiled import padded
from hf_agents._core.layout import JOINT
from hf_agents._data.counts import Batch, Counts
from hf_agents._learners.learner import BuiltInLearner, Moment, Plan, Task
from hf_agents._learners.paper.boxes import (
    Boxes,
    iota_for,
    optimistic_play,
    optimistic_reply,
    upper_value,
)
from hf_agents._learners.paper.constants import Constants, constants_for
from hf_agents._learners.paper.exploration import KeyStateSearch
from hf_agents._planning.empirical import empirical
from hf_agents._planning.on_counts import robust_optimum
from hf_agents._planning.robust.correlated import require_short_horizon
from hf_agents._policies.policy import Policy
from hf_agents._policies.strategy import Strategy, check_strategy
from hf_envs._inputs import as_flag

_DEFAULT_EPSILON = 0.1
_EXPLORING_DELTA = 1 / 4  # The chance of failure in the exploration before a policy is learned.


class Step(NamedTuple):
    """A stage that a program prescribes, whether or not it has been run."""

    candidate: int
    name: str = ""  # "explore", "learn" or "evaluate".
    delta: float = 0
    # In Algorithm 9, the side that learns a best response to the candidate.
    side: int | None = None
    reply: int = 0


@dataclass(frozen=True)
class Stage:
    """A finished stage.

    Attributes:
        name: "explore", "learn" or "evaluate".
        candidate: Which of the candidate policies it served, from 0.
        replying: In a game, the side (0 or 1) whose best response it concerned, if any.
        omitted: The (observation, action) pairs that the auxiliary environment left out.
        score: From "evaluate", the estimated upper bound on the value, for the replying side.
    """

    name: str
    candidate: int
    replying: int | None
    episodes: int
    omitted: frozenset[tuple[Any, Any]]
    score: float | None


class StagedLearner(BuiltInLearner):
    """Runs the stages of a subclass's `_program`, each until it has no more to play.

    The options are `preset`, "practical" or "paper"; `generative`; and any field of `Constants`.
    """

    staged = True

    def __init__(
        self,
        task: Task,
        rng: np.random.Generator,
        preset: str = "practical",
        generative: bool = False,
        **constants: Any,
    ) -> None:
        super().__init__(task, rng)
        problem, self._preset, self._overrides = self._problem, preset, constants
        self._generative = as_flag(generative, "generative")
        if self._generative:
            problem.require_generative()
        self._epsilon: float | None = None
        self._steps = list(self._program(self._constants(_EXPLORING_DELTA)))
        if problem.is_game and self._steps[-1].name != "explore":
            require_short_horizon(problem)
        self._records: list[dict[str, Any]] = []
        self._candidates: list[list[Strategy]] = []
        self._reply: list[Strategy] = []
        self._counts, self._omitted = Counts(problem.layout), np.zeros(0, bool)
        self._begin_stage()
        if problem.omitted is not None:  # An earlier exploration takes the place of the first.
            self._counts.load_state_dict(problem.counts.state_dict())
            self._omitted = problem.omitted
            if self._steps[0].name == "explore":
                self._finish_stage()

    @abstractmethod
    def _program(self, constants: Constants) -> Iterable[Step]:
        """List the stages, in order."""

    def _constants(self, delta: float, epsilon: float | None = None) -> Constants:
        epsilon = epsilon or self._epsilon or _DEFAULT_EPSILON
        return constants_for(self._problem, self._preset, epsilon, delta, self._overrides)

    @property
    def _step(self) -> Step | None:
        return self._steps[len(self._records)] if len(self._records) < len(self._steps) else None

    def _begin_stage(self) -> None:
        self._episodes, self._episode_draw = 0, float(self.rng.random())
        self._result: list[Strategy] = []
        self._score: float | None = None
        if self._step is not None and self._step.name == "explore":
            self._counts = Counts(self._problem.layout)
        self._exploration = KeyStateSearch(self.task, self._counts, self._generative)

    def _finish_stage(self) -> None:
        step = self._step
        assert step is not None
        if step.name == "learn" and step.side is None:
            self._candidates.append(self._result)
        elif step.name == "learn":
            self._reply = self._result
        self._records.append(
            {"episodes": self._episodes, "omitted": self._omitted, "score": self._score}
        )
        self._begin_stage()

    def plan(self, now: Moment) -> Plan | None:
        if now.epsilon is not None and self._epsilon not in (None, now.epsilon):
            raise ValueError(
                f"This staged learner began with epsilon={self._epsilon:g} and cannot change it. "
                "Continue with that accuracy, or start a new agent."
            )
        self._epsilon = now.epsilon or self._epsilon
        while (step := self._step) is not None:
            constants = self._constants(min(step.delta, _EXPLORING_DELTA))
            if step.name == "explore":
                accuracy = self._epsilon or _DEFAULT_EPSILON
                plan = self._exploration.plan(now, constants, accuracy, step.delta)
                self._omitted = self._exploration.omitted
            else:
                act = self._learn if step.name == "learn" else self._evaluate
                plan = act(step, constants)
            if plan is not None:
                return plan
            self._finish_stage()
        return None

    def _boxes(self, episodes: int, step: Step, constants: Constants) -> Boxes:
        # Pairs that the exploration never discovered count as omitted.
        explored = self._problem.omitted is not None or self._steps[0].name == "explore"
        omitted = padded(self._omitted, self._problem.num_pairs, explored)
        iota = iota_for(self._problem, episodes, step.delta)
        return Boxes(self._problem, self._counts, omitted, iota, constants.width)

    def _kept_episode(self, episodes: int, constants: Constants) -> int:
        """Return the episode whose result is the stage's: a random one, or the last."""
        return int(self._episode_draw * episodes) if constants.random_output else episodes

    def _learn(self, step: Step, constants: Constants) -> Plan | None:
        """Algorithms 2 and 3, or within Algorithm 9 a best response to the latest candidate."""
        problem, episodes = self._problem, constants.learning_episodes
        endless = self._epsilon is None and step is self._steps[-1]  # Until the caller's budget.
        if self._episodes >= episodes and not endless and self._result:
            return None
        boxes = self._boxes(episodes, step, constants)
        if step.side is None:
            result, joint = optimistic_play(boxes)
        else:
            sides = [self._current(s, side) for side, s in enumerate(self._candidates[-1])]
            result = [joint := optimistic_reply(boxes, sides, step.side)]
        if endless or not self._result or self._episodes <= self._kept_episode(episodes, constants):
            self._result = result
        span = max(1, math.floor(constants.replan_growth * self._episodes))
        left = span if endless else max(episodes - self._episodes, 1)
        return Plan(problem.policy(joint), episodes=min(span, left))

    def _evaluate(self, step: Step, constants: Constants) -> Plan | None:
        """Step 2 of Algorithm 7: play the policy, and keep one episode's upper bound on its value."""
        problem, episodes, side = self._problem, constants.evaluation_episodes, step.side or 0
        evaluated = self._candidates[-1] if step.side is None else self._reply
        joint = self._current(evaluated[0], JOINT)
        kept = self._kept_episode(episodes, constants)
        if self._score is None and self._episodes >= kept:
            self._score = upper_value(self._boxes(episodes, step, constants), joint, side)
        left = (kept if self._score is None else episodes) - self._episodes
        return Plan(problem.policy(joint), episodes=left) if left > 0 else None

    def _current(self, strategy: Strategy, side: int) -> Strategy:
        """`strategy`, extended to the states discovered since it was planned."""
        return self._problem.table(strategy, side).on(self._problem.arena[side])

    def observe(self, batch: Batch) -> None:
        self._counts.add(batch)
        self._episodes += batch.episodes
        if self._step is not None and self._step.name == "explore":
            self._exploration.observe(batch)

    def recommend(self) -> Policy | tuple[Policy, Policy]:
        """The best-scoring candidate; before any is scored, the latest policy."""
        if scores := self.scores:
            return self._problem.recommendation(*self._candidates[int(np.argmax(scores))])
        strategies = self._candidates[-1] if self._candidates else self._result
        if not strategies:
            optimum = robust_optimum(self._problem, empirical(self._problem.counts))
            strategies = [planned.held for planned in optimum]
        return self._problem.recommendation(*strategies)

    @property
    def scores(self) -> list[float]:
        """Each finished candidate's estimated value, or in a game minus its duality gap."""
        done = list(zip(self._steps, self._records, strict=False))
        finished = self._step.candidate if self._step else self._steps[-1].candidate + 1
        evaluations = (
            [(s, r["score"]) for s, r in done if s.candidate == candidate and s.name == "evaluate"]
            for candidate in range(finished)
        )
        return [_candidate_score(each) for each in evaluations if each]

    @property
    def stages(self) -> list[Stage]:
        """The finished stages, in order."""
        names = self._problem.index.pair_names()
        return [
            Stage(
                step.name,
                step.candidate,
                step.side,
                record["episodes"],
                frozenset(names[pair] for pair in np.flatnonzero(record["omitted"])),
                record["score"],
            )
            for step, record in zip(self._steps, self._records, strict=False)
        ]

    def episodes_needed(self, epsilon: float | None) -> float | None:
        if epsilon is None and self._epsilon is None:
            return None
        constants = self._constants(_EXPLORING_DELTA, epsilon)
        pairs = self._problem.index.declared_states * self._problem.num_actions
        each = {
            "explore": pairs if self._generative else constants.exploration_episodes,
            "learn": constants.learning_episodes,
            "evaluate": constants.evaluation_episodes,
        }
        return float(sum(each[step.name] for step in self._steps[len(self._records) :]))

    def status(self) -> str:
        step = self._step
        if step is None:
            return "finished"
        return f"stage {len(self._records) + 1} of {len(self._steps)}: {step.name}"

    def state_dict(self) -> dict[str, Any]:
        def packed(strategies: list[Strategy]) -> list[dict[str, Any]]:
            return [strategy._asdict() for strategy in strategies]

        return {
            "epsilon": self._epsilon,
            "records": self._records,
            "candidates": [packed(candidate) for candidate in self._candidates],
            "reply": packed(self._reply),
            "result": packed(self._result),
            "score": self._score,
            "episodes": self._episodes,
            "luck": self._episode_draw,
            "omitted": self._omitted,
            "counts": self._counts.state_dict(),
            "exploration": self._exploration.state_dict(),
        }

    def load_state_dict(self, state: dict[str, Any]) -> None:
        def unpacked(saved: list[dict[str, Any]]) -> list[Strategy]:
            strategies = [Strategy(**each) for each in saved]
            for side, strategy in enumerate(strategies):
                legal = self._problem.arena[side if len(saved) > 1 else JOINT]
                check_strategy(strategy, legal.head(strategy.choices.shape[1]))
            return strategies

        self._epsilon, self._records = state["epsilon"], list(state["records"])
        self._begin_stage()
        self._candidates = [unpacked(candidate) for candidate in state["candidates"]]
        done = list(zip(self._steps, self._records, strict=False))
        learned = sum(step.name == "learn" and step.side is None for step, _ in done)
        if learned != len(self._candidates):
            raise ValueError("its candidates do not match its stages")
        self._reply, self._result = unpacked(state["reply"]), unpacked(state["result"])
        self._score, self._episodes = state["score"], state["episodes"]
        self._episode_draw, self._omitted = state["luck"], state["omitted"]
        self._counts.load_state_dict(state["counts"])
        self._exploration.load_state_dict(state["exploration"])


class RewardFree(StagedLearner):
    """Algorithm 4 alone."""

    suits = ("mdp", "game")

    def _program(self, constants: Constants) -> Iterable[Step]:
        return [Step(0, "explore", self.task.delta)]

    @property
    def omitted(self) -> np.ndarray:
        return padded(self._omitted, self._problem.num_pairs, True)


class RBUCBI(StagedLearner):
    """Algorithms 2 and 3, from the agent's `exploration` if it has one.

    Given an epsilon it plays K episodes; otherwise it goes on for as long as it is asked to.
    """

    suits = ("mdp", "game")

    def _program(self, constants: Constants) -> Iterable[Step]:
        explore, learn = _learning(Step(0))
        return [explore, learn] if self._generative else [learn]


class MDPFull(StagedLearner):
    """Algorithm 1: learn T candidates on fresh data, and score each by Algorithm 7."""

    def _program(self, constants: Constants) -> Iterable[Step]:
        delta = self.task.delta / (2 * constants.repeats)
        for candidate in range(constants.repeats):
            yield from _candidate(constants, delta, Step(candidate))


class MGFull(StagedLearner):
    """Algorithm 8: learn T pairs of strategies, and score each by Algorithm 9.

    That runs Algorithm 1 for each side, against the other's strategy.
    """

    suits = ("game",)

    def _program(self, constants: Constants) -> Iterable[Step]:
        delta = self.task.delta / (4 * constants.repeats) / (2 * constants.reply_repeats)
        for candidate in range(constants.repeats):
            yield from _learning(Step(candidate))
            for side in (0, 1):
                for reply in range(constants.reply_repeats):
                    yield from _candidate(constants, delta, Step(candidate, side=side, reply=reply))


def _learning(place: Step) -> Iterator[Step]:
    yield place._replace(name="explore", delta=_EXPLORING_DELTA)
    yield place._replace(name="learn", delta=1.0)


def _candidate(constants: Constants, delta: float, place: Step) -> Iterator[Step]:
    """Learn one policy, and evaluate it by Algorithm 7."""
    yield from _learning(place)
    repeats = constants.evaluation_repeats
    for _ in range(repeats):
        yield place._replace(name="explore", delta=delta / (2 * repeats))
        yield place._replace(name="evaluate", delta=4 * delta / repeats)


def _candidate_score(evaluations: list[tuple[Step, float]]) -> float:
    """In an MDP, the least upper bound on its value. In a game, minus its estimated duality gap."""
    least: dict[tuple[int | None, int], float] = {}
    for step, bound in evaluations:
        least[step.side, step.reply] = min(bound, least.get((step.side, step.reply), bound))
    if (None, 0) in least:
        return least[None, 0]
    return -sum(max(v for (side, _), v in least.items() if side == replier) for replier in (0, 1))
