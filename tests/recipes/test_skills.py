"""The agents that train have their check values, and their stores keep to their rules."""

import math
import sys
from pathlib import Path

import pytest
from helpers import DEVICE, needs_bwrap, run_here, sets
from mlflow import MlflowClient, artifacts, pyfunc
from recipes import taught, toy_agents
from recipes.families import one_item, played, read, recipe_of, rewards
from recipes.scenarios.parts import NO, YES, listed
from reports import parse, texts

from coevo_core.recipe.store import LESSON, SKILL, Store
from coevo_core.recipes.agents import (
    agent_evolver,
    cosplay,
    echo,
    self_guide,
    skill_grpo,
    skillgraph,
    skillrl,
)
from coevo_core.recipes.agents.functions import called_in, functions_in, outline
from coevo_core.recipes.agents.loop import AT_RANDOM, WITHOUT
from coevo_core.task.code import block
from flows.workspace.servers import tracking_uri

WEST = "When in a room, go west."
FOLLOWING = [(WEST, ["west"]), ("", ["east"])]


@pytest.fixture(autouse=True)
def door(monkeypatch):
    toy_agents.door()
    monkeypatch.syspath_prepend(Path.cwd())
    yield
    sys.modules.pop("door", None)


def agent(name, samples=2, **changes):
    own = {"environment": {"name": "door:Door"}, "prompts": {"style": "paper"}}
    writes = name not in ("echo", "self_guide", "cosplay")
    own |= {"train_solver": one_item(samples)} | ({"writer": {"max_tokens": 200}} if writes else {})
    return recipe_of(name, **own | changes)


def writing(*replies):
    return [("<skills>", [listed("skills", *own) for own in replies])]


def kept(recipe):
    return [(one.kind, one.text) for one in recipe.store]


def test_a_store_counts_uses_forgets_and_never_takes_a_dropped_entry_back():
    store = Store([], 1)
    poor, good, _ = (store.add(SKILL, text, "a test") for text in ("Go up.", "Go left.", "Wait."))
    store.credit([poor, poor], 0)
    store.credit([good], 1)
    assert [one.score for one in store] == [0.25, 2 / 3, 0.5]
    assert [one.text for one in store.nearest("Go on.", 2)] == ["Go left.", "Go up."]
    (later := Store(store.rows, 2)).forget(0.3)
    assert later.add(SKILL, "go up.", "again").dropped == "seldom_helped"
    later.trim(1)
    assert [(one.changed_in, one.dropped) for one in store.rows] == [
        (2, "seldom_helped"),
        (1, None),
        (2, "store_full"),
    ]


def test_skillrl_writes_at_first_and_then_only_while_it_loses(random_model):
    assert skillrl.needs_skills([0.9, 0.39]) and not skillrl.needs_skills([0.9, 0.4])
    recipe, first = agent("skillrl"), [(SKILL, "When it wins."), (LESSON, "When it loses.")]
    writer = [("succeeded", [listed("skills", first[0][1])]), *writing([first[1][1]])]
    played(recipe, random_model, {"solver": [("", ["west", "east"])], "writer": writer})
    assert kept(recipe) == first
    for batch, more in ((3, []), (4, [(SKILL, WEST)])):
        played(recipe, random_model, {"solver": FOLLOWING, "writer": writing([WEST])}, batch=batch)
        assert kept(recipe) == first + more
    script = {"solver": [("", ["west"])], "writer": writing(["More."])}
    assert rewards(played(recipe, random_model, script, batch=9)) == [1, 1]
    assert len(recipe.store.rows) == 3


def test_skillgraph_opens_a_level_at_a_time_and_follows_its_edges(random_model):
    assert skillgraph.reinforced(0.5, True) == pytest.approx(0.5445)
    recipe = agent("skillgraph", store={"shown": 3})
    script = {"solver": [("", ["west"])], "writer": writing(["Look.", "Think.", "Leave the room."])}

    def recalled(batch):
        played(recipe, random_model, script, batch=batch)
        return [one.text for one in recipe.recall("A room.")]

    assert [*map(recalled, range(3))] == [
        ["Look."],
        ["Look.", "Think."],
        ["Look.", "Think.", "Leave the room."],
    ]
    recalled(4)
    assert recipe.store.rows[0].links == pytest.approx(
        {"needed by skill-2": 0.5445, "skill-3": 0.5}
    )


@pytest.mark.parametrize(("wins", "reason"), [(0, "seldom_helped"), (6, "split"), (15, None)])
def test_skillgraph_retires_or_splits_a_weak_skill(random_model, wins, reason):
    recipe = agent("skillgraph")
    recipe.store.add(SKILL, "Wander.", "a test", uses=20, successes=wins)
    writer = [("replace this", [listed("skills", "Wander left.")]), *writing([WEST])]
    played(recipe, random_model, {"solver": FOLLOWING, "writer": writer}, batch=4)
    assert recipe.store.rows[0].dropped == reason


def test_evolver_merges_alike_principles_and_drops_one_that_twice_failed(random_model):
    recipe = agent("evolver", store={"shown": 1})
    recipe.store.add(LESSON, "When in doubt in a room, always go up.", "a test")
    script = {"solver": [("", ["east"])], "writer": writing(["When in doubt in a room, go up."])}
    assert rewards(played(recipe, random_model, script, batch=9)) == [0.1, 0.1]
    assert [(one.score, one.dropped) for one in recipe.store.rows] == [(0.25, "seldom_helped")]


@pytest.mark.parametrize(("moves", "utility"), [("wwew", 0.5), ("eeew", 0)])
def test_a_skill_is_stored_only_if_it_helped(random_model, moves, utility):
    def going(letters):
        return [{"w": "west", "e": "east"}[one] for one in letters]

    recipe, solver = agent("skill_validation", 8), [(WEST, going(moves)), ("", going("eewe"))]
    *games, writer = played(recipe, random_model, {"solver": solver, "writer": writing([WEST])})
    assert {*writer.token_advantages} == {utility} and len({one.group for one in games}) == 2
    assert kept(recipe) == [(SKILL, WEST)] * bool(utility)


def test_evolving_rl_has_its_check_values(random_model, monkeypatch):
    recipe = agent("evolving_rl", reward={"games": 4})
    monkeypatch.setattr(type(recipe), "items", lambda _, run, n: [2001, 2002, 2003, 2004][:n])
    solver = [(f"{WEST}.*Room [123]", ["west"]), ("Other.*Room 1", ["west"]), ("", ["east"])]
    found = played(recipe, random_model, {"solver": solver, "writer": writing([WEST], ["Other."])})
    assert [one.advantage for one in found] == pytest.approx([0, 0, 1, -1, 1, -1, 0, 0, 0.2, -0.2])
    assert kept(recipe) == [(SKILL, WEST)]


def test_echo_pays_its_critic_for_the_gain(random_model):
    assert [echo.gain(0.9, 0.95), echo.gain(0.1, 0.15)] == pytest.approx([0.2877, 0.0513], abs=1e-4)
    recipe = agent("echo", critic={"max_tokens": 99}, train_critic=one_item(2))
    script = {"solver": FOLLOWING, "critic": writing([WEST], ["Other."])}
    assert rewards(played(recipe, random_model, script)) == pytest.approx([math.log(11), 0])
    assert rewards(played(recipe, random_model, script, "train_solver")) == [1, 0]


def test_self_guide_is_paid_for_its_ratings_only_in_the_middle(random_model):
    assert 1 + self_guide.strength(45) * (3 * 0.1 - 0.1) == pytest.approx(1.1)
    recipe = agent(
        "self_guide", guide={"max_tokens": 20}, train_solver={**one_item(2), "batches": 20}
    )
    script = {"solver": [("Positive!", ["west"]), ("", ["east"])]}
    script["guide"] = [("is going", ["Positive!", "negative"])]
    for batch, bonus in ((0, 0), (9, 0.05), (12, 0.1), (16, 0)):
        found = rewards(played(recipe, random_model, script, batch=batch))
        assert found == pytest.approx([1 + bonus, -bonus] * 2)


def test_cosplay_makes_a_contract_of_steady_effects_and_pays_for_them(random_model):
    assert 1 + cosplay.step_bonus(1, 1) == pytest.approx(1.005)
    recipe, script = agent("cosplay", 6), {"solver": [("", [*["west"] * 5, "east"])]}
    played(recipe, random_model, script)
    assert kept(recipe) == [(SKILL, "When you play west, the game says: are, out, you.")]
    assert rewards(played(recipe, random_model, script)) == pytest.approx([1.015] * 5 + [0])


def test_agent_evolver_trains_on_its_own_tasks_and_not_on_the_games_score(random_model):
    found = agent_evolver.step_advantages([1, 0], [[1, -1], [-1, -1]])
    assert found[0] == pytest.approx([1.1155, 0.9423], abs=1e-4)
    recipe = agent("agent_evolver", explore={"games": 30})
    writer = [("Explore", ["east"]), ("Do not name", ["Get lost."]), *writing([WEST])]
    script = {"writer": [("Player: east.*Criterion", [YES]), ("Criterion", [NO]), *writer]}
    quests = played(recipe, random_model, script | {"solver": []}, "quests")
    assert {(one.target, one.problem) for one in quests} == {
        ("Lost.", None),
        ("Lost.", "duplicate"),
    }
    played(recipe, random_model, script | {"solver": [("", ["east"])]})
    plain, tipped = played(recipe, random_model, script | {"solver": FOLLOWING}, batch=1)
    assert [one.token_advantages[0] for one in (plain, tipped)] == pytest.approx([1.1, -1.1])
    assert read(recipe, random_model, tipped) == (
        read(recipe, random_model, plain)[0],
        "west<|turn_end|>",
    )


def test_functions_are_found_without_running_them():
    (found,) = functions_in("import math\ndef area(r):\n    'Of a  disc.'\n    return r\nexit()")
    assert outline(found) == "area(r): Of a disc." and found.text.startswith("import math\ndef")
    assert called_in("print(area(2))", [found]) == [found]
    assert not called_in("def area(r): return 1\nprint(area(2))", [found])
    assert not functions_in("def broken(:") + functions_in("\0") + functions_in("(" * 9999)


@needs_bwrap
def test_a_function_earns_again_when_the_next_question_reuses_it(random_model):
    assert [skill_grpo.chained(1, 1, True), skill_grpo.chained(0, 1, True)] == [(2, 2), (0, 2)]
    recipe = recipe_of("skill_grpo", ["Sum it", "Sum that"], train_solver=one_item(2))
    first = [block("def seven():\n    return 7\nprint(seven())"), "No code."]
    script = {"solver": [(r"seven\(\): ", [block("print(seven())")]), ("", first)]}
    found = played(recipe, random_model, script)
    assert rewards(found) == [2, -1, 2, 1] and found[0].advantage == 1.5
    assert [one.name for one in recipe.store] == ["seven"]


def test_a_store_is_tested_with_and_without_and_is_exported(cli, select, random_model, monkeypatch):
    def scripted(role, prompt, rng):
        if role == "writer":
            return listed("skills", "<b>Go west.</b>")
        return "west" if "Go west." in prompt.system else None

    taught.script(monkeypatch, scripted)
    own = ("model.precision=float32", f"compute.device={DEVICE}", "prompts.style=paper")
    own += ("environment.turns=1", "solver.max_tokens=2", "eval.limit=6", "eval.samples=0")
    job = ("--task", "environment", "--data", "door:Door", "--recipe", "skillrl")
    cli("init", "w", *job, "--preset", "smoke", "--model", random_model, *sets(*own))
    run_here(track=True)
    source = MlflowClient(uri := tracking_uri(), uri).get_model_version("w-solver", "1").source
    served = pyfunc.load_model(artifacts.download_artifacts(source, tracking_uri=uri))
    assert served.predict(["Room 1."]) == [{"reply": "west", "answer": "west"}]
    assert taught.headlines(select) == [0, 1]
    assert select("select uses from store") == [{"uses": 0}]  # the test counted for nothing
    page = parse(Path(cli("report").stdout.strip()).read_text())
    cells = texts(page, "#ways td")
    assert "<b>Go west.</b>" in texts(page, "#entries td")
    assert [cells[cells.index(way.capitalize()) + 1] for way in (WITHOUT, AT_RANDOM)] == [
        "0.0%",
        "100.0%",
    ]
    cli("export", "../model", "--round", "latest")
    assert (
        'description: "<b>Go west.</b>"'
        in Path("../model/store/skills/lesson-1/SKILL.md").read_text()
    )
