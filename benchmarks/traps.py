"""Tasks that pay a little at every step, and hide much more from a learner that explores too little."""

from hf_envs import TabularMDP


def combination_lock(length=8, horizon=100):
    """One action of three turns each dial, half the time. The others pay a little, and reset."""

    def outcomes(dial, action):
        if dial == length:
            return [(1, dial, 1)]
        return [(0.5, dial + 1, 0), (0.5, dial, 0)] if action == dial**2 % 3 else [(1, 0, 0.3)]

    return TabularMDP.from_rules(0, lambda dial: range(3), outcomes, horizon)


def rare_prize(chance=0.05, horizon=100):
    """Working pays about 0.3. Digging pays nothing, and now and then finds a mine that pays 1 a step."""

    def outcomes(place, action):
        if place == "mine":
            return [(1, place, 1)]
        if action == "dig":
            return [(chance, "mine", 0), (1 - chance, place, 0)]
        return [(0.5, place, 0.2), (0.5, place, 0.4)]

    return TabularMDP.from_rules("field", lambda place: ["work", "dig"], outcomes, horizon)
