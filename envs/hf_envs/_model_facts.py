"""What a model declares, as it still holds for the environment that wraps or vectorises it."""

from typing import Any, NamedTuple

import gymnasium as gym

from hf_envs._environments import TabularEnv, TabularGameEnv
from hf_envs._model_labels import PlayerLabels
from hf_envs._models import TabularModel, model_table
from hf_envs._sub_envs import ask_sub_envs
from hf_envs._wrapping import steps_per_decision, wrappers


class ModelFacts(NamedTuple):
    """The defaults are those of an environment with no model.

    Attributes:
        gamma: None if a wrapper repeats actions, since no one discount then follows from the model's.
        labels: Each player's. Labels that a wrapper has replaced are left empty.
    """

    gamma: float | None = 1.0
    has_horizon: bool = False
    step_dependent: bool = False
    labels: tuple[PlayerLabels, ...] = ()


def facts_of_model(model: TabularModel) -> ModelFacts:
    own = model_table(model).labels
    labels = (
        [PlayerLabels(own.states, actions, model.terminal) for actions in own.actions]
        if own
        else []
    )
    return ModelFacts(model.gamma, model.horizon is not None, model.step_dependent, tuple(labels))


def model_facts(env: Any) -> ModelFacts:
    core = env.unwrapped
    if isinstance(core, TabularEnv | TabularGameEnv):
        facts = facts_of_model(core.model)
    elif hasattr(core, "num_envs"):
        facts = next(iter(ask_sub_envs(env, model_facts)), ModelFacts())
    else:  # An environment that is made from a model's may pass them on.
        facts = getattr(core, "_model_facts", ModelFacts())
    for wrapper in wrappers(env):
        if steps_per_decision(wrapper) > 1 and facts.gamma != 1:
            facts = facts._replace(gamma=None)
        facts = facts._replace(labels=tuple(_outside(wrapper, each) for each in facts.labels))
    return facts


def _outside(wrapper: Any, labels: PlayerLabels) -> PlayerLabels:
    """The labels that are left outside a wrapper."""
    if _rewrites(
        wrapper,
        "observation",
        gym.ObservationWrapper | gym.vector.VectorObservationWrapper,
        len(labels.states),
    ):
        labels = labels._replace(states=())
    if _rewrites(
        wrapper, "action", gym.ActionWrapper | gym.vector.VectorActionWrapper, len(labels.actions)
    ):
        labels = labels._replace(actions=())
    return labels


def _rewrites(wrapper: Any, role: str, kinds: Any, size: int) -> bool:
    single = "single_" if isinstance(wrapper, gym.vector.VectorEnv) else ""
    space = getattr(wrapper, f"{single}{role}_space")  # In a game, this is a method.
    return isinstance(wrapper, kinds) or not (callable(space) or space == gym.spaces.Discrete(size))
