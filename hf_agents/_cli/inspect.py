"""`hf-agents inspect`."""

import json
from typing import Annotated, Any

import typer

from hf_agents import assumptions, average_reward
from hf_agents._agents.exploration import explore
from hf_agents._agents.session import horizon_of, require_horizon
from hf_agents._cli import options
from hf_agents._cli.report import outward
from hf_agents._drivers.connect import make_env, open_port
from hf_agents._experiments.scoring import known_model
from hf_agents._planning.exact import solve
from hf_agents._planning.sweep import uses_blocks
from hf_envs._inputs import as_positive
from hf_envs._models import TabularMDP, TabularModel

_MOST_PAIRS = 400  # Visits take one solution for each pair.

_LABELS = {
    "states": "States",
    "actions": "Actions",
    "horizon": "Steps in an episode",
    "optimal_value": "Optimal value",
    "gain": "Optimal reward per step",
    "bias_span": "Span of the bias",
    "diameter": "Diameter",
    "reward_range": "Tightest --reward-range",
    "value_range": "Tightest --value-range",
    "reward_uniformity": "Reward uniformity (each reward in [0, 1/H])",
    "total_boundedness": "Total boundedness (every return in [0, 1])",
    "expected_boundedness": "Expected boundedness (expected sum of |reward| at most 1)",
    "max_expected_visits": "Maximum expected visits to one pair",
    "omitted_pairs": "Pairs that one reward-free exploration omitted",
    "good_conditioned": "Good-conditioned (those are hard to meet, the rest well sampled)",
}


def inspect(
    env: options.Env,
    horizon: options.Horizon = None,
    stretch: options.Stretch = None,
    env_kwargs: options.EnvKwargs = None,
    epsilon: Annotated[
        float, typer.Option(metavar="CHANCE", help="The exploration's accuracy.")
    ] = 0.1,
    seed: options.Seed = "0",
    as_json: options.Json = False,
) -> None:
    """Show a known model's size, optimum and ranges, and which of Li & Yang's assumptions hold."""
    made = make_env(env, options.json_object(env_kwargs, "--env-kwargs"), stretch)
    model = known_model(made, horizon_of(open_port(made), horizon))
    if model is None:
        raise ValueError(
            f"{env} does not expose its model. Inspect a toy-text or an hf/ environment."
        )
    facts: dict[str, Any] = {"states": model.num_states, "actions": model.num_actions}
    if (
        isinstance(model, TabularMDP)
        and model.horizon is None
        and not model._outcomes.terminated.any()
    ):
        best = average_reward.solve(model)
        facts |= {"gain": best.gain, "bias_span": best.bias.max(), "diameter": best.diameter}
    else:
        require_horizon(model.horizon)
        facts |= _episodic_facts(model, as_positive(epsilon, "epsilon"), seed)
    print(
        json.dumps(facts)
        if as_json
        else "\n".join(f"{_LABELS[k]}: {_shown(k, v)}" for k, v in facts.items())
    )


def _episodic_facts(model: TabularModel, epsilon: float, seed: Any) -> dict[str, Any]:
    facts = {
        "horizon": model.horizon,
        "optimal_value": solve(model).value,
        "reward_range": assumptions._possible(model).reward_range(),
        "value_range": assumptions.tightest_value_range(model),
        "reward_uniformity": assumptions.has_uniform_rewards(model),
        "total_boundedness": assumptions.has_bounded_totals(model),
        "expected_boundedness": assumptions.has_bounded_expectations(model),
        **dict.fromkeys(("max_expected_visits", "omitted_pairs", "good_conditioned")),
    }
    if model.num_states * model._width <= _MOST_PAIRS and not uses_blocks(model.horizon or 0):
        found = explore(model, epsilon=epsilon, seed=seed, episodes=5000)
        facts["max_expected_visits"] = assumptions.max_expected_visits(model).max()
        facts["omitted_pairs"] = len(found.omitted)
        facts["good_conditioned"] = assumptions.is_good_conditioned(
            model, found.omitted, found.counts, epsilon
        )
    return facts


def _shown(name: str, value: Any) -> str:
    if value is None:
        return "not computed at this size; see hf_agents.assumptions"
    if isinstance(value, bool):
        return "holds" if value else "fails"
    if name.endswith("_range"):
        return f"{outward(value[0], -1)} {outward(value[1], 1)}"
    return " by ".join(map(str, value)) if isinstance(value, tuple) else f"{value:,.10g}"
