"""The tuned constants of the model-based learners. No certificate depends on them."""

from typing import NamedTuple


class Weights(NamedTuple):
    """The weights of the three terms of the bonus that horizon_free.py describes."""

    variance: float
    near: float
    far: float


class Tuning(NamedTuple):
    bonus: Weights = Weights(0.25, 2, 0.25)
    game_bonus: Weights = Weights(3, 1.5, 0.3)  # Larger, since regret does not matter in self-play.
    penalty: Weights = Weights(0.02, 0.15, 0)  # A bonus that is subtracted when recommending.
    game_penalty: Weights = Weights(0.5, 0.6, 0.03)
    earnings: float = 3  # An undiscovered state may be worth this many times what an episode earns.
    retry: float = 1.7  # An extra weight, for a pair with fewer visits than its quota.
    # All pairs' quotas together grow by up to this many visits an episode, not counting self-loops.
    retry_rate: float = 2
    # A bonus is dropped if a whole episode of it is below this share of Q.
    negligible: float = 0.03
    stochastic_weight: float = 10  # If one pair in this many has proved stochastic, any may be.
    coarser: float = 3  # Sweeps for exploring may be this much coarser than those for certifying.
    # From `rough_pairs` pairs on, their coarseness is at least `roughness` divided by about the
    # fourth root of the mean number of samples per pair.
    rough_pairs: int = 1000
    roughness: float = 0.55
    cheap_pairs: int = 1200  # Below about this many pairs, planning takes next to no time.
    expensive_pairs: int = 20_000  # From this many on, a plan lasts a tenth of all steps so far.
    # Tasks with fewer than `eager_pairs` pairs replan up to four times while a count doubles, until
    # the pair has `eager_visits` samples.
    eager_pairs: int = 200
    eager_visits: int = 500
    proof_visits: int = 8  # Fewer new samples of a pair hardly narrow its confidence set.
    short_horizon: int = 1000  # An episode of up to this many steps is always played in full.
    # Longer episodes are cut after a + b·states + c·√episodes steps, not counting self-loops.
    moves: tuple[int, int, int] = 100, 10, 5
    # After this many episodes per pair, an unseen outcome's target has grown by one reward.
    optimism_episodes: int = 100


TUNING = Tuning()
