"""Learners that run a program of Li & Yang's stages, as a state machine that can be saved."""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np

from hf_agents._core.compiled import padded
from hf_agents._core.counts import Batch, Counts
from hf_agents._core.learner import Learner, Moment, Plan
from hf_agents._core.policy import Policy
from hf_agents._core.strategy import Strategy, check_strategy, product
from hf_agents._core.task import JOINT, Task
from hf_agents._estimation.sets import empirical
from hf_agents._learners.paper import program
from hf_agents._learners.paper.boxes import Boxes, assumed_limits, iota_for
from hf_agents._learners.paper.constants import Constants, constants_for
from hf_agents._learners.paper.exploration import Exploration
from hf_agents._learners.paper.program import Step
from hf_agents._planning.correlated import plan_jointly, require_short_horizon
from hf_agents._planning.estimates import cautious, plan_for
from hf_agents._planning.sweep import sweep
from hf_envs._inputs import as_flag

_DEFAULT_EPSILON = 0.1


@dataclass(frozen=True)
class Stage:
    """A finished stage.

    Attributes:
        name: "explore", "learn" or "evaluate".
        candidate: Which of the candidate policies it served, from 0.
        replying: In a game, the side (0 or 1) whose best reply it concerned, if any.
        omitted: The (observation, action) pairs that the auxiliary environment left out.
        score: From "evaluate", the estimated upper bound on the value, for the replying side.
    """

    name: str
    candidate: int
    replying: int | None
    episodes: int
    omitted: frozenset[tuple[Any, Any]]
    score: float | None


class StagedLearner(Learner):
    """Options: `preset`, "practical" or "paper"; `generative`; and any field of `Constants`."""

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
        self._preset, self._overrides = preset, constants
        self._generative = as_flag(generative, "generative")
        if self._generative:
            task._require_generative()
        self._epsilon: float | None = None
        self._steps = list(self._program(self._constants(1 / 4)))
        if task.kind == "game" and self._steps[-1].name != "explore":
            require_short_horizon(task)
        self._records: list[dict[str, Any]] = []
        self._candidates: list[list[Strategy]] = []
        self._reply: list[Strategy] = []
        self._counts, self._omitted = Counts(task._index.layout), np.zeros(0, bool)
        self._begin_stage()
        if task._omitted is not None:  # An earlier exploration takes the place of the first.
            self._counts.load_state_dict(task._counts.state_dict())
            self._omitted = task._omitted
            if self._steps[0].name == "explore":
                self._finish_stage()

    def _program(self, constants: Constants) -> Iterable[Step]:
        raise NotImplementedError

    def _constants(self, delta: float, epsilon: float | None = None) -> Constants:
        epsilon = epsilon or self._epsilon or _DEFAULT_EPSILON
        return constants_for(self.task, self._preset, epsilon, delta, self._overrides)

    @property
    def _step(self) -> Step | None:
        return self._steps[len(self._records)] if len(self._records) < len(self._steps) else None

    def _begin_stage(self) -> None:
        self._episodes, self._luck = 0, float(self.rng.random())
        self._result: list[Strategy] = []
        self._score: float | None = None
        if self._step is not None and self._step.name == "explore":
            self._counts = Counts(self.task._index.layout)
        self._exploration = Exploration(self.task, self._counts, self._generative)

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
            constants = self._constants(min(step.delta, 1 / 4))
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
        # What an exploration never discovered, it omitted.
        explored = self.task._omitted is not None or self._steps[0].name == "explore"
        omitted = padded(self._omitted, self.task._index.layout.num_pairs, explored)
        iota = iota_for(self.task, episodes, step.delta)
        return Boxes(self.task, self._counts, omitted, iota, constants.width)

    def _kept_episode(self, episodes: int, constants: Constants) -> int:
        return int(self._luck * episodes) if constants.random_output else episodes

    def _learn(self, step: Step, constants: Constants) -> Plan | None:
        """Algorithms 2 and 3, and within Algorithm 9 a best reply to the latest candidate."""
        task, episodes = self.task, constants.learning_episodes
        endless = self._epsilon is None and step is self._steps[-1]  # Until the caller's budget.
        if self._episodes >= episodes and not endless and self._result:
            return None
        boxes = self._boxes(episodes, step, constants)
        limits = [assumed_limits(task, side) for side in (0, 1)]
        if step.side is not None:
            sides = [self._current(s, side) for side, s in enumerate(self._candidates[-1])]
            sets, against = boxes.for_rewards(step.side), sides[1 - step.side]
            reply = plan_for(task, sets, step.side, against, limits=limits[step.side])
            sides[step.side] = reply.free
            joint = product(task._menus, *sides)
            result = [joint]
        elif task.kind == "game":
            *result, joint = plan_jointly(
                task, (boxes.for_rewards(0), boxes.for_rewards(1)), limits
            )
        else:
            joint = plan_for(task, boxes.for_rewards(0), 0, limits=limits[0]).free
            result = [joint]
        if endless or not self._result or self._episodes <= self._kept_episode(episodes, constants):
            self._result = result
        span = max(1, math.floor(constants.replan_growth * self._episodes))
        left = span if endless else max(episodes - self._episodes, 1)
        return Plan(task._policy(joint), episodes=min(span, left))

    def _evaluate(self, step: Step, constants: Constants) -> Plan | None:
        """Step 2 of Algorithm 7: play the policy, and keep one episode's upper bound on its value."""
        task, episodes, side = self.task, constants.evaluation_episodes, step.side or 0
        joint = self._current(
            (self._candidates[-1] if step.side is None else self._reply)[0], JOINT
        )
        kept = self._kept_episode(episodes, constants)
        if self._score is None and self._episodes >= kept:
            sets = self._boxes(episodes, step, constants).for_rewards(side)
            menus = task._menus.controlled_by(1 - side)
            self._score = sweep(
                sets, menus, task._steps, assumed_limits(task, side), side, joint
            ).value
        left = (kept if self._score is None else episodes) - self._episodes
        return Plan(task._policy(joint), episodes=left) if left > 0 else None

    def _current(self, strategy: Strategy, side: int) -> Strategy:
        """`strategy`, extended to the states discovered since it was planned."""
        return self.task._policy(strategy, side)._on(self.task._menus[side])

    def observe(self, batch: Batch) -> None:
        self._counts.add(batch)
        self._episodes += batch.episodes
        if self._step is not None and self._step.name == "explore":
            self._exploration.observe(batch)

    def recommend(self) -> Policy | tuple[Policy, Policy]:
        """The best-scoring candidate; before any is scored, the latest policy."""
        if scores := self.scores:
            return self.task._recommendation(*self._candidates[int(np.argmax(scores))])
        strategies = self._candidates[-1] if self._candidates else self._result
        fallback = [] if strategies else cautious(self.task, empirical(self.task._counts))
        return self.task._recommendation(*strategies, *(planned.held for planned in fallback))

    @property
    def scores(self) -> list[float]:
        """Of each finished candidate: its estimated value, or in a game minus its duality gap."""
        done = list(zip(self._steps, self._records, strict=False))
        finished = self._step.candidate if self._step else self._steps[-1].candidate + 1
        evaluations = (
            [(s, r["score"]) for s, r in done if s.candidate == candidate and s.name == "evaluate"]
            for candidate in range(finished)
        )
        return [program.candidate_score(each) for each in evaluations if each]

    @property
    def stages(self) -> list[Stage]:
        """The finished stages, in order."""
        names = self.task._pair_names()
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
        constants = self._constants(1 / 4, epsilon)
        pairs = self.task._index.declared_states * self.task.num_actions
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
            "luck": self._luck,
            "omitted": self._omitted,
            "counts": self._counts.state_dict(),
            "exploration": self._exploration.state_dict(),
        }

    def load_state_dict(self, state: dict[str, Any]) -> None:
        def unpacked(saved: list[dict[str, Any]]) -> list[Strategy]:
            strategies = [Strategy(**each) for each in saved]
            for side, strategy in enumerate(strategies):
                menu = self.task._menus[side if len(saved) > 1 else JOINT]
                check_strategy(strategy, menu.head(strategy.choices.shape[1]))
            return strategies

        self._epsilon, self._records = state["epsilon"], list(state["records"])
        self._begin_stage()
        self._candidates = [unpacked(candidate) for candidate in state["candidates"]]
        self._reply, self._result = unpacked(state["reply"]), unpacked(state["result"])
        self._score, self._episodes, self._luck = state["score"], state["episodes"], state["luck"]
        self._omitted = state["omitted"]
        self._counts.load_state_dict(state["counts"])
        self._exploration.load_state_dict(state["exploration"])


class RewardFree(StagedLearner):
    """Algorithm 4 alone."""

    suits = ("mdp", "game")

    def _program(self, constants: Constants) -> Iterable[Step]:
        return [Step("explore", 0, self.task.delta)]

    @property
    def omitted(self) -> np.ndarray:
        return padded(self._omitted, self.task._index.layout.num_pairs, True)


class RBUCBI(StagedLearner):
    """Algorithms 2 and 3, from the agent's `exploration` if it has one.

    Given an epsilon it plays K episodes; otherwise it goes on for as long as it is asked to.
    """

    suits = ("mdp", "game")

    def _program(self, constants: Constants) -> Iterable[Step]:
        explore, learn = program.learning(Step("", 0, 0))
        return [explore, learn] if self._generative else [learn]


class MDPFull(StagedLearner):
    """Algorithm 1."""

    def _program(self, constants: Constants) -> Iterable[Step]:
        return program.mdp_full(constants, self.task.delta)


class MGFull(StagedLearner):
    """Algorithm 8."""

    suits = ("game",)

    def _program(self, constants: Constants) -> Iterable[Step]:
        return program.mg_full(constants, self.task.delta)
