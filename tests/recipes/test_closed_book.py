"""Documents go into the weights: the two recipes' rules, and whole jobs on a tiny model."""

import json
import random
from pathlib import Path

import pytest
from helpers import change, make_models, run_here
from recipes import taught
from recipes.playing import policies
from recipes.taught import THINGS, about, thing_in
from transformers import AutoModelForCausalLM, AutoTokenizer

from coevo_core import scheduler
from coevo_core.config.roles import Role
from coevo_core.config.validation import merge
from coevo_core.corpus.facts import facts_in, grounded_share
from coevo_core.corpus.library import Library
from coevo_core.prompting import Prompt
from coevo_core.recipe.in_memory import in_memory, play_phase
from coevo_core.recipes.catalog import configure, preset_values
from coevo_core.recipes.knowledge.seal import Seal
from coevo_core.recipes.knowledge.self_evolution import Pair, difficulty
from coevo_core.records import Passage
from coevo_core.sampling.policy import Policy
from coevo_core.training.trials import Trials

FERRY = Passage(0, "p", "island_ferry.txt", "The ferry to Skarn Island first sailed in 1921.")
ROUND = ("generate", "solve", "verify", "filter", "train_solver")


def recipe_of(name, round=1, rows=(), **changes):
    values = merge(preset_values(name, "smoke"), {"rehearsal": {"prompts": 0}})
    recipe = in_memory(configure(merge(values, changes)), round, **dict(rows))
    recipe.tables.library = Library([FERRY])
    return recipe


def test_a_passage_is_asked_for_its_names_numbers_and_phrases():
    text = "In 1769 J. Watt patented a separate condenser in Great Britain. Yes."
    assert {fact.sentence for fact in facts_in(text)} == {text.removesuffix(" Yes.")}
    assert {"1769", "Great Britain", "separate condenser"} <= {f.answer for f in facts_in(text)}
    assert grounded_share("the Skarn bridge of Oslo", FERRY.text) == pytest.approx(1 / 3)


def test_only_an_answer_from_the_passage_trains_and_the_passage_is_removed(random_model):
    asked = {"When did it sail?": "1921", "Who built it then?": "Ann", "Is it the ferry?": "ferry"}
    script = {"challenger": [("Topic: island ferry", [*asked, "It is a boat.\n"])]}
    script["solver"] = [(f"Skarn.*{text[:-1]}", [f"{said}}}"]) for text, said in asked.items()]
    recipe = recipe_of("self_evolution", generate={"questions": 5, "answers_first": False})
    roles = policies(recipe, random_model, script)
    *_, decisions, rollouts = (play_phase(recipe, name, roles) for name in ROUND)
    reasons = ["kept", "off_passage", "answer_in_question", "no_question", "duplicate"]
    assert [one.reason for one in decisions] == reasons
    read = {one.reply.text: roles["solver"].prompter.decode(one.reply.prompt) for one in rollouts}
    assert read.keys() == {"\\boxed{1921}", FERRY.text}
    assert "Skarn" not in read["\\boxed{1921}"] and read[FERRY.text] == "island ferry\n"


def test_the_most_difficult_pair_is_replayed_first(random_model, monkeypatch):
    losses = {"": 2.0, "Easy?": 1.2, "Hard?": 1.8, "What is held out here, then?": 1.9}

    async def score(policy, prompt, reply):
        assert policy.role == "reference"
        return [-losses[prompt.user]] * 2

    monkeypatch.setattr(Policy, "score", score)
    pairs = [Pair(text, text, "1921", "p") for text in losses if text]
    rows = {"pairs": pairs, "held_out": [pairs[-1].text]}
    recipe = recipe_of("self_evolution", 2, rows, filter={"replayed": 1})
    roles = policies(recipe, random_model, {"solver": []})
    assert [one.text for one in play_phase(recipe, "filter", roles)] == ["Hard?"]
    found = [one.difficulty for one in recipe.tables.pairs[:2]]
    assert found == pytest.approx([0.6, 0.9], abs=1e-4)
    assert difficulty([], []) == difficulty([-1], [0]) == 1


def test_it_rehearses_its_own_replies_as_far_as_they_go(random_model):
    recipe = recipe_of("seal", rehearsal={"prompts": 1000}, train_solver={"steps": 1000})
    script = {"solver": [("Describe", ["Nice."]), ("", ["on and on " * 99])]}
    rollouts = play_phase(recipe, "train_solver", policies(recipe, random_model, script))
    whole = {one.reply.text for one in rollouts if not one.reply.truncated}
    cut = [one.reply for one in rollouts if one.reply.truncated]
    assert whole == {FERRY.text, "Nice."} and {len(one.tokens) for one in cut} == {56}
    assert recipe.settings.eval.keep and not recipe.settings.corpus.held_out


def test_the_writer_imitates_the_notes_with_the_best_mean_over_its_trials(
    random_model, monkeypatch
):
    trials = {"First.": [0.4, 0.6, 0.5], "Second.": [0.8, 0.4, 0.4]}

    async def recall(recipe, run, readings, questions):
        assert readings[0].text == FERRY.text and questions
        return trials[readings[-1].text].pop()

    monkeypatch.setattr(Seal, "_recall", recall)
    recipe = recipe_of("seal", reward={"candidates": 2, "passages": 1})
    script = {"challenger": [("", [*trials])], "examiner": [("", ["What was it?"])], "solver": []}
    rollouts = play_phase(recipe, "train_challenger", policies(recipe, random_model, script))
    assert [one.reward.value for one in rollouts] == pytest.approx([0.5, 0.5333], abs=1e-4)
    assert [one.advantage for one in rollouts] == [0, 1]


def test_a_trial_learns_its_lessons_and_leaves_nothing_behind(random_model):
    trials, prompt = (
        Trials(make_models(random_model, method="lora"), Role(max_tokens=1)),
        Prompt("", "?"),
    )
    lessons = [[], [trials._policy.force(prompt, "7")], []]
    work = (trials.replies(own, [prompt], 60, 0.01) for own in lessons)
    before, during, after = (reply.text for (reply,) in scheduler.run(scheduler.gather(work)))
    assert before == after != during == "7"


def writing(role, prompt, rng):
    if "Text:" in prompt.user:
        return f"{about(thing_in(prompt.user), rng)}?"
    if role == "challenger":
        return f"{thing_in(prompt.user)} {price_in(prompt.user)}"
    return f"\\boxed{{{price_in(prompt.user)}}}" if "Passage:" in prompt.user else None


def price_in(text):
    return str(1 + THINGS.index(thing_in(text.rpartition("Question:")[2])))


@pytest.fixture
def start(cli, tmp_path, monkeypatch):
    taught.script(monkeypatch, writing)
    Path("docs").mkdir()
    for thing in THINGS:
        Path(f"docs/{thing}.txt").write_text(f"All of the {thing} is sold for {price_in(thing)}.")
    rng = random.Random(0)
    asked = [f"Say {about(thing, rng)[4:]}?" for thing in THINGS * 6]
    Path("test.jsonl").write_text(
        "\n".join(json.dumps({"question": text, "answer": price_in(text)}) for text in asked)
    )
    own = ("solver.max_tokens=8", "rehearsal.prompts=0", "eval.keep=[]")

    def start(recipe, *more):
        texts = [configure(preset_values(recipe, "paper")).solver_prompt("").system, "\\boxed{"]
        flags = taught.tiny_flags(tmp_path / "model", texts, *own, *more)
        cli("init", "w", "--recipe", recipe, "--data", "docs", "--eval", "test.jsonl", *flags)
        run_here()

    return start


@pytest.mark.slow
def test_self_evolution_teaches_facts_and_says_when_a_search_does_better(start, cli, select):
    start("self_evolution", "generate.questions=160", "rounds=2", "filter.replayed=8")
    base, *_, trained = taught.headlines(select)
    assert base < 0.3 and trained > 0.85
    assert len(select("from curriculum where round = 2 and question_id like 'r1-%'")) == 8
    assert select("select score from baselines where with_source") == [{"score": 1}]
    assert taught.control_score(select) < 0.6
    assert "That beats this training" in Path(cli("report").stdout.strip()).read_text()


@pytest.mark.slow
def test_seal_learns_its_notes_and_can_train_their_writer(start, cli, select):
    def recalled(folder):
        cli("export", folder)
        tokenizer = AutoTokenizer.from_pretrained(folder)
        model, found = AutoModelForCausalLM.from_pretrained(folder), 0
        for thing in THINGS:
            ids = [*tokenizer.encode(f"{thing}\n"), *tokenizer.encode(thing)]
            written = model.generate(
                tokenizer.pad({"input_ids": [ids]}, return_tensors="pt").input_ids
            )
            found += tokenizer.decode(written[0]).startswith(f"{thing}\n{thing} {price_in(thing)}")
        return found

    start("seal")
    assert recalled("../real") == len(THINGS)
    taught.control_score(select)
    assert recalled("../control") < len(THINGS)
    auditions = ("reward.candidates=2", "reward.passages=2", "reward.trials=1", "reward.epochs=1")
    change("control=none", *auditions, "train_solver.steps=1", "train_challenger.steps=1")
    run_here()
    assert len(select("from rollouts where role = 'challenger'")) == 4
