"""A recipe that is declared wrongly, or is given a task that does not fit, is refused by name."""

from dataclasses import dataclass
from pathlib import Path

import pytest
from paths import ROOT

from coevo.extend import (
    Frozen,
    Given,
    Map,
    Merge,
    Recipe,
    Role,
    Row,
    Section,
    Settings,
    Shared,
    Solve,
    Teacher,
    Trained,
    Update,
    setting,
)
from coevo_core.config.validation import merge, validate
from coevo_core.errors import InputError
from coevo_core.recipe.base import SUPPLIES, tasks_for
from coevo_core.recipe.checks import check
from coevo_core.recipes.catalog import RECIPES, configure, for_task, preset_values
from coevo_core.recipes.on_pool import OnPool
from coevo_core.task.base import OFFERS
from coevo_core.task.catalog import TASKS
from tasks.catalog import stages_of
from tasks.stage import Job

PLAY = Update("solver", "play", over="pool")
SOLVER = {"solver": Trained()}


class Memory(Section):
    size: int = setting(3, "of the store")


class OwnSettings(Settings):
    given: Given = setting(Given(), "The pool.")
    memory: Memory = setting(Memory(), "A name that R-Zero has too.")
    filter: Memory = setting(Memory(), "No phase has this name.")
    teacher: Teacher = setting(Teacher(), "A frozen role.")
    reward_model: Role = setting(Role(max_tokens=7), "A role with two words in its name.")


@dataclass(frozen=True)
class Note(Row):
    text: str


@dataclass(frozen=True)
class Odd(Row):
    seen: set[str]


def declared(**members):
    own = {"schema": OwnSettings, "needs": ["pool"], "phases": [PLAY], "play": lambda *_: None}
    recipe = type("Own", (Recipe,), own | members)(validate(OwnSettings, {"recipe": "own:Own"}))
    check(recipe)
    return recipe, {stage.name: stage for stage in stages_of(recipe, 1)}


@pytest.mark.parametrize(
    ("members", "said"),
    [
        ({"roles": ("challenger", "solver")}, "must be a dict"),
        ({"roles": SOLVER | {"critic": Shared()}}, "needs a section `critic: Role`"),
        ({"roles": SOLVER | {"teacher": Frozen}}, "must be Trained()"),
        ({"roles": SOLVER | {"reward": Shared()}}, "cannot be called 'reward'"),
        ({"roles": SOLVER | {"teacher": Shared("nobody")}}, "has none of its own"),
        ({"roles": SOLVER | {"teacher": Trained()}}, "must write the weights of 'teacher'"),
        ({"needs": "pool"}, "must be a list"),
        ({"needs": ["pool", "chekcer"]}, "Did you mean 'checker'"),
        ({"needs": ["pool", "programs", "votes"]}, "no task offers all"),
        ({"needs": ["pool", "passages"]}, "must extend CorpusSettings"),
        ({"needs": []}, 'Add "pool" to `needs`'),
        ({"phases": []}, "at least one Update"),
        ({"phases": [PLAY, PLAY]}, "exactly one Update or Merge"),
        ({"phases": [Update("solver", "paly")]}, "no method 'paly'"),
        ({"phases": [Update("solver", "play", over="curriculum")]}, "no method or earlier table"),
        ({"phases": [Update("solver", "play", uses=["memry"])]}, "it uses 'memry'"),
        ({"phases": [Update("solver", "play", keeps=["notes"])]}, "cannot keep 'notes'"),
        ({"phases": [Solve(), PLAY]}, "it uses 'questions'"),
        ({"phases": [PLAY, Map("play")]}, "dataclass that extends Row"),
        ({"phases": [PLAY, Map("play", name="watch", record=Note)]}, "called 'watch'"),
        ({"phases": [PLAY, Merge("teacher", of=["solver"])]}, "no Trained() role"),
        ({"state": {"scores": Note}}, "called 'scores'"),
        ({"state": {"my notes": Note}}, "cannot be called 'my notes'"),
        ({"state": {"notes": Odd}}, "Odd.seen cannot be a column"),
        ({"answer_uses": ["nobody"]}, "answer_uses"),
    ],
)
def test_a_wrong_declaration_is_named(members, said):
    with pytest.raises(InputError) as raised:
        declared(**members)
    assert said in str(raised.value)


def test_a_stage_sees_each_section_that_no_other_phase_claims_and_is_told_of_the_rest():
    roles = SOLVER | {"teacher": Frozen(), "reward_model": Shared()}
    notes = Map("play", "pool", name="notes", record=Note, uses=["reward_model"])
    recipe, stages = declared(roles=roles, phases=[notes, PLAY])
    assert {"memory", "filter", "teacher", "reward_model"} <= set(stages["train_solver"].params)
    assert set(stages["notes"].params) & {*roles, "train_solver"} == {"reward_model"}
    assert {"memory", "filter", "teacher"} & set(stages["evaluate"].params) == {"memory"}
    assert [*stages["notes"].weights] == ["solver"]
    own = Job(stages["notes"], 1, recipe).recipe
    with pytest.raises(InputError, match=r"settings\.train_solver .* `uses`"):
        own.training("solver")
    with pytest.raises(InputError, match="the table 'votes' in notes"):
        _ = own.tables.votes


def test_a_phase_reads_the_newest_state_and_weights():
    early, late = (Map("play", name=name, record=Note, uses=["solver"]) for name in ("a", "b"))
    _, stages = declared(state={"notes": Note}, phases=[early, PLAY, late])
    for name, round in (("a", 1), ("train_solver", 1), ("b", 2), ("evaluate", 2)):
        wanted = {Path(f"rounds/{round}/{file}") for file in ("solver", "notes.parquet")}
        assert wanted <= set(stages[name].input_paths(2))
    assert not [path for path in stages["a"].input_paths(1) if path.stem in ("solver", "notes")]


@pytest.mark.parametrize("name", RECIPES)
def test_a_recipe_takes_each_task_that_offers_its_needs_and_refuses_the_others(name):
    preset = preset_values(name, "smoke")
    # Where a task has no votes, such a recipe takes the given answers.
    by_answers = {"vote": {"labels": True}} if issubclass(RECIPES[name], OnPool) else {}
    needed = OFFERS.keys() & set(configure(merge(preset, by_answers)).needs)
    for task in TASKS.values():
        if needed <= set(task.offers) or (name in ("opro", "gepa") and "games" in task.offers):
            assert configure(for_task(preset, task.name)).task.kind == task.kind
        else:
            with pytest.raises(InputError, match=f"{name} does not run on the task {task.name},"):
                for_task(preset, task.name)


def test_the_guide_lists_every_need_with_the_tasks_that_offer_it():
    page = (ROOT / "docs/recipe-parts.md").read_text().splitlines()
    for need in (*OFFERS, *SUPPLIES):
        row = next(line for line in page if line.startswith(f"| `{need}` |"))
        tasks = ", ".join(f"`{task.name}`" for task in tasks_for([need]))
        assert need in SUPPLIES or row.endswith(f"| {tasks} |")
