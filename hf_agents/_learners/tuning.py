"""The tuned constants of the model-based learners. No certificate depends on them."""

from typing import NamedTuple


class Weights(NamedTuple):
    """Of the three terms of the bonus that horizon_free.py describes."""

    variance: float
    near: float
    far: float


class Tuning(NamedTuple):
    hope: Weights = Weights(0.25, 2, 0.25)
    game_hope: Weights = Weights(3, 1.5, 0.3)  # Bolder, since self-play need earn nothing.
    caution: Weights = Weights(0.02, 0.15, 0)  # A recommendation subtracts such a bonus.
    game_caution: Weights = Weights(0.5, 0.6, 0.03)
    audit_near: float = 0.5  # What is added for a pair with fewer samples than it is due.
    audit_far: float = 1.7
    audit_rate: float = 4  # So many steps of each episode are shared out as due.
    negligible: float = 0.03  # No episode is drawn out for a hope below this share of its value.
    surprise_weight: float = 10  # If one pair in this many has proved random, any may be.
    coarser: float = 3  # A policy to explore with may be planned in blocks this much coarser.
    rough_pairs: int = 1000  # From this size on, it is coarser still while samples are few...
    roughness: float = 0.55  # ...by this over the fourth root of a pair's samples.
    free_pairs: int = 1200  # Below about this many pairs, a plan costs next to nothing.
    costly_pairs: int = 20_000  # From here on, a plan must last a tenth of all the steps so far.
    eager_pairs: int = 200  # Tasks below this size replan up to four times in a doubling...
    eager_visits: int = 500  # ...until a pair has this many samples.
    proof_visits: int = 8  # Fewer samples of a pair hardly narrow a proof's ball.
    short_horizon: int = 1000  # An episode of up to this many steps is always played in full.
    moves: tuple[int, int, int] = 100, 10, 5  # Else moves: at least, by state and by √episodes.
    doubt_episodes: int = 100  # In this many for each pair, an unseen outcome gains one reward.


TUNING = Tuning()
