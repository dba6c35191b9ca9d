"""One suite for every recipe, through the stages that `coevo run` and `dvc repro` share."""

import json
from pathlib import Path

import pytest
from helpers import DEVICE, change, needs_bwrap, outputs, planned, run_here, sets
from mlflow import MlflowClient
from paths import DOCS
from reports import check_against_tables, parse
from tiny_coder import PROBLEMS
from tiny_reader import DOCUMENTS, PROMPTS

from coevo_core.config import params_file
from coevo_core.config.validation import leaves
from coevo_core.evaluation.eval_sets import EvalSet
from coevo_core.recipe.traits import has_corpus, trained_roles
from coevo_core.recipes.catalog import RECIPES, configure, preset_values
from coevo_core.sampling.transformers_sampler import TransformersSampler
from coevo_core.training import fitting
from coevo_core.training.training_log import TrainingLog
from flows.pipeline import Pipeline
from flows.workspace import Params
from flows.workspace.servers import tracking_uri

PAGES = ("settings", "recipes", "code-recipes", "documents", "corpus-recipes")
QUICK = ("sage",)  # with the other files' R-Zero, it uses most shared parts
CURES = ("anchors.enabled=true", "memory.enabled=true", "coverage.enabled=true")
CODE = ("given.source=code.jsonl", "eval.datasets=code_problems")
# These run with the model that knows their layouts.
CODING = {
    "agent0": (),
    "absolute_zero": ("filter.first=2",),
    "tool_r0": ("generate.questions=64",),  # the model spells most of its JSON wrong
    "cure": CODE,
    "code_a1": (*CODE, "reward.tests=1"),
    "sage on code": CODE,
}
DOCS_HERE = ("corpus.path=docs",)
READING = {
    "spice": DOCS_HERE,
    "dr_zero": (*DOCS_HERE, "solver.max_tokens=48", "retrieval.method=dense"),
    "infuser": (*DOCS_HERE, "given.source=targets.csv"),
    "darc": DOCS_HERE,
    "scope": DOCS_HERE,
    "seif": ("given.source=prompts.csv", "reward.hard=1.0"),
}
TINY = {
    "model.precision": "float32",
    "compute.device": DEVICE,
    "compute.gradient_checkpointing": "false",
    "eval.limit": 2,
    "given.source": "sums.csv",
    "anchors.most_shown": 2,
    "judge.max_tokens": 12,
    "coverage.topics": 3,
    "reward.variants": 6,
    "train_challenger.batches": 2,
    "train_solver.batches": 2,
    "train_solver.learning_rate": 0.001,
    "vote.temperature": 1.0,
}


def section(name, **values):
    return {f"{name}.{key}": value for key, value in values.items()}


PUBLISHED = {
    "r_zero": section("anchors", most_shown=5, mixed=2300, weight=2)
    | section("coverage", topics=128, bonus=5, decay=0.99)
    | {"memory.replay": 0.3},
    "ttcs": section("train_challenger", batches=5, prompts=32, samples=4, learning_rate=1e-6)
    | section("train_solver", batches=15, prompts=64, samples=8, kl=0.01, clip_high=0.2)
    | section("refill", low=0.25, high=0.75, oversample=3, tries=10)
    | {"rounds": 15, "vote.samples": 10, "challenger.max_tokens": 1024, "solver.max_tokens": 3072},
    "opensir": section("train_solver", batches=200, prompts=64, samples=8, learning_rate=3e-7)
    | section("train_solver", warmup_steps=25, kl=1e-4, max_grad_norm=0.5)
    | section("filter", groups=1 / 4, questions=1 / 32, first_pool=512)
    | {"rounds": 1, "reward.attempts": 8, "solver.max_tokens": 2048, "given.source": None},
    "mae": section("train_solver", prompts=128, samples=1, learning_rate=1e-6, kl=0)
    | section("reward", attempts=5, quality=0.7, reference=0.5)
    | {"given.limit": 1000, "judge.samples": 5},
    "sage": section("reward", quality=0.7, plan=0.3, same_divisor=False) | {"given.limit": 500},
    "socratic_zero": section("train_solver", steps=100, examples=128, learning_rate=5e-6)
    | section("reward", attempts=8, replay=0.25, target=0.5)
    | {"rounds": 5, "given.limit": 100, "train_solver.warmup_steps": 10},
    "agent0": section("train_challenger", batches=5, prompts=512, samples=4, kl=0.01)
    | section("train_solver", batches=40, prompts=128, samples=16, kl=0.01, clip_high=0.2)
    | section("tools", turns=4, result_tokens=512)
    | section("filter", low=0.3, high=0.8)
    | {"rounds": 3, "generate.questions": 8000, "vote.samples": 10, "sandbox.seconds": 10},
    "absolute_zero": section("train_solver", prompts=64, samples=1, kl=0, learning_rate=1e-6)
    | section("filter", first=256, newest=16_384, examples=6, inputs=10)
    | {"reward.attempts": 8, "sandbox.seconds": 10},
    "tool_r0": section("train_challenger", batches=50, samples=4)
    | section("train_solver", batches=50, samples=4)
    | section("reward", attempts=8, temperature=0.7, low=0.25, high=0.75, width=0.12)
    | section("generate", questions=10_000, temperature=0.7)
    | {"rounds": 5, "vote.samples": 10, "vote.least": 2, "filter.questions": 2000},
    "cure": section("train_solver", batches=120, prompts=100, samples=16, kl=0.01)
    | {"rounds": 1, "reward.true_tests": 8, "reward.seconds": 1},
    "code_a1": section("train_solver", prompts=256, samples=8, kl=0.001, clip_high=0.28)
    | section("reward", tests=8, replayed=8)
    | {"train_challenger.samples": 8, "sandbox.seconds": 10},
    "spice": section("train_solver", batches=128, prompts=128, samples=8, kl=0, temperature=1)
    | {"rounds": 5, "reward.questions": 8, "challenger.passage_tokens": 5992},
    "dr_zero": section("train_challenger", batches=50, prompts=256, samples=1, max_grad_norm=0.1)
    | section("train_solver", batches=50, prompts=256, samples=5, kl=0, max_grad_norm=0.1)
    | section("reward", attempts=5, hops=[4, 3, 2, 1])
    | {
        "rounds": 3,
        "retrieval.results": 3,
        "challenger.passage_tokens": 256,
        "filter.proposals": 5,
    },
    "infuser": section("train_challenger", batches=5, prompts=128, samples=8, learning_rate=4e-6)
    | section("train_solver", samples=8, learning_rate=2e-6, temperature=0.7, kl=0)
    | {"rounds": 20, "reward.attempts": 8, "given.limit": 800},
    "scope": section("train_challenger", batches=20, prompts=64, samples=8, kl=0.001)
    | section("train_solver", batches=20, prompts=256, samples=8, clip_high=0.28)
    | section("filter", proposals=4, attempts=4, low=0.2, high=0.8)
    | {"rounds": 3, "tools.result_tokens": 500, "judge.frozen_at": "start"},
    "darc": section("train_challenger", prompts=16, samples=8)
    | section("vote", samples=8, least=0.3)
    | {"rounds": 1, "reward.attempts": 10, "reward.copied": 0.8, "train_solver.kl": 0},
    "seif": section("train_solver", prompts=384, samples=5, kl=0.01, temperature=1)
    | {"rounds": 3, "reward.hard": 0.5, "judge.frozen_at": "previous"},
    "adastar": section("train_solver", steps=40, learning_rate=1e-5) | {"practice.growth": 1.2},
}


@pytest.fixture
def start(cli, request):
    rows = [f"Sum {a} {b},{1 + a % 2},The answer is 1." for a in range(1, 5) for b in range(1, 5)]
    Path("sums.csv").write_text("\n".join(["question,answer,solution", *rows]))

    Path("code.jsonl").write_text("\n".join(map(json.dumps, PROBLEMS)))

    Path("targets.csv").write_text("question,answer\nHow many more x?,1\nHow many more y?,2")
    Path("prompts.csv").write_text("\n".join(["question", *PROMPTS]))
    Path("docs").mkdir()
    for name, text in DOCUMENTS.items():
        Path("docs", name).write_text(text)

    def start(name, *more, code=0):
        kind = "coding" if name in CODING else "reading" if name in READING else "versatile"
        model = request.getfixturevalue(f"{kind}_model")
        models = dict.fromkeys(("model.name", "teacher.model", "embeddings.model"), model)
        recipe = name.split()[0]
        keys = {key for key, _, _ in leaves(RECIPES[recipe].schema())}
        tiny = [f"{key}={value}" for key, value in (TINY | models).items() if key in keys]
        chosen = sets(
            *tiny, *CURES * (recipe == "r_zero"), *(CODING | READING).get(name, ()), *more
        )
        return cli("init", "w", "--recipe", recipe, "--preset", "smoke", *chosen, code=code)

    return start


def count_training_tokens(monkeypatch):
    """At the sampler."""
    drawn, sample, sit = [], TransformersSampler.sample, EvalSet.evaluate

    def counted(sampler, role, requests, *others):
        groups = sample(sampler, role, requests, *others)
        drawn.extend(len(one.tokens) for group in groups for one in group)
        return groups

    def uncounted(*arguments):
        before, rows = len(drawn), sit(*arguments)
        del drawn[before:]
        return rows

    monkeypatch.setattr(TransformersSampler, "sample", counted)
    monkeypatch.setattr(EvalSet, "evaluate", uncounted)
    return drawn


def audit_with_passages(cli, model):
    sheet = json.loads(cli("audit", "--format", "json").stdout)
    assert all("sails at" in row["passage"] for row in sheet)
    Path("sheet.json").write_text(json.dumps([row | {"answer": "at no time"} for row in sheet]))
    cli("audit", "--labels", "sheet.json")
    audits = json.loads(cli("audit", "--model", model, "--format", "json").stdout)
    assert {row["auditor"] for row in audits if row["agreed"]} == {model}


@pytest.mark.parametrize("recipe", PUBLISHED)
def test_the_paper_preset_holds_the_published_settings(recipe):
    settings = configure(preset_values(recipe, "paper")).settings
    values = {key: value for key, _, value in leaves(settings)}
    assert {key: values[key] for key in PUBLISHED[recipe]} == PUBLISHED[recipe]


@pytest.mark.parametrize("recipe", RECIPES)
def test_presets_read_back_and_every_key_is_documented(recipe):
    for preset in ("smoke", "paper"):
        settings = configure(preset_values(recipe, preset)).settings
        params = Params.from_text(params_file.render(settings))
        assert params.recipe.settings == settings
        assert "evaluate_1" in Pipeline(params).text()
    pages = "".join((DOCS / f"{n}.md").read_text() for n in PAGES)
    for key, _, _ in leaves(settings):
        section, _, name = key.rpartition(".")
        general = ("train_ROLE." if section.startswith("train_") else "ROLE.") + name
        assert key.startswith("given.columns") or f"`{key}`" in pages or f"`{general}`" in pages


@pytest.mark.parametrize(
    "recipe",
    [
        pytest.param(
            name, marks=[pytest.mark.slow] * (name not in QUICK) + [needs_bwrap] * (name in CODING)
        )
        for name in RECIPES | CODING
    ],
)
def test_a_recipe_trains_resumes_and_is_tracked(cli, select, start, recipe, monkeypatch, caplog):
    start(recipe, "rounds=2")
    drawn = count_training_tokens(monkeypatch)
    run_here(track=True)
    pipeline, unbroken = Pipeline(Params.read()), outputs(Path())
    roles = select("select distinct role from rollouts where advantage != 0")
    assert {row["role"] for row in roles} == set(pipeline.recipe.roles)
    assert not select("select role from rollouts group by role having min(reward) = max(reward)")
    moved = select("select role from steps group by role having max(grad_norm) > 1e-3")
    assert {row["role"] for row in moved} == set(trained_roles(pipeline.recipe))
    assert not select("from steps where sampler_gap > 1e-3")
    assert not select("select question_id from questions group by all having count(*) > 1")
    assert not select("from pool a anti join (from pool where round = 2) b using (question_id)")
    answers = select("select count(label) n from pool where joined = 0")
    assert bool(answers[0]["n"]) == ("labels" in pipeline.recipe.needs)

    page = Path(cli("report").stdout.strip()).read_text()
    check_against_tables(parse(page), select, pipeline.settings.eval.grading)
    (judged,) = select("select count(*) n, count(score) readable from verdicts")
    assert ("Is the judge right?" in page) == bool(judged["n"])
    assert select("select sum(verdicts) n from health")[0]["n"] == judged["n"]
    assert judged["readable"] or not judged["n"]
    assert sum(row["tokens"] for row in select("from health")) == sum(drawn)
    assert ("seen in training" in page) == bool(pipeline.settings.eval.seen)
    assert bool(select("from scores where split = 'no_tools'")) == (recipe == "agent0")
    assert bool(select("from attempts where tool_calls > 0")) == (recipe in ("agent0", "dr_zero"))
    assert ("model-judged" in page.lower()) == (recipe == "scope")
    if has_corpus(pipeline.recipe):
        trained = "(from passages where not held_out)"
        for table in ("questions", "rollouts"):
            assert not select(f"from {table} anti join {trained} using (passage_id)")
        assert "sails at" in page.partition('id="questions"')[2]
    assert ("own tests choose" in page) == (recipe == "cure")
    if recipe in CODING.keys() - {"agent0"}:
        assert "checks short answers" in cli("audit", code=2).stderr
    if recipe in ("spice", "dr_zero"):
        audit_with_passages(cli, pipeline.settings.model.name)
    if recipe in ("agent0", "dr_zero", "tool_r0", "cure"):
        cli("export", "../model")
        card = Path("../model/README.md").read_text()
        assert ("ends at a call of a tool" in card) == (recipe in ("agent0", "dr_zero"))
        assert ("boxed" in card) == (recipe in ("agent0", "dr_zero"))
    versions = MlflowClient(tracking_uri(), tracking_uri()).search_model_versions()
    assert len(versions) == 2 * len(trained_roles(pipeline.recipe))

    monkeypatch.setattr(fitting, "STEPS_PER_CHECKPOINT", 1)
    node = next(node for node in pipeline.nodes if node.round == 2 and node.stage.trains)
    save = TrainingLog.save

    def save_and_stop(journal, checkpoint):
        save(journal, checkpoint)
        raise KeyboardInterrupt

    with monkeypatch.context() as patch:
        patch.setattr(TrainingLog, "save", save_and_stop)
        cli(*node.arguments, code=130)
    assert "resuming after step 1" in cli(*node.arguments).stderr
    assert outputs(Path()) == unbroken

    change("control=random_reward", "rounds=1")
    run_here()
    replaced = select("select distinct role, parts['method'] is not null yes from rollouts")
    assert all(row["yes"] == (row["role"] == "solver") for row in replaced)


def test_unlabelled_questions_serve_only_the_recipes_that_need_no_answers(cli, select, start):
    Path("sums.csv").write_text('question\nSum 1 2\n"Sum 3, 4"\n')
    assert "given.columns.answer" in start("adastar", code=2).stderr
    start("ttrl")
    run_here()
    assert [row["text"] for row in select("from given")] == ["Sum 1 2", "Sum 3, 4"]
    Path("../sums.csv").write_text("question\nSum 5 6\n")
    assert planned(cli)[:2] == ["start_pool_0", "train_1"]


def test_given_questions_that_are_held_out_never_train(cli, start):
    start("ttrl", "eval.datasets=sums.csv")
    for name in ("check", "load_data"):
        cli("stage", name, "--round", 0)
    assert "list it in eval.seen" in cli("stage", "start_pool", "--round", 0, code=2).stderr


def test_bad_settings_are_refused_before_anything_is_made(start):
    assert "no challenger to freeze" in start("ttrl", "control=frozen_challenger", code=2).stderr
    assert "embeddings.model: the folder" in start("opensir", "embeddings.model=.", code=2).stderr
    assert not Path("w").exists()
