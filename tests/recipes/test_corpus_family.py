"""The recipes with a corpus or a frozen judge: check values, and play with scripted replies."""

from dataclasses import replace

import pytest
import torch
from coevo_core.play.scene import Scene
from helpers import make_models
from pytest import approx
from scripted import PAIR, assert_first_gain_on_last, paper, scripted_policies

from coevo_core.errors import InputError
from coevo_core.judging.rulings import Ruling
from coevo_core.recipe.traits import has_corpus
from coevo_core.recipes import darc, dr_zero, scope, spice
from coevo_core.recipes.catalog import configure, preset_values
from coevo_core.records import Passage, PoolEntry, Question
from coevo_core.sampling.reply import Reply
from coevo_core.task.documents import searching
from coevo_core.training.controls import solver_episodes
from coevo_core.training.influence import Influence, Moments, alignment
from coevo_core.training.rollouts import Reward, Rollout, centred, damped

END, NONSENSE = "<|turn_end|>", "No idea at all<|turn_end|>"
THINK, SEARCH = "<reasoning>Hm.</reasoning>", "```search\nlargest planet\n```\n"
YES, NO = "<verdict>yes</verdict>", "<verdict>no</verdict>"
TASK = Question(1, "q", "Which is it?", "Jupiter", None, "", "w")
POOL = [PoolEntry(0, "given-1", "Describe a pond.", "Saturn")]


def asking(text="Which world is the biggest?", answer="Jupiter", wrong=""):
    return f"{THINK}<question>{text}</question>\\boxed{{{answer}}}{wrong}{END}"


def boxed(*answers):
    return [f"\\boxed{{{answer}}}{END}" for answer in answers]


def listed(tag, *lines):
    return f"<{tag}>\n" + "\n".join(f"- {line}" for line in lines) + f"\n</{tag}>"


def prose(text):
    return f"{THINK}<answer>{text}</answer>{END}"


def test_spices_check_values():
    rewards = [spice.variance_reward(right / 8) for right in range(9)]
    assert rewards[:5] == approx([0.0439, 0.3720, 0.8226, 0.9879, 1], abs=1e-4)
    assert rewards == approx(rewards[::-1])
    group = [rewards[4], rewards[2], rewards[0], spice.MALFORMED]
    assert centred(group) == approx([0.5584, 0.3809, -0.3977, -0.5416], abs=1e-4)
    assert centred([0.1] * 3) == [0, 0, 0]


def test_dr_zeros_check_values():
    text = THINK + searching("planets", "Jupiter is large.") + asking()
    format = dr_zero.format_score(Reply((), text=text, tool_calls=1), TASK, "", hops=3)
    assert (format, format / 2 + dr_zero.difficulty(2, 5)) == approx((0.9167, 1.2083), abs=1e-4)
    assert [dr_zero.difficulty(right, 5) for right in (0, 1, 5)] == [0, 1, 0]
    groups = ([1.5, 0.5, 1], [0, 0.5], [0.7])
    found = [advantage for group in groups for advantage in dr_zero.hop_relative(group)]
    assert found == approx([1, -1, 0, -0.7071, 0.7071, 0.7], abs=1e-4)
    # The same text, with a result that the model wrote itself.
    assert dr_zero.format_score(Reply((), text=text), TASK, "", hops=3) == 0.5
    assert paper("dr_zero").flaw(replace(TASK, text="Is Jupiter big?")) == "answer_in_question"


@pytest.mark.parametrize(("words", "brevity"), [(5, 1), (6, 0.5), (10, 0.5), (11, 0)])
def test_dr_zero_pays_less_for_a_long_answer(words, brevity):
    task = replace(TASK, claimed_answer=(answer := " ".join(["word"] * words)))
    assert dr_zero.format_score(Reply((), text=asking()), task, answer, 1) == (3 + brevity) / 4


def test_infusers_check_values():
    slope, wanted = {"w": torch.tensor([3.0, -4.0])}, {"w": torch.tensor([1.0, 0.0])}
    assert alignment(slope, wanted, Moments({}, 0)) == approx(0.7071, abs=1e-4)
    assert alignment(slope, wanted, Moments({"w": torch.tensor([0.04, 0.001])}, 9)) == approx(
        0.4042, abs=1e-4
    )
    assert alignment(slope, {}, Moments({}, 0)) == alignment({}, wanted, Moments({}, 0)) == 0
    groups = [[0.1, 0.3], [0.01, 0.03], [0.2, 0.2]]
    found = [advantage for group in groups for advantage in damped(groups)(group)]
    assert found == approx([-0.4562, 0.4562, -0.1088, 0.1088, 0, 0], abs=1e-4)


@pytest.mark.parametrize("method", ["lora", "full"])
def test_influence_equals_the_cosine_of_a_real_adamw_step(random_model, method, tmp_path):
    """By brute force: one loss over all the episodes, and PyTorch's own optimiser."""
    model = make_models(random_model, method=method).trainee
    weights = [own for own in model.parameters() if own.requires_grad]
    optimiser = torch.optim.AdamW(weights, lr=1e-2, betas=(0.0, 0.999), weight_decay=0)

    def episodes(first):
        replies = [
            Reply((5, 6, first), (first + n, 9, 8 + n), (True, False, True)) for n in range(3)
        ]
        return [
            Rollout(0, r, Reward(0), a) for r, a in zip(replies, (1, -0.25, -0.75), strict=True)
        ]

    def backward(own):
        optimiser.zero_grad()
        ids = torch.tensor([e.reply.prompt + e.reply.tokens for e in own], device=model.device)
        logprobs = (model(ids).logits[:, 2:5] / 0.7).log_softmax(-1).gather(2, ids[:, 3:, None])
        advantages = torch.tensor([e.advantage for e in own], device=model.device)
        (-advantages[:, None] * logprobs[:, [0, 2], 0]).mean().backward()
        return torch.cat([own.grad.flatten() for own in weights])

    for first in (20, 30):
        backward(episodes(first))
        optimiser.step()
    Moments.of(model, optimiser).save(tmp_path / "moments")
    influence = Influence(model, Moments.load(tmp_path / "moments"), 0.7)
    ours = influence.score(influence.gradient(episodes(40)), influence.gradient(episodes(41)))

    wanted, before = backward(episodes(41)), torch.cat([own.detach().flatten() for own in weights])
    backward(episodes(40))
    optimiser.step()
    step = before - torch.cat([own.detach().flatten() for own in weights])
    assert ours == approx(float(torch.cosine_similarity(step, wanted, dim=0)), abs=1e-4)
    assert abs(ours) > 0.01


def test_scopes_check_values():
    assert [scope.brevity(n, 1024) for n in (10, 1024, 1536, 2048, 9000)] == approx(
        [1, 1, 0.525, 0.05, 0.05]
    )
    text = (THINK + searching("a", "b")) * 2 + prose("It is.")
    reply = Reply((), text=text, tool_calls=2)
    assert paper("scope").solver_reward(TASK, reply, Ruling(0.75), 1536).value == approx(
        0.9604, abs=1e-4
    )
    assert [scope.task_format(reply, True, wanted) for wanted in (1, 2, 4)] == approx(
        [1, 1, 2.5 / 3]
    )


def test_darcs_check_values():
    assert (darc.aim_reward(0.5, 0.2), darc.aim_reward(0, 0.2)) == approx((0.7, -0.1))

    def ordered(*successes):
        pairs = zip(successes, darc.AIMS.values(), strict=True)
        return [
            r.value
            for r in darc.in_order(
                [Reward(darc.aim_reward(s, aim), {"success": s}) for s, aim in pairs]
            )
        ]

    assert ordered(0.8, 0.5, 0.2) == approx([1, 1, 1])
    assert ordered(0.5, 0.5, 0.7) == approx([0.7 - 0.1, 1 - 0.1 - 0.2, 0.5 - 0.2])
    assert ordered(0.1, 0, 0.9) == approx([0.3, -0.1, 0.3])
    assert darc.copied_share("The largest is Jupiter", "We know: the largest is jupiter.") == 1


BOTH = {"train_challenger": PAIR, "train_solver": PAIR}
WRONG = listed("wrong", "Mars", "Venus", "Earth")
RUBRIC = listed("criteria", "It is clear.", "It names Jupiter.", "It is short.")
SET = [THINK + SEARCH, f"{THINK}<question>Summarise the largest planet.</question>{END}"]
SOFT = listed("constraints", "Be kind.", "Be calm.", "Rhyme.", "Ask a question.", "Be brief.")
HARD = listed("constraints", "Use no commas.", 'Include the word "frog".', "Be kind.")
SCOPE = {**BOTH, "reward": {"attempts": 1}, "filter": {"proposals": 1, "attempts": 1}}
DARC = {**BOTH, "reward": {"attempts": 2}, "vote": {"samples": 2}}
# Its settings, each role's replies, and the rewards. The first episode is better than the last.
SCRIPTS = {
    "spice play": (
        {"train_solver": PAIR, "reward": {"questions": 2}},
        {"challenger": [asking(), NONSENSE], "solver": boxed("jupiter", "Mars")},
        [1, -0.1, 1, 0],
    ),
    "dr_zero challenge": (
        {**BOTH, "reward": {"attempts": 2, "hops": [1]}},
        {"challenger": [asking(answer="yes"), NONSENSE], "solver": boxed("Yes", "No")},
        [1.5, 0],
    ),
    "dr_zero play": (
        {**BOTH, "filter": {"proposals": 2}},
        {"challenger": [NONSENSE, asking()], "solver": [SEARCH, *boxed("Mars", "Jupiter")]},
        [1, 0],
    ),
    "infuser play": (
        BOTH,
        {"challenger": [asking(wrong=WRONG)], "solver": boxed("?", "E")},
        [1, 0],
    ),
    "darc challenge": (
        DARC,
        {
            "challenger": [
                asking(),
                NONSENSE,
                asking(),
                NONSENSE,
                asking(),
                asking("Who are you then?"),
            ],
            "judge": [YES, YES, YES, NO],
            "solver": boxed(*["Jupiter"] * 9, "Mars", "Mars", "Mars"),
        },
        [0.8, -1, 1, -1, -0.1, -1],
    ),
    "darc play": (
        DARC,
        {"challenger": [asking(answer="Mars")], "solver": boxed(*["Jupiter"] * 3, "Mars")},
        [1, 0.05],
    ),
    "scope challenge": (
        SCOPE,
        {
            "challenger": [SET[0], SET[0], SET[1], SET[1].replace("largest planet", "tides")],
            "judge": [YES, YES, YES, NO, listed("criteria", *"abcd"), YES, YES, NO, YES],
            "solver": [prose("Jupiter.")],
        },
        [1, 0.5],
    ),
    "scope play": (
        SCOPE,
        {
            "challenger": SET,
            "judge": [YES, YES, RUBRIC, YES, NO, NO, YES, YES, YES, NO, "Perhaps.", NO],
            "solver": [prose("Big."), prose("Jupiter."), NONSENSE],
        },
        [1 + 1 / 3, 0],
    ),
    "seif challenge": (
        {**BOTH, "reward": {"hard": 0.0}},
        {
            "challenger": [SOFT, SOFT.replace("calm", "cruel")],
            "judge": [YES, NO, YES, NO, YES, YES, NO],
            "solver": [prose("A pond.")],
        },
        [0.4, 0],
    ),
    "seif play": (
        {**BOTH, "reward": {"hard": 1.0}},
        {
            "challenger": [HARD],
            "judge": [YES, "Perhaps.", YES],
            "solver": [prose("A frog sits."), "A frog sits."],
        },
        [1, 0],
    ),
}


def staged(model, name, changes, script, influence=None):
    recipe = paper(name, 1, POOL, **changes)
    policies = scripted_policies(models := make_models(model, method="lora"), recipe, script)
    return models, Scene(recipe, policies, 1, influence=influence and influence(models))


@pytest.mark.parametrize("case", SCRIPTS)
def test_the_better_episode_gets_the_higher_advantage_and_gains_probability(
    random_model, case, monkeypatch
):
    monkeypatch.setattr(scope, "SEARCH_ODDS", {1: 1})
    (name, batch), (changes, script, rewards) = case.split(), SCRIPTS[case]
    if name == "infuser":
        script = script | {"solver": boxed(shuffled_label(random_model), "E")}
    models, scene = staged(random_model, name, changes, script)
    episodes = getattr(scene.recipe, batch)(scene)
    assert not any(list(policy.sampler.texts) for policy in scene.policies.values())
    assert [episode.reward.value for episode in episodes] == approx(rewards)
    assert len(scene.notes.verdicts) == len(script.get("judge", ()))
    if has_corpus(scene.recipe):
        passages = {passage.passage_id: passage for passage in scene.recipe.library.trained}
        (shown,) = {passages[episode.reward.passage_id].text for episode in episodes}
        read = {
            role: models.prompter.decode(p.sampler.requests[-1].prompt)
            for role, p in scene.policies.items()
        }
        assert shown in read["challenger"] and f"Passage: {shown}" not in read["solver"]
    assert_first_gain_on_last(models, scene.recipe.training("solver"), episodes)


def shuffled_label(model):
    _, scene = staged(model, "infuser", BOTH, {"challenger": [asking(wrong=WRONG)]})
    ((_, question),) = scene.ask(
        "challenger", [(scene.recipe.prompt_of("challenger", ""), None)], 1, True
    )
    assert f"{question.claimed_answer}. Jupiter" in question.text
    return question.claimed_answer


def test_the_right_choice_takes_every_place(random_model):
    asked = [asking(f"Which world is the biggest of these {n}?", wrong=WRONG) for n in range(24)]
    _, scene = staged(random_model, "infuser", BOTH, {"challenger": asked})
    written = scene.ask("challenger", [(scene.recipe.prompt_of("challenger", ""), None)], 24, True)
    assert {question.claimed_answer for _, question in written} == set("ABCD")


def test_a_copy_of_a_held_out_question_is_dropped_in_play(random_model):
    _, scene = staged(random_model, "spice", {}, {})
    scene.notes.held_out = [TASK.text]
    noted = scene.note([TASK, replace(TASK, text="Which is not?")])
    assert [question.problem for question in noted] == ["held_out", None]


def test_with_one_policy_a_control_takes_out_only_its_own_role():
    episodes = [
        Rollout(0, Reply((), text=text), Reward(0), 9, role)
        for role in ("challenger", "solver")
        for text in ("7", "")
    ]

    def advantages(control):
        kept = solver_episodes(control, episodes, lambda reply: reply.text or None, 0, centred)
        return [episode.advantage for episode in kept]

    assert advantages("frozen_challenger") == [0, 0, 9, 9]
    assert advantages("format_only") == [9, 9, 0.5, -0.5]


def test_infuser_prefers_the_question_whose_gradient_agrees_with_the_targets(random_model):
    right, wrong = boxed(label := shuffled_label(random_model), "E")
    script = {"challenger": [asking(wrong=WRONG), asking()], "solver": [right, wrong] * 2}
    changes = {**BOTH, "reward": {"attempts": 2}}
    for target, sign in ((label, 1), ("E", -1)):
        models, scene = staged(
            random_model,
            "infuser",
            changes,
            script,
            lambda c: Influence(c.trainee, Moments({}, 0), 1),
        )
        scene.notes.pool = [replace(POOL[0], label=target)]
        first, last = episodes = scene.recipe.challenge(scene)
        assert (last.reward.value, last.reward.problem) == (0, "too_few_choices")
        assert sign * first.reward.value > 0.01
        assert sign * first.advantage == approx(0.3536, abs=1e-3)
    assert_first_gain_on_last(models, scene.recipe.training("challenger"), episodes[::-1])


@pytest.mark.parametrize("partial", [False, True])
def test_dr_zero_can_drop_an_unread_answer_and_pay_for_part_of_one(random_model, partial):
    asked = [asking(), asking(answer="yes"), asking(answer="Blue Danube")]
    script = {"challenger": asked, "solver": boxed("Danube", "Rhine")}
    changes = {**BOTH, "filter": {"proposals": 1, "grounded": True}, "reward": {"partial": partial}}
    _, scene = staged(random_model, "dr_zero", changes, script)
    scene.recipe.library.trained = [Passage(0, "p", "rivers", "The Blue Danube is a waltz.")]
    episodes = scene.recipe.play(scene)
    reasons = [decision.reason for decision in scene.notes.decisions]
    assert reasons == ["ungrounded", "ungrounded", "kept"]
    assert [episode.reward.value for episode in episodes] == approx([2 / 3 * partial, 0])


def test_searches_in_training_never_find_a_held_out_document():
    recipe = paper("dr_zero")
    hidden = next(passage for passage in recipe.library.passages if passage.held_out)
    call = f"```search\n{hidden.text}\n```\n"
    assert hidden.text not in recipe.solver_prompt("?").toolbox.results([call])[0]
    assert hidden.text in recipe.toolbox(held_out=True).results([call])[0]


def test_a_challenger_that_writes_nothing_usable_is_one_clear_error(random_model):
    _, scene = staged(random_model, "infuser", BOTH, {"challenger": [NONSENSE] * 8})
    with pytest.raises(InputError, match=r"no usable task in 8 tries \(8 no_question_tags\)"):
        scene.recipe.play(scene)


@pytest.mark.parametrize("name", ["scope", "darc", "seif"])
@pytest.mark.parametrize("preset", ["smoke", "gpu"])
def test_the_judge_is_the_base_model_unless_a_paper_preset_says_otherwise(name, preset):
    assert configure(preset_values(name, preset)).frozen_judge.frozen_at == "start"


def test_seifs_challenger_earns_nothing_by_verdicts_that_cannot_be_read(random_model):
    changes, script, _ = SCRIPTS["seif challenge"]
    verdicts = [YES, YES, *["Perhaps."] * 5, *[YES, NO, YES, YES, NO]]
    script = script | {"judge": verdicts, "solver": script["solver"] * 2}
    _, scene = staged(random_model, "seif", changes, script)
    unread, read = scene.recipe.challenge(scene)
    assert (unread.reward.value, unread.reward.problem) == (0, "unreadable_verdict")
    assert (read.reward.value, read.advantage, unread.advantage) == (approx(0.4), 0, 0)
