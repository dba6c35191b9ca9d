"""Every recipe's presets hold what its paper says, and all their keys are documented."""

import pytest
from paths import DOCS
from recipes.families import WITHOUT_WEIGHTS

from coevo_core.config import params_file
from coevo_core.config.parts import OptionalGiven
from coevo_core.config.schema import Settings
from coevo_core.config.validation import leaves
from coevo_core.recipe.presets import for_smoke
from coevo_core.recipes.catalog import RECIPES, configure, preset_values
from flows.pipeline import Pipeline
from flows.workspace import Params


def section(name, **values):
    return {f"{name}.{key}": value for key, value in values.items()}


R_ZERO_UPDATE = {"prompts": 512, "prompts_per_update": 128, "epochs": 1, "top_p": 0.99}
R_ZERO_UPDATE |= {"learning_rate": 1e-6, "weight_decay": 0.01, "kl": 0.01}
R_ZERO_UPDATE |= {"clip_low": 0.2, "clip_high": 0.3, "dual_clip": 3}
PUBLISHED = {
    "r_zero": section("anchors", most_shown=5, mixed=2300, weight=2)
    | section("coverage", topics=128, bonus=5, decay=0.99)
    | section("train_challenger", batches=5, samples=4, **R_ZERO_UPDATE)
    | section("train_solver", batches=15, samples=5, **R_ZERO_UPDATE)
    | section("generate", questions=8000, top_p=0.95)
    | section("vote", samples=10, top_k=40)
    | {"rounds": 3, "tuning.method": "full", "reward.form": "paper", "memory.replay": 0.3},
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
    "self_evolution": section("train_solver", examples=16, learning_rate=1e-6)
    | {"rounds": 8, "generate.temperature": 0.5, "filter.replayed": 2000},
    "seal": section("reward", candidates=5, passages=50, trials=3, epochs=10, learning_rate=1e-3)
    | section("train_challenger", steps=10, examples=10, learning_rate=3e-4, top_p=0.95)
    | {"rounds": 2, "tuning.rank": 32, "notes.kind": "implications"},
    "se_bench": section("train_solver", examples=32, learning_rate=1e-5)
    | section("vote", samples=5, temperature=0.6),
    "ace_sql": section("train_solver_grpo", prompts=16, samples=8, learning_rate=1e-6, kl=0.001),
    "cocos": section("train_solver", batches=1500, prompts=128, learning_rate=1e-5, temperature=0.9)
    | section("reward", revisions=2, discount=0.5, drafts=False)
    | {"train_solver.kl": 0.01, "train_solver.clip_high": 0.2, "revise.feedback": False},
    "score": section("train_solver", batches=3000, learning_rate=5e-6, kl=0.01, temperature=1)
    | section("reward", bonus=10, anchor=0.1),
    "self_rewarding": section("train_solver", examples=32, learning_rate=1e-5)
    | section("train_solver_grpo", learning_rate=1e-6, kl=0.001)
    | {"vote.samples": 50, "practice.checks": 8, "practice.revisions": 8},
    "cleaner": section("train_solver", prompts=128, samples=16, learning_rate=2e-6, kl=0)
    | section("train_solver", clip_low=0.2, clip_high=0.28),
    "b_star": section("train_solver", steps=500, examples=128, learning_rate=4.12e-6)
    | {"rounds": 9, "vote.samples": 64},
    "asrr": section("train_solver", prompts=128, learning_rate=5e-7, kl=0, shorten_window=2048)
    | section("train_solver", shorten_from=1, shorten_weight=0.5)
    | {"solver.max_tokens": 24_000},
    "dr_saf": section("train_solver", prompts=12, samples=12, shorten="dr_saf"),
    "self_braking": section("train_solver", examples=64, learning_rate=5e-5)
    | {"practice.threshold": 0.2},
    "cory": section("train_solver", batches=100, learning_rate=1.41e-5, clip_high=0.2)
    | {"team.swap": 5},
    "multiagent_finetuning": section("team", members=3, critics=True)
    | section("debate", questions=500, temperature=1)
    | {"train_solver.learning_rate": 1e-5, "train_critic.learning_rate": 1e-5},
    "adastar": section("train_solver", steps=40, learning_rate=1e-5) | {"practice.growth": 1.2},
}


@pytest.mark.parametrize("recipe", PUBLISHED)
def test_the_paper_preset_holds_the_published_settings(recipe):
    settings = configure(preset_values(recipe, "paper")).settings
    values = {key: value for key, _, value in leaves(settings)}
    assert {key: values[key] for key in PUBLISHED[recipe]} == PUBLISHED[recipe]


@pytest.mark.parametrize("recipe", RECIPES)
def test_presets_read_back_and_every_key_is_documented(recipe):
    for preset in ("smoke", "learn" if recipe in WITHOUT_WEIGHTS else "paper"):
        settings = configure(preset_values(recipe, preset)).settings
        params = Params.from_text(params_file.render(settings))
        assert params.recipe.settings == settings
        assert "evaluate_1" in Pipeline(params).text()
    pages = "".join(page.read_text() for page in DOCS.glob("*.md") if page.stem != "reference")
    for key, _, _ in leaves(settings):
        section, _, name = key.rpartition(".")
        general = ("train_ROLE." if section.startswith("train_") else "ROLE.") + name
        assert (
            key.startswith(("given.columns", "labelled.columns"))
            or f"`{key}`" in pages
            or f"`{general}`" in pages
        )


@pytest.mark.parametrize("name", ["scope", "darc", "seif"])
@pytest.mark.parametrize("preset", ["smoke", "gpu"])
def test_the_judge_is_the_base_model_unless_a_paper_preset_says_otherwise(name, preset):
    assert configure(preset_values(name, preset)).settings.judge.frozen_at == "start"


def test_a_derived_smoke_preset_caps_every_section_of_rows():
    class Own(Settings):
        given: OptionalGiven = OptionalGiven()

    changes = for_smoke(Own())
    assert changes["given"] == changes["labelled"] == {"limit": 24}


def test_an_encoder_keeps_its_learning_rate_on_one_gpu():
    paper, gpu = (configure(preset_values("cohyde", one)).settings for one in ("paper", "gpu"))
    assert gpu.train_encoder == paper.train_encoder
