"""What a run achieved, as data and in plain words."""

import contextlib
import math
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

from hf_agents._agents.offline.report import log_figures, log_lines
from hf_agents._agents.opening import known_model
from hf_agents._agents.progress import History
from hf_agents._agents.state import AgentState
from hf_agents._certificates.certificate import Certificate
from hf_agents._core.experience import Experience
from hf_agents._planning import gains
from hf_agents._planning.exact import duality_gap, evaluate, solve
from hf_envs._models import PLAYERS, TabularGame, TabularMDP, TabularModel

_STOPS = {
    "epsilon": "the gap closed",
    "episodes": "the episodes ran out",
    "steps": "the steps ran out",
    "learner": "the learner finished",
    "callback": "a callback said so",
    "interrupt": "interrupted",
    "max_states": "there are too many states",
}


@dataclass(frozen=True)
class Report:
    """What an agent has learned and proved. Printing it gives plain words.

    Attributes:
        figures: What the command line's `--json` prints.
        history: The certificates that the last call to `learn` worked out, and then the current one.
    """

    figures: dict[str, Any]
    history: tuple[Certificate, ...]
    _text: str = field(repr=False)

    def __str__(self) -> str:
        return self._text


def report_on(
    state: AgentState, env: Any, certificate: Certificate | None, history: History
) -> Report:
    problem, seen = state.collector.problem, state.collector.experience
    figures = {
        "episodes": seen.episodes,
        "timesteps": seen.timesteps - state.uncounted_steps,
        "seconds": history.seconds,
        **{name: getattr(certificate, name, None) for name in ("lower", "upper", "gap")},
        "delta": problem.declared.delta,
        **dict.fromkeys(("policy_value", "optimal_value", "duality_gap")),
    }
    if env is not None:
        with contextlib.suppress(ArithmeticError):  # What cannot be proven stays unknown.
            _score_exactly(state, known_model(env, problem.objective), figures)
    figures["stopped_by"] = history.stopped_by
    if problem.offline:
        figures |= log_figures(problem, state.recommendation, certificate)
    lines = list(_lines(state, figures))
    if certificate is not None and certificate.refuted:
        figures["refuted"] = certificate.refuted
        lines.append(f"REFUTED: the certificate does not hold. {certificate.refuted}")
    certificates = (*history.certificates, certificate) if certificate else ()
    return Report(figures, certificates, "\n".join(lines))


def _score_exactly(state: AgentState, model: TabularModel | None, exact: dict[str, Any]) -> None:
    seen, policies = state.collector.experience, state.recommendation.stepwise_policies()
    if isinstance(model, TabularMDP) and model.horizon is None and model.gamma == 1:
        exact["regret"] = None
        with contextlib.suppress(ValueError):  # A model that does not communicate has no one gain.
            exact["policy_value"] = gains.evaluate(model, policies[0])
            gain = exact["optimal_value"] = gains.solve(model).gain
            exact["regret"] = gain * seen.timesteps - seen.total_reward
    elif model is not None:
        policy = dict(zip(PLAYERS, policies, strict=True)) if policies[1:] else policies[0]
        exact["optimal_value"] = solve(model).value
        exact["policy_value"] = evaluate(model, policy)
        if isinstance(model, TabularGame):
            exact["duality_gap"] = duality_gap(model, policy)


def outward(value: float, direction: int) -> str:
    """Four decimals, rounded so that a bound stays true."""
    return f"{direction * math.ceil(direction * value * 1e4) / 1e4 + 0.0:.4f}"


def _lines(state: AgentState, report: dict[str, Any]) -> Iterator[str]:
    problem, played = state.collector.problem, f"{report['timesteps']:,} steps"
    if problem.offline:
        upper = outward(report["log_upper"] or 0, 1)
        yield from log_lines(problem, report, _certificate_lines([], report), upper)
        return
    if problem.kind != "endless":
        played = f"{report['episodes']:,} episodes ({played})"
    stop = _STOPS.get(report["stopped_by"])
    yield f"Stopped after {played} in {report['seconds']:.1f} s: {stop}." if stop else f"{played}."
    yield from _stage_lines(state)
    if problem.kind == "endless":
        yield from _endless_lines(problem.experience, report)
        return
    yield from _certificate_lines(state.environment["players"], report)
    names = {"policy_value": "the policy's value", "optimal_value": "the optimum"}
    if problem.kind == "game":
        names = {"duality_gap": "the duality gap", "optimal_value": "the game's value"}
    known = [f"{name} is {report[k]:z.4f}" for k, name in names.items() if report[k] is not None]
    if known:
        yield f"Exactly, from the environment's model: {' and '.join(known)}."


def _certificate_lines(players: list[str], report: dict[str, Any]) -> list[str]:
    if report["gap"] is None:
        return ["There is no certificate: it needs --reward-range LOW HIGH."]
    lower, upper, gap = map(outward, (report[k] for k in ("lower", "upper", "gap")), (-1, 1, 1))
    if players:
        first, second = players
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
        "  This assumes Markov observations and true declarations, and averages over the start states.",
    ]


def _endless_lines(seen: Experience, report: dict[str, Any]) -> list[str]:
    if report["optimal_value"] is None:
        mean = seen.total_reward / max(seen.timesteps, 1)
        return [f"The mean reward was {mean:.4f} a step. The optimal gain is unknown."]
    return [
        f"Regret: {report['regret']:,.0f} less than optimal play would expect over those steps.",
        f"Gain, the long-run reward per step: {report['policy_value']:.4f} for the learned policy, "
        f"against the optimal {report['optimal_value']:.4f}.",
    ]


def _stage_lines(state: AgentState) -> Iterator[str]:
    learner, players = state.collector.learner, state.environment["players"]
    for number, stage in enumerate(getattr(learner, "stages", []) if learner.staged else [], 1):
        if number == 1:
            yield "  stage  candidate  episodes  omitted pairs   score  task"
        score = "" if stage.score is None else f"{stage.score:.4f}"
        reply = "" if stage.replying is None else f" the reply of {players[stage.replying]}"
        counts = f"{number:7}{stage.candidate:11}{stage.episodes:10,}{len(stage.omitted):15}"
        yield f"{counts}{score:>8}  {stage.name}{reply}"
