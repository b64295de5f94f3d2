"""What `Agent` and `SelfPlay` share: learning, certifying, saving and loading."""

import sys
from collections import deque
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from operator import attrgetter
from typing import Any, ClassVar, Self

from hf_agents._agents.budget import Budget, require_sensible
from hf_agents._agents.collector import Collector
from hf_agents._agents.explanation import explanation
from hf_agents._agents.exploration import Exploration, hand_over
from hf_agents._agents.offline.agent import needs_environment, offline_state, take_log
from hf_agents._agents.offline.opening import lack_of_start
from hf_agents._agents.opening import MAX_STATES, new_problem, objective_of, random_stream
from hf_agents._agents.playing.actors import Actor
from hf_agents._agents.playing.episodes import play_episode
from hf_agents._agents.progress import EveryEpisodes, History, ProgressBar
from hf_agents._agents.prover import Prover
from hf_agents._agents.registry import build_learner, learner_class, name_of
from hf_agents._agents.report import Report, report_on
from hf_agents._agents.saving.absent_learner import require_learner
from hf_agents._agents.saving.agent_file import pack, unpack
from hf_agents._agents.saving.migrations import up_to_date
from hf_agents._agents.sb3.callbacks import Callbacks
from hf_agents._agents.sb3.model import SB3Model
from hf_agents._agents.state import AgentState
from hf_agents._agents.training import Watcher, train
from hf_agents._boundary.connect import EnvRecipe, is_game, make_env, open_port
from hf_agents._boundary.identity import identify, require_same
from hf_agents._boundary.port import Port
from hf_agents._certificates.certificate import Certificate
from hf_agents._certificates.checks import (
    can_certify,
    check_declarations,
    refutation,
)
from hf_agents._core import archive
from hf_agents._core.learner import Learner
from hf_agents._core.states import StateLimitError
from hf_agents._core.task import Task
from hf_agents._core.terms import Declarations
from hf_agents._drivers.assignment import UNLIMITED
from hf_agents._learners.model_based import ModelBased
from hf_agents._logs.log import is_log
from hf_envs._inputs import Range, as_count


def _declaration(name: str) -> Any:
    return property(
        attrgetter(f"_problem.declared.{name}"),
        lambda agent, value: agent_state(agent).collector.declare(**{name: value}),
        doc="As declared. It can be set later, without losing any data.",
    )


class BaseAgent(SB3Model):
    """An environment, a learner, and the counts from which its policy is certified.

    Args:
        env: An environment or its id; or for an `Agent`, a `Log` or its source.
        learner: A name, or a subclass of `Learner`.
        horizon: The steps in an episode. By default, the environment's time limit.
        gamma: The discount. Below 1 and with no `horizon`, the sum is infinite and a time limit
            only restarts play. By default a known model's, or else 1.
        step_dependent: Whether what happens depends on the step as well as the observation.
        reward_range: Bounds (low, high) on one reward. A certificate needs them.
        value_range: Bounds on the expected sum of the remaining rewards, from any reachable state
            under any policy. A single return may fall outside. By default they follow from
            `reward_range` and the horizon, which makes the certificate much slower to close.
        return_range: Sure bounds on the total of a whole episode.
        deterministic_steps: Whether an action in a state always has the same successor and reward.
            Starts may still be random.
        min_probability: Each outcome of an action, a successor with its reward, and each start has
            chance 0 or at least this.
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
            reward_range, value_range, delta, return_range, deterministic_steps, min_probability
        )
        learning, playing, predicting = streams = random_stream(seed, "agent").spawn(3)
        if is_log(env):
            if self._plays_games:
                raise TypeError("SelfPlay needs a game. For a log, use Agent, or hf-agents learn.")
            if name_of(cls) != "horizon-free" or options or exploration is not None:
                raise needs_environment("a learner, its options or an exploration")
            terms = horizon, gamma, step_dependent
            self._setup(offline_state(env, terms, declared, max_states, streams))
            return
        made = make_env(env)
        port = self._open(made)
        objective = objective_of(port, horizon, gamma, step_dependent)
        problem, environment = (
            new_problem(port, objective, declared, max_states),
            identify(port, env),
        )
        if exploration is not None:
            hand_over(exploration, problem, environment)
        collector = Collector(
            problem, build_learner(cls, Task(problem), learning, options), playing
        )
        self._setup(AgentState(collector, name_of(cls), options, environment, predicting))
        self.verbose = int(verbose)
        self._connect(made, port)

    def _setup(self, state: AgentState) -> None:
        self._state, self._collector = state, state.collector
        self._problem, self._seen = state.collector.problem, state.collector.experience
        self._history, self._steps_checked = History(), 0
        self.env, self.verbose, self.ep_info_buffer = None, 0, deque(maxlen=100)

    def _open(self, env: Any) -> Port:
        port = open_port(env)
        if is_game(env) != self._plays_games:
            kind, cure = ("a PettingZoo game", "SelfPlay, or hf-agents self-play")
            if self._plays_games:
                kind, cure = "a Gymnasium environment", "Agent, or hf-agents learn"
            raise TypeError(f"{type(self).__name__} was given {kind}. For that, use {cure}.")
        return port

    def _connect(self, env: Any, port: Port) -> None:
        self._collector.connect(port)
        self.env, self._sb3_env = env, None

    def set_env(self, env: Any) -> None:
        """Continue in another copy of the same environment."""
        if self._problem.offline:
            raise needs_environment("an environment")
        made = make_env(env)
        port = self._open(made)
        require_same(self._state.environment, identify(port, env))
        if objective_of(port, self.horizon, self.gamma).step_dependent > self.step_dependent:
            raise ValueError(
                "That model depends on the step, and this agent's did not. Start a new agent."
            )
        self._connect(made, port)

    @property
    def learner(self) -> Learner:
        """The algorithm that chooses what to play."""
        return self._collector.learner

    @property
    def num_episodes(self) -> int:
        """The episodes finished so far."""
        return self._seen.episodes

    @property
    def num_timesteps(self) -> int:
        """The steps played so far, or since `reset_num_timesteps`."""
        return self._seen.timesteps - self._state.uncounted_steps

    @property
    def horizon(self) -> int | None:
        """The steps whose rewards count, or None if there is no last one."""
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
    def learner_kwargs(self) -> dict[str, Any]:
        """A copy of the learner's options."""
        return dict(self._state.options)

    @property
    def recipe(self) -> EnvRecipe | None:
        """How to make the environment again, if that is known."""
        saved = self._state.environment["recipe"]
        return saved and EnvRecipe(**saved)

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
            epsilon: Stop once the certificate's gap is this small. For a staged learner, its
                accuracy: it runs to its own end.
            callback: A Stable-Baselines3 callback, a function of (locals, globals) that returns
                True to go on, or a list of those.
            tb_log_name: Unused, as in Stable-Baselines3 without `tensorboard_log`. See `set_logger`.
            reset_num_timesteps: Restart `num_timesteps` from 0. Nothing is forgotten.
            after_batch: Called at least once a second or so. Unlike a callback, it costs no speed.
            log: A `Log` of this environment, or its source, to take in first. It needs no budget,
                and nor does an agent that was made from a log.
        """
        unbudgeted = total_timesteps is None and episodes is None and epsilon is None
        if self._problem.offline and not unbudgeted:
            raise needs_environment("a budget")
        if unbudgeted and (self._problem.offline or log is not None):
            self._take(log)
            return self
        budget = Budget.of(total_timesteps, episodes, epsilon)
        self._require_env()
        require_learner(self.learner)
        require_sensible(budget, self._collector, self._state.learner_name, self._certifiable)
        self._take(log)
        watchers: list[Watcher] = []
        if callback is not None and callback != []:
            watchers.append(Callbacks(callback, self, self._collector))
        if progress_bar:
            watchers.append(ProgressBar(self._collector))
        interval = 100 if log_interval is None else as_count(log_interval, "log_interval")
        if self.verbose > 0:
            watchers.append(EveryEpisodes(self._collector, interval, self._print_status))
        if reset_num_timesteps:
            self._state.uncounted_steps = self._seen.timesteps
        self._train(budget, watchers, after_batch)
        return self

    def _take(self, log: Any) -> None:
        if log is not None:
            if not self._problem.offline:
                self._require_env()
                require_learner(self.learner)
            take_log(self._collector, log)

    def _require_env(self) -> None:
        if self._problem.offline:
            raise needs_environment("play")
        if self.env is None:
            raise ValueError("The agent has no environment. Pass it to load() or set_env().")

    def _train(self, budget: Budget, watchers: Sequence[Watcher], hook: Any) -> None:
        needed = self.learner.episodes_needed(budget.epsilon)
        if needed is not None and (watchers or needed > 1e7):
            amount = f"{needed:,.0f}" if needed < 1e9 else f"{needed:.3g}"
            print(f"{self._state.learner_name} has a budget of {amount} episodes.", file=sys.stderr)
        certify = (lambda: self._state.recommendation.certificate) if self._certifiable else None
        proves = budget.epsilon is not None and isinstance(self.learner, ModelBased)
        steer = Prover(self._state).steer if proves else None
        history = self._history = History(hook)
        try:
            history.stopped_by = train(
                self._collector, budget, certify, [*watchers, history], steer=steer
            )
        except (KeyboardInterrupt, StateLimitError) as error:
            history.stopped_by = "max_states" if isinstance(error, StateLimitError) else "interrupt"
            raise
        self._collector.recorder.audit(growth=1.1)  # Keeps many short calls cheap.
        if self._seen.timesteps >= 1.1 * self._steps_checked:
            self._steps_checked = self._seen.timesteps
            check_declarations(self._problem)

    @property
    def _certifiable(self) -> bool:
        problem = self._problem
        return (
            can_certify(problem.declared)
            and problem.kind != "endless"
            and not lack_of_start(problem)
        )

    def certificate(self) -> Certificate:
        """Bounds on the recommended policy's value and on the optimum; see `Certificate`.

        They assume that the observations are Markov and that the declarations are true.
        """
        certificate = self._state.recommendation.certificate
        self._collector.recorder.audit()
        return replace(certificate, refuted=refutation(self._problem))

    def explain(self) -> str:
        """What the certificate's gap is made of, and what would narrow it."""
        return explanation(self._state, self.certificate())

    def report(self) -> Report:
        """What has been learned and proved, and how the last call to `learn` ended."""
        certificate = self.certificate() if self._certifiable else None
        return report_on(self._state, self.env, certificate, self._history)

    def play(
        self, episodes: int = 1, steps: int = 1000, seed: int | None = None
    ) -> Iterator[tuple[int, Any, float]]:
        """Play the policy without learning, for up to `steps` steps an episode.

        Yields (step, action, reward), and (0, None, 0) after each reset, so that you can render.
        """
        self._require_env()
        pairs = zip(self._state.recommendation.policies, self._problem.index.actions, strict=True)
        actors, rng = [Actor(*pair) for pair in pairs], random_stream(seed, "play")
        port, length = open_port(self.env), min(as_count(steps, "steps"), self.horizon or UNLIMITED)
        for _ in range(as_count(episodes, "episodes")):
            for step, move in enumerate(play_episode(port, actors, length, rng)):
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
        cls, path: archive.PathLike, env: Any = None, *, learner: type[Learner] | None = None
    ) -> Self:
        """Read a saved agent. No code in the file is run.

        Args:
            env: Needed only to go on learning.
            learner: If the learner was your own class, that class, to go on learning.
        """
        saved = archive.read(path, "SelfPlay" if cls._plays_games else "Agent")
        agent: Self = cls.__new__(cls)
        chosen = None if learner is None else learner_class(learner)
        with archive.refusing_damage(path):
            content = up_to_date(saved.content, saved.version)
            name = content["learner"]["name"]
        if chosen is not None and name_of(chosen) != name:
            raise ValueError(
                f"{path} was learned by {name}, not {name_of(chosen)}. Pass that class."
            )
        with archive.refusing_damage(path):
            agent._setup(unpack(content, chosen))
            saved.require_unedited()
        if env is not None:
            agent.set_env(env)
        return agent

    def _print_status(self) -> None:
        mean = self._seen.total_reward / self.num_episodes
        print(
            f"{self.num_episodes:,} episodes, {self.num_timesteps:,} steps, mean return {mean:.4g}"
        )


def agent_state(agent: BaseAgent) -> AgentState:
    """The project's one way behind an agent's public face."""
    return agent._state  # noqa: SLF001
