"""Games in an environment: how they are played, rewarded, scored and refused."""

import json
import random
import re
import sys
from pathlib import Path

import pytest
from helpers import DEVICE, planned, run_here, sets
from paths import DOCS
from recipes.playing import policies

from coevo_core.config.validation import merge
from coevo_core.data.held_out import load_held_out
from coevo_core.errors import InputError, RunError
from coevo_core.evaluation.eval_sets import eval_sets
from coevo_core.recipe.in_memory import in_memory, play_phase
from coevo_core.recipes.catalog import configure, preset_values
from coevo_core.task.environment import HELD_OUT_SEEDS, TRAINING_SEEDS
from coevo_core.task.environment.game import mentioned

(CORRIDOR,) = re.findall(r"```python\n(.*?)```", (DOCS / "environments.md").read_text(), re.S)
VARIANTS = """

class Fragile(Corridor):
    def step(self, action):
        return super().step(action) if action in ("east", "west") else int(action)


class Silent(Corridor):
    def reset(self, seed=None):
        return super().reset(seed)[0]


class Dice:
    def reset(self, seed=None):
        return f"{random.random()}", {}

    def step(self, action):
        return f"{random.random()}", float(action), False, False, {"is_success": action == "0"}


class Numbers(Corridor):
    def reset(self, seed=None):
        return 3, {}


class Parity(Corridor):
    def step(self, action):
        self.left -= 1
        return "Go on.", len(action) % 2 / 2, not self.left, False, {"actions": ["a", "bb"]}


dice = Dice()
"""
REGISTERS = """
import gymnasium
from corridor import Corridor

class Hall(Corridor, gymnasium.Env):
    def reset(self, seed=None, options=None):
        return super().reset(seed)

gymnasium.register("Hall-v0", Hall)
"""


@pytest.fixture(autouse=True)
def modules(isolated, tmp_path, monkeypatch):
    Path("corridor.py").write_text(CORRIDOR + VARIANTS)
    Path("halls.py").write_text(REGISTERS)
    monkeypatch.syspath_prepend(tmp_path)
    yield
    for name in ("corridor", "halls"):
        sys.modules.pop(name, None)


def recipe_on(name, **own):
    changes = {"environment": {"name": name, **own}, "solver": {"max_tokens": 30}}
    return in_memory(configure(merge(preset_values("play", "smoke"), changes)))


def trained(recipe, model, script):
    play_phase(recipe, "train", policies(recipe, model, {"solver": script}))
    return recipe.tables.solver_rollouts


def scored(recipe, model, script):
    games, _ = eval_sets(recipe, load_held_out(recipe.settings.eval, load=recipe.task.load))
    return games.evaluate(policies(recipe, model, {"solver": script}))


def way(door, *moves):
    return (f"door is {door}", [*moves])


def test_the_moves_of_a_game_share_its_id_its_score_and_its_advantage(random_model):
    script = [way(door, door, "I go home") for door in ("east", "west")]
    rows, games = trained(recipe_on("corridor:Corridor"), random_model, script), {}
    for row in rows:
        games.setdefault(row.episode_id, []).append(row)
    assert len(games) == 8 and {row.reward for row in rows} == {0, 1}
    for moves in games.values():
        assert [move.turn for move in moves] == [*range(int(moves[0].parts["moves"]))]
        assert len({(move.reward, move.advantage, move.question_id) for move in moves}) == 1
        assert moves[0].reward == (len(moves) == 2 and "home" not in moves[1].text)
        assert (moves[0].advantage > 0) == (moves[0].reward == 1)
    seeds = {(row.group_id, int(row.question_id.removeprefix("seed-"))) for row in rows}
    assert len(seeds) == 2 and all(seed in TRAINING_SEEDS for _, seed in seeds)
    assert max(map(max, HELD_OUT_SEEDS.values())) < TRAINING_SEEDS.start


def test_evaluation_plays_whole_games_beside_random_ones(random_model):
    recipe = recipe_on("corridor:Corridor", random_games=40)
    rows = scored(recipe, random_model, [("", ["Let me go EAST."])])
    assert len(rows) == 8 * 3 and {row.correct for row in rows} == {True, False}
    assert all(row.correct == ("door is east" in row.text) for row in rows)
    assert next(row.text for row in rows if row.correct).endswith(
        "west.\nPlayer: Let me go EAST.\nGame: Go on.\nPlayer: Let me go EAST.\nGame: You are out."
    )
    chances = [row.credit["random_play"] for row in rows]
    assert sum(chances) / len(chances) == pytest.approx(0.25, abs=0.06)


def test_random_play_needs_the_valid_actions():
    assert recipe_on("corridor:Silent").task.random_play(0) is None
    doors = [
        recipe_on("corridor:Silent", actions=[d]).task.random_play(0) for d in ("east", "west")
    ]
    assert sum(chance > 0 for chance in doors) == 1


def test_a_game_that_raises_is_unscored_and_most_doing_so_stops_the_run(random_model):
    recipe = recipe_on("corridor:Fragile", options=["steps=1"])
    rows = trained(recipe, random_model, [("", ["east", "west", "east", "up"])])
    failed = [row for row in rows if row.problem]
    assert [(row.text, row.advantage) for row in failed] == [("up", 0)] * 2
    assert re.match(r"environment_failed: ValueError.*corridor.py, line", failed[0].problem)
    for play in (trained, scored):
        with pytest.raises(RunError, match=r"failed in (\d+) of \1 games, first with ValueError"):
            play(recipe, random_model, [("", ["up"])])


def test_each_game_has_its_own_global_random_numbers_and_info_can_decide_the_win():
    task, before = recipe_on("corridor:dice").task, random.getstate()
    one, other, again = task.start(1), task.start(2), task.start(1)
    for game, action in ((one, "0"), (other, "5"), (again, "0")):
        game.step(action, action)
    assert one.turns == again.turns != other.turns and random.getstate() == before
    assert (one.is_won, other.is_won, other.score) == (True, False, 5)
    one.step("nan", "nan")
    assert (one.error, one.is_over, one.score) == ("step gave the reward nan", True, 0)


@pytest.mark.parametrize(
    ("reply", "action"),
    [("I go left.", "go left"), ("GO", "go"), ("gone", None), ("[1] or go", None), ("[11]", None)],
)
def test_a_reply_is_an_action_if_it_names_exactly_one(reply, action):
    assert mentioned(reply, ["go", "go left", "[1]"]) == action


@pytest.mark.parametrize(
    ("name", "own", "cause"),
    [
        (None, {}, "name the environment with --data"),
        ("corridor:Numbers", {}, "observations must be text"),
        ("corridor:random", {}, "needs the methods"),
        ("corridors:Corridor", {}, "does not import"),
        ("corridor:Corridor", {"options": ["size=3"]}, "unexpected keyword argument 'size'"),
        ("corridor:Corridor", {"options": ["size"]}, "should be like size=3"),
        ("FrozenLake-v1", {}, "actions must be text"),
        pytest.param("GuessTheNumbr-v0", {}, "mean 'GuessTheNumber-v0'", marks=pytest.mark.slow),
        pytest.param("TicTacToe-v0", {}, "players has to be 2", marks=pytest.mark.slow),
    ],
)
def test_an_environment_that_cannot_work_is_refused(name, own, cause):
    with pytest.raises(InputError, match=cause):
        recipe_on(name, **own).task.validate()


def test_a_gymnasium_id_is_made_after_the_module_that_registers_it():
    task = recipe_on("halls:Hall-v0", options=["steps=1"], random_games=30).task
    assert task.modules == ["halls"] and 0.2 < task.random_play(0) < 0.8


@pytest.mark.slow
def test_textarena_tells_only_what_is_new_and_pays_only_a_win():
    task = recipe_on("GuessTheNumber-v0", options=["max_number=3"], turns=3).task
    assert task.random_play(7) == 1 and task.prompt("?").form[0].lead == "["
    for seed in range(6):
        game = task.start(seed)
        game.step("[2]", "[2]")
        if not game.is_over:
            assert re.fullmatch(r"The target number is \w+\.", game.turns[-1][1])
            assert game.actions == ["[1]", "[3]"]
            game.step("?", "?")
            game.step("?", "?")
        assert game.is_over and game.score == (game.moves == 1) == game.is_won
    assert "[up]" in recipe_on("FrozenLake-v0", options=["size=3"]).task.start(0).actions


@pytest.mark.slow
def test_one_init_one_run_and_one_export(cli, select, random_model):
    own = sets("model.precision=float32", f"compute.device={DEVICE}", "solver.max_tokens=4")
    start = ("init", "w", "--task", "environment", "--preset", "smoke", "--model", random_model)
    assert (
        "held-out seeds"
        in cli(*start, "--data", "corridor:Parity", "--eval", "a.csv", code=2).stderr
    )
    assert "The door is" in cli(*start, "--data", "corridor:Parity", *own).stderr
    Path("../corridor.py").unlink()
    run_here()
    games = select(
        "select count(*) moves, count(distinct reward) n from rollouts group by episode_id"
    )
    assert games == [{"moves": 2, "n": 1}] * 8
    assert select("select grad_norm from steps")[0]["grad_norm"] > 0
    assert len(select("from evals where text like '%Player:%Player:%'")) == 2 * 2 * 8 * 3
    cli("report")
    assert "Random valid moves win" in Path("report.html").read_text()
    cli("export", "../model")
    assert json.loads(Path("../model/config.json").read_text())
    assert "train_1" not in planned(cli)
    Path("corridor.py").write_text(CORRIDOR + VARIANTS + "# edited\n")
    assert {"evaluate_0", "train_1"} <= {*planned(cli)}
