"""Breaks the certificate on purpose, in a copy of the project, and demands that a test fails.

Name faults as arguments to try only those.
"""

import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

ROOT = Path(__file__).parents[2]
PROOF, SWEEPS = "hf_agents/_certificates", "hf_agents/_planning"
CONFIDENCE, SHARES = f"{PROOF}/balls.py", f"{PROOF}/shares.py"

# The fault: the file, a piece of it, what replaces that, and which tests to run.
FAULTS = {
    "halve the radius": (
        CONFIDENCE,
        "radii = budgets /",
        "radii = budgets / 2 /",
        "test_confidence",
    ),
    "skip the split of delta": (
        SHARES,
        "math.log(declared))",
        "0.0)",
        "test_confidence",
    ),
    "give late pairs too much of delta": (
        SHARES,
        "* (order + _K + 1.0) /",
        "* _K /",
        "test_confidence",
    ),
    "charge nothing for the support": (
        CONFIDENCE,
        "(support + shares",
        "(shares",
        "test_confidence",
    ),
    "trust the rate of moving": (
        CONFIDENCE,
        "rate_budgets / (moves + idles)",
        "0 * rate_budgets",
        "sequential_forecasters",
    ),
    "give each bound of a pair all its delta": (
        SHARES,
        "1 / 2, 3 / 8, 1 / 8",
        "1, 1, 1",
        "test_confidence",
    ),
    "swap the ends of the rate": (
        f"{SWEEPS}/ball_backup.py",
        "advantages[pair] > 0",
        "advantages[pair] < 0",
        "as_often_as",
    ),
    "spend certify's delta twice": (
        SHARES,
        "given=0.25, returns=0.47",
        "given=0.25, returns=1",
        "share_delta",
    ),
    "round rewards down": (
        f"{PROOF}/outcomes.py",
        "(rewards - levels[below]) / gaps",
        "0",
        "test_confidence",
    ),
    "trust the start distribution": (CONFIDENCE, "radii[-1])", "1e-12)", "start_distribution"),
    "drop the unseen outcome": (
        f"{SWEEPS}/ball_backup.py",
        "max(unseen, highest *",
        "max(highest *",
        "not_yet_seen",
    ),
    "drop a long block's residual": (
        f"{SWEEPS}/blocks.py",
        "(slopes[s] + residual)",
        "slopes[s]",
        "whatever_the_solver",
    ),
    "check only the far end of a block": (
        f"{SWEEPS}/blocks.py",
        "if bounding else",
        "if False else",
        "whatever_the_solver",
    ),
    "swap the players": (
        "hf_agents/_boundary/game_ports.py",
        "return scene, reward, truncated",
        "return scene, other, truncated",
        "stepped_game",
    ),
    "forget the unseen outcome's reward": (
        f"{SWEEPS}/limits.py",
        "limits.reward + limits.discount * max(cap, 0.0)",
        "max(cap, 0.0)",
        "never_seen_may",
    ),
    "treat truncation as termination": (
        "hf_agents/_boundary/port.py",
        "if terminated:",
        "if terminated or truncated:",
        "truncation_is_not",
    ),
    "count a reset as a transition": (
        "hf_agents/_boundary/vector_ports.py",
        'observation = info.get("terminal_observation")',
        "pass",
        "no_reset and sb3",
    ),
    "continue an episode that the user stepped": (
        "hf_agents/_agents/collector.py",
        "self._stepper.forget_episodes()",
        "0",
        "between_spells",
    ),
    "keep a seed that the user set": (
        "hf_agents/_agents/collector.py",
        "self.port.seed = int(self.rng.integers(2**31))",
        "pass",
        "never_drawn_again",
    ),
    "replay the exploration's samples": (
        "hf_agents/_agents/opening.py",
        ", *purpose.encode()]",
        "]",
        "never_drawn_again",
    ),
    "keep value_range when stretching": (
        "envs/hf_envs/_models.py",
        "_value_range_over(self, most)",
        "self.value_range",
        "widened_when_more",
    ),
    "trust an edited file": (
        "hf_agents/_core/archive.py",
        "if self.edited:",
        "if False:",
        "any_edit_is_refused",
    ),
    "simulate a model that was changed after its environment was made": (
        "envs/hf_envs/_environments.py",
        "        return played\n",
        "        return given\n",
        "changed_later_is_not_played",
    ),
    "simulate an environment whose step was patched": (
        "envs/hf_envs/_environments.py",
        "any(map(is_patched, (*wrappers(env), env.unwrapped)))",
        "False",
        "patched_step_is_played",
    ),
    "end a game when one player leaves": (
        "hf_agents/_boundary/game_ports.py",
        "not any(self.present)",
        "not all(self.present)",
        "one_player_collects",
    ),
    "let a reset overwrite the last observation": (
        "envs/hf_envs/_lanes.py",
        "observation = copy.deepcopy(observation)",
        "pass",
        "survives_the_reset",
    ),
    "score episodes that a cut may reach": (
        "hf_agents/_drivers/vector.py",
        "safe = self.port.resets_singly or",
        "safe = True or",
        "cut_together",
    ),
    "overlook play by a callback": (
        "hf_agents/_boundary/tripwire.py",
        "calls.append(name)",
        "pass",
        "training_environment_is_noticed",
    ),
    "give every text the same prior": (
        "envs/hf_envs/_leaves.py",
        " - length * math.log(letters)",
        "",
        "without_size",
    ),
    "cap a state by value_range before it can occur": (
        f"{PROOF}/state_bounds.py",
        " + _rounded_up(offsets[early]) * max(own.reward, 0)",
        "",
        "binds_only_where",
    ),
    "cap a state by value_range after it can occur": (
        f"{PROOF}/state_bounds.py",
        " + _rounded_up(-offsets[late]) * max(other.reward, 0)",
        "",
        "binds_only_where",
    ),
    "bound a later step by the policy's first": (
        f"{PROOF}/state_bounds.py",
        ".after(step)",
        "",
        "follows_the_policy_from_that_step",
    ),
    "cap an unseen observation by value_range": (
        f"{PROOF}/state_bounds.py",
        "._replace(value=math.inf), timing.steps",
        ", timing.steps",
        "unseen_observation_is_bounded",
    ),
    "skip one direction's sum over steps": (
        SHARES,
        "else math.log(problem.steps)",
        "else 0.0",
        "all_the_shares",
    ),
    "give every trial the whole share": (SHARES, "number * (number + 1)", "1", "all_the_shares"),
    "give both directions the whole share": (
        SHARES,
        '"given") + math.log(2)',
        '"given")',
        "all_the_shares",
    ),
    "charge nothing for choosing the stake": (
        f"{PROOF}/direction.py",
        "0.5 * np.log1p(samples)",
        "0",
        "mixture_over_stakes",
    ),
    "keep merged rewards at their mean": (
        f"{PROOF}/direction.py",
        "np.clip(far / 2, *span), np.clip(far, *span)",
        'mixed["reward"], far',
        "merged_rewards",
    ),
    "use one direction for a chosen policy": (
        f"{PROOF}/evidence.py",
        "self.upper if side == 0 else self.whole",
        "self.upper",
        "that_the_data_chose",
    ),
    "check value_range against the last reward alone": (
        f"{PROOF}/checks.py",
        " and on_the_way.max(initial=0) == 0",
        "",
        "contradict_the_value_range",
    ),
    "take every state for found": (
        f"{PROOF}/evidence.py",
        "problem.num_states == problem.index.declared_states",
        "True",
        "state_never_found",
    ),
    "close a pair for one of its outcomes": (
        f"{PROOF}/closing.py",
        "np.log1p(-p) - np.log(p)",
        "np.log1p(-p)",
        "could_have_escaped",
    ),
    "close a pair with room for one more": (
        f"{PROOF}/closing.py",
        "(outcomes + 1) * p",
        "(outcomes + 2) * p",
        "equally_likely",
    ),
    "trust a closed pair's frequencies": (
        f"{PROOF}/closing.py",
        "pinned & in_full)",
        "closed & in_full)",
        "their_frequencies",
    ),
    "take the start for deterministic": (
        f"{PROOF}/closing.py",
        "p[:-1] = 1 if problem.declared.deterministic_steps else p[:-1]",
        "p[:] = 1 if problem.declared.deterministic_steps else p",
        "one_start_seen",
    ),
    "bet at a fraction of a trial's cost": (
        f"{PROOF}/returns.py",
        "cost + math.log(len(STAKES))",
        "cost / 3",
        "no_more_often",
    ),
    "take a value range for a floor": (
        f"{SWEEPS}/limits.py",
        "._replace(value=math.inf) for",
        " for",
        "never_that_of_a_value",
    ),
    "drop a trial's unfinished episodes": (
        f"{PROOF}/trials.py",
        "trial.unfinished, np.nan",
        "0, np.nan",
        "at_its_worst",
    ),
    "lend a trial's bound to any policy": (
        f"{PROOF}/trials.py",
        "if all(map(",
        "if True or all(map(",
        "its_own_policy",
    ),
    "explore during a trial": (
        "hf_agents/_agents/collector.py",
        "(frozen)), self.problem, frozen=True)",
        "(frozen), patience=10**9), self.problem)",
        "first_action_in_new and lambda",
    ),
    "forget the rest of a cut episode": (
        "hf_agents/_drivers/driver.py",
        "if cut else 0.0",
        "if False else 0.0",
        "rest_of_a_cut",
    ),
    "begin an infinite sum from 0": (
        f"{SWEEPS}/sweep.py",
        "np.full(size, value_cap(limits, 0))",
        "np.zeros(size)",
        "bounded_from_above",
    ),
    "let idling escape the discount": (
        f"{SWEEPS}/backup.py",
        "-= (1 - discount) *",
        "-= 0 *",
        "discounted_horizon",
    ),
    "test only the first step against the rest": (
        f"{PROOF}/markov.py",
        "_GROUPINGS, _FEATURES)",
        "_GROUPINGS[1:2], _FEATURES)",
        "within_100000",
    ),
    "bound a log's policy on the episodes that chose it": (
        f"{PROOF}/held_out.py",
        "(held.later, problem.counts)",
        "(problem.counts,)",
        "only_later_episodes",
    ),
    "trust a log's order": (
        f"{PROOF}/held_out.py",
        "(held.later, problem.counts)",
        "(held.later,)",
        "sorted_by_outcome",
    ),
    "lend a held-out bound to another policy": (
        f"{PROOF}/held_out.py",
        "if not all(map(",
        "if False and not all(map(",
        "serves_no_other_policy",
    ),
    "split a log anywhere for free": (SHARES, " + math.log(len(_SEAMS))", "", "test_shares"),
    "read a time limit off a log for free": (
        SHARES,
        "_READ_OFF / (limit * (limit + 1))",
        "_READ_OFF",
        "test_shares",
    ),
    "take a log's labels for the order of discovery": (
        SHARES,
        "problem.num_pairs + 1), last)",
        "problem.num_pairs + 1), 0)",
        "order_of_labels",
    ),
    "leave cash out of a portfolio": (
        f"{PROOF}/portfolios.py",
        "portfolio_regret(n, k + 1)",
        "portfolio_regret(n, np.maximum(k, 1))",
        "portfolios_budget",
    ),
    "close a pair that hides a successor": (
        f"{PROOF}/closing.py",
        "pinned & in_full",
        "pinned",
        "closes_nothing",
    ),
    "take a cut episode's return as whole": (
        f"{PROOF}/logger.py",
        "np.where(cuts > 0, tails[rows], 0)",
        "0",
        "select_nothing",
    ),
    "drop only the last rows that were cut": (
        "hf_agents/_logs/intake.py",
        "kept &= rows.steps < limit - 1",
        "kept &= (rows.successors != UNKNOWN)[rows.codes]",
        "select_nothing",
    ),
    "count a log twice": (
        "hf_agents/_logs/intake.py",
        "    logged.prints.append(prints)\n",
        "    logged.prints.append(prints._replace(ids=prints.ids[:1], contents=prints.contents[:1]))\n",
        "counted_twice",
    ),
    "give every label the same prior": (
        "envs/hf_envs/_labels.py",
        " - letters",
        "",
        "code_on_labels",
    ),
    "check only the near end of a level block": (
        f"{SWEEPS}/level.py",
        "max(opening, high)",
        "opening",
        "a_close_one",
    ),
    "predict otherwise than the trial played": (
        "hf_agents/_agents/by_step.py",
        "        if on_trial\n",
        "        if False\n",
        "what_the_trial_did",
    ),
}


def survives(copy, fault):
    file, old, new, selection = FAULTS[fault]
    source, keyword = (copy / file).read_text("utf-8"), selection.split()[0]
    assert source.count(old) == 1, f"{fault}: {file} no longer holds {old!r} exactly once."
    tests = [t for t in copy.rglob("test_*.py") if keyword in t.name + t.read_text("utf-8")]
    command = [sys.executable, "-m", "pytest", "-qx", "--tb=line", "-k", selection, *tests]
    environment = {
        **os.environ,
        "PYTHONPATH": f"{copy}:{copy / 'envs'}",
        "PYTHONDONTWRITEBYTECODE": "1",
    }
    times = (copy / file).stat()
    (copy / file).write_text(source.replace(old, new), "utf-8")
    result = subprocess.run(
        command, cwd=copy, env=environment, capture_output=True, text=True, check=False, timeout=600
    )
    (copy / file).write_text(source, "utf-8")
    os.utime(copy / file, ns=(times.st_atime_ns, times.st_mtime_ns))  # Keeps Numba's cache valid.

    caught = result.returncode == 1 and any(
        word in result.stdout.lower() for word in ("assert", "did not")
    )  # A crash does not count.
    print(
        f"caught: {fault}" if caught else f"SURVIVED: {fault}\n{result.stdout[-600:]}", flush=True
    )
    return not caught


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        for folder in ("hf_agents", "envs", "tests", "benchmarks"):
            shutil.copytree(
                ROOT / folder, Path(scratch) / folder, ignore=shutil.ignore_patterns("__pycache__")
            )
        shutil.copy(ROOT / "pyproject.toml", scratch)
        sys.exit(sum(survives(Path(scratch), fault) for fault in sys.argv[1:] or FAULTS))
