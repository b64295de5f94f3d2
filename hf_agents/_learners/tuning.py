"""The tuned constants of the model-based learners. No certificate depends on them."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Tuning:
    young_episodes: int = 100  # Even a tiny task keeps its first radius about this long.
    late_growth: float = 3  # The radius grows faster once each pair has had two episodes.
    surprise_weight: float = 30  # One random pair in this many calls for the whole radius.
    assumed_surprises: float = 10  # So a world is not taken for deterministic too soon.
    least_radius: float = 0.25  # The share that is left while nothing has been random.
    game_caution: float = (
        0.4  # The radius within which a game's recommendation plans for the worst.
    )
    coarser: float = 3  # A policy to explore with may be planned in blocks this much coarser.
    rough_pairs: int = 1000  # From this size on, it is coarser still while samples are few...
    roughness: float = 0.55  # ...by this over the fourth root of a pair's samples.
    free_pairs: int = 1200  # Below about this many pairs, a plan costs next to nothing.
    costly_pairs: int = 20_000  # From here on, a plan must last a tenth of all the steps so far.
    eager_pairs: int = 200  # Tasks below this size replan up to four times in a doubling...
    eager_visits: int = 500  # ...until a pair has this many samples.
    short_horizon: int = 1000  # An episode of up to this many steps is always played in full.
    moves: tuple[int, int, int] = 100, 10, 5  # Else moves: at least, by state and by √episodes.
    doubt_episodes: int = 300  # In this many, an unseen outcome's worth grows by one reward.


TUNING = Tuning()
