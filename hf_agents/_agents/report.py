"""What a run achieved, as data and in plain words."""

import contextlib
import math
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from hf_agents._agents.data_needs import most_needed
from hf_agents._agents.estimates import estimate_of, own_measurement, with_stateless_note
from hf_agents._agents.showing.structure import structure_lines
from hf_agents._bounds.candidates import completed_costs
from hf_agents._bounds.certificate import Certificate, nothing_is_proved
from hf_agents._bounds.improvement import behaviour_upper, improvement_at_least
from hf_agents._bounds.obstacles import missing_declaration
from hf_agents._bounds.union_bound import UnionBound
from hf_agents._data.dataset import Dataset
from hf_agents._data.problem import Problem
from hf_agents._display.text import counted, estimate_figures, outward, verdict_on_safety
from hf_agents._estimates.result import Estimate, NoEstimateError
from hf_agents._evaluation import gains
from hf_agents._evaluation.exact import duality_gap, evaluate, solve
from hf_agents._planning.exact.infinite_horizon import NotFiniteError
from hf_agents._planning.on_costs import empirical_constrained
from hf_agents._sources.environments.defaults import known_model
from hf_agents._training.recommendation import Recommendation
from hf_agents._training.state import AgentState
from hf_agents._training.watchers import History
from hf_envs import AddCost
from hf_envs._inputs import as_count
from hf_envs._models import PLAYERS, TabularGame, TabularMDP, TabularModel
from hf_envs._wrapping import wrappers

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


def report_on(state: AgentState, history: History, episodes: Any) -> Report:
    problem, data = state.problem, state.data
    episodes = None if episodes is None else as_count(episodes, "episodes", 0)
    found, lines = None, []
    if episodes != 0 and problem.objective.is_episodic and problem.counts.visits.any():
        try:
            found = own_measurement(state, episodes)
        except NoEstimateError as error:
            lines.append(str(error))
    estimate, cost = found or (None, None)
    certificate = state.certificate() if state.can_certify else None
    figures = {
        "episodes": data.episodes,
        "timesteps": data.timesteps - state.uncounted_steps,
        "seconds": history.seconds,
        **{name: getattr(certificate, name, None) for name in ("lower", "upper", "gap")},
        "delta": problem.declared.delta,
        **dict.fromkeys(("policy_value", "optimal_value", "duality_gap")),
    }
    if state.env is not None:
        # What cannot be proven stays unknown, as does a total that is not finite.
        with contextlib.suppress(ArithmeticError, NotFiniteError):
            _score_exactly(state, known_model(state.env, problem.objective), figures)
    figures |= {"stopped_by": history.stopped_by, **estimate_figures("estimate", estimate)}
    subject = "the game's value" if problem.is_game else "the policy's expected return"
    lines += [f"Estimate: {subject} is {estimate}"] if estimate else []
    if state.is_offline:
        improvement = estimate and estimate_of(state, "behaviour", None, None)
        figures |= estimate_figures("improvement", improvement)
        figures |= _against_behaviour(state.recommendation, certificate)
        if improvement:
            figure = replace(improvement, note="", stateless=None)
            lines.append(f"Its improvement on the behaviour policy is {figure}")
    lines += _lines(state, figures, certificate)
    if certificate and not estimate:
        lines += with_stateless_note(state, certificate).note.splitlines()
    if problem.objective.has_cost_limit:
        figures |= safety_figures(state.recommendation, certificate, cost)
        lines += safety_lines(state.recommendation, certificate, cost)
    if certificate is not None and certificate.refuted:
        figures["refuted"] = certificate.refuted
        lines.append(f"REFUTED: the certificate does not hold. {certificate.refuted}")
    elif samples_refuted := state.monitor.markov_violation():
        figures["refuted"] = samples_refuted
        lines.append(samples_refuted)
    certificates = (*history.certificates, certificate) if certificate else ()
    return Report(figures, certificates, "\n".join(lines))


def _score_exactly(state: AgentState, model: TabularModel | None, exact: dict[str, Any]) -> None:
    data, policies = state.data, state.recommendation.stepwise_policies()
    if isinstance(model, TabularMDP) and not state.problem.objective.is_episodic:
        exact["regret"] = None
        with contextlib.suppress(ValueError):  # A model that terminates has no gain.
            exact["policy_value"] = gains.evaluate(model, policies[0])
            gain = exact["optimal_value"] = gains.solve(model).gain
            exact["regret"] = gain * data.timesteps - data.total_reward
    elif model is not None:
        policy = dict(zip(PLAYERS, policies, strict=True)) if policies[1:] else policies[0]
        if (limit := state.problem.objective.cost_limit) is None:
            exact["optimal_value"] = solve(model).value
        elif not any(isinstance(each, AddCost) for each in wrappers(state.env)):
            with contextlib.suppress(ValueError):  # No policy keeps the limit.
                exact["optimal_value"] = solve(model, cost_limit=limit).value
        exact["policy_value"] = evaluate(model, policy)
        if isinstance(model, TabularGame):
            exact["duality_gap"] = duality_gap(model, policy)


def _against_behaviour(
    recommendation: Recommendation, certificate: Certificate | None
) -> dict[str, Any]:
    problem, returns = recommendation.problem, recommendation.problem.data.behaviour_returns
    upper, least, needed = None, -math.inf, []
    if certificate and len(returns):
        log_inv_delta = UnionBound.of(problem).behaviour()
        upper = behaviour_upper(returns, problem.objective, problem.declared, log_inv_delta)
        least = certificate.lower - upper
    with contextlib.suppress(ValueError):  # There is no reward range.
        if (evidence := recommendation.certifier.evidence) is not None:
            needed = most_needed(problem, evidence.for_any_policy, recommendation.strategies[0])
            if upper is not None:
                policy = recommendation.strategies[0]
                least = max(least, improvement_at_least(problem, evidence.for_any_policy, policy))
    return {
        "log_return": float(returns[:, 0].mean()) if len(returns) else None,
        "log_upper": upper,
        "improvement_proved": bool(least > 0 and certificate and not certificate.refuted),
        "improvement_lower": least if math.isfinite(least) else None,
        "costliest": needed,
    }


def _lines(
    state: AgentState, report: dict[str, Any], certificate: Certificate | None
) -> Iterator[str]:
    problem = state.problem
    yield from _log_lines(problem, report) if state.is_offline else [_play_line(problem, report)]
    yield from problem.data.readings
    yield from _stage_lines(state)
    yield from structure_lines(state)
    if not problem.objective.is_episodic:
        yield from _endless_lines(problem.data, report)
        return
    if not problem.index.is_tabular:
        yield str(nothing_is_proved())
    elif reason := problem.data.why_no_start:
        yield reason
    elif certificate and certificate.vacuous:
        yield _way_to_a_proof(problem, state.is_offline)
    else:
        yield from _certificate_lines(
            state.env_identity.players, report, problem.objective.has_cost_limit
        )
    if state.is_offline:
        yield from _behaviour_lines(report, bool(certificate and certificate.vacuous))
    names = {"policy_value": "the policy's value", "optimal_value": "the optimum"}
    if problem.is_game:
        names = {"duality_gap": "the duality gap", "optimal_value": "the game's value"}
    known = [f"{name} is {report[k]:z.4f}" for k, name in names.items() if report[k] is not None]
    if known:
        yield f"Exactly, from the environment's model: {' and '.join(known)}."


def _play_line(problem: Problem, report: dict[str, Any]) -> str:
    played, stop = f"{counted(report['timesteps'], 'step')}", _STOPS.get(report["stopped_by"])
    if problem.objective.is_episodic:
        played = f"{counted(report['episodes'], 'episode')} ({played})"
    return f"Stopped after {played} in {report['seconds']:.1f} s: {stop}." if stop else f"{played}."


def _log_lines(problem: Problem, report: dict[str, Any]) -> Iterator[str]:
    episodes = f"{counted(report['episodes'], 'episode')}, " if report["episodes"] else ""
    states = problem.num_states - len(problem.data.hidden)
    yield (
        f"The log has {episodes}{counted(report['timesteps'], 'row')}, {counted(states, 'state')} and "
        f"{counted(problem.num_actions, 'action')}."
    )


def _behaviour_lines(report: dict[str, Any], vacuous: bool) -> Iterator[str]:
    if report["log_return"] is not None:
        yield f"The log's own mean return is {report['log_return']:z.4f}."
    if report["improvement_proved"]:
        yield f"An improvement on it is proved: at least {outward(report['improvement_lower'], -1)}."
    elif report["log_upper"] is not None and not vacuous:
        upper = outward(report["log_upper"], 1)
        yield f"An improvement on it is not proved: the behaviour policy's value is at most {upper}."
    if report["costliest"]:
        yield "More data would help most here (state, action, rows so far):"
    for each in report["costliest"]:
        yield f"  {each['state']!r}, {each['action']!r}, {each['rows']:,}"
    if report["gap"] is not None and not vacuous:
        yield (
            "The upper bound covers only the actions that the log names. The bounds are void if "
            "the behaviour policy saw more than the state, if rows were dropped because of their "
            "outcome, or if rows are duplicated."
        )


def _way_to_a_proof(problem: Problem, offline: bool) -> str:
    if reason := missing_declaration(problem):
        return f"Nothing is proved beyond the declared ranges. {reason}"
    if not ((declared := problem.declared).reward_range or declared.return_range):
        return "Nothing is proved of the return. That needs --reward-range LOW HIGH."
    needs = ["more rows" if offline else "more episodes, with an epsilon (--epsilon)"]
    if declared.value_range is None:
        needs.append("bounds on the values (--value-range)")
    if not declared.has_few_outcomes:
        needs.append("the least chance of an outcome (--min-probability)")
    cure = ", or ".join(needs)
    return f"Nothing is proved yet of the return, beyond the declared ranges. A proof needs {cure}."


def _certificate_lines(players: list[str], report: dict[str, Any], constrained: bool) -> list[str]:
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
    elif constrained:
        claims = [
            f"the policy's expected return is at least {lower},",
            f"and that of no policy within the limit on cost is above {upper}.",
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


def _endless_lines(data: Dataset, report: dict[str, Any]) -> list[str]:
    if report["optimal_value"] is None:
        mean = data.total_reward / max(data.timesteps, 1)
        return [f"The mean reward was {mean:.4f} a step. The optimal gain is unknown."]
    return [
        f"Regret: {report['regret']:,.0f} less than optimal play would expect over those steps.",
        f"Gain, the long-run reward per step: {report['policy_value']:.4f} for the learned policy, "
        f"against the optimal {report['optimal_value']:.4f}.",
    ]


def _stage_lines(state: AgentState) -> Iterator[str]:
    learner, players = state.learner, state.env_identity.players
    for number, stage in enumerate(getattr(learner, "stages", []) if learner.staged else [], 1):
        if number == 1:
            yield "  stage  candidate  episodes  omitted pairs   score  task"
        score = "" if stage.score is None else f"{stage.score:.4f}"
        reply = "" if stage.replying is None else f" the reply of {players[stage.replying]}"
        counts = f"{number:7}{stage.candidate:11}{stage.episodes:10,}{len(stage.omitted):15}"
        yield f"{counts}{score:>8}  {stage.name}{reply}"


def safety_figures(
    recommendation: Recommendation, certificate: Certificate | None, cost: Estimate | None
) -> dict[str, Any]:
    problem = recommendation.problem
    return {
        "cost_limit": problem.objective.cost_limit,
        "cost_upper": certificate and certificate.cost_upper,
        "safe": bool(certificate and certificate.safe),
        "needs_state": len(recommendation.strategies[0].starts) > 1,
        **estimate_figures("cost", cost),
    }


def safety_lines(
    recommendation: Recommendation, certificate: Certificate | None, cost: Estimate | None
) -> Iterator[str]:
    problem = recommendation.problem
    limit = problem.objective.cost_limit or 0
    if cost:
        yield f"Estimate: the policy's expected cost is {replace(cost, note='')}"
    if certificate and certificate.safe:
        yield verdict_on_safety(True, certificate.delta, certificate.cost_upper or 0, limit)
    elif _seems_hopeless(problem, cost):
        yield (
            f"NOT proved safe. No policy seems to keep the limit of {limit:g}, so this is the least "
            "costly one that was found."
        )
    else:
        yield f"NOT proved safe: its cost may be over the limit of {limit:g}. {_cure(problem)}"
    if len(recommendation.strategies[0].starts) > 1:
        yield (
            "The policy depends on the step, so you must pass back the state that predict returns."
        )


def _seems_hopeless(problem: Problem, cost: Estimate | None) -> bool:
    limit = problem.objective.cost_limit or 0
    if not problem.counts.visits.any() or (cost and cost.value <= limit):
        return False
    return empirical_constrained(problem).least_cost > limit


def _cure(problem: Problem) -> str:
    if problem.declared.cost_range is None:
        return "A proof needs cost_range (--cost-range)."
    if (problem.objective.cost_limit or 0) <= problem.declared.cost_range[0]:
        return (
            "No number of samples proves a limit at the low end of cost_range. Raise it a little."
        )
    if not problem.split.rollouts:
        return "A proof needs a longer log, or certify in the environment."
    played = [each for each in problem.data.rollouts if each.episodes]
    added = (np.mean(completed_costs(problem, each) - each.cost.totals) for each in played)
    if max(added, default=0) > 0.1 * abs(problem.objective.cost_limit or 0):
        return (
            "A truncated episode counts at its highest cost, so raise the environment's time limit."
        )
    return "A proof needs more episodes, in one call to learn."
