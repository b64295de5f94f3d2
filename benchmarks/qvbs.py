"""Models of the Quantitative Verification Benchmark Set (Hartmanns et al., 2019), beside Storm.

It needs stormpy, and the folder of their files: `python -m benchmarks qvbs --qvbs FOLDER`.
"""

import re
import time
from pathlib import Path

import numpy as np

from benchmarks.common import in_new_process, over_seeds, peak_mb, table, told_only

# The file, its constants, the property and the published value.
DISAGREE, ALL_WAITING = 'Pmax=? [F "finished"&!"agree"]', "[F s1=12 & s2=12]"
PROBLEMS = [
    ("consensus.2.prism", "K=2", DISAGREE, 0.10833333333333334),
    ("consensus.2.prism", "K=16", DISAGREE, 0.015624999941792339),
    ("consensus.4.prism", "K=4", DISAGREE, 0.15607306398806395),
    ("consensus.4.prism", "K=4", 'Pmin=? [F "finished"&"all_coins_equal_1"]', 0.40627527236938477),
    ("consensus.4.prism", "K=4", 'R{"steps"}min=? [F "finished"]', 768),
    ("consensus.6.prism", "K=2", DISAGREE, 0.36364474956290604),
    ("csma.2-2.prism", "", "Pmin=? [F min_backoff_after_success<K]", 0.5),
    (
        "csma.4-2.prism",
        "",
        'Pmax=? [!"collision_max_backoff" U "all_delivered"]',
        0.7764601493129573,
    ),
    ("wlan.0.prism", "COL=0", f'R{{"cost"}}max=? {ALL_WAITING}', 28000.956937799045),
    ("wlan.4.prism", "COL=0", f'R{{"cost"}}max=? {ALL_WAITING}', 227297.0264498327),
    ("pacman.nm", "MAXSTEPS=5", 'Pmin=? [F "Crash"]', 0.5511),
    ("ij.10.prism", "", "Pmax=? [F q1+q2+q3+q4+q5+q6+q7+q8+q9+q10=1]", 1),
    (
        "resource-gathering.pm",
        "B=400,GOLD_TO_COLLECT=30,GEM_TO_COLLECT=30",
        'Pmax=? [F<=400 "success"]',
        0.8647565951595304,
    ),
    (
        "resource-gathering.pm",
        "B=1000000,GOLD_TO_COLLECT=0,GEM_TO_COLLECT=0",
        'R{"rew_gold"}max=? [C<=1000000]',
        112032.8394,
    ),
    ("haddad-monmege.pm", "N=100,p=0.7", 'P=? [F "Target"]', 0.7),
]
TOO_SLOW_FOR_STORM = "haddad-monmege.pm"


def built(folder, number):
    import stormpy

    file, constants, formula, _ = PROBLEMS[number]
    program = stormpy.parse_prism_program(str(Path(folder, file)))
    properties = stormpy.parse_properties(formula, program)
    program, properties = stormpy.instantiate_constants(program, constants, properties)
    began = time.process_time()
    return stormpy.build_model(program, properties), properties[0], time.process_time() - began


def terms_of(model, prop, text):
    """The arguments of `from_storm` for a property."""
    import stormpy

    def flags(formula):
        return stormpy.model_checking(model, formula).get_truth_values_vector()

    path, bound, reward = (
        prop.get_raw_formula().subformula,
        re.search(r"<=(\d+)", text),
        re.search('{"(.*)"}', text),
    )
    terms = {"horizon": bound and int(bound[1]), "reward": reward and reward[1]}
    if " U " in text:
        return terms | {"target": "all_delivered", "avoid": "collision_max_backoff"}
    return (
        terms
        if "[C" in text
        else terms | {"target": "success" if bound else flags(path.subformula)}
    )


def by_storm(folder, number):
    import stormpy

    imported, (model, prop, building) = peak_mb(), built(folder, number)
    began = time.process_time()
    stormpy.model_checking(model, prop)
    return building, time.process_time() - began, imported


def by_us(folder, number):
    from hf_agents import solve
    from hf_envs import TabularMDP

    (model, prop, _), text = built(folder, number), PROBLEMS[number][2]
    terms, began = terms_of(model, prop, text), time.process_time()
    mdp = TabularMDP.from_storm(model, **terms)
    reading, times = time.process_time() - began, []
    del model
    for _ in range(2):  # The first loads the kernels.
        began, value = time.process_time(), solve(mdp, minimize="min=" in text).value
        times.append(time.process_time() - began)
    return mdp.num_states, value, reading, times[-1]


def black_box_episodes(folder, number):
    """To a gap of 0.1, with no horizon. States that can no longer reach the target end the episode."""
    from hf_agents import solve
    from hf_envs import TabularMDP
    from hf_envs._models import model_table, negated

    (model, prop, _), text = built(folder, number), PROBLEMS[number][2]
    terms = terms_of(model, prop, text)
    hopeless = solve(TabularMDP.from_storm(model, **terms)).values() == 0
    mdp, limits = TabularMDP.from_storm(model, **terms, avoid=hopeless), (0, 1)
    mdp, limits = (negated(mdp), (-1, 0)) if "min=" in text else (mdp, limits)
    declared = dict.fromkeys(("reward_range", "value_range", "return_range"), limits)
    declared["min_probability"] = model_table(mdp).outcomes.probabilities.min()
    return np.median(
        over_seeds(lambda s: told_only(mdp, declared, s).learn(epsilon=0.1).num_episodes, 5)
    )


def run(folder):
    rows, large = [], []
    for number, (file, constants, text, published) in enumerate(PROBLEMS):
        (states, value, reading, ours), our_peak = in_new_process("qvbs", "by_us", folder, number)
        row = [
            f"{file} {constants.split(',')[0]}",
            f"`{text.split('=?')[0]}`",
            states,
            abs(value / published - 1),
            ours,
        ]
        if file == TOO_SLOW_FOR_STORM:
            rows.append([*row, "not run"])
            continue
        (building, theirs, imported), their_peak = in_new_process(
            "qvbs", "by_storm", folder, number
        )
        rows.append([*row, theirs])
        if states > 40_000:
            large.append(
                [
                    ours / theirs,
                    our_peak / their_peak,
                    reading / building,
                    (our_peak - imported) / (their_peak - imported),
                ]
            )
    times, memory, reading, beyond = np.transpose(large)
    figures = [
        ("Over 40,000 states: time over Storm's, geometric mean", np.exp(np.log(times).mean())),
        ("… at worst", times.max()),
        ("… peak memory of the process over Storm's, at worst", memory.max()),
        ("… not counting the packages that both import", beyond.max()),
        ("… time of `from_storm` over Storm's to build the model, at worst", reading.max()),
    ]
    for number in (0, 6, 10):
        what = f"{PROBLEMS[number][0]} as a black box: episodes to a gap of 0.1"
        figures.append((what, black_box_episodes(folder, number)))
    header = ["Model", "Property", "States", "Relative error", "`solve`, s", "Storm, s"]
    return f"{table(rows, header)}\n\n{table(figures)}"
