"""One learner on one task with one seed, scored as it goes."""

import copy
import math
import time
import traceback
from collections.abc import Callable, Iterator
from contextlib import nullcontext, suppress
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

import numpy as np

from hf_agents._agents.agents import Agent, SelfPlay
from hf_agents._agents.base import BaseAgent, agent_state
from hf_agents._core.objectives import Objective
from hf_agents._core.randomness import random_stream
from hf_agents._experiments import sb3
from hf_agents._experiments.reseeding import needs_reseeding, reseeded
from hf_agents._experiments.rows import Record, RunKey
from hf_agents._experiments.scoring import (
    Checkpoint,
    ExactScorer,
    OnCheckpoint,
    PseudoRegret,
    SampledScorer,
)
from hf_agents._sources.environments.connect import adapter_for, is_game, make_env
from hf_agents._sources.environments.defaults import known_model, objective_of
from hf_agents._training.budget import Budget
from hf_agents._training.loop import train
from hf_envs._encoders import ContinuousSpaceError

_CHECKPOINT_GROWTH = 1.1
_STEPS_OVER_FIRST = 1000  # A budget of steps is this many times its first checkpoint.
_PRECISION = 20  # Exact scores are this many times finer than the tolerance.


@dataclass(frozen=True)
class Scenario:
    """One task of a comparison."""

    name: str
    source: Any  # An id, a model, an environment, or a function that makes one.
    keywords: dict[str, Any]  # For `Agent`: `horizon`, `gamma`, `step_dependent` and the ranges.

    def make(self) -> Any:
        return make_env(self.source() if callable(self.source) else copy.deepcopy(self.source))

    def seeded_maker(self, rng: np.random.Generator) -> Callable[[], Any]:
        """Return a function like `make`, whose environments draw other random numbers for each `rng`."""
        return partial(reseeded, self.make, rng) if self._needs_reseeding else self.make

    @cached_property
    def _needs_reseeding(self) -> bool:
        return needs_reseeding(self.make)


@dataclass(frozen=True)
class Entry:
    """One learner of a comparison."""

    name: str
    learner: Any  # A subclass of `Learner`, or an algorithm of Stable-Baselines3.
    options: dict[str, Any]


@dataclass(frozen=True)
class Run:
    """All that a worker needs to train and score one learner, on one task, with one seed."""

    scenario: Scenario
    entry: Entry
    seed: int
    budget: Budget
    tolerance: float
    eval_episodes: int

    @property
    def key(self) -> RunKey:
        return self.scenario.name, self.entry.name, self.seed

    def agent(self, env: Any) -> BaseAgent:
        cls = SelfPlay if is_game(env) else Agent
        entry, keywords = self.entry, self.scenario.keywords
        return cls(env, entry.learner, seed=self.seed, learner_kwargs=entry.options, **keywords)

    def objective(self, env: Any) -> Objective:
        own, endless = self.scenario.keywords, "endless" in getattr(self.entry.learner, "suits", ())
        adapter = adapter_for(env)
        return objective_of(adapter, own["horizon"], own["gamma"], own["step_dependent"], endless)

    def scorer(self) -> ExactScorer | SampledScorer:
        env = self.scenario.make()
        model = known_model(env, objective := self.objective(env))
        if model is None:
            make = self.scenario.seeded_maker(random_stream(0, "scoring"))
            return SampledScorer(make, objective, self.eval_episodes)
        return ExactScorer(model, self.tolerance / _PRECISION, not objective.is_episodic)

    def is_answered_by(self, record: Record) -> bool:
        """Whether a stored record, which may be empty, was scored as this run asks."""
        returns = record.get("returns", [[]])
        return record.get("exact") or len(returns[0]) == self.eval_episodes


def failure(error: str) -> Record:
    """Make the record of a run that left nothing behind."""
    return {"checkpoints": [], "exact": None, "error": error}


def execute(run: Run) -> Record:
    """Return the run's record, as JSON data. An error ends the run, but keeps its checkpoints."""
    record: Record = {"checkpoints": [], "exact": None, "error": None}
    try:
        scorer = run.scorer()
        env = run.scenario.seeded_maker(random_stream(run.seed, "environment"))()
        seconds, latest = 0.0, []
        record.update(exact=scorer.exact, optimum=scorer.optimum, best_score=scorer.best_score)
        resumed = time.perf_counter()

        def on_checkpoint(episodes: int, steps: int, reward: float, policies: Any) -> None:
            nonlocal seconds, resumed, latest
            paused = time.perf_counter()  # The time for scoring is left out.
            if isinstance(scorer, ExactScorer):
                score = scorer.score(policies())
            else:
                returns = scorer.returns(latest := policies())
                record.setdefault("returns", []).append(returns.tolist())
                score = float(returns.mean())
            seconds += paused - resumed
            record["checkpoints"].append([episodes, steps, reward, seconds, score])
            if scorer.pseudo_regret:
                record.setdefault("pseudo_regrets", []).append(scorer.pseudo_regret.total)
            resumed = time.perf_counter()

        due, entry = list(_checkpoints(run.budget)), run.entry
        if sb3.is_algorithm(entry.learner):
            horizon = run.objective(env).horizon
            sb3.learn(
                env, entry.learner, entry.options, horizon, run.seed, scorer, due, on_checkpoint
            )
        else:
            _learn(run.agent(env), scorer.pseudo_regret, due, on_checkpoint)
        if isinstance(scorer, SampledScorer):
            record["episodes"] = scorer.first_episodes(latest)
    except (Exception, SystemExit) as error:
        record["error"] = traceback.format_exception_only(error)[-1].strip()
    return record


def _learn(
    agent: BaseAgent,
    pseudo_regret: PseudoRegret | None,
    checkpoints: list[Checkpoint],
    on_checkpoint: OnCheckpoint,
) -> None:
    """Train an agent as one call of `learn` would, with a pause at each checkpoint."""
    state = agent_state(agent)
    data, (most_steps, _) = state.data, checkpoints[-1]
    if pseudo_regret:
        state.on_batch = partial(pseudo_regret.add_batch, data.index)
    for number, (steps, episodes) in enumerate(checkpoints):
        left = Budget(steps and steps - data.timesteps, episodes and episodes - data.episodes, None)
        train(state, left, env_untouched=number > 0)
        reward = data.total_reward if agent.gamma == 1 else state.discounted_reward
        is_last = number + 1 == len(checkpoints) or data.timesteps >= (most_steps or math.inf)
        # A table cannot be scored where play shows a fraction that learning has yet to meet.
        with nullcontext() if is_last else suppress(ContinuousSpaceError):
            policies = state.recommendation.stepwise_policies
            on_checkpoint(data.episodes, data.timesteps, reward, policies)
        if is_last:
            return


def _checkpoints(budget: Budget) -> Iterator[Checkpoint]:
    """Yield totals that grow geometrically: in episodes if the budget limits those, or else in steps."""
    total, due = budget.episodes or budget.steps or 0, 0
    first = 1 if budget.episodes else total // _STEPS_OVER_FIRST
    while due < total:
        due = min(total, max(first, due + 1, int(due * _CHECKPOINT_GROWTH)))
        yield (budget.steps, due) if budget.episodes else (due, None)
