"""What `Agent` and `SelfPlay` share: learning, certifying, saving and loading."""

import math
import sys
from collections import deque
from collections.abc import Callable, Iterator, Mapping, Sequence
from operator import attrgetter
from typing import Any, ClassVar, Self

from hf_agents._agents.estimates import estimate_of, with_note_on_calls
from hf_agents._agents.explanation import explanation
from hf_agents._agents.exploration import Exploration, origin_of, with_exploration
from hf_agents._agents.report import Report, report_on
from hf_agents._agents.sb3.callbacks import Callbacks
from hf_agents._agents.sb3.model import SB3Model
from hf_agents._bounds.certificate import Certificate
from hf_agents._bounds.checks.declarations import check_declarations
from hf_agents._core.randomness import random_stream
from hf_agents._core.split import split_for_log
from hf_agents._core.terms import Declarations, with_cost_limit
from hf_agents._core.waits import explained
from hf_agents._data.problem import Problem
from hf_agents._data.states import MAX_STATES, StateLimitError
from hf_agents._estimates.estimate import Estimate
from hf_agents._evaluation.actors import Actor
from hf_agents._evaluation.episodes import fresh_seed, play_episode
from hf_agents._files import archive
from hf_agents._learners.cautious import Cautious
from hf_agents._learners.learner import Learner
from hf_agents._learners.model_based import ModelBased
from hf_agents._learners.registry import build_learner, learner_class, name_of
from hf_agents._learners.task import Task
from hf_agents._policies.policy import policy_table
from hf_agents._sources.drivers.assignment import UNLIMITED
from hf_agents._sources.environments.adapter import Adapter
from hf_agents._sources.environments.connect import EnvRecipe, adapter_for, is_game, make_env
from hf_agents._sources.environments.identity import (
    identify,
    identify_spaces,
    require_alike,
    require_same,
)
from hf_agents._sources.environments.opaque import require_tabular
from hf_agents._sources.environments.terms import objective_of, problem_on, require_ends
from hf_agents._sources.logs.intake import take_in
from hf_agents._sources.logs.legal_actions import legality_in
from hf_agents._sources.logs.log import as_log, in_indices, is_log
from hf_agents._sources.logs.terms import dataset_for, missing_start, objective_for
from hf_agents._training.budget import Budget, require_sensible
from hf_agents._training.collector import Collector
from hf_agents._training.ending_check import EndingCheck
from hf_agents._training.loop import Schedule, train
from hf_agents._training.progress import EveryEpisodes, History, ProgressBar, Watcher
from hf_agents._training.recognition import require_unchanged
from hf_agents._training.safety_schedule import SafetySchedule
from hf_agents._training.saving.absent_learner import require_learner
from hf_agents._training.saving.agent_file import load_state, pack
from hf_agents._training.schedule import decide
from hf_agents._training.state import AgentState
from hf_envs._inputs import Range, as_count


def _declaration(name: str) -> Any:
    return property(
        attrgetter(f"_problem.declared.{name}"),
        lambda agent, value: agent_state(agent).collector.declare(**{name: value}),
        doc="As declared. It can be set later, without losing any data.",
    )


def _needs_environment(what: str) -> ValueError:
    return ValueError(
        f"An agent that was made from a log has no use for {what}. To go on learning in an "
        "environment, use Agent(env).learn(log=...), or hf-agents learn ENV --log FILE."
    )


class BaseAgent(SB3Model):
    """An environment, a learner, and the counts from which its policy is certified.

    Args:
        env: An environment or its id. For offline RL, an `Agent` takes a `Log` or its source.
        learner: A name, or a subclass of `Learner`.
        horizon: The steps in an episode. By default, the environment's time limit. With none, or
            with `math.inf`, and no discount, the objective is the total reward until the end.
        gamma: The discount. Below 1 and with no `horizon`, the sum is infinite, and truncation
            resets the environment but is not terminal. By default a known model's, or else 1.
        step_dependent: Whether what happens depends on the step as well as the observation.
        reward_range: Bounds (low, high) on one reward. A certificate needs them.
        value_range: Bounds on the expected sum of the remaining rewards, from any reachable state
            under any policy. A single return may fall outside. By default they follow from
            `reward_range` and the horizon, which makes the certificate much slower to close.
        return_range: Sure bounds on the total of a whole episode. With no horizon and no discount,
            they must hold for the sum after every step too.
        deterministic_steps: Whether an action in a state always has the same successor and reward.
            Starts may still be random.
        min_probability: Each outcome of an action (a successor with its reward), and each start
            state, has probability 0 or at least this.
        cost_limit: For an `Agent`, the most that the expected total of `info["cost"]` may be.
        cost_range: Sure bounds on each step's cost and on each episode's total. A proof of safety
            needs them.
        delta: The probability that the certificate is ever wrong.
        seed: Makes learning and `predict` repeatable.
        max_states: Learning stops with an error beyond this many states.
        verbose: If positive, print a line every `log_interval` episodes.
        exploration: A result of `explore` to start from.
        learner_kwargs: The learner's options.
    """

    reward_range: Range | None = _declaration("reward_range")
    value_range: Range | None = _declaration("value_range")
    return_range: Range | None = _declaration("return_range")
    deterministic_steps: bool = _declaration("deterministic_steps")
    min_probability: float | None = _declaration("min_probability")
    cost_range: Range | None = _declaration("cost_range")
    _plays_games: ClassVar[bool]

    def __init_subclass__(cls) -> None:
        if cls.__doc__ and BaseAgent in cls.__bases__:  # Python's -OO drops docstrings.
            cls.__doc__ += "\n" + str(BaseAgent.__doc__).partition("\n")[2]

    def __init__(
        self,
        env: Any,
        learner: str | type[Learner] = "horizon-free",
        *,
        horizon: int | None = None,
        gamma: float | None = None,
        step_dependent: bool = False,
        reward_range: Range | None = None,
        value_range: Range | None = None,
        return_range: Range | None = None,
        deterministic_steps: bool = False,
        min_probability: float | None = None,
        cost_limit: float | None = None,
        cost_range: Range | None = None,
        delta: float = 0.05,
        seed: int | None = None,
        max_states: int = MAX_STATES,
        verbose: int = 0,
        exploration: Exploration | None = None,
        learner_kwargs: Mapping[str, Any] | None = None,
    ) -> None:
        if isinstance(env, str) and env.endswith("Policy"):
            raise TypeError(f"A table needs no {env!r}. Pass the environment first: Agent(env).")
        cls, options = learner_class(learner), dict(learner_kwargs or {})
        declared = Declarations(
            reward_range,
            value_range,
            delta,
            return_range,
            deterministic_steps,
            min_probability,
            cost_range,
        )
        learning, playing, predicting = random_stream(seed, "agent").spawn(3)
        if is_log(env):
            if self._plays_games:
                raise TypeError("SelfPlay needs a game. For a log, use Agent, or hf-agents learn.")
            if name_of(cls) != "horizon-free" or options or exploration is not None:
                raise _needs_environment("a learner, its options or an exploration")
            log, cls, name = as_log(env), Cautious, "cautious"
            objective = with_cost_limit(
                objective_for(log, horizon, gamma, step_dependent), declared, cost_limit
            )
            data = dataset_for(log, objective, horizon, max_states)
            problem, identity = (
                Problem(data, objective, declared, split_for_log(objective)),
                identify_spaces(data.index),
            )
        else:
            made, name = make_env(env), name_of(cls)
            adapter = self._checked_adapter(made)
            objective = objective_of(
                adapter, horizon, gamma, step_dependent, "endless" in cls.suits
            )
            objective = with_cost_limit(objective, declared, cost_limit)
            require_ends(made, objective)
            problem = problem_on(adapter, objective, declared, max_states=max_states)
            identity = identify(adapter, env)
            require_alike(adapter, declared.delta)
            origins = [identity]
            if exploration is not None:
                problem = with_exploration(exploration, problem, identity)
                origins.append(origin_of(exploration))

        task = Task(problem)
        collector = Collector(task, build_learner(cls, task, learning, options), playing)
        self._setup(AgentState(collector, name, options, identity, predicting))
        self.verbose = int(verbose)
        if self._state.offline:
            take_in(problem, log, collector.recorder.record)
        else:
            self._connect(made, adapter, all(each.is_known_model for each in origins))

    def _setup(self, state: AgentState) -> None:
        self._state, self._collector, self._data = state, state.collector, state.collector.data
        self._history, self._steps_checked = History(), 0
        self.env, self.verbose, self.ep_info_buffer = None, 0, deque(maxlen=100)

    @property
    def _problem(self) -> Problem:
        return self._collector.problem

    def _checked_adapter(self, env: Any) -> Adapter:
        adapter = adapter_for(env)
        require_tabular(*adapter.observations, *adapter.actions)
        if is_game(env) != self._plays_games:
            kind, advice = ("a PettingZoo game", "SelfPlay, or hf-agents self-play")
            if self._plays_games:
                kind, advice = "a Gymnasium environment", "Agent, or hf-agents learn"
            raise TypeError(f"{type(self).__name__} was given {kind}. For that, use {advice}.")
        return adapter

    def _connect(self, env: Any, adapter: Adapter, is_known: bool, check_env: bool = True) -> None:
        """Unless the environment `is_known` to be that of any earlier samples, that is tested."""
        if not is_known:
            if check_env:
                require_unchanged(self._collector, adapter)
            self._collector.recorder.watch_for_change()
        self._collector.connect(adapter)
        self.env, self._sb3_env = env, None
        self._state.recommendation.measurements.clear()  # They are of another environment.
        if labels := tuple(each for each in adapter.facts.labels if each.states and each.actions):
            self._state.labels = labels

    def set_env(self, env: Any, *, check_env: bool = True) -> None:
        """Continue in another copy of the same environment. One that has changed is refused.

        Args:
            check_env: Whether to play some thousands of steps to recognise an environment whose
                model is unknown. Either way, what is learned later is tested against the old samples.
        """
        if self._state.offline:
            raise _needs_environment("an environment")
        made = make_env(env)
        adapter = self._checked_adapter(made)
        identity = identify(adapter, env)
        require_same(self._state.environment, identity)
        horizon = math.inf if self._problem.objective.total else self.horizon
        if objective_of(adapter, horizon, self.gamma).step_dependent > self.step_dependent:
            raise ValueError(
                "That model depends on the step, and this agent's did not. Start a new agent."
            )
        if check_env:
            require_alike(adapter, self._problem.declared.delta)
        is_known = self._state.environment.is_known_model and identity.is_known_model
        self._connect(made, adapter, is_known, check_env)

    @property
    def learner(self) -> Learner:
        """The algorithm that chooses what to play."""
        return self._collector.learner

    @property
    def num_episodes(self) -> int:
        """The episodes finished so far."""
        return self._data.episodes

    @property
    def num_timesteps(self) -> int:
        """The steps played so far, or since `reset_num_timesteps`."""
        return self._data.timesteps - self._state.uncounted_steps

    @property
    def horizon(self) -> int | None:
        """The number of steps whose rewards count, or None if there is no limit."""
        return self._problem.horizon

    @property
    def gamma(self) -> float:
        """The discount."""
        return self._problem.objective.gamma

    @property
    def step_dependent(self) -> bool:
        """Whether each observation is a state of its own at each step."""
        return self._problem.objective.step_dependent

    @property
    def cost_limit(self) -> float | None:
        """The most that the expected cost may be, or None if costs are ignored."""
        return self._problem.objective.cost_limit

    @property
    def learner_kwargs(self) -> dict[str, Any]:
        """A copy of the learner's options."""
        return dict(self._state.options)

    @property
    def recipe(self) -> EnvRecipe | None:
        """How to make the environment again, if that is known."""
        saved = self._state.environment.recipe
        return EnvRecipe(**saved) if saved else None

    @property
    def max_states(self) -> int:
        """Learning stops with an error beyond this many states. It can be raised."""
        return self._problem.index.max_states

    @max_states.setter
    def max_states(self, limit: int) -> None:
        self._problem.index.max_states = as_count(limit, "max_states")

    def learn(
        self,
        total_timesteps: int | None = None,
        callback: Any = None,
        log_interval: int | None = None,
        tb_log_name: str = "run",
        reset_num_timesteps: bool = False,
        progress_bar: bool = False,
        *,
        episodes: int | None = None,
        epsilon: float | None = None,
        after_batch: Callable[[], object] | None = None,
        log: Any = None,
    ) -> Self:
        """Learn until the first of this call's budgets is reached. A later call continues.

        Args:
            total_timesteps, episodes: The most to play.
            epsilon: Stop once the certificate's gap is this small. A staged learner, such as
                `mdp-full`, takes it as its accuracy and runs to its own end.
            callback: A Stable-Baselines3 callback, a function of (locals, globals) that returns
                True to go on, or a list of those.
            tb_log_name: Unused, as in Stable-Baselines3 without `tensorboard_log`. See `set_logger`.
            reset_num_timesteps: Restart `num_timesteps` from 0, in a new episode. Nothing is
                forgotten. Otherwise the episode goes on, unless the environment was used meanwhile.
            after_batch: Called at least once a second or so. Unlike a callback, it costs no speed.
            log: A `Log` of this environment, or its source, to learn from first. No budget is
                needed with a log, or for an agent that was made from one.
        """
        unbudgeted = total_timesteps is None and episodes is None and epsilon is None
        if self._state.offline and not unbudgeted:
            raise _needs_environment("a budget")
        if unbudgeted and (self._state.offline or log is not None):
            self._learn_from_log(log)
            return self
        budget = Budget.of(total_timesteps, episodes, epsilon)
        self._require_env()
        require_learner(self.learner)
        require_sensible(budget, self._collector, self._state.learner_name, self._certifiable)
        self._learn_from_log(log)
        watchers: list[Watcher] = []
        if callback is not None and callback != []:
            watchers.append(Callbacks(callback, self, self._collector))
        if progress_bar:
            watchers.append(ProgressBar(self._collector))
        interval = 100 if log_interval is None else as_count(log_interval, "log_interval")
        if self.verbose > 0:
            watchers.append(EveryEpisodes(self._collector, interval, self._print_status))
        if reset_num_timesteps:
            self._state.uncounted_steps = self._data.timesteps
            self._collector.outside_use.cancel_pause()
        self._state.is_learning = True
        try:
            self._train(budget, watchers, after_batch)
        finally:
            self._state.is_learning = False
        return self

    def _learn_from_log(self, log: Any) -> None:
        if log is None:
            return
        legality = None
        if not self._state.offline:
            self._require_env()
            require_learner(self.learner)
            if self._problem.kind != "mdp" or self.learner.staged:
                raise ValueError(
                    "A log can give a head start only to an Agent with a horizon or a discount, "
                    "whose learner has no stages. Leave the log out, or use horizon-free."
                )
            legality = legality_in(self._collector.adapter)
        with explained("Counting the log's transitions."):
            log = in_indices(as_log(log), next(iter(self._state.labels), None))
            take_in(self._problem, log, self._collector.recorder.record, legality)
        self._collector.declare()  # Any plan is out of date.
        self._collector.recorder.check_markov()
        check_declarations(self._problem)

    def _require_env(self) -> None:
        if self._state.offline:
            raise _needs_environment("play")
        if self.env is None:
            raise ValueError("The agent has no environment. Pass it to load() or set_env().")

    def _train(self, budget: Budget, watchers: Sequence[Watcher], hook: Any) -> None:
        needed = self.learner.episodes_needed(budget.epsilon)
        if needed is not None and (watchers or needed > 1e7):
            amount = f"{needed:,.0f}" if needed < 1e9 else f"{needed:.3g}"
            print(f"{self._state.learner_name} has a budget of {amount} episodes.", file=sys.stderr)
        certify = (lambda: self._state.recommendation.certificate) if self._certifiable else None
        history = self._history = History(hook)
        ending = [EndingCheck(self._collector)] * self._problem.objective.total
        try:
            history.stopped_by = train(
                self._collector,
                budget,
                certify,
                [*watchers, *ending, history],
                self._schedule(budget),
                pausing=True,
            )
        except (KeyboardInterrupt, StateLimitError) as error:
            history.stopped_by = "max_states" if isinstance(error, StateLimitError) else "interrupt"
            raise
        for check in ending:
            check.check_at_last()
        self._collector.recorder.require_no_change(growth=1.1)
        self._collector.recorder.check_markov(growth=1.1)  # Keeps many short calls cheap.
        if self._data.timesteps >= 1.1 * self._steps_checked:
            self._steps_checked = self._data.timesteps
            check_declarations(self._problem)

    def _schedule(self, budget: Budget) -> Schedule | None:
        """Without one, the learner only explores."""
        if self._problem.objective.constrained:
            return SafetySchedule(self._collector) if self.cost_range else None
        if (
            budget.epsilon is None
            or self.learner.staged
            or not isinstance(self.learner, ModelBased)
        ):
            return None
        return lambda *situation: decide(self._state.recommendation, *situation)

    @property
    def _certifiable(self) -> bool:
        has_values = self._problem.kind != "endless" and not missing_start(self._data)
        return has_values and self._problem.declared.can_certify

    def certificate(self) -> Certificate:
        """Bounds on the recommended policy's value and on the optimum; see `Certificate`.

        They assume that the observations are Markov and that the declarations are true.
        """
        return with_note_on_calls(self._state, self._checked_certificate())

    def _checked_certificate(self) -> Certificate:
        return self._collector.recorder.checked(self._state.recommendation.certificate)

    def estimate(
        self, against: Any = None, *, episodes: int | None = None, env: Any = None
    ) -> Estimate:
        """The approximate value of the recommended policy, or of the game. It needs no range.

        An `Agent` plays fresh episodes, which count towards no budget and change nothing that is
        learned or proved. It keeps the result until the policy changes. An agent that was made from
        a log uses that log, and `SelfPlay` uses its counts.

        Args:
            against: Another policy, whose value is subtracted. An agent that was made from a
                log also takes "behaviour".
            episodes: How many to play. By default, as many as were learned from and at least 100,
                or fewer if 200,000 steps are played first.
            env: Where to play. By default, in the agent's own environment.
        """
        return estimate_of(self._state, self.env, against, episodes, env)

    def explain(self) -> str:
        """What the certificate's gap is made of, and what would narrow it."""
        return explanation(self._state, self._checked_certificate())

    def report(self, episodes: int | None = None) -> Report:
        """What has been learned and proved, and how the last call to `learn` ended.

        Args:
            episodes: How many to play for the estimate, as in `estimate`. With 0 it is left out.
        """
        certificate = self._checked_certificate() if self._certifiable else None
        return report_on(self._state, self.env, certificate, self._history, episodes)

    def play(
        self, episodes: int = 1, steps: int = 1000, seed: int | None = None
    ) -> Iterator[tuple[int, Any, float]]:
        """Play the policy without learning, for up to `steps` steps an episode.

        Yields (step, action, reward), and (0, None, 0) after each reset, so that you can render.
        """
        self._require_env()
        tables = map(policy_table, self._state.recommendation.policies)
        actors = list(map(Actor, tables, self._problem.index.actions))
        rng = random_stream(seed, "play")
        adapter, length = (
            adapter_for(self.env),
            min(as_count(steps, "steps"), self.horizon or UNLIMITED),
        )
        for _ in range(as_count(episodes, "episodes")):
            for step, move in enumerate(
                play_episode(adapter, actors, length, rng, fresh_seed(rng))
            ):
                yield (step, move.action, move.reward) if move else (0, None, 0.0)

    def _predict(self, side: int, *arguments: Any, action_masks: Any) -> tuple[Any, Any]:
        return self._state.recommendation.policies[side].predict(
            *arguments, action_masks=action_masks
        )

    def save(self, path: archive.PathLike) -> None:
        """Write all that was learned, atomically. `.zip` is added to a path without a suffix."""
        archive.write(path, "SelfPlay" if self._plays_games else "Agent", pack(self._state))

    @classmethod
    def load(
        cls,
        path: archive.PathLike,
        env: Any = None,
        *,
        learner: type[Learner] | None = None,
        check_env: bool = True,
    ) -> Self:
        """Read a saved agent. No code in the file is run.

        Args:
            env: Needed only to go on learning.
            learner: If the learner was your own class, that class, to go on learning.
            check_env: Whether to play in `env` to recognise it, as in `set_env`.
        """
        kind = "SelfPlay" if cls._plays_games else "Agent"
        agent: Self = cls.__new__(cls)
        agent._setup(
            load_state(path, kind, learner=None if learner is None else learner_class(learner))
        )
        if env is not None:
            agent.set_env(env, check_env=check_env)
        return agent

    def _print_status(self) -> None:
        mean = self._data.total_reward / self.num_episodes
        print(
            f"{self.num_episodes:,} episodes, {self.num_timesteps:,} steps, mean return {mean:.4g}"
        )


def agent_state(agent: BaseAgent) -> AgentState:
    """An agent's internal state. Other modules reach it only through this function."""
    return agent._state  # noqa: SLF001
