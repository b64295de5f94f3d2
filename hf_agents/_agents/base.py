"""What `Agent` and `SelfPlay` share: learning, certifying, saving and loading."""

import sys
from collections import deque
from collections.abc import Mapping, Sequence
from typing import Any, ClassVar, Self

import numpy as np

from hf_agents._agents import callbacks, identity, saving
from hf_agents._agents.exploration import Exploration, hand_over
from hf_agents._agents.findings import Findings, warn_unless_markov
from hf_agents._agents.progress import EveryEpisodes, ProgressBar
from hf_agents._agents.registry import build_learner, learner_class, name_of, names_that_suit
from hf_agents._agents.sb3 import SB3Model
from hf_agents._agents.session import (
    MAX_STATES,
    Session,
    horizon_of,
    new_task,
    random_stream,
    require_horizon,
)
from hf_agents._agents.training import Budget, Watcher, require_reachable, train
from hf_agents._core import archive
from hf_agents._core.learner import Learner
from hf_agents._drivers.connect import is_game, make_env, open_port
from hf_agents._drivers.port import Port
from hf_agents._planning.certificate import Certificate, checked_sets, require_reward_range
from hf_envs._inputs import Range, as_count, as_range


class BaseAgent(SB3Model):
    """An environment, a learner, and the counts from which its policy is certified.

    Args:
        env: An environment or its id.
        learner: A name, or a subclass of `Learner`.
        horizon: The steps in an episode. By default, the environment's time limit.
        reward_range: Bounds (low, high) on one reward. A certificate needs them.
        value_range: Bounds on the expected sum of the remaining rewards, from any reachable state
            under any policy. A single return may fall outside. By default they follow from
            `reward_range` and the horizon, which makes the certificate much slower to close.
        delta: The probability that the certificate is ever wrong.
        seed: Makes learning and `predict` repeatable.
        max_states: Learning stops with an error beyond this many states.
        verbose: If positive, print a line every `log_interval` episodes.
        exploration: A result of `explore` to start from.
        learner_kwargs: The learner's options.
    """

    _plays_games: ClassVar[bool]

    def __init__(
        self,
        env: Any,
        learner: str | type[Learner] = "horizon-free",
        *,
        horizon: int | None = None,
        reward_range: Range | None = None,
        value_range: Range | None = None,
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
        made = make_env(env)
        port = self._open(made)
        horizon = horizon_of(port, horizon)
        if self._plays_games:
            require_horizon(horizon)
        task = new_task(port, horizon, reward_range, value_range, delta, max_states)
        environment = identity.identify(port, {"id": env} if isinstance(env, str) else None)
        if exploration is not None:
            hand_over(exploration, task, environment)
        learning, playing, predicting = random_stream(seed, "agent").spawn(3)
        session = Session(task, build_learner(cls, task, learning, options), playing)
        self._setup(session, name_of(cls), options, environment, predicting)
        self.verbose = int(verbose)
        self._connect(made, port)

    def _setup(
        self,
        session: Session,
        learner_name: str,
        options: dict[str, Any],
        environment: dict[str, Any],
        rng: np.random.Generator,
    ) -> None:
        self._session, self._task = session, session.task
        self._learner_name, self._options, self._environment = learner_name, options, environment
        self._rng = rng
        self._latest = Findings(session, rng)
        self._uncounted_steps = self._predictions = self._steps_checked = 0
        self._warned = False
        self.env = None
        self.verbose = 0
        self.ep_info_buffer = deque(maxlen=100)

    def _open(self, env: Any) -> Port:
        port = open_port(env)
        if is_game(env) != self._plays_games:
            kind, cure = ("a PettingZoo game", "SelfPlay, or hf-agents self-play")
            if self._plays_games:
                kind, cure = "a Gymnasium environment", "Agent, or hf-agents learn"
            raise TypeError(f"{type(self).__name__} was given {kind}. For that, use {cure}.")
        return port

    def _connect(self, env: Any, port: Port) -> None:
        self._session.connect(port)
        self.env, self._sb3_env = env, None

    def set_env(self, env: Any) -> None:
        """Continue in another copy of the same environment."""
        made = make_env(env)
        port = self._open(made)
        recipe = {"id": env} if isinstance(env, str) else None
        identity.require_same(self._environment, identity.identify(port, recipe))
        horizon_of(port, self.horizon)
        self._connect(made, port)

    @property
    def learner(self) -> Learner:
        return self._session.learner

    @property
    def num_episodes(self) -> int:
        return self._session.episodes

    @property
    def num_timesteps(self) -> int:
        return self._session.timesteps - self._uncounted_steps

    @property
    def horizon(self) -> int | None:
        return self._task.horizon

    @property
    def reward_range(self) -> Range | None:
        """As declared. It can be set later, and so can `value_range`, without losing any data."""
        return self._task.reward_range

    @reward_range.setter
    def reward_range(self, ends: Range | None) -> None:
        self._task.reward_range = as_range(ends, "reward_range")
        self._session.replan()

    @property
    def value_range(self) -> Range | None:
        return self._task.value_range

    @value_range.setter
    def value_range(self, ends: Range | None) -> None:
        self._task.value_range = as_range(ends, "value_range")
        self._session.replan()

    @property
    def max_states(self) -> int:
        return self._task._index.max_states

    @max_states.setter
    def max_states(self, limit: int) -> None:
        self._task._index.max_states = as_count(limit, "max_states")

    def learn(
        self,
        total_timesteps: int | None = None,
        *,
        episodes: int | None = None,
        epsilon: float | None = None,
        callback: Any = None,
        progress_bar: bool = False,
        log_interval: int | None = None,
        reset_num_timesteps: bool = False,
    ) -> Self:
        """Learn until the first of this call's budgets is reached. A later call continues.

        Args:
            total_timesteps, episodes: The most to play.
            epsilon: Stop once the certificate's gap is this small. For a staged learner, its
                accuracy: it runs to its own end.
            callback: A Stable-Baselines3 callback, a function of (locals, globals) that returns
                True to go on, or a list of those.
            reset_num_timesteps: Restart `num_timesteps` from 0. Nothing is forgotten.
        """
        budget = self._budget(total_timesteps, episodes, epsilon)
        watchers: list[Watcher] = []
        if callback is not None and callback != []:
            watchers.append(callbacks.Callbacks(callback, self, self._session))
        if progress_bar:
            watchers.append(ProgressBar(self._session))
        interval = 100 if log_interval is None else as_count(log_interval, "log_interval")
        if self.verbose > 0:
            watchers.append(EveryEpisodes(self._session, interval, self._print_status))
        if reset_num_timesteps:
            self._uncounted_steps = self._session.timesteps
        self._train(budget, watchers)
        return self

    def _budget(self, steps: Any, episodes: Any, epsilon: Any) -> Budget:
        """Refuse a call that has no meaning or no end."""
        budget, learner = Budget.of(steps, episodes, epsilon), self.learner
        if self.env is None:
            raise ValueError(
                "The agent has no environment. Pass env= to load(), or call set_env()."
            )
        saving.require_learner(learner)
        if self.horizon is None and (episodes is not None or epsilon is not None):
            raise ValueError(
                f"{self._learner_name} learns a task that never ends, where episodes and epsilon "
                "have no meaning. Give total_timesteps (--steps). The learners for episodes are: "
                f"{names_that_suit('mdp')}."
            )
        if epsilon is not None and not learner.staged:
            require_reward_range(self._task)
            if not (learner.closes_gap or budget.capped):
                raise ValueError(
                    f"{self._learner_name} may never close the gap to epsilon. Add a second "
                    "budget, episodes or total_timesteps, or use horizon-free."
                )
        require_reachable(learner, self._learner_name, budget)
        return budget

    def _train(self, budget: Budget, watchers: Sequence[Watcher]) -> str:
        needed = self.learner.episodes_needed(budget.epsilon)
        if needed is not None and (watchers or needed > 1e7):
            amount = f"{needed:,.0f}" if needed < 1e9 else f"{needed:.3g}"
            print(f"{self._learner_name} has a budget of {amount} episodes.", file=sys.stderr)
        certify = (lambda: self._findings.certificate) if self._certifiable else None
        stopped_by = train(self._session, budget, certify, watchers)
        if self._session.timesteps >= 1.1 * self._steps_checked:  # Keeps many short calls cheap.
            self._steps_checked = self._session.timesteps
            self._warned = self._warned or warn_unless_markov(self._task)
            if self._certifiable and self.value_range is not None:
                checked_sets(self._task)
        return stopped_by

    @property
    def _certifiable(self) -> bool:
        return self.reward_range is not None and self.horizon is not None

    @property
    def _findings(self) -> Findings:
        if self._latest.revision != self._session.revision:
            self._latest = Findings(self._session, self._rng)
        return self._latest

    def certificate(self) -> Certificate:
        """Bounds on the recommended policy's value and on the optimum; see `Certificate`.

        They assume that the observations are Markov and that the declared ranges are true.
        """
        certificate = self._findings.certificate
        self._warned = self._warned or warn_unless_markov(self._task)
        return certificate

    def _predict(self, side: int, *arguments: Any, action_masks: Any) -> tuple[Any, Any]:
        self._predictions += 1
        return self._findings.policies[side].predict(*arguments, action_masks=action_masks)

    def save(self, path: archive.PathLike) -> None:
        """Write all that was learned, atomically. `.zip` is added to a path without a suffix."""
        parts = self._learner_name, self._options, self._environment, self._rng
        content = saving.pack(self._session, *parts, self._findings.policies)
        kind = "SelfPlay" if self._plays_games else "Agent"
        archive.write(path, kind, {**content, "uncounted_steps": self._uncounted_steps})

    @classmethod
    def load(
        cls, path: archive.PathLike, env: Any = None, *, learner: type[Learner] | None = None
    ) -> Self:
        """Read a saved agent. No code in the file is run.

        Args:
            env: Needed only to go on learning.
            learner: If the learner was your own class, that class, to go on learning.
        """
        _, content = archive.read(path, "SelfPlay" if cls._plays_games else "Agent")
        agent = cls.__new__(cls)
        chosen = None if learner is None else learner_class(learner)
        with archive.refusing_damage(path):
            name = content["learner"]["name"]
        if chosen is not None and name_of(chosen) != name:
            raise ValueError(
                f"{path} was learned by {name}, not {name_of(chosen)}. Pass that class."
            )
        with archive.refusing_damage(path):
            *parts, policies = saving.unpack(content, chosen)
            agent._setup(*parts)
            agent._uncounted_steps = int(content["uncounted_steps"])
            agent._findings.restore(policies)
        if env is not None:
            agent.set_env(env)
        return agent

    def _print_status(self) -> None:
        mean = self._session.total_reward / self.num_episodes
        print(
            f"{self.num_episodes:,} episodes, {self.num_timesteps:,} steps, mean return {mean:.4g}"
        )
