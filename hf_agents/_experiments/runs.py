"""One learner on one task with one seed, scored as it goes."""

import copy
import time
import traceback
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import partial
from typing import Any, NamedTuple

from hf_agents._agents.agents import Agent, SelfPlay
from hf_agents._agents.base import BaseAgent, agent_state
from hf_agents._core.objectives import Objective
from hf_agents._experiments import deep
from hf_agents._experiments.pseudo_regret import Metered, PseudoRegret
from hf_agents._experiments.scoring import ExactScorer, SampledScorer, Scorer
from hf_agents._sources.environments.connect import adapter_for, is_game, make_env
from hf_agents._sources.environments.defaults import known_model, objective_of
from hf_agents._training.budget import Budget
from hf_agents._training.loop import train

_CHECKPOINT_GROWTH = 1.1


@dataclass(frozen=True)
class Scenario:
    """One task of a comparison."""

    name: str
    source: Any  # An id, a model, an environment, or a function that makes one.
    declared: dict[str, Any] = field(default_factory=dict)  # `horizon` and the ranges.

    def make(self) -> Any:
        return make_env(self.source() if callable(self.source) else copy.deepcopy(self.source))


@dataclass(frozen=True)
class Entry:
    """One learner of a comparison."""

    name: str
    learner: Any  # A subclass of `Learner`, or one of `deep.NAMES`.
    options: dict[str, Any] = field(default_factory=dict)


class Checkpoint(NamedTuple):
    """A run's totals so far, and a function that returns its present policies."""

    episodes: int
    timesteps: int
    reward: float
    policies: Callable[[], list[Any]]


@dataclass(frozen=True)
class Run:
    scenario: Scenario
    entry: Entry
    seed: int
    budget: Budget
    tolerance: float
    eval_episodes: int

    def agent(self, env: Any) -> BaseAgent:
        cls, options = SelfPlay if is_game(env) else Agent, self.entry.options
        return cls(
            env,
            self.entry.learner,
            seed=self.seed,
            learner_kwargs=options,
            **self.scenario.declared,
        )

    def objective(self, env: Any) -> Objective:
        terms = self.scenario.declared
        by_step = terms.get("step_dependent", False)
        endless = "endless" in getattr(self.entry.learner, "suits", ())
        return objective_of(
            adapter_for(env), terms.get("horizon"), terms.get("gamma"), by_step, endless
        )

    def scorer(self) -> Scorer:
        env = self.scenario.make()
        model = known_model(env, objective := self.objective(env))
        if model is None:
            return SampledScorer(env, objective, self.eval_episodes)
        return ExactScorer(model, self.tolerance / 20, not objective.has_values)

    def is_answered_by(self, record: dict[str, Any]) -> bool:
        """Whether a stored record, which may be empty, was scored as this run asks."""
        returns = record.get("returns", [[]])
        return record.get("exact") or len(returns[0]) == self.eval_episodes


def failure(error: str) -> dict[str, Any]:
    """The record of a run that left nothing behind."""
    return {"checkpoints": [], "exact": None, "error": error}


def execute(run: Run) -> dict[str, Any]:
    """The run's record, as JSON data. An error ends the run, but keeps its checkpoints."""
    record: dict[str, Any] = {"checkpoints": [], "exact": None, "error": None}
    try:
        scorer, env, seconds = run.scorer(), run.scenario.make(), 0.0
        record.update(exact=scorer.exact, optimum=scorer.optimum, best_score=scorer.best_score)
        resumed, meter = time.perf_counter(), scorer.pseudo_regret

        def checkpoint(progress: Checkpoint) -> None:
            nonlocal seconds, resumed
            seconds += time.perf_counter() - resumed
            if isinstance(scorer, ExactScorer):
                score = scorer.score(progress.policies())
            else:
                returns = scorer.returns(progress.policies())
                record.setdefault("returns", []).append(returns.tolist())
                score = float(returns.mean())
            record["checkpoints"].append([*progress[:3], seconds, score])
            if meter:
                record.setdefault("pseudo_regrets", []).append(meter.total)
            resumed = time.perf_counter()

        if run.entry.learner in deep.NAMES:
            setting = (
                run.entry.learner,
                run.entry.options,
                run.objective(env).horizon,
                run.seed,
                scorer.exact,
            )
            deep.learn(
                Metered(env, meter) if meter else env,
                *setting,
                _checkpoints(run.budget),
                lambda *at: checkpoint(Checkpoint(*at)),
            )
        else:
            _learn(run.agent(env), run.budget, meter, checkpoint)
    except (Exception, SystemExit) as error:
        record["error"] = traceback.format_exception_only(error)[-1].strip()
    return record


def _learn(
    agent: BaseAgent,
    budget: Budget,
    meter: PseudoRegret | None,
    checkpoint: Callable[[Checkpoint], None],
) -> None:
    state = agent_state(agent)
    data = state.data
    if meter:
        state.on_batch = partial(meter.add_batch, data.index)
    for number, (steps, episodes) in enumerate(_checkpoints(budget)):
        left = Budget(steps and steps - data.timesteps, episodes and episodes - data.episodes, None)
        train(state, left, resuming=number > 0)
        reward = data.total_reward if agent.gamma == 1 else state.discounted_reward
        totals = data.episodes, data.timesteps, reward
        checkpoint(Checkpoint(*totals, state.recommendation.stepwise_policies))
        if budget.steps is not None and data.timesteps >= budget.steps:
            return


def _checkpoints(budget: Budget) -> Iterator[tuple[int | None, int | None]]:
    """The totals of (steps, episodes) at which to score a run.

    They grow geometrically, in episodes if the budget limits those, and otherwise in steps.
    """
    total, due = budget.episodes or budget.steps or 0, 0
    while due < total:
        due = min(
            total,
            max(due + 1, int(due * _CHECKPOINT_GROWTH), 0 if budget.episodes else total // 1000),
        )
        yield (budget.steps, due) if budget.episodes else (due, None)
