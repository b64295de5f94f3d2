"""The ways in which `sabotage.py` breaks the certificate."""

# The fault: a piece that the source holds once, what replaces it, and which tests to run.
FAULTS = {
    "halve the radius": (
        "radii = budgets / np.maximum(moves,",
        "radii = budgets / 2 / np.maximum(moves,",
        "test_confidence",
    ),
    "skip the split of delta": ("math.log(declared))", "0.0)", "test_confidence"),
    "give late pairs too much of delta": ("* (order + _K + 1.0) /", "* _K /", "test_confidence"),
    "charge nothing for the support": ("(support + shares", "(shares", "test_confidence"),
    "trust the rate of moving": (
        "rate_budgets / (moves + loops)",
        "0 * rate_budgets",
        "sequential_forecasters",
    ),
    "give each bound of a pair all its delta": (
        "1 / 2, 3 / 8, 1 / 8",
        "1, 1, 1",
        "test_confidence",
    ),
    "swap the ends of the rate": ("advantages[pair] > 0", "advantages[pair] < 0", "as_often_as"),
    "spend certify's delta twice": (
        "fixed=0.25, returns=0.47",
        "fixed=0.25, returns=1",
        "share_delta",
    ),
    "round rewards down": ("(rewards - levels[below]) / gaps", "0", "test_confidence"),
    "trust the start distribution": ("radii[-1])\n    if", "1e-12)\n    if", "start_distribution"),
    "drop the unseen outcome": ("max(unseen, highest *", "max(highest *", "not_yet_seen"),
    "drop a long block's residual": (
        "(slopes[s] + residual if bounding else slopes[s])",
        "slopes[s]",
        "whatever_the_solver",
    ),
    "check only the far end of a block": (
        "if bounding else -np.inf",
        "if False else -np.inf",
        "whatever_the_solver",
    ),
    "swap the players": (
        "return scene, reward, truncated",
        "return scene, other, truncated",
        "stepped_game",
    ),
    "forget the unseen outcome's reward": (
        "limits.reward + limits.discount * max(cap, 0.0)",
        "max(cap, 0.0)",
        "never_seen_may",
    ),
    "treat truncation as termination": (
        "if terminated:\n            return",
        "if terminated or truncated:\n            return",
        "truncation_is_not",
    ),
    "count a reset as a transition": (
        'observation = info.get("terminal_observation")',
        "pass",
        "no_reset and sb3",
    ),
    "continue an episode that the user stepped": (
        "self._stepper.forget_episodes()",
        "0",
        "between_spells",
    ),
    "keep a seed that the user set": (
        "self.adapter.seed = fresh_seed(self._rng)",
        "pass",
        "never_drawn_again",
    ),
    "replay the exploration's samples": (", *purpose.encode()]", "]", "never_drawn_again"),
    "keep value_range when stretching": (
        "_value_range_over(self, most)",
        "self.value_range",
        "widened_when_more",
    ),
    "trust an edited file": ("if self.edited:", "if False:", "any_edit_is_refused"),
    "simulate a model that was changed after its environment was made": (
        "        return played\n\n    @property",
        "        return source\n\n    @property",
        "changed_later_is_not_played",
    ),
    "simulate an environment whose step was patched": (
        "any(map(is_patched, (*wrappers(env), env.unwrapped)))",
        "False",
        "patched_step_is_played",
    ),
    "end a game when one player leaves": (
        "not any(self.present)",
        "not all(self.present)",
        "one_player_collects",
    ),
    "let a reset overwrite the last observation": (
        "observation = copy.deepcopy(observation)",
        "pass",
        "survives_the_reset",
    ),
    "score episodes that a cut may reach": (
        "safe = self.adapter.resets_singly or",
        "safe = True or",
        "cut_together",
    ),
    "overlook play by a callback": (
        "self.tripped = True",
        "pass",
        "training_environment_is_noticed",
    ),
    "go on with an episode whose state was assigned": (
        " and variables == self._variables()",
        "",
        "use_between_calls",
    ),
    "keep a proof although the costs replay differently": (
        "zip(self[1:], other[1:], strict=True)",
        "zip(self[1:2], other[1:2], strict=True)",
        "names_both_results",
    ),
    "take one mismatch for a change": ("range(replays - 1)", "range(0)", "seed_is_not_refused"),
    "pool new samples without testing them": (
        "self._change_test.add(samples)",
        "pass",
        "unchecked_change",
    ),
    "give every text the same prior": (" - length * math.log(letters)", "", "without_size"),
    "cap a state by value_range before it can occur": (
        " + _rounded_up(offsets[early]) * max(own.reward, 0)",
        "",
        "binds_only_where",
    ),
    "cap a state by value_range after it can occur": (
        " + _rounded_up(-offsets[late]) * max(other.reward, 0)",
        "",
        "binds_only_where",
    ),
    "bound a later step by the policy's first": (
        ".after(step)\n",
        "\n",
        "follows_the_policy_from_that_step",
    ),
    "cap an unseen observation by value_range": (
        "._replace(value=math.inf), timing.steps",
        ", timing.steps",
        "unseen_observation_is_bounded",
    ),
    "skip one direction's sum over steps": (
        "else math.log(objective.steps)",
        "else 0.0",
        "all_the_shares",
    ),
    "give every frozen policy the whole share": ("number * (number + 1)", "1", "all_the_shares"),
    "give both directions the whole share": (
        "split.fixed) + math.log(2)",
        "split.fixed)",
        "all_the_shares",
    ),
    "charge nothing for choosing the stake": (
        "0.5 * np.log1p(samples)",
        "0",
        "mixture_over_stakes",
    ),
    "keep merged rewards at their mean": (
        "np.clip(far / 2, *span), np.clip(far, *span)",
        'mixed["reward"], far',
        "merged_rewards",
    ),
    "use one direction for a chosen policy": (
        "self.optimum if side == 0 else self.for_any_policy",
        "self.optimum",
        "that_the_data_chose",
    ),
    "check value_range against the last reward alone": (
        " and on_the_way.max(initial=0) == 0",
        "",
        "contradict_the_value_range",
    ),
    "take every state for found": (
        "problem.num_states == data.index.declared_states",
        "True",
        "state_never_found",
    ),
    "know a support from one of its outcomes": (
        "np.log1p(-p) - np.log(p)",
        "np.log1p(-p)",
        "could_have_escaped",
    ),
    "know a support with room for one more": (
        "(outcomes + 1) * p",
        "(outcomes + 2) * p",
        "equally_likely",
    ),
    "trust the frequencies on a known support": (
        "uniform & all_shown)",
        "known & all_shown)",
        "their_frequencies",
    ),
    "take the start for deterministic": (
        "p[:-1] = 1 if declared.deterministic_steps else p[:-1]",
        "p[:] = 1 if declared.deterministic_steps else p",
        "one_start_seen",
    ),
    "bet at a fraction of ln(1/delta)": (
        "if wealth >= log_inv_delta:",
        "if wealth >= log_inv_delta / 3 - 2:",
        "no_more_often",
    ),
    "take a value range for a floor": (
        "._replace(value=math.inf) for",
        " for",
        "never_that_of_a_value",
    ),
    "drop unfinished rollouts": (
        "np.full(rollouts.unfinished, bets.highest_stake)",
        "np.zeros(rollouts.unfinished)",
        "at_its_worst",
    ),
    "lend the rollouts' bound to any policy": (".equals(strategy)", "", "its_own_policy"),
    "change the fallback of a policy that has rollouts": (
        "self._rollouts[0].fallback if self._rollouts else ",
        "",
        "keeps_the_fallback",
    ),
    "lend the bound of rollouts with another fallback": (
        "if not all(are_same(each, fallbacks[0]) for each in fallbacks):",
        "if False:",
        "keeps_the_fallback",
    ),
    "play the rollouts of a shared policy as in another state": (
        "index.vectors()[state, None]",
        "index.vectors()[0, None]",
        "rollouts_of_a_shared_policy",
    ),
    "explore during rollouts": (
        "Assignment(plan, problem, frozen=True)",
        "Assignment(Plan(plan.policy, patience=10**9), problem)",
        "fallback_in_new and lambda",
    ),
    "forget the rest of a cut episode": (
        "self.gamma**steps if self.is_infinite else 0.0",
        "0.0",
        "rest_of_a_cut",
    ),
    "begin an infinite sum from 0": (
        "np.full(size, value_cap(limits, 0))",
        "np.zeros(size)",
        "bounded_from_above",
    ),
    "take a guess at discounted values for a bound": (
        "rounding += excess",
        "rounding += 0.0",
        "a_low_guess",
    ),
    "let a self-loop escape the discount": ("-= (1 - discount) *", "-= 0 *", "discounted_horizon"),
    "test only the first step against the rest": (
        "_GROUPINGS, _FEATURES))",
        "_GROUPINGS[1:2], _FEATURES))",
        "within_100000",
    ),
    "forget an episode's previous pair": (
        "self._previous = pair",
        "pass",
        "hidden_history_is_named",
    ),
    "test a log against the next pair, which its outcome decides": (
        "for back in (1, positions)",
        "for back in (-1 * (places < places[-1]), positions)",
        "markov_histories",
    ),
    "bound a log's policy on the episodes that chose it": (
        "candidate.later, problem.counts",
        "[problem.counts]",
        "only_later_episodes",
    ),
    "trust a log's order": (
        "candidate.later, problem.counts",
        "[candidate.later]",
        "sorted_by_outcome",
    ),
    "lend a held-out bound to another policy": (".equals(strategy)", "", "serves_no_other_policy"),
    "split a log anywhere for free": (" + sizes + ", " + ", "test_union_bound"),
    "read a time limit off a log for free": (
        "_TIME_LIMITS / (limit * (limit + 1))",
        "_TIME_LIMITS",
        "test_union_bound",
    ),
    "take a log's labels for the order of discovery": (
        "layout.num_pairs + 1), last)",
        "layout.num_pairs + 1), 0)",
        "order_of_labels",
    ),
    "leave cash out of a portfolio": (
        "portfolio_regret(n, k + 1)",
        "portfolio_regret(n, np.maximum(k, 1))",
        "portfolios_budget",
    ),
    "know the support of a pair that hides a successor": (
        "uniform & all_shown",
        "uniform",
        "leaves_the_support_unknown",
    ),
    "take a cut episode's return as whole": (
        "np.where(cuts > 0, tails[rows], 0)",
        "0",
        "select_nothing",
    ),
    "drop only the last rows that were cut": (
        "kept &= rows.steps < limit - 1",
        "kept &= (rows.successors != UNKNOWN)[rows.codes]",
        "select_nothing",
    ),
    "count a log twice": (
        "    data.fingerprints.append(fingerprints)\n",
        "    data.fingerprints.append(type(fingerprints)(*(a[:1] for a in fingerprints[:2]), 0, 1))\n",
        "counted_twice",
    ),
    "take a state that only a time limit reaches for an end": (
        "lasts = lasts[~(cuts | explained)]",
        "lasts = lasts[~cuts]",
        "only_cuts_reach",
    ),
    "give an inferred total no share of its own": (
        "share = _TIME_LIMITS / 2",
        "pass",
        "pay_for_what_was_inferred",
    ),
    "take a late first row for a start": (
        "        if self.first_steps is None:\n",
        "        if True:\n",
        "late_first_row",
    ),
    "leave a state's bounds without the allowance for float32": (
        " + reward_rounding(problem)",
        "",
        "rounded_to_float32",
    ),
    "give every label the same prior": (" - letters", "", "code_on_labels"),
    "check only the near end of a uniform block": ("max(opening, high)", "opening", "a_close_one"),
    "take a loop of unknown support for free": (
        "(pays | ~sets.known_support)[:-1]",
        "pays[:-1]",
        "rare_exit",
    ),
    "enter a free loop anywhere": (
        "states[first][first.cumsum() - 1]",
        "states",
        "best_exit_from_any",
    ),
    "take a declared floor for a policy that may not end": (
        'if (objective.kind, side) == ("mdp", 0) else',
        "if True else",
        "declared_floor_says_nothing",
    ),
    "bound a total through pairs of unknown support": (
        "known = sets.known_support[-1] and not unbounded[starts].any()",
        "known = True",
        "may_hide_a_trap",
    ),
    "leave the empty sum out of return_range": (
        "max(high, 0) - min(low, 0)",
        "high - low",
        "empty_sum",
    ),
    "let a stake see its own return": (
        "        self._stakes = np.append(self._stakes, np.full(len(least), self._next_stake()))\n",
        "        self._stakes = np.append(self._stakes, 0.1 + least)\n",
        "never_sees_its_own",
    ),
    "take a cut pair of episodes at its best": (
        "least[0] - sum(most[1:])",
        "least[0] - sum(least[1:])",
        "pair_that_is_cut",
    ),
    "take two policies to agree in states never seen": (
        "min(highest, width) if agree_elsewhere else width",
        "min(highest, width) * (not q[0].step > 0)",
        "never_met_may_hide",
    ),
    "take a state that was met at one step as met at all": (
        "problem.index.steps or 1",
        "1",
        "met_only_at_another_step",
    ),
    "trust the behaviour policy's frequencies": (
        "log_inv_delta + math.log(len(_TILTS))",
        "0",
        "on_a_frequency",
    ),
    "forget an unfinished episode's cost": (
        "np.full(rollouts.unfinished, worst)",
        "np.zeros(rollouts.unfinished)",
        "costs_the_most",
    ),
    "forget the cost that follows a truncation": (
        "totals, tails = costs\n    if not tails.any():",
        "totals, tails = costs\n    if True:",
        "costs_the_most",
    ),
    "take the mean cost for a bound": (
        "UnionBound.of(problem).cost_rollouts(rollouts.number)",
        "1e-3",
        "safety_is_claimed",
    ),
    "trust the empirical optimum within the limit": (
        "radii = budgets / np.maximum(samples, 1)\n\n",
        "radii = budgets * 1e-9\n\n",
        "luck_in_the_costs",
    ),
    "give every price the whole share": (" + math.log(len(PRICES))", "", "all_the_shares"),
    "let a vector environment round a cost": (
        'float(np.asarray(info["cost"]).item())',
        'info["cost"]',
        "round_anothers and Sync",
    ),
    "leave costs out of the Markov test": (
        "self.by_context.add(samples.of_costs(),",
        "self.by_context.add(batch,",
        "costs_that_depend_on_the_step",
    ),
    "take an early truncation for the end of the costs": (
        "episode.steps < horizon and needs_every_step",
        "False",
        "early_truncation_does_not_hide",
    ),
    "take a choice that rounding hides for optimal": (
        "others & (highest > 0)",
        "others & (highest > 1)",
        "rounding_hides",
    ),
    "predict otherwise than the rollouts played": (
        "        if has_rollouts\n",
        "        if False\n",
        "what_the_rollouts_did",
    ),
    "compare only the cells of noisy values": (
        "> widths * sum(radii)",
        "> np.inf",
        "test_a_noisy_value",
    ),
    "believe a bound that fresh episodes contradict": (
        "if estimate.episodes and (",
        "if False and (",
        "test_fresh_episodes_refute",
    ),
    "bet again on the rollouts of an earlier file": (
        'if trials and (last := trials[-1])["stakes"] is None:',
        "if False:",
        "no_second_bet",
    ),
    "give an earlier log's agent the present split": (
        '"log": {"sets": 0.3,',
        '"log": {"frequencies": 0.05, "sets": 0.25,',
        "only_once",
    ),
}
