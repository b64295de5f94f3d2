"""The tuned constants of the model-based learners. No certificate depends on them."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Tuning:
    # The weights of the default learner's bonus; see horizon_free.py.
    variance: float = 0.5
    game_variance: float = 3.0  # Self-play earns nothing, and an opponent seeks out every error.
    near: float = 1.5
    far: float = 0.3
    audit: float = 4.0
    audit_rate: float = 0.6  # So many steps of each episode are due to pairs that were given up.
    negligible: float = 0.03  # No episode is drawn out for a hope below this share of its value.
    surprise_weight: float = 10  # One random pair in this many calls for the whole bonus.
    # A game's recommendation plans for the worst with these weights: variance, near and far.
    game_caution: tuple[float, float, float] = 0.4, 0.7, 0.1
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
    doubt_episodes: int = 1000  # In this many, an unseen outcome's worth grows by one reward.


TUNING = Tuning()
