"""Phases played in memory: draws, groups, state and the tables that episodes fill."""

from collections import Counter
from dataclasses import dataclass
from random import Random

import pytest
from hypothesis import given
from hypothesis import strategies as st
from recipes.playing import policies

from coevo.extend import Given, Map, PoolEntry, Recipe, Reward, Row, Settings, Update, setting
from coevo_core.batching import in_groups
from coevo_core.config.validation import validate
from coevo_core.errors import InputError, RunError
from coevo_core.prompting import Prompt
from coevo_core.recipe.in_memory import in_memory, play_phase
from coevo_core.recipe.phases import phases_of
from coevo_core.recipe.run import Run, finished
from coevo_core.recipe.tables import Tables
from coevo_core.records import Decision, Question
from coevo_core.training.controls import solver_rollouts

POOL = [PoolEntry(0, f"given-{n}", f"Sum {n}", "7") for n in range(3)]
LEAK = Question(1, "q", "A test question?", None, "held_out", "", "")
SCRIPT = {"solver": [("", ["Add.\n\\boxed{7}", "Guess.\n\\boxed{9}"])]}


class OwnSettings(Settings):
    given: Given = setting(Given(), "The pool.")


@dataclass(frozen=True)
class Note(Row):
    text: str


def recipe_with(episode, *phases, pool=POOL, **members):
    own = {"needs": ["pool"], "phases": phases or [Update("solver", "play", over="pool")]}
    shape = {"prompts": 3, "samples": 2, "prompts_per_update": None}
    kind = type("Own", (Recipe,), own | {"play": episode} | members)
    return in_memory(kind(validate(OwnSettings, {"train_solver": shape})), pool=pool)


@pytest.fixture
def play(random_model):
    return lambda recipe: play_phase(recipe, "train", policies(recipe, random_model, SCRIPT))


@given(st.integers(1, 12), st.lists(st.integers(0, 30), max_size=8), st.integers(0, 99))
def test_draws_form_epochs_and_repeat_a_row_in_a_batch_only_when_they_must(size, counts, seed):
    tables, rng, seen = (
        Tables.outside_a_run(None),
        Random(seed),
        Counter(dict.fromkeys(range(size), 0)),
    )
    for count in counts:
        seen.update(drawn := tables.draw("rows", range(size), count, rng))
        assert len(drawn) == count and len(set(drawn)) == min(count, size)
        assert max(seen.values()) - min(seen.values()) <= 1


def test_an_empty_pool_gives_an_empty_batch(play):
    assert play(recipe_with(lambda *_: pytest.fail("there is no item"), pool=[])) == []


def test_each_step_of_a_reply_can_have_a_reward_and_a_group_of_its_own(play):
    async def steps(self, run, question):
        reply = await run.solver.reply(self.solver_prompt(question.text))
        cut, check = reply.text.index("\\"), await self.task.check(question, reply)
        run.reward(run.solver.span(reply, 0, cut), 1 - check.value, group=(run.group, "plan"))
        run.reward(run.solver.span(reply, cut, len(reply.text)), check, group=(run.group, "end"))

    rollouts = play(recipe_with(steps))
    assert Counter(Counter(one.group for one in rollouts).values()) == {2: 6}
    signs = {
        (one.reply.text[:3], one.reply.sampled[0], round(one.advantage, 2)) for one in rollouts
    }
    assert signs == {
        ("Add", True, -0.71),
        ("Add", False, 0.71),
        ("Gue", True, 0.71),
        ("Gue", False, -0.71),
    }
    assert {one.reward.question_id for one in rollouts} == {entry.question_id for entry in POOL}


def test_a_conversation_counts_once_in_its_group_and_an_unscored_one_not_at_all(play):
    async def talk(self, run, _):
        chat = run.solver.chat(self.solver_prompt("?"))
        for _ in range(3 if run.sample else 1):
            await chat.reply("Go on.")
        run.reward(chat.replies, run.sample)
        run.reward(await chat.reply("More."), Reward(9.0).unless("timed_out"))

    found = Counter(round(one.advantage, 2) for one in play(recipe_with(talk)))
    assert found == {-0.71: 3, 0.71: 9, 0.0: 6}


def test_state_grows_in_the_order_of_the_items_once_their_episodes_have_ended(play):
    async def note(self, run, number):
        for _ in range(3 - number):  # the last item ends first
            await run.solver.reply(self.solver_prompt("?"))
        run.add("notes", Note(f"{number} saw {len(self.tables.notes)}"))

    update = Update("solver", "play", over=lambda run, count: range(count), per="item")
    play(recipe := recipe_with(note, update, state={"notes": Note}))
    assert [row.text for row in recipe.tables.notes] == ["0 saw 0", "1 saw 0", "2 saw 0"]


def test_a_maps_rows_do_not_depend_on_its_shards():
    def draw(self, run, entry):
        return Note(f"{entry.text} {run.new_id()} {run.rng.random()}")

    mapping = Map("play", "pool", record=Note, count=lambda _: 5, samples=lambda _: 2)
    recipe = recipe_with(draw, mapping)

    def rows(start, stop):
        (phase,) = phases_of(recipe)
        return phase.play(Run(recipe, {}), phase.items(recipe, 0)[start:stop], 0, start)

    assert rows(0, 5) == rows(0, 2) + rows(2, 5)
    assert len({row.text.split()[2] for row in rows(0, 5)}) == 10


def test_questions_have_distinct_ids_in_all_shards_even_within_nested_episodes():
    async def nested(self, run, _):
        ids = [*await run.each(lambda run, _: run.new_id(), "ab"), run.new_id()]
        return [*map(Note, ids + await run.each(lambda run, _: run.new_id(), "ab"))]

    recipe = recipe_with(nested, Map("play", "pool", record=Note))
    (phase,) = phases_of(recipe)
    rows = [row for n in range(3) for row in phase.play(Run(recipe, {}), POOL[n : n + 1], 0, n)]
    assert len({row.text for row in rows}) == 15


def test_a_table_comes_before_the_method_of_its_name_and_dropped_questions_are_no_items():
    first = Map("play", "curriculum", record=Note)
    second = Map(lambda run, note: Note(note.text * 2), "play", name="again", record=Note)
    recipe = recipe_with(lambda self, run, one: Note(one.text), first, second)
    recipe.tables.ledger.tables["curriculum"] = [
        Decision(1, text, kept, "", text, None) for text, kept in (("a", True), ("b", False))
    ]
    assert [play_phase(recipe, name, {}) for name in ("play", "again")][1] == [Note("aa")]


def test_a_barrier_takes_a_lambda_and_is_refused_among_shards(play):
    async def share(self, run, _):
        reply = await run.solver.reply(self.solver_prompt("?"))
        run.reward(reply, await run.barrier(lambda all_: [len(all_)] * len(all_), None))

    assert {one.reward.value for one in play(recipe_with(share))} == {6}
    mapped = recipe_with(share, Map("play", "pool", name="train", record=Note))
    with pytest.raises(InputError, match="shards cannot wait"):
        play(mapped)


@pytest.mark.parametrize(
    ("slip", "said"),
    [
        (lambda run, reply: run.reward(reply, float("nan")), "a reward of nan"),
        (lambda run, reply: run.reward(reply, None), "was given a NoneType"),
        (lambda run, reply: run.reward(reply.text, 1), "was given a str"),
        (lambda run, reply: run.reward([], 1), "was given a list"),
        (lambda run, reply: run.reward(run.solver.reply(None), 1), "`await` is missing"),
        (lambda run, reply: [run.reward(reply, n) for n in (0, 1)], "one reply twice"),
        (lambda run, reply: 1.0, "do not return it"),
        (lambda run, reply: run.solver.reply("text"), "replies to a Prompt"),
        (lambda run, reply: Prompt("", reply), "made of texts"),
        (lambda run, reply: run.attempt(LEAK, 2), "a question that is held_out"),
        (lambda run, reply: run.add_to_pool(LEAK), "a question that is held_out"),
        (lambda run, reply: run.slover, "Did you mean 'solver'"),
    ],
)
def test_a_newcomers_slip_gets_one_clear_error(play, slip, said):
    async def episode(self, run, _):
        return await finished(slip(run, await run.solver.reply(Prompt("", "?", [["a", "b"]]))))

    with pytest.raises((InputError, RunError), match=said):
        play(recipe_with(episode))


def test_a_control_gives_all_turns_of_a_conversation_one_reward(play):
    async def talk(self, run, _):
        chat = run.solver.chat(self.solver_prompt("?"))
        run.reward([await chat.reply("Go on.") for _ in range(4)], 1)

    rollouts = solver_rollouts("random_reward", play(recipe_with(talk)), None, seed=0)
    assert [len({one.advantage for one in own}) for own in in_groups(rollouts, 4)] == [1] * 6
    assert {one.reward.value for one in rollouts} == {0, 1}
