"""Speed, as ratios within one run wherever there is something to compare with."""

import subprocess
import sys
import tempfile
import warnings
from functools import partial

import gymnasium as gym
import numba
import numpy as np
import pettingzoo
from quantecon.markov import DiscreteDP, backward_induction
from quantecon.optimize import minmax
from scipy import optimize, sparse

from benchmarks.common import UNIT, bare_step_seconds, in_new_process, model, seconds, table
from benchmarks.games import TIC_TAC_TOE
from hf_agents import Agent, SelfPlay, compare, evaluate, solve
from hf_agents._planning.matrix_game import solve_matrix_game
from hf_envs._models import model_table


def best_of(function, repeats=3):
    return min(seconds(function) for _ in range(repeats))


def speed_over_bare(make, **budget):
    """The median of three runs, each timed next to its own bare loop."""

    def ratio(agent):
        taken = seconds(lambda: agent.learn(**budget))
        return bare_step_seconds() * agent.num_timesteps / taken

    return np.median([ratio(make(seed=seed)) for seed in range(3)])


def against_quantecon(mdp, repeats):
    """How many times faster `solve` is, and how far apart the two answers are."""
    table, pairs, answers = (
        model_table(mdp).outcomes,
        np.arange(mdp.num_states * mdp.num_actions),
        [],
    )
    moves = sparse.csr_matrix((table.probabilities, (table.pairs, table.successors)))
    with warnings.catch_warnings(action="ignore"):
        rewards = np.bincount(table.pairs, table.probabilities * table.rewards)
        theirs = DiscreteDP(rewards, moves, 1, *np.divmod(pairs, mdp.num_actions))
    backward_induction(theirs, 1)
    slow = best_of(
        lambda: answers.append(backward_induction(theirs, mdp.horizon)[0][0] @ mdp.initial), repeats
    )
    return slow / best_of(lambda: solve(mdp)), abs(solve(mdp).value - answers[0])


@numba.njit
def _solve_all(games):
    game, labels, x, y = np.empty((6, 6)), np.empty(10, np.int64), np.empty(5), np.empty(5)
    for payoffs in games:
        for i in range(5):
            for j in range(5):
                game[i, j] = payoffs[i, j]
        solve_matrix_game(game, labels, payoffs.shape[0], payoffs.shape[1], x, y)


@numba.njit
def _minmax_all(games):
    for payoffs in games:
        minmax(payoffs)


def stage_games():
    games = np.random.default_rng(0).uniform(-1, 1, (20_000, 5, 5))
    ours, theirs = (
        best_of(lambda f=f: f(games), 30) / len(games) for f in (_solve_all, _minmax_all)
    )
    highs = (
        seconds(
            lambda: [optimize.linprog(-np.ones(5), game + 2, np.ones(5)) for game in games[:200]]
        )
        / 200
    )
    return theirs / ours, highs / ours


def tic_tac_toe():
    SelfPlay("classic/tictactoe-v3", **TIC_TAC_TOE).learn(episodes=5).certificate()
    agent = SelfPlay("classic/tictactoe-v3", seed=0, **TIC_TAC_TOE)
    learning, env = (
        seconds(lambda: agent.learn(episodes=10_000)),
        pettingzoo.make("aec", "classic/tictactoe-v3"),
    )

    def bare():
        env.reset()
        for uniform in np.random.default_rng(0).random(agent.num_timesteps).tolist():
            legal = env.observe(env.agent_selection)["action_mask"].nonzero()[0]
            env.step(legal[int(uniform * len(legal))])
            if any(env.terminations.values()):
                env.reset()

    return learning / seconds(bare)


def predict_against_dqn():
    from stable_baselines3 import DQN

    agents = DQN("MlpPolicy", "FrozenLake-v1"), Agent("FrozenLake-v1").learn(episodes=100)
    theirs, ours = (
        best_of(lambda a=a: [a.predict(0, deterministic=True) for _ in range(2000)]) for a in agents
    )
    return theirs / ours


FIRST_USES = {
    "solve": lambda: solve(model("hf/StayAlive-v0")),
    "learn": lambda: Agent("FrozenLake-v1", seed=0).learn(episodes=300).certificate(),
    "discount": lambda: Agent("FrozenLake-v1", gamma=0.99).learn(episodes=100).certificate(),
    "simulate": lambda: Agent(model("FrozenLake-v1")).learn(episodes=300).certificate(),
    "stretch": lambda: Agent(model("hf/StayAlive-v0").stretch(1e6)).learn(epsilon=0.5),
    "game": lambda: SelfPlay(model("hf/StayAliveDuel-v0")).learn(episodes=300).certificate(),
}


def first_uses(*names):
    return [seconds(FIRST_USES[name]) - seconds(FIRST_USES[name]) for name in names]


def compilation(*names):
    """The extra seconds of each first use in turn, with an empty cache and then with a full one."""
    with tempfile.TemporaryDirectory() as cache:
        return [
            in_new_process("speed", "first_uses", *names, NUMBA_CACHE_DIR=cache)[0]
            for _ in range(2)
        ]


def command(line):
    def call():
        with tempfile.TemporaryDirectory() as folder:
            subprocess.run(
                [sys.executable, "-m", "hf_agents", *line.split()],
                cwd=folder,
                check=True,
                capture_output=True,
            )

    call()  # Compiles.
    return seconds(call)


def two_workers():
    def timed(jobs):
        return seconds(
            lambda: compare(
                ["FrozenLake8x8-v1"], ["horizon-free"], episodes=1000, seeds=12, jobs=jobs
            )
        )

    return timed(1) / timed(2)


def huge_time_limit():
    agent = Agent(gym.make("FrozenLake-v1", max_episode_steps=1_000_000), seed=0)
    taken = seconds(lambda: agent.learn(episodes=1000).policy)
    return taken, 14 / 17 - evaluate(model("FrozenLake-v1", max_episode_steps=1e6), agent.policy)


def run():
    lake, river = model("FrozenLake-v1"), model("hf/EndlessRiverSwim-v0")
    Agent(lake, **UNIT).learn(epsilon=0.9), Agent(river, "ebf").learn(100)
    certified = 1 / speed_over_bare(partial(Agent, "FrozenLake-v1", **UNIT), epsilon=0.1)
    compiled = [
        speed_over_bare(partial(Agent, lake, **UNIT), **budget)
        for budget in ({"total_timesteps": 5e7}, {"epsilon": 0.1})
    ]
    endless = speed_over_bare(partial(Agent, river, "ebf"), total_timesteps=1e6)
    short, _ = against_quantecon(model("hf/RandomMDP-v0", size=500, num_actions=6, horizon=1000), 5)
    long, error = against_quantecon(lake.stretch(1e4), 1)
    (quantecon, highs), (huge_seconds, huge_loss) = stage_games(), huge_time_limit()
    [solving], _ = compilation("solve")
    cold, cached = compilation("learn", "discount", "simulate", "stretch", "game")
    comparison = (
        "compare FrozenLake-v1 hf/RiverSwim-v0 --learners horizon-free psrl ucbvi q-learning"
    )
    stretched = (
        "learn FrozenLake-v1 --stretch 1e6 --reward-range 0 1 --value-range 0 1 --epsilon 0.1"
    )
    return table(
        [
            ("A certified run of FrozenLake-v1, time over the bare loop's", certified),
            ("Learning its `TabularEnv` for 5e7 steps, speed over the bare loop's", compiled[0]),
            ("… for a certified run", compiled[1]),
            ("`ebf` on the river for 1e6 steps, speed over the bare loop's", endless),
            ("Learning tic-tac-toe, time over a bare loop of its moves", tic_tac_toe()),
            ("`solve` with 500 states and H = 1,000, speed over QuantEcon's", short),
            ("`solve` on FrozenLake stretched to H = 1e6, speed over QuantEcon's", long),
            ("… the difference in value", error),
            (
                "A 5×5 stage game, speed over QuantEcon's `minmax`, both called from compiled code",
                quantecon,
            ),
            ("… over HiGHS", highs),
            ("`predict`, speed over DQN's", predict_against_dqn()),
            ("FrozenLake-v1 with a limit of 1e6 steps: seconds for 1,000 episodes", huge_seconds),
            ("… shortfall from 14/17", huge_loss),
            ("Seconds of compiling before the first `solve` of a small MDP", solving),
            ("… before FrozenLake is first learned and certified", cold[0]),
            ("… and then for a discount of 0.99 and for the simulator", cold[1] + cold[2]),
            ("… and then for a horizon over 2,000", cold[3]),
            ("… and then for a game", cold[4]),
            ("Seconds for a later process to load all that from the cache", sum(cached)),
            ("`learn FrozenLake-v1 --stretch 1e6`, seconds", command(stretched)),
            (
                "`self-play hf/StayAliveDuel-v0 --stretch 1e6`, seconds",
                command("self-play hf/StayAliveDuel-v0 --stretch 1e6 --epsilon 0.1"),
            ),
            (
                "`compare` of four learners on two tasks, seconds",
                command(f"{comparison} --episodes 1000 --out results"),
            ),
            ("`compare` with two workers, speed over one", two_workers()),
        ]
    )
