"""What each component of the observation was found to depend on, as a table and as a sentence."""

from hf_agents._display.table import Table, captioned
from hf_agents._learners.fitted.network import Parents
from hf_agents._learners.fitted.sharing import MOST_ACTIONS, Sharing, latest_fit
from hf_agents._policies.components import MOST_COMPONENTS, MOST_IN_ALL, MOST_VALUES, names_of
from hf_agents._training.state import AgentState

_NONE_FOUND = "No structure has been found among the components, so each state is learned alone."


def _sharing_of(state: AgentState) -> Sharing | None:
    return getattr(state.learner, "sharing", None)


def _parents(state: AgentState, sharing: Sharing) -> list[Parents]:
    fitted = latest_fit(state.problem, sharing.components) if state.data.timesteps else None
    return fitted.network.parents() if fitted else []


def structure_table(state: AgentState) -> Table:
    if (sharing := _sharing_of(state)) is None:
        raise ValueError(
            "This agent learns a plain table. Structure is sought by the default learner, with no "
            f"start from a log, cost_limit, step_dependent or share=False, among 2 to "
            f"{MOST_COMPONENTS} discrete components of up to {MOST_VALUES} values each and "
            f"{MOST_IN_ALL:,} in all, with up to {MOST_ACTIONS:,} actions."
        )
    index, found = state.problem.index, _parents(state, sharing)
    everything, parts = names_of(index.codecs[0]), names_of(index.actions[0])
    parts = parts if index.is_tabular else ["action"]  # A grid of actions is one part.
    names = [everything[column] for column in sharing.components.columns]
    table = Table(
        name=[*names, "reward", "end"] if found else [],
        depends_on=[
            (*(names[i] for i in components), *(parts[i] for i in action_parts))
            for components, action_parts in found
        ],
    )
    return captioned(table, "This is estimated from the samples." if found else _NONE_FOUND)


def structure_lines(state: AgentState) -> list[str]:
    """One line for an agent that shares samples between states, and none for any other."""
    if (sharing := _sharing_of(state)) is None:
        return []
    if not (found := _parents(state, sharing)):
        return [_NONE_FOUND]
    *own, reward, _ = found
    others = [len(set(each.components) - {number}) for number, each in enumerate(own)]
    on_itself = sum(number in each.components for number, each in enumerate(own))
    on_action = sum(bool(each.action_parts) for each in own)
    spread = f"{min(others)} to " if min(others) < max(others) else ""
    causes = f"{len(reward.components)} of them{' and the action' if reward.action_parts else ''}"
    return [
        f"Estimated structure: each of the {len(own)} components depends on {spread}{max(others)} of "
        f"the others. {on_itself} depend on themselves, and {on_action} on the action. The reward "
        f"depends on {causes}."
    ]
