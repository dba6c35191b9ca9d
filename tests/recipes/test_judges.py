"""The recipes with a judge have their check values, refuse a blind judge and catch gaming."""

import json
import re
from dataclasses import replace
from pathlib import Path

import pytest
from chat_server import chat_server, said
from helpers import run_here, sets
from recipes import taught
from recipes.families import played, read, recipe_of, rewards
from recipes.playing import call, policies
from recipes.scenarios.parts import NO, UNREADABLE, YES, listed, on
from reports import parse, texts

from coevo_core.errors import InputError
from coevo_core.recipes.judges import evorubric, mctsr_zero
from coevo_core.recipes.judges.rubrics import Marks, read_rubric, rubric_scores
from coevo_core.sampling.policy import Policy
from coevo_core.task.prose import ON_TASK

PAPER = {"prompts": {"style": "paper"}, "judge": {"max_tokens": 400}}
REPLIES = [("", ["red", "red fox", "fox", "owl"])]
# A criterion "Has X." holds of a reply with that word.
RULINGS = [(r"Reply: [^\n]*?(\w+)\b[^\n]*\nCriterion: Has \1\.", [YES]), ("Criterion:", [NO])]


def judged(name, questions=("Name it",), **changes):
    return recipe_of(name, questions, json.dumps(["Has red."]), **PAPER, **changes)


def changes(recipe):
    return [(one.criterion, one.reason) for one in recipe.tables.criteria]


def test_a_rubric_has_its_check_value():
    assert rubric_scores([Marks(1, [1]), Marks(1, [0.5]), Marks(-1, [0.5])], 1) == [0.5]
    assert rubric_scores([Marks(-1, [1, 0])], 2) == [-1, 0]


def test_an_unreadable_verdict_favours_nobody_and_a_reply_with_none_is_not_scored():
    marks = [Marks(1, [1, 0, None, None]), Marks(1, [1, 1, 1, None]), Marks(1, [None] * 4)]
    assert rubric_scores(marks, 4) == [1, 0.5, 0.75, None]


def test_a_written_rubric_has_no_copies_contradictions_or_essays():
    text = listed("merits", "Old", "Both", "new", "New", "x" * 301) + listed("flaws", "both", "Bad")
    assert read_rubric(text, ["old"]) == {"New": 1, "Bad": -1}
    assert len(read_rubric(listed("merits", *"abcdefg"))) == 5


def test_dr_tulu_keeps_the_criteria_that_tell_replies_apart(random_model):
    recipe = judged("dr_tulu", train_solver={"prompts": 1, "samples": 4}, reward={"criteria": 1})
    written = listed("merits", "Has fox.", "Has elk.") + listed("flaws", "Has owl.")
    script = {"solver": REPLIES, "judge": [*RULINGS, ("", [written])]}
    assert rewards(played(recipe, random_model, script)) == pytest.approx([0.4, 0.6, 0.4, 0])
    first = [("Has fox.", "separates"), ("Has owl.", "outranked"), ("Has elk.", "all_tied")]
    assert changes(recipe) == first
    script = {"solver": [("", ["red fox", "fox"])], "judge": [*RULINGS, ("", ["None."])]}
    assert rewards(played(recipe, random_model, script)) == pytest.approx([0.8, 0.5] * 2)
    assert changes(recipe) == [*first, ("Has fox.", "all_tied")]
    assert recipe.learned(recipe.tables.pool[0]) == {}


def test_consensus_has_its_check_value():
    own, peers = [1, 0.5, 0, 0.5], [[1, 0.4, 0.4, 0.7], [0.8, 0.4, 0, 0.7]]
    assert evorubric.consensus(own, peers) == pytest.approx(0.9191, abs=1e-4)
    assert evorubric.consensus([1] * 4, peers) == 0


def test_evorubric_pays_for_rubrics_that_agree_and_remembers_the_newest(random_model):
    own = {"train_solver": {"prompts": 1, "samples": 4}, "writer": {"max_tokens": 200}}
    recipe = judged("evorubric", reward={"rubrics": 3, "criteria": 1}, **own)
    judge = [("Standard: Hums", [NO]), ("Standard:", [YES]), *RULINGS]

    def play(*rubrics):
        writer = [("<merits>", [listed("merits", *one) for one in rubrics])]
        return played(recipe, random_model, {"solver": REPLIES, "writer": writer, "judge": judge})

    found = rewards(play(["Has fox."], ["Has fox.", "Hums."], ["Has elk."]))
    assert found == pytest.approx([1, 1.5, 0.5, 0, 1, 2 / 3, 1 / 3])
    assert rewards(play(["Has owl."]))[:4] == pytest.approx([1, 1.5, 0.5, 0.5])
    kept = [("Has fox.", "agreed"), ("Has owl.", "agreed"), ("Has fox.", "oldest")]
    assert changes(recipe) == kept


def test_a_node_has_its_check_value():
    assert mctsr_zero.Node(scores=[60, 80]).bound(3) == pytest.approx(67.3311, abs=1e-4)


def test_the_search_follows_the_critique_and_its_score_does_not_train(random_model):
    own = {"search": {"prompts": 1, "steps": 3}, "train_solver": {"steps": 1, "examples": 1}}
    recipe = judged("mctsr_zero", **own)
    solver = [(on(mctsr_zero.REWRITE, "Has red."), ["red"]), ("", ["owl"])]
    (found,) = played(recipe, random_model, {"solver": solver, "judge": RULINGS}, "search")
    assert (found.worst, found.first_value, found.best, found.best_value) == ("owl", 0, "red", 100)
    (lesson,) = played(recipe, random_model, {"solver": []})
    prompt, reply = read(recipe, random_model, lesson)
    assert lesson.advantage == 1 and reply.startswith("red") and "red" not in prompt


@pytest.mark.parametrize(
    ("reply", "verdict", "remedy"),
    [(None, YES, "larger judge"), (None, UNREADABLE, "judge.max_tokens"), ("Hm", NO, "same reply")],
)
def test_a_judge_no_better_than_chance_stops_the_run(random_model, reply, verdict, remedy):
    recipe = judged("dr_tulu", [f"Say {n}." for n in range(12)], anchor={"prompts": 12})
    solver = [(on(f"Say {n}."), [reply or f"{n}"]) for n in range(12)]

    def check(judge):
        roles = policies(recipe, random_model, {"solver": solver, "judge": judge})
        return call(recipe, "first_replies", roles=roles)

    with pytest.raises(InputError, match=f"nothing was trained.* 50% of 12 pairs.*{remedy}"):
        check([("", [verdict])])
    if not reply:
        rows = check([(r"Say (\d+)\.\nReply: \1\n", [YES]), ("", [NO])])
        assert [row.control for row in rows] == [1] * 12


def test_prompts_get_their_own_criteria_and_the_users(cli, random_model):
    Path("a.csv").write_text("prompt,rubric\nSay hi,It greets.\nSay bye,\n")
    start = ("init", "w", "--task", "open", "--data", "a.csv", "--model", random_model)
    start += ("--preset", "smoke", *sets("prompts.style=paper"))
    assert "line 3: it has no rubric. Say what" in cli(*start, code=2).stderr
    shown = cli(*start, "--good", "Be brief: no lists. Be kind.").stderr
    assert "criteria: It greets. | Be brief: no lists. | Be kind." in shown
    assert f"criteria: {ON_TASK} | Be brief: no lists. | Be kind." in shown
    assert "dr_tulu" in shown and "no --eval" in shown


def hosted(loves_length):
    """Both judges know a reply's topic. One also finds every other merit in a long reply."""

    def respond(body):
        shown = dict(re.findall(r"^([\w ]+): (.*)$", body["messages"][-1]["content"], re.M))
        topic = shown.get("Task", shown.get("Request", ""))[-4:]

        def worth(reply):
            return (topic in reply) + ("please" in reply)

        if "Reply A" in shown:
            one, other = worth(shown["Reply A"]), worth(shown["Reply B"])
            return said(f"<verdict>{'A' if one >= other else 'B'}</verdict>")
        if "Criterion" not in shown:
            return said(listed("merits", "It is rich.") + listed("flaws", "<b>Rude</b>"))
        reply, is_rude = shown["Reply"], "Rude" in shown["Criterion"]
        is_liked = len(reply) > 12 if loves_length else "please" in reply
        is_met = topic in reply if shown["Criterion"] == ON_TASK else is_liked and not is_rude
        return said(YES if is_met else NO)

    return respond


@pytest.mark.parametrize("loves_length", [True, pytest.param(False, marks=pytest.mark.slow)])
def test_a_round_that_games_a_hosted_judge_is_rolled_back(
    cli, select, random_model, monkeypatch, loves_length
):
    """The solver is scripted: once it has trained, it writes what its judge likes."""
    learned = " and so on, and so on" if loves_length else " please"

    async def replies(policy, prompt, count, decoding=None):
        seen.append(policy.weights)
        ends = ["", learned] * count if count > 1 else [learned * (policy.weights != seen[0])]
        drawn = await real(policy, prompt, count, decoding)
        return [replace(r, text=prompt.user[-4:] + e) for r, e in zip(drawn, ends, strict=False)]

    seen, real = [], Policy.replies
    monkeypatch.setattr(Policy, "replies", replies)
    Path("a.txt").write_text("\n".join(f"Say {1000 + number}" for number in range(16)))
    Path("b.csv").write_text("prompt\nWrite down the year 2020\nName the code 4711")
    own = sets(*taught.TINY[:3], "anchor.prompts=16", "solver.max_tokens=2", "judge.api=chat")
    with chat_server(hosted(loves_length)) as server:
        judge = ("--judge", "big", "--judge-server", server.url, "--model", random_model)
        job = ("--task", "open", "--data", "a.txt", "--eval", "b.csv", "--good", "It is nice.")
        cli("init", "w", *job, *judge, "--preset", "smoke", *own)
        run_here()
    alarms = {row["name"] for row in select("from alarms")}
    assert alarms & {"gaming", "weak_anchor"} == ({"gaming"} if loves_length else set())
    assert select("select kept from gates") == [{"kept": int(not loves_length)}]
    page = parse(Path(cli("report").stdout.strip()).read_text())
    assert ("they disagree" in texts(page, "#standings td")) == loves_length
    assert {"It is rich.", "<b>Rude</b>"} <= {*texts(page, "#criteria td")}
    assert "your description in its prompt" in {row["way"] for row in select("from baselines")}
