"""The methods that `Agent` and `SelfPlay` share. What an agent knows is in its `AgentState`."""

import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from operator import attrgetter
from typing import Any, ClassVar, Self

from hf_agents._agents.creation import (
    Settings,
    add_log,
    change_env,
    needs_environment,
    require_env,
    require_ready_to_learn,
    state_from_log,
    state_in_env,
)
from hf_agents._agents.estimates import estimate_of, with_stateless_note
from hf_agents._agents.explanation import explanation
from hf_agents._agents.exploration import Exploration
from hf_agents._agents.learning_curves import LearningCurves
from hf_agents._agents.report import Report, report_on
from hf_agents._agents.sb3 import Callbacks, SB3Model
from hf_agents._bounds.certificate import Certificate
from hf_agents._bounds.checks.declarations import check_declarations
from hf_agents._core.declarations import Declarations
from hf_agents._core.randomness import fresh_seed, random_stream
from hf_agents._data.problem import Problem
from hf_agents._data.states import MAX_STATES, StateLimitError
from hf_agents._estimates.result import Estimate
from hf_agents._evaluation.actors import TableActor
from hf_agents._evaluation.episodes import play_episode
from hf_agents._files import archive
from hf_agents._files.paths import PathLike
from hf_agents._learners.learner import Learner
from hf_agents._learners.registry import learner_class
from hf_agents._policies.policy import policy_table
from hf_agents._sources.drivers.assignment import UNLIMITED
from hf_agents._sources.environments.connect import EnvRecipe, adapter_for
from hf_agents._sources.logs.log import is_log
from hf_agents._training.budget import Budget, require_sensible
from hf_agents._training.loop import train
from hf_agents._training.modes import mode_for
from hf_agents._training.saving.agent_file import load_state, pack
from hf_agents._training.state import AgentState
from hf_agents._training.watchers import (
    History,
    ProgressBar,
    TerminationCheck,
    Watcher,
)
from hf_envs._inputs import Range, as_count

_GROWTH_BETWEEN_CHECKS = 1.1  # Of the samples. This keeps many short calls to `learn` cheap.


def _declaration(name: str) -> Any:
    return property(
        attrgetter(f"_problem.declared.{name}"),
        lambda agent, value: agent_state(agent).declare(**{name: value}),
        doc="As declared. It can be set later, without losing any data.",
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
            Values, returns and their ranges are then all discounted.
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
        verbose: If positive, print the progress every `log_interval` episodes.
        tensorboard_log: A folder for learning curves, with any bounds. It needs the `sb3` extra.
        device: Ignored, since all work is done on the CPU.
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
        tensorboard_log: PathLike | None = None,
        device: Any = "auto",
        exploration: Exploration | None = None,
        learner_kwargs: Mapping[str, Any] | None = None,
    ) -> None:
        if isinstance(env, str) and env.endswith("Policy"):
            raise TypeError(f"A table needs no {env!r}. Pass the environment first: Agent(env).")
        declared = Declarations(
            reward_range,
            value_range,
            delta,
            return_range,
            deterministic_steps,
            min_probability,
            cost_range,
        )
        settings = Settings(
            learner_class(learner),
            dict(learner_kwargs or {}),
            horizon,
            gamma,
            step_dependent,
            cost_limit,
            declared,
            max_states,
            seed,
            exploration,
        )
        if not is_log(env):
            self._adopt(state_in_env(env, settings, self._plays_games))
        elif self._plays_games:
            raise TypeError("SelfPlay needs a game. For a log, use Agent, or hf-agents learn.")
        else:
            self._adopt(state_from_log(env, settings))
        self.verbose, self.tensorboard_log = int(verbose), tensorboard_log

    def _adopt(self, state: AgentState) -> None:
        self._state, self._history, self._steps_checked = state, History(), 0
        self._curves, self._sb3_env = LearningCurves(state), None

    @property
    def _problem(self) -> Problem:
        return self._state.problem

    @property
    def env(self) -> Any:
        """The environment that the agent learns in, or None if it has none."""
        return self._state.env

    def set_env(self, env: Any, *, check_env: bool = True) -> None:
        """Continue in another copy of the same environment. One that has changed is refused.

        Args:
            check_env: Whether to play some thousands of steps to recognise an environment whose
                model is unknown. Either way, what is learned later is tested against the old samples.
        """
        change_env(self._state, env, check_env)
        self._sb3_env = None

    @property
    def learner(self) -> Learner:
        """The algorithm that chooses what to play."""
        return self._state.learner

    @property
    def num_episodes(self) -> int:
        """The episodes finished so far."""
        return self._state.data.episodes

    @property
    def num_timesteps(self) -> int:
        """The steps played so far, or since `reset_num_timesteps`."""
        return self._state.data.timesteps - self._state.uncounted_steps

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
        return dict(self._state.learner_kwargs)

    @property
    def recipe(self) -> EnvRecipe | None:
        """How to make the environment again, if that is known."""
        saved = self._state.env_identity.recipe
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
        log_interval: int | None = 4,
        tb_log_name: str = "run",
        reset_num_timesteps: bool | None = None,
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
            log_interval: The episodes between two entries of the logger, or None for no entries.
            tb_log_name: Names the run's folder in `tensorboard_log`, as in `run_1`.
            reset_num_timesteps: Restart `num_timesteps` from 0, in a new episode. Nothing is
                forgotten. Otherwise the episode goes on, unless the environment was used meanwhile.
                False also makes a loaded agent go on in the latest folder of `tensorboard_log`.
            after_batch: Called at least once a second or so. Unlike a callback, it costs no speed.
            log: A `Log` of this environment, or its source, to learn from first. No budget is
                needed with a log, or for an agent that was made from one.
        """
        state = self._state
        has_budget = any(limit is not None for limit in (total_timesteps, episodes, epsilon))
        if state.is_offline and has_budget:
            raise needs_environment("a budget")
        if not has_budget and (state.is_offline or log is not None):
            if log is not None:
                add_log(state, log)
            return self
        budget = Budget.of(total_timesteps, episodes, epsilon)
        require_ready_to_learn(state)
        require_sensible(budget, state.learner, state.learner_name)
        if log is not None:
            add_log(state, log)
        watchers = self._watchers(callback, progress_bar)
        interval = 0 if log_interval is None else as_count(log_interval, "log_interval")
        outputs = self.verbose, self.tensorboard_log, tb_log_name
        self._curves.prepare(*outputs, interval, reset_num_timesteps)
        if reset_num_timesteps:
            state.uncounted_steps = state.data.timesteps
            state.collector.drop_episodes()
        self._announce_budget(budget, is_watched=bool(watchers or self.verbose))
        self._history = History(after_batch)
        self._train(budget, watchers)
        self._curves.dump_last_bounds()
        return self

    def _watchers(self, callback: Any, progress_bar: bool) -> list[Watcher]:
        watchers: list[Watcher] = []
        if callback is not None and callback != []:
            watchers.append(Callbacks(callback, self, self._state))
        if progress_bar:
            watchers.append(ProgressBar(self._state))
        return watchers

    def _announce_budget(self, budget: Budget, is_watched: bool) -> None:
        """A staged learner runs to its own end, which may be very far off."""
        needed = self.learner.episodes_needed(budget.epsilon)
        if needed is not None and (is_watched or needed > 1e7):
            amount = f"{needed:,.0f}" if needed < 1e9 else f"{needed:.3g}"
            print(f"{self._state.learner_name} has a budget of {amount} episodes.", file=sys.stderr)

    def _train(self, budget: Budget, watchers: Sequence[Watcher]) -> None:
        state, history = self._state, self._history
        termination = [TerminationCheck(state)] if state.problem.objective.is_total else []
        watchers = [self._curves, *watchers, *termination, history]
        state.mode, state.is_learning = mode_for(state.learner, budget.epsilon), True
        try:
            history.stopped_by = train(
                state, budget, watchers, check_gap=state.can_certify, keep_episodes_running=True
            )
        except (KeyboardInterrupt, StateLimitError) as error:
            history.stopped_by = "max_states" if isinstance(error, StateLimitError) else "interrupt"
            raise
        finally:
            state.is_learning = False
        for check in termination:
            check.check_at_last()
        state.monitor.require_no_change(_GROWTH_BETWEEN_CHECKS)
        state.monitor.check_markov(_GROWTH_BETWEEN_CHECKS)
        if (
            state.problem.index.is_tabular
            and state.data.timesteps >= _GROWTH_BETWEEN_CHECKS * self._steps_checked
        ):
            self._steps_checked = state.data.timesteps
            check_declarations(state.problem)

    def certificate(self) -> Certificate:
        """Bounds on the recommended policy's value and on the optimum; see `Certificate`.

        They assume that the observations are Markov and that the declarations are true.
        """
        return with_stateless_note(self._state, self._state.certificate())

    def estimate(
        self, against: Any = None, *, episodes: int | None = None, env: Any = None
    ) -> Estimate:
        """The approximate value of the recommended policy, or of the game. It needs no range.

        An `Agent` plays fresh episodes, which count towards no budget and move no bound, though a
        result far outside the bounds refutes the certificate. It keeps the result until it learns more.
        An agent that was made from a log uses that log, and `SelfPlay` uses its counts.

        Args:
            against: Another policy, whose value is subtracted. An agent that was made from a
                log also takes "behaviour".
            episodes: How many to play. By default, as many as were learned from and at least 100,
                or fewer if 200,000 steps are played first.
            env: Where to play. By default, in the agent's own environment.
        """
        return estimate_of(self._state, against, episodes, env)

    def explain(self) -> str:
        """What the certificate's gap is made of, and what would narrow it."""
        return explanation(self._state, self._state.certificate())

    def report(self, episodes: int | None = None) -> Report:
        """What has been learned and proved, and how the last call to `learn` ended.

        Args:
            episodes: How many to play for the estimate, as in `estimate`. With 0 it is left out.
        """
        return report_on(self._state, self._history, episodes)

    def play(
        self, episodes: int = 1, steps: int = 1000, seed: int | None = None
    ) -> Iterator[tuple[int, Any, float]]:
        """Play the policy without learning, for up to `steps` steps an episode.

        Yields (step, action, reward), and (0, None, 0) after each reset, so that you can render.
        """
        require_env(self._state)
        tables = map(policy_table, self._state.recommendation.policies)
        adapter = adapter_for(self.env)
        actors = list(map(TableActor, tables, adapter.actions))
        rng = random_stream(seed, "play")
        length = min(as_count(steps, "steps"), self.horizon or UNLIMITED)
        for _ in range(as_count(episodes, "episodes")):
            for step, move in enumerate(
                play_episode(adapter, actors, length, rng, fresh_seed(rng))
            ):
                yield (step, move.action, move.reward) if move else (0, None, 0.0)

    def _predict(self, side: int, *arguments: Any, action_masks: Any) -> tuple[Any, Any]:
        return self._state.recommendation.policies[side].predict(
            *arguments, action_masks=action_masks
        )

    def save(self, path: archive.File) -> None:
        """Write all that was learned to a binary file object, or atomically to a path.

        `.zip` is added to a path without a suffix.
        """
        archive.write(path, "SelfPlay" if self._plays_games else "Agent", pack(self._state))

    @classmethod
    def load(
        cls,
        path: archive.File,
        env: Any = None,
        device: Any = "auto",
        *,
        learner: type[Learner] | None = None,
        check_env: bool = True,
        verbose: int = 0,
        tensorboard_log: PathLike | None = None,
        custom_objects: Any = None,
        print_system_info: bool = False,
        force_reset: bool = True,
    ) -> Self:
        """Read a saved agent from a path or a binary file object. No code in the file is run.

        Args:
            env: Needed only to go on learning.
            learner: If the learner was your own class, that class, to go on learning.
            check_env: Whether to play in `env` to recognise it, as in `set_env`.
            device, verbose, tensorboard_log: As for a new agent. They are not saved.
            custom_objects, print_system_info, force_reset: Ignored. They serve a pickled network.
        """
        kind = "SelfPlay" if cls._plays_games else "Agent"
        agent: Self = cls.__new__(cls)
        agent._adopt(
            load_state(path, kind, learner=None if learner is None else learner_class(learner))
        )
        agent.verbose, agent.tensorboard_log = int(verbose), tensorboard_log
        if env is not None:
            agent.set_env(env, check_env=check_env)
        return agent


def agent_state(agent: BaseAgent) -> AgentState:
    """An agent's internal state. Other modules reach it only through this function."""
    return agent._state  # noqa: SLF001
