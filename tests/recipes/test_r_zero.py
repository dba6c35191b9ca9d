import pytest
from helpers import ScriptedSampler, attempts, make_models, make_policy, r_zero
from hypothesis import given
from hypothesis import strategies as st

from coevo_core.batching import shuffled_batches
from coevo_core.recipes.catalog import preset_values
from coevo_core.records import Decision, Question, Vote
from coevo_core.sampling.reply import Reply
from coevo_core.training.rollouts import advantages
from coevo_core.voting.vote import vote

TASK = Decision(1, "q", True, "kept", "What is 1 / 2?", "1/2")


def question(id_="q", text="What is 2 + 2?", problem=None):
    return Question(1, id_, text, "125", problem, "", "w")


def agreeing(p, id_="q", tied=False):
    return Vote(1, id_, "4", p, 10, 0, tied, 0)


@pytest.mark.parametrize(
    ("p", "share", "paper", "code"),
    [
        (0.5, 0.5, 0.5, 0),
        (0.7, 0.5, 0.1, -0.2),
        (0.6, 0.25, 0.55, 0.15),
        (1.0, 0.25, 0, -0.25),
        (None, 0.25, 0, -1.25),
    ],
)
def test_the_method_pages_challenger_rewards(p, share, paper, code):
    # The challenger's own answer differs from the label, which must not matter.
    asked, result = (question(), agreeing(p)) if p else (question(problem="no_question_tags"), None)
    for form, expected in (("paper", paper), ("code", code)):
        reward = r_zero(reward={"form": form}).challenger_reward(asked, result, share)
        assert reward.value == pytest.approx(expected)


@pytest.mark.parametrize("form", ["paper", "code"])
def test_non_answers_never_pass_for_uncertainty(form):
    def earned(*answers):
        recipe = r_zero(reward={"form": form})
        return recipe.challenger_reward(question(), vote(attempts(*answers)), 0.1).value

    assert earned(*[None] * 5, *["12"] * 5) < earned(*["13"] * 5, *["12"] * 5)
    assert earned(*[None] * 10) == {"paper": 0, "code": -1.1}[form]


@pytest.mark.parametrize(("answer", "paper", "code"), [("0.5", 1, 1), ("3", 0, 0.1), (None, 0, 0)])
def test_solver_rewards_need_only_the_box_that_the_prompt_asks_for(answer, paper, code):
    assert r_zero().solver_reward(answer, TASK).value == paper
    assert r_zero(reward={"form": "code"}).solver_reward(answer, TASK).value == pytest.approx(code)


def test_the_method_pages_advantages():
    assert advantages([1, 1, 0, 0, 0]) == pytest.approx([1.0954] * 2 + [-0.7303] * 3, abs=1e-3)


@given(st.floats(-2, 2), st.integers(2, 9))
def test_equal_rewards_give_exactly_no_advantage(reward, size):
    assert advantages([reward] * size) == [0] * size


@pytest.mark.parametrize(("samples", "band"), [(10, {}), (9, {"low": 0.3, "high": 0.8})])
def test_both_published_bands_keep_three_to_seven_votes(samples, band):
    questions = [question(str(votes)) for votes in range(1, samples + 1)]
    votes = {
        q.question_id: agreeing(int(q.question_id) / samples, q.question_id) for q in questions
    }
    decisions = r_zero(filter=band, vote={"samples": samples}).select(questions, votes)
    assert [d.question_id for d in decisions if d.kept] == list("34567")
    assert (decisions[0].reason, decisions[-1].reason) == ("below_band", "above_band")


def test_every_question_gets_a_decision_with_its_reason():
    questions = [question(id_) for id_ in "abcd"] + [question("e", problem="asks_for_proof")]
    votes = {
        "a": agreeing(0.5, tied=True),
        "b": agreeing(0.25),
        "c": agreeing(0.75),
        "d": vote(attempts(None, None, "1", "1")),
    }
    rest = ["too_many_abstentions", "asks_for_proof"]
    assert [d.reason for d in r_zero().select(questions, votes)] == ["kept"] * 3 + rest
    strict = r_zero(filter={"drop_ties": True, "drop_duplicates": True})
    assert [d.reason for d in strict.select(questions, votes)] == [
        "tied",
        "kept",
        "duplicate",
        *rest,
    ]


def test_a_question_that_splits_the_vote_gets_the_highest_advantage(random_model):
    models = make_models(random_model)
    models.prompter.context = None
    batch = {"prompts": 1, "samples": 4, "prompts_per_update": 1}
    recipe = r_zero(train_challenger=batch, vote={"samples": 4})
    written = [
        "<question>How many primes lie below 30?</question>\\boxed{10}",
        "<question>What is one plus one?</question>\\boxed{2}",
        "<question>Name a number with no box.</question>",
        "<question>" + "very " * 3000 + "long?</question>\\boxed{1}",
    ]
    solved = [f"\\boxed{{{answer}}}" for answer in (9, 9, 10, 10, 2, 2, 2, 2)]
    episodes = recipe.challenger_episodes(
        make_policy(models, ScriptedSampler(models.prompter, written), max_tokens=20_000),
        make_policy(models, ScriptedSampler(models.prompter, solved)),
        seed=0,
    )
    assert [e.reward.value for e in episodes] == [0.75, 0, 0, 0]
    assert [e.reward.problem for e in episodes] == [None, None, "no_boxed_answer", "too_long"]
    assert episodes[0].advantage == pytest.approx(1.5, abs=1e-3)
    assert episodes[0].reward.parts["repetition"] == 0.25


def test_the_paper_preset_holds_the_published_settings():
    settings = r_zero(**preset_values("r_zero", "paper")).settings
    assert (settings.tuning.method, settings.rounds, settings.reward.form) == ("full", 3, "paper")
    assert (settings.generate.questions, settings.generate.top_p) == (8000, 0.95)
    assert (settings.vote.samples, settings.vote.top_k) == (10, 40)
    for train, batches, samples in (
        (settings.train_challenger, 5, 4),
        (settings.train_solver, 15, 5),
    ):
        assert (train.batches, train.prompts, train.samples) == (batches, 512, samples)
        assert (train.learning_rate, train.weight_decay, train.kl) == (1e-6, 0.01, 0.01)
        assert (train.clip_low, train.clip_high, train.dual_clip) == (0.2, 0.3, 3)
        assert (train.top_p, train.steps_per_batch) == (0.99, 4)


@given(st.integers(4, 30), st.integers(1, 9), st.integers())
def test_batches_are_full_and_use_the_questions_evenly(kept, batches, seed):
    dealt = shuffled_batches(range(kept), batches, 4, seed)
    assert [len(batch) for batch in dealt] == [4] * batches
    uses = [sum(batch.count(task) for batch in dealt) for task in range(kept)]
    assert max(uses) - min(uses) <= 1


@pytest.mark.parametrize("style", ["paper", "examples"])
def test_a_topic_and_examples_steer_the_challenger_and_a_copy_of_one_is_dropped(
    random_model, style
):
    example = "How many moles are in\n36 g of water?"
    steering = {"topic": "chemistry", "examples": [example]}
    recipe, models = (
        r_zero(challenger=steering, prompts={"style": style}),
        make_models(random_model),
    )
    shown = " ".join(models.prompter.render(recipe.challenger_prompt()).split())
    assert "about chemistry" in shown and "How many moles are in 36 g of water?" in shown
    assert "math" not in shown
    copy = Reply((), text=f"<question>{example}</question>\\boxed{{2}}")
    (read,) = recipe.read_questions(make_policy(models, None), [copy])
    assert read.problem == "copied_from_prompt"
