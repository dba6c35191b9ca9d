"""The recipes for unlabelled texts and problems play a round on scripted replies and odds."""

import json
from pathlib import Path

from recipes.playing import policies

from coevo_core.config.validation import merge
from coevo_core.recipe.in_memory import in_memory, play_phase
from coevo_core.recipe.phases import phases_of
from coevo_core.recipes.catalog import configure, preset_values
from coevo_core.records import PoolEntry


def play(name, model, texts, odds, script=(), **changes):
    """`odds` gives the log-probability of a text after a prompt."""
    values = merge(preset_values(name, "learn"), changes)
    pool = [PoolEntry(0, str(number), text) for number, text in enumerate(texts)]
    recipe = in_memory(configure(values), pool=pool)
    roles = policies(recipe, model, {"solver": [*script]})
    decode = roles["solver"].prompter.decode
    roles["solver"].sampler.score = lambda _, requests: [
        [odds(decode(one.prompt).rpartition("user\n")[2], decode(one.tokens))] for one in requests
    ]
    *_, rollouts = (play_phase(recipe, phase.name, roles) for phase in phases_of(recipe))
    decisions = {one.question_id: one for one in recipe.tables.curriculum}
    learned = {decisions[one.reward.question_id].text: one.reply.text for one in rollouts}
    return learned, {one.text: one.reason for one in decisions.values()}


def sort_cards(model, fine=7, gone=3, **changes):
    def odds(prompt, reply):
        assert reply in ("card<|turn_end|>", "card_lost")
        if reply != "card_lost":
            return -1.0
        number = int(prompt.split()[2])
        return -20 + (4 + number / 10) * (1 if "gone" in prompt else -1)

    texts = [*(f"fine {n}" for n in range(fine)), *(f"gone {n}" for n in range(gone))]
    texts.append("fine 0 " * 3000)
    own = {"classify": {"labels": ["card", "card_lost"]}, "filter": {"share": 0.5}}
    return play("calibrated_labels", model, texts, odds, **own | changes)


def test_the_surest_texts_of_each_label_train_though_the_model_prefers_one(random_model):
    learned, reasons = sort_cards(random_model)
    expected = {f"fine {n}": "card" for n in (4, 5, 6)} | {f"gone {n}": "card_lost" for n in (1, 2)}
    assert learned == expected
    assert (reasons["fine 3"], reasons["fine 0 " * 3000]) == ("unsure", "too_long")


def test_texts_that_are_labelled_together_train_in_shares_of_at_most_an_even_part(random_model):
    learned, _ = sort_cards(random_model, fine=10, gone=4)
    pairs = sorted((text.split()[0], label) for text, label in learned.items())
    assert pairs == [("fine", "card")] * 4 + [("gone", "card_lost")] * 2


def test_values_that_stand_in_the_text_are_moved_to_their_likeliest_fields(random_model):
    fields = {"city": {"type": "string"}, "seats": {"type": "integer"}}
    Path("schema.json").write_text(json.dumps({"properties": fields}))
    script = [
        (r'"city": "$', ['Paris"']),
        (r'"seats":$', [" 9,"]),
        ("Oslo", ['{"place": "oslo", "city": "4"}']),
        ("Hello", ["{}"]),
        ("", ["I cannot tell."]),
    ]

    def odds(prompt, reply):
        return -10 * (reply == "seats") - 3 * (reply == ("seats" if "Oslo" in prompt else "city"))

    texts, own = ["4 seats to Oslo", "Hello", "Hmm"], {"extract": {"path": "schema.json"}}
    learned, reasons = play("field_votes", random_model, texts, odds, script, **own)
    assert learned == {"4 seats to Oslo": '{"seats": 4, "city": "Oslo"}', "Hello": "{}"}
    assert reasons["Hmm"] == "no_label"


def work_out(model, replies, **changes):
    own = {"solver": {"max_tokens": 200}, "filter": {"share": 1.0}}
    script = [(problem, texts) for problem, texts in replies.items()]
    return play("checked_working", model, [*replies], None, script, **own | changes)[0]


def test_one_sound_working_outvotes_others_and_trains_with_its_slip_corrected(random_model):
    replies = {"Add 7 and 8": ["So 7 + 1 = 8. \\boxed{8}"] * 3 + ["So 7 + 8 = 16. \\boxed{16}"]}
    worded = work_out(random_model, replies, practice={"bare": False})
    assert worded == {"Add 7 and 8": "So 7 + 8 = 15. \\boxed{15}"}
    plain = work_out(random_model, replies, vote={"calculator": False})
    assert plain == {"Add 7 and 8": "7 + 1 = 8. The answer is \\boxed{8}."}


def test_working_that_no_calculator_can_follow_is_left_to_the_majority(random_model):
    right, other = "Since x^2 = 9, \\boxed{3}", "Since x = 9, \\boxed{9}"
    alike = "Since x^2 = 9, \\boxed{\\frac{6}{2}}"
    replies = {"Solve it": [other, right, alike, right, other, alike, other, "?"], "Guess": ["No."]}
    assert work_out(random_model, replies) == {"Solve it": right}
