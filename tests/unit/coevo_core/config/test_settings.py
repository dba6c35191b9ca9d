import re
from contextlib import chdir

import pytest
from hypothesis import example, given
from hypothesis import strategies as st
from paths import ROOT

from coevo_core.config import params_file
from coevo_core.config.validation import leaves, merge
from coevo_core.errors import InputError
from coevo_core.recipe.presets import SIZES
from coevo_core.recipes.catalog import configure, preset_values
from coevo_core.recipes.questions.r_zero import RZeroSettings
from flows.pipeline import Pipeline
from flows.workspace import PARAMS, Params


def settings_of(text):
    return Params.from_text(text).recipe.settings


def rendered(preset):
    return params_file.render(configure(preset_values("r_zero", preset)).settings)


@pytest.mark.parametrize("preset", SIZES)
def test_a_preset_is_written_short_and_commented_and_reads_back(preset):
    text = rendered(preset)
    assert settings_of(text) == configure(preset_values("r_zero", preset)).settings
    assert len(text.splitlines()) < 75
    assert all("  # " in line or line.startswith("  - ") for line in text.splitlines())


def test_the_checkout_holds_the_demo():
    own = {
        "sql": {"path": "examples/garden.sqlite"},
        "sandbox": {"isolation": "sqlite"},
        "eval": {"datasets": ["examples/garden_test.jsonl"]},
    }
    text = params_file.render(configure(merge(preset_values("text_to_sql", "demo"), own)).settings)
    assert (ROOT / "params.yaml").read_text() == text
    with chdir(ROOT):
        assert (ROOT / "dvc.yaml").read_text() == Pipeline(Params.from_text(text)).text()


def test_the_settings_page_names_every_key():
    page = (ROOT / "docs/settings.md").read_text().split("## Keys")[1].split("## ")[0]
    keys = {re.sub(r"^train_\w+", "train_ROLE", key) for key, _, _ in leaves(RZeroSettings())}
    keys = {re.sub(r"^(challenger|solver)\.(?=max|stop|instr)", "ROLE.", key) for key in keys}
    keys = {key for key in keys if not key.startswith("labelled.")}  # labels.md has those
    assert set(re.findall(r"^\| `([\w.]+)` \|", page, re.MULTILINE)) == keys


def test_yaml_is_read_as_dvc_reads_it():
    settings = settings_of("model: {name: no}\ntrain_solver: {learning_rate: 2e-6}\nfilter:\n")
    assert (settings.model.name, settings.train_solver.learning_rate) == ("no", 2e-6)


def test_a_partly_written_section_keeps_its_own_defaults():
    assert settings_of("train_challenger: {kl: 0}").train_challenger.batches == 5


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("round: 2", "unknown key 'round'. Did you mean 'rounds'?"),
        ("filter: {hihg: 1}", "Did you mean 'filter.high'?"),
        ("Seed: 1", "Did you mean 'seed'?"),
        ("top_k: 1", "Did you mean 'vote.top_k'?"),
        ("rounds: two", "rounds should be a valid integer (found 'two')"),
        ("rounds: '2'", "rounds should be a valid integer"),
        ("seed: true", "seed should be a valid integer"),
        ("rounds: -1", "rounds should be greater than or equal to 0"),
        ("train_solver: {kl: .nan}", "train_solver.kl should be a finite number"),
        ("train_solver: {samples: 1}", "train_solver.samples should be greater than or equal to 2"),
        ("train_solver: {prompts: 12, prompts_per_update: 8}", "(8) must divide prompts (12)"),
        ("train_solver: {dual_clip: 1.1}", "must exceed 1 + clip_high"),
        ("filter: {low: 0.9}", "filter.low (0.9) is above filter.high (0.75)"),
        ("filter: {low: 0.41, high: 0.49}", "no vote of vote.samples (10)"),
        ("model: gpt2", "model should be a section of keys"),
        ("recipe: rzero", "unknown recipe 'rzero'. Did you mean 'r_zero'?"),
        ("recipe: nowhere:Mine", "recipe 'nowhere:Mine' does not import"),
        ("recipe: json:loads", "not a subclass of Recipe"),
        ("eval: {datasets: [word_problem]}", "Did you mean 'word_problems'?"),
        ("eval: {validation: [word_problems]}", "may appear only once"),
        ("eval: {datasets: [r_zero], validation: [gsm8k]}", "'gsm8k' may appear only once"),
        ("eval: {samples: 5, metric: pass@8}", "pass@8 needs 8 samples, and samples is 5"),
        ("eval: {metric: best}", "'best' is not accuracy"),
        ("eval: {datasets: [r_zero], metric: pass@1}", "answers most sets greedily"),
        ("eval: {validation: []}\nearly_stop: {patience: 1}", "eval.validation is empty"),
        ("early_stop: {alarms: [fire]}", "'repetition'"),
        ("control: random", "'random_reward'"),
        ("prompts: {format: template}", "set both"),
        ("prompts: {format: template, template: '{% for'}", "line 1 of the template"),
        (
            "{format: 2, recipe: newer, novelty: 1}",
            "reads format 1, not 2; upgrade coevo",
        ),
        ("seed: 1\nseed: 2", 'line 2: found duplicate key "seed"'),
        ("seed: 1\n\trounds: 2", "line 2"),
        ("", "key: value"),
        ("seed: " + "[" * 5000, "limit of 8 levels"),
        ("a: &a [1]\nb: [" + "*a," * 20 + "]", "16 aliases"),
        ("seed: &a [*a]", "not valid YAML"),
        ("seed: !!python/object:os.system x", "line 1"),
    ],
)
def test_bad_settings_get_a_message_that_names_the_cause(text, message):
    with pytest.raises(InputError, match=re.escape(message)):
        Params.from_text(text)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
def test_a_file_reads_the_same_however_an_editor_saved_it(encoding):
    PARAMS.write_bytes("# café\r\nsolver:\r\n  stop: [é]\r\n".encode(encoding))
    assert Params.read().recipe.settings.solver.stop == ["é"]


def test_a_huge_file_is_refused():
    PARAMS.write_text("#" * 200_000)
    with pytest.raises(InputError, match="100,000 bytes"):
        Params.read()


def test_set_changes_one_value_and_keeps_the_comments():
    PARAMS.write_text(rendered("demo") + "# mine\n")
    before, after = PARAMS.read_text().splitlines(), Params.read(["seed=7"]).text.splitlines()
    assert [new.split() for old, new in zip(before, after, strict=True) if old != new] == [
        ["seed:", "7", "#", "every", "random", "choice", "derives", "from", "it"]
    ]


def test_set_leaves_a_section_that_shares_an_anchor_alone():
    PARAMS.write_text("challenger: &both {max_tokens: 9}\nsolver: *both\n")
    settings = Params.read(["solver.max_tokens=5"]).recipe.settings
    assert (settings.challenger.max_tokens, settings.solver.max_tokens) == (9, 5)


def test_set_reads_a_value_by_its_keys_type():
    PARAMS.write_text("seed: 0\n")
    assignments = [
        "model.revision=123456",
        "eval.limit=null",
        "solver.stop=###",
        'challenger.stop=["\\n\\n", Q]',
        "train_solver.learning_rate=3e-5",
        "prompts.format=template",
        "prompts.template={{ messages }}",
    ]
    settings = Params.read(assignments).recipe.settings
    assert (settings.model.revision, settings.eval.limit) == ("123456", None)
    assert (settings.solver.stop, settings.challenger.stop) == (["###"], ["\n\n", "Q"])
    assert settings.train_solver.learning_rate == 3e-5
    assert settings.prompts.template == "{{ messages }}"


@given(st.text(st.characters(codec="utf-8"), min_size=1))
@example("\x85")
@example("a\u2028 b\u2029")
def test_any_text_survives_writing_and_editing(text):
    values = {"solver": {"stop": [text]}, "model": {"name": text}}
    settings = configure(values).settings
    assert settings_of(params_file.render(settings)) == settings
    assert settings_of(params_file.edit("seed: 0\n", values)) == settings


@given(st.lists(st.sampled_from([*"-:[]{}&*!|>'\"#%?,\n 1", "seed", "filter", "recipe", "<<"])))
def test_any_file_is_settings_or_one_clear_error(pieces):
    try:
        assert isinstance(settings_of("".join(pieces)), RZeroSettings)
    except InputError as error:
        assert str(error)
