"""A saved agent whose learner is a class that the file cannot import."""

from typing import Any

from hf_agents._learners.learner import Learner, Moment, Plan
from hf_agents._policies.policy import Policy


class AbsentLearner(Learner):
    """Stands in for a user's class that `load` was not given, and keeps its state for saving."""

    name: str
    state: dict[str, Any]
    recommended: tuple[Policy, ...]

    def plan(self, now: Moment) -> Plan | None:
        return None

    def recommend(self) -> Any:
        return self.recommended

    def state_dict(self) -> dict[str, Any]:
        return self.state


def require_learner(learner: Learner) -> None:
    if isinstance(learner, AbsentLearner):
        raise ValueError(
            f"This agent was learned by the class {learner.name}, which a file cannot import. To "
            f"go on learning, load it with learner={learner.name} (--learner module:{learner.name})."
        )
