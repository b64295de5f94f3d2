"""Li & Yang's Algorithms 2 and 3: the optimistic policy over the confidence boxes."""

from hf_agents._learners.paper.boxes import Boxes, assumed_limits
from hf_agents._planning.on_counts import plan_for
from hf_agents._planning.robust.correlated import plan_jointly
from hf_agents._policies.strategy import Strategy


def optimistic_play(boxes: Boxes) -> tuple[list[Strategy], Strategy]:
    """Each choosing side's strategy, and the joint one to play."""
    problem = boxes.problem
    sets = [boxes.for_rewards(side) for side in problem.sides]
    limits = [assumed_limits(problem, side) for side in problem.sides]
    if problem.is_game:
        *marginals, joint = plan_jointly(problem, sets, limits)
        return marginals, joint
    best = plan_for(problem, sets[0], 0, limits=limits[0]).free
    return [best], best
