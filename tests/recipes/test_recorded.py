"""Holds every recipe's rewards, advantages and decisions on scripted replies to their records.

To record a scenario anew, delete its file in recorded/, run this twice, and read the difference.
"""

import json
from dataclasses import asdict
from itertools import compress

import pytest
from helpers import SELF_CONTAINED, needs_bwrap
from paths import ROOT
from recipes.families import MEMBERS
from recipes.playing import play, prompter_of
from recipes.scenarios import SCENARIOS
from recipes.tiny_runs import CRITICS
from scripted import CUT, KeyedSampler, without
from tiny import END_OF_TURN, START_OF_TURN

from coevo_core.sampling.protocol import Decoding, Request

RECORDED = ROOT / "tests/recipes/recorded"
TOLERANCE = 1e-4  # embeddings and gradients are sums in float32
POOL_FIELDS = ("text", "label", "solution", "request", "kind", "joined", "visited", "success")
NAMES = [pytest.param(name, marks=[needs_bwrap] * one.runs_code) for name, one in SCENARIOS.items()]


def outcome(name, model, seed=None):
    """Returns a round's tables, sorted, and without ids or anything else that order decides."""
    scenario, decode = SCENARIOS[name], prompter_of(model).decode
    played = play(scenario, model, seed)

    def row(rollout):
        reply, reward = rollout.reply, rollout.reward
        request = without(scenario.drawn, decode(reply.prompt)).rpartition(f"{START_OF_TURN}user\n")
        trained = decode(compress(reply.tokens, reply.sampled))
        return {
            "role": rollout.role,
            "request": request[2].partition(END_OF_TURN)[0],
            "text": reply.text,
            "trained": None if all(reply.sampled) else trained,
            "label": reward.label,
            "problem": reward.problem,
            "reward": reward.value,
            "advantage": rollout.advantage,
            "weight": reward.weight,
            "extra_clip": reward.extra_clip,
            "parts": dict(sorted(reward.parts.items())),
        }

    tables = {
        f"{weights} rollouts": [*map(row, own)] for weights, own in sorted(played.rollouts.items())
    }
    tables["decisions"] = [pick(one, "text", "kept", "reason", "label") for one in played.decisions]
    tables["pool"] = [pick(one, *POOL_FIELDS) for one in played.pool]
    tables["counts"] = [{"name": key, "value": value} for key, value in played.counts.items()]
    return {title: sorted(map(rounded, rows), key=json.dumps) for title, rows in tables.items()}


def pick(record, *fields):
    return {field: asdict(record)[field] for field in fields}


def rounded(value):
    if isinstance(value, dict):
        return {key: rounded(inner) for key, inner in value.items()}
    is_number = isinstance(value, int | float) and not isinstance(value, bool)
    return round(float(value), 6) + 0.0 if is_number else value  # the sum turns -0.0 into 0.0


def as_lines(tables):
    """Returns JSON with one row on each line, so that a difference is easy to read."""
    blocks = (
        f'"{title}": [' + ",".join(f"\n  {json.dumps(row)}" for row in rows) + "\n]"
        for title, rows in tables.items()
    )
    return "{\n" + ",\n".join(blocks) + "\n}\n"


def assert_as_recorded(name, found):
    def flat(row):
        parts = {f"parts.{key}": value for key, value in row.get("parts", {}).items()}
        return {key: value for key, value in row.items() if key != "parts"} | parts

    recorded = json.loads((RECORDED / f"{name}.json").read_text())
    assert list(found) == list(recorded)
    for title, rows in recorded.items():
        expected = [pytest.approx(flat(row), abs=TOLERANCE) for row in rows]
        assert [flat(row) for row in found[title]] == expected, title


@pytest.mark.parametrize("name", NAMES)
def test_a_scripted_round_gives_its_record(random_model, name):
    found, path = outcome(name, random_model), RECORDED / f"{name}.json"
    if not path.exists():
        path.write_text(as_lines(found))
        pytest.fail(f"{path.name} is newly recorded; read it before you commit it")
    assert_as_recorded(name, found)


@pytest.mark.slow
@pytest.mark.parametrize("seed", [1, 2])
@pytest.mark.parametrize("name", NAMES)
def test_neither_chance_nor_the_order_of_replies_changes_a_record(random_model, name, seed):
    assert_as_recorded(name, outcome(name, random_model, seed))


def test_every_recipe_has_a_scenario_and_every_record_has_one():
    recorded = {scenario.recipe for scenario in SCENARIOS.values()}
    scripted_apart = {"grpo", "sft", "dpo", *MEMBERS, *CRITICS}  # in their families' own test files
    assert {*SELF_CONTAINED} - scripted_apart == recorded
    assert {path.stem for path in RECORDED.iterdir()} == set(SCENARIOS)


def test_the_keyed_sampler_cycles_for_each_prompt_and_names_one_that_it_lacks(random_model):
    prompter = prompter_of(random_model)
    sampler = KeyedSampler(prompter, {"solver": [("sum", ["a", f"b{CUT}"])]}, drawn=r"\d")

    def sample(text, count=1):
        request = Request(tuple(prompter.encode_text(text)), count, max_tokens=9, seed=0)
        (group,) = sampler.sample("solver", [request], Decoding(), lambda _: None)
        return [(prompter.decode(one.tokens), one.truncated) for one in group]

    whole, cut = (f"a{END_OF_TURN}", False), ("b", True)
    assert sample("sum 1", 3) == [whole, cut, whole]
    assert (sample("another sum"), sample("sum 2")) == ([whole], [cut])
    with pytest.raises(AssertionError, match="no reply of the solver to:\na product"):
        sample("a product")
