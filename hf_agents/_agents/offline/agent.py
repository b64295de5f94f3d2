"""Makes an agent's state from a log, and takes further logs into any agent."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from hf_agents._agents.collector import Collector
from hf_agents._agents.offline.head_start import record_online
from hf_agents._agents.offline.opening import described, log_problem, record_offline
from hf_agents._agents.state import AgentState
from hf_agents._certificates.checks import check_declarations
from hf_agents._core.task import Task
from hf_agents._core.terms import Declarations
from hf_agents._learners.cautious import Cautious
from hf_agents._logs.log import as_log


def needs_environment(what: str) -> ValueError:
    return ValueError(
        f"An agent that was made from a log has no use for {what}. To go on learning in an "
        "environment, use Agent(env).learn(log=...), or hf-agents learn ENV --log FILE."
    )


def offline_state(
    source: Any,
    terms: tuple[Any, Any, Any],
    declared: Declarations,
    max_states: Any,
    streams: Sequence[np.random.Generator],
) -> AgentState:
    problem = log_problem(log := as_log(source), terms, declared, "log", max_states)
    collector = Collector(problem, Cautious(Task(problem), streams[0]), streams[1])
    record_offline(collector.recorder, log)
    return AgentState(collector, "cautious", {}, described(problem), streams[2])


def take_log(collector: Collector, source: Any) -> None:
    if collector.problem.offline:
        record_offline(collector.recorder, as_log(source))
    else:
        record_online(collector, as_log(source))
    collector.declare()  # Any plan is out of date.
    collector.recorder.audit()
    check_declarations(collector.problem)
