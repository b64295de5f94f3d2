"""What a run achieved, as data and in plain words."""

import contextlib
import math
from typing import Any

from hf_agents import average_reward
from hf_agents._agents.base import BaseAgent
from hf_agents._experiments.scoring import known_model
from hf_agents._planning.certificate import Certificate
from hf_agents._planning.exact import duality_gap, evaluate, solve
from hf_envs._models import PLAYERS, TabularGame, TabularMDP

_STOPS = {
    "epsilon": "the gap closed",
    "episodes": "the episodes ran out",
    "steps": "the steps ran out",
    "learner": "the learner finished",
    "interrupt": "interrupted",
    "max_states": "there are too many states",
}


def summarise(
    agent: BaseAgent, certificate: Certificate | None, seconds: float, stopped_by: str
) -> dict[str, Any]:
    bounds = {name: getattr(certificate, name, None) for name in ("lower", "upper", "gap")}
    report = {"episodes": agent.num_episodes, "timesteps": agent.num_timesteps, "seconds": seconds}
    exact = dict.fromkeys(("policy_value", "optimal_value", "duality_gap"))
    with contextlib.suppress(ArithmeticError):  # What cannot be proven stays unknown.
        _score_exactly(agent, exact)
    return {**report, **bounds, "delta": agent._task.delta, **exact, "stopped_by": stopped_by}


def _score_exactly(agent: BaseAgent, exact: dict[str, Any]) -> None:
    model, policies = known_model(agent.env, agent.horizon), agent._findings.stepwise_policies()
    if isinstance(model, TabularMDP) and model.horizon is None:
        exact["regret"] = None
        with contextlib.suppress(ValueError):  # A model that does not communicate has no one gain.
            exact["policy_value"] = average_reward.evaluate(model, policies[0])
            gain = exact["optimal_value"] = average_reward.solve(model).gain
            exact["regret"] = gain * agent._session.timesteps - agent._session.total_reward
    elif model is not None:
        policy = dict(zip(PLAYERS, policies, strict=True)) if policies[1:] else policies[0]
        exact["optimal_value"] = solve(model).value
        exact["policy_value"] = evaluate(model, policy)
        if isinstance(model, TabularGame):
            exact["duality_gap"] = duality_gap(model, policy)


def outward(value: float, direction: int) -> str:
    """Four decimals, rounded so that a bound stays true."""
    return f"{direction * math.ceil(direction * value * 1e4) / 1e4 + 0.0:.4f}"


def in_words(agent: BaseAgent, report: dict[str, Any]) -> str:
    played = f"{report['timesteps']:,} steps"
    if agent.horizon is not None:
        played = f"{report['episodes']:,} episodes ({played})"
    lines = [
        f"Stopped after {played} in {report['seconds']:.1f} s: {_STOPS[report['stopped_by']]}."
    ]
    lines += _stage_lines(agent)
    if agent.horizon is None:
        return "\n".join(lines + _endless_lines(agent, report))
    lines += _certificate_lines(agent, report)

    names = {
        "duality_gap": "the duality gap",
        "policy_value": None if agent._plays_games else "the policy's value",
        "optimal_value": "the game's value" if agent._plays_games else "the optimum",
    }
    known = [
        f"{name} is {report[key]:z.4f}"
        for key, name in names.items()
        if name and report[key] is not None
    ]
    if known:
        lines.append(f"Exactly, from the environment's model: {' and '.join(known)}.")
    return "\n".join(lines)


def _certificate_lines(agent: BaseAgent, report: dict[str, Any]) -> list[str]:
    if report["gap"] is None:
        return ["There is no certificate: it needs --reward-range LOW HIGH."]
    lower, upper, gap = (
        outward(report["lower"], -1),
        outward(report["upper"], 1),
        outward(report["gap"], 1),
    )
    if agent._plays_games:
        first, second = agent._environment["players"]
        claims = [
            f"the game's value to {first} is between {lower} and {upper},",
            f"{first} secures at least {lower} and {second} concedes at most {upper},",
            f"so the two together could gain at most {gap} by playing otherwise.",
        ]
    else:
        claims = [
            f"the policy's expected return is at least {lower},",
            f"no policy's is above {upper},",
            f"so the policy is within {gap} of the best.",
        ]
    return [
        f"Certificate: with probability at least {1 - report['delta']:.10g},",
        *(f"  {claim}" for claim in claims),
        "  This assumes Markov observations and true ranges, and averages over the start states.",
    ]


def _endless_lines(agent: BaseAgent, report: dict[str, Any]) -> list[str]:
    if report["optimal_value"] is None:
        mean = agent._session.total_reward / max(agent._session.timesteps, 1)
        return [f"The mean reward was {mean:.4f} a step. The optimal gain is unknown."]
    return [
        f"Regret: {report['regret']:,.0f} less than optimal play would expect over those steps.",
        f"Gain, the long-run reward per step: {report['policy_value']:.4f} for the learned policy, "
        f"against the optimal {report['optimal_value']:.4f}.",
    ]


def _stage_lines(agent: BaseAgent) -> list[str]:
    stages = getattr(agent.learner, "stages", []) if agent.learner.staged else []
    lines = ["  stage  candidate  episodes  omitted pairs   score  task"] if stages else []
    for number, stage in enumerate(stages, 1):
        score = "" if stage.score is None else f"{stage.score:.4f}"
        reply = (
            ""
            if stage.replying is None
            else f" the reply of {agent._environment['players'][stage.replying]}"
        )
        figures = (
            f"{number:7}{stage.candidate:11}{stage.episodes:10,}{len(stage.omitted):15}{score:>8}"
        )
        lines.append(f"{figures}  {stage.name}{reply}")
    return lines
