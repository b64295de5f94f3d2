"""Tabular reinforcement learning that needs few episodes and proves how good its answer is.

The names in `__all__`, here and in `assumptions` and `average_reward`, are the public interface.
"""

from hf_agents import assumptions, average_reward
from hf_agents._agents.agents import Agent, SelfPlay, load
from hf_agents._agents.exploration import Exploration, explore
from hf_agents._agents.report import Report
from hf_agents._bounds.certificate import Certificate
from hf_agents._bounds.checks.markov import NotMarkovWarning
from hf_agents._data.counts import Batch
from hf_agents._data.states import StateLimitError
from hf_agents._estimates.result import Estimate
from hf_agents._evaluation.certify import certify
from hf_agents._evaluation.estimate import estimate
from hf_agents._evaluation.exact import best_response, duality_gap, evaluate, solve
from hf_agents._evaluation.opponent import FixedOpponent
from hf_agents._experiments.compare import compare
from hf_agents._experiments.contract import check_learner
from hf_agents._experiments.results import Comparison
from hf_agents._learners.baselines.bonuses import Bonus, OptimisticLearner
from hf_agents._learners.learner import Learner, Moment, Plan, Task
from hf_agents._policies.policy import Policy
from hf_agents._sources.environments.connect import EnvRecipe
from hf_agents._sources.logs.log import Log

__all__ = [
    "Agent",
    "Batch",
    "Bonus",
    "Certificate",
    "Comparison",
    "EnvRecipe",
    "Estimate",
    "Exploration",
    "FixedOpponent",
    "Learner",
    "Log",
    "Moment",
    "NotMarkovWarning",
    "OptimisticLearner",
    "Plan",
    "Policy",
    "Report",
    "SelfPlay",
    "StateLimitError",
    "Task",
    "assumptions",
    "average_reward",
    "best_response",
    "certify",
    "check_learner",
    "compare",
    "duality_gap",
    "estimate",
    "evaluate",
    "explore",
    "load",
    "solve",
]
