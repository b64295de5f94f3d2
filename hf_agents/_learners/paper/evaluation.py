"""Li & Yang's Algorithms 7 and 9: an upper bound on a policy's value, and a best response."""

from hf_agents._learners.paper.boxes import Boxes, assumed_limits
from hf_agents._planning.on_counts import with_reply
from hf_agents._planning.robust.sweep import sweep
from hf_agents._policies.strategy import Strategy


def upper_value(boxes: Boxes, joint: Strategy, side: int) -> float:
    problem = boxes.problem
    arena, limits = problem.arena.controlled_by(1 - side), assumed_limits(problem, side)
    return sweep(boxes.for_rewards(side), arena, problem.steps, limits, side, joint).value


def optimistic_reply(boxes: Boxes, strategies: list[Strategy], side: int) -> Strategy:
    limits = assumed_limits(boxes.problem, side)
    return with_reply(boxes.problem, boxes.for_rewards(side), strategies, side, limits)
