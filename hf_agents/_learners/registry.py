"""The built-in learners by name, and the construction of any learner."""

import inspect
from collections.abc import Mapping
from typing import Any

import numpy as np

from hf_agents._core.objectives import Objective
from hf_agents._learners.baselines.bonuses import MVP, UCBVI, NashVI
from hf_agents._learners.baselines.model_free import UCBQ, MinimaxQ, QLearning, Uniform
from hf_agents._learners.baselines.psrl import PSRL
from hf_agents._learners.cautious import Cautious
from hf_agents._learners.endless.ebf import EBF
from hf_agents._learners.endless.ucrl2 import UCRL2
from hf_agents._learners.fitted.continuous import Continuous
from hf_agents._learners.horizon_free import HorizonFree
from hf_agents._learners.learner import Learner, Task, problem_of
from hf_agents._learners.paper.staged import RBUCBI, MDPFull, MGFull
from hf_agents._learners.within_limit import WithinLimit
from hf_envs._encoders import ContinuousSpaceError
from hf_envs._inputs import as_choice, imported

LEARNERS: dict[str, type[Learner]] = {
    "horizon-free": HorizonFree,
    "rbucbi": RBUCBI,
    "mdp-full": MDPFull,
    "mg-full": MGFull,
    "ucbvi": UCBVI,
    "mvp": MVP,
    "psrl": PSRL,
    "ucb-q": UCBQ,
    "q-learning": QLearning,
    "uniform": Uniform,
    "nash-vi": NashVI,
    "minimax-q": MinimaxQ,
    "ebf": EBF,
    "ucrl2": UCRL2,
}

_TASKS = {"mdp": "an episodic MDP", "game": "a game", "endless": "a task that never ends"}


def learner_class(learner: Any) -> type[Learner]:
    """Resolve a name, "module:Class" or a class. It imports code, so never pass a name from a file."""
    if isinstance(learner, str) and ":" in learner:
        learner = imported(learner, "learner")
    if isinstance(learner, type) and issubclass(learner, Learner):
        return learner
    if not isinstance(learner, str):
        raise TypeError(
            f"learner must be a name or a subclass of hf_agents.Learner, not {learner!r}. "
            f"The names are: {', '.join(LEARNERS)}."
        )
    return LEARNERS[as_choice(learner, "learner", LEARNERS)]


def name_of(cls: type[Learner]) -> str:
    return next((name for name, known in LEARNERS.items() if known is cls), cls.__name__)


def names_that_suit(*kinds: str) -> str:
    return ", ".join(name for name, cls in LEARNERS.items() if set(kinds) <= set(cls.suits))


def require_suited(cls: type[Learner], objective: Objective) -> None:
    kind, name = objective.kind, name_of(cls)
    if objective.has_cost_limit and (
        cls not in (HorizonFree, Cautious) or objective.step_dependent
    ):
        raise ValueError(
            "A cost_limit needs the default learner, horizon-free, and a task that does not depend "
            "on the step. Leave out learner and step_dependent."
        )
    if kind not in cls.suits:
        raise ValueError(
            f"{name} does not suit {_TASKS[kind]}. The learners that fit are: {names_that_suit(kind)}."
        )
    if objective.gamma < 1 and "discounted" not in cls.suits:
        raise ValueError(
            f'{name} cannot serve a discount, since "discounted" is not among its `suits`. '
            f"These can: {names_that_suit(kind, 'discounted')}."
        )
    if objective.is_total and "total" not in cls.suits:
        raise ValueError(
            f'{name} needs a horizon, since "total" is not among its `suits`. Pass horizon=N '
            f"(--horizon N). These need none: {names_that_suit(kind, 'total')}; and for a task that "
            f"never ends, {names_that_suit('endless')}."
        )


def learns_continuous(cls: type[Learner], objective: Objective) -> bool:
    """Whether an agent with this learner may take continuous observations or actions."""
    is_plain = not (objective.has_cost_limit or objective.step_dependent or objective.is_game)
    return cls is HorizonFree and is_plain


def build_learner(
    cls: type[Learner], task: Task, rng: np.random.Generator, options: Mapping[str, Any]
) -> Learner:
    objective = problem_of(task).objective
    require_suited(cls, objective)
    if not (index := problem_of(task).index).is_tabular:
        if not learns_continuous(cls, objective):
            codec = index.codecs[0] if index.is_continuous else index.actions[0]
            raise ContinuousSpaceError(codec.space, codec.role)
        if index.is_continuous and options:
            raise ValueError(
                f"With continuous observations there is no {min(options)}. Leave it out."
            )
        cls = Continuous if index.is_continuous else cls
    signature = inspect.signature(cls)
    try:
        signature.bind(task, rng, **options)
    except TypeError as error:
        known = ", ".join(list(signature.parameters)[2:]) or "none"
        raise ValueError(f"{name_of(cls)} {error}. Its options are: {known}.") from None
    return (WithinLimit if objective.has_cost_limit else cls)(task, rng, **options)
