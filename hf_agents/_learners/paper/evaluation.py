"""Algorithms 7 and 9: an upper bound on a policy's value, and a best reply to a strategy."""

from hf_agents._core.strategy import Strategy
from hf_agents._learners.paper.boxes import Boxes, assumed_limits
from hf_agents._planning.estimates import with_reply
from hf_agents._planning.sweep import sweep


def upper_value(boxes: Boxes, joint: Strategy, side: int) -> float:
    problem = boxes.problem
    arena, limits = problem.arena.controlled_by(1 - side), assumed_limits(problem, side)
    return sweep(boxes.for_rewards(side), arena, problem.steps, limits, side, joint).value


def optimistic_reply(boxes: Boxes, strategies: list[Strategy], side: int) -> Strategy:
    limits = assumed_limits(boxes.problem, side)
    return with_reply(boxes.problem, boxes.for_rewards(side), strategies, side, limits)
