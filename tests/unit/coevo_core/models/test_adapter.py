"""A run starts from an adapter, and chooses which layers get a new one."""

import json
import shutil
import sys
from dataclasses import replace
from pathlib import Path

import fake_vllm
import pytest
from adapters import logprobs, models_of, save_adapter, scorer
from fixed_batch import train_briefly
from pytest import approx
from safetensors.torch import load_file
from tiny import CHAT_TEMPLATE, make_tokenizer, save_random_model
from transformers import AutoModelForCausalLM

from coevo_core.config.schema import Model, Prompts, Tuning
from coevo_core.errors import InputError
from coevo_core.models.adapter import CONFIG, TENSORS
from coevo_core.models.checks import check_model
from coevo_core.models.loading import load_merged, load_trainee, save_trainee
from coevo_core.models.merging import merge
from coevo_core.models.source import pin, unpinned
from coevo_core.models.weights import Weights, base_weights, lora_weights
from coevo_core.prompting import Prompt, Prompter
from coevo_core.sampling.protocol import Scoring

SAME = Tuning(method="lora", rank=4, alpha=8)


@pytest.fixture(scope="module")
def saved(random_model, tmp_path_factory):
    options = {"lora_dropout": 0.5, "use_rslora": True, "target_modules": r".*\.[qv]_proj"}
    return save_adapter(random_model, tmp_path_factory.mktemp("adapter"), **options)


@pytest.fixture
def adapter(saved):
    return shutil.copytree(saved[0], Path("adapter").resolve())


def edit(folder, file=CONFIG, **changes):
    (folder / file).write_text(json.dumps(json.loads((folder / file).read_text()) | changes))


def check(name, tuning=SAME):
    check_model(base := unpinned(Model(name=str(name)), "float32"), tuning)
    return Prompter.of(base, Prompts())


@pytest.mark.parametrize("method", ["lora", "full"])
@pytest.mark.slow
def test_every_role_starts_as_the_adapter_and_kl_refers_to_it(saved, method):
    folder, expected = saved
    score = scorer(models := models_of(folder, method))
    assert score() == approx(expected, abs=1e-4) == score("judge")
    log, _ = train_briefly(models, batches=2, kl=0.1, learning_rate=1e-5)
    assert log.steps[0].sampler_gap < 1e-4 and 0 < log.steps[-1].kl < 1e-3
    assert score() != approx(expected, abs=1e-5) and score("judge") == approx(expected, abs=1e-4)
    if method == "lora":
        save_trainee(models.trainee, Path("trained"))
        whole = AutoModelForCausalLM.from_pretrained(Path("trained").resolve())
        assert logprobs(whole) == approx(score(), abs=1e-4)


@pytest.mark.parametrize(("method", "with_lora"), [("lora", [True]), ("full", [False, True])])
def test_vllm_serves_a_frozen_role_with_the_adapter(saved, method, with_lora, monkeypatch, request):
    for name, module in fake_vllm.MODULES.items():
        monkeypatch.setitem(sys.modules, name, module)
    monkeypatch.setattr(fake_vllm.LLM, "started", ())
    request.addfinalizer(lambda: sys.modules.pop("coevo_core.sampling.vllm_sampler"))
    from coevo_core.sampling.vllm_sampler import VllmSampler

    VllmSampler(models_of(saved[0], method), Path()).score("judge", [Scoring((9,), (50,))])
    for engine in (engines := fake_vllm.LLM.started):
        engine.core.kill()
    assert ["enable_lora" in engine.arguments for engine in engines] == with_lora
    assert engines[-1].adapter.lora_path == str(saved[0])


def test_a_merge_adds_the_parents_changes_to_the_starting_adapter(saved, random_model):
    base = pin(Model(name=str(saved[0])), "float32")
    other = lora_weights(save_adapter(random_model, scale=0)[0])
    merge(base, [base_weights(base), other], [0.1, 0.25], SAME, Path("merged"))
    plain, start, merged = (
        load_merged(base, one, "cpu", "float32").model.layers[0].self_attn.q_proj.weight
        for one in (Weights("base", ""), base_weights(base), lora_weights(Path("merged")))
    )
    assert merged.allclose(start + 0.25 * (plain - start), atol=1e-5)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"use_dora": True}, "as it has use_dora. Merge it"),
        ({"modules_to_save": ["lm_head"]}, "modules_to_save"),
        ({"peft_type": "IA3"}, "peft_type: IA3"),
        ({"init_lora_weights": "pissa"}, "pissa"),
        ({"bias": "all"}, "bias: all"),
        ({"r": 8}, "does not fit .* at rank 8"),
        ({"lora_alpha": 16}, "set tuning.alpha=16$"),
        ({"base_model_name_or_path": None}, "does not name its base"),
        ({"base_model_name_or_path": "/gone/for/good"}, "base_model_name_or_path in .*'/gone/"),
    ],
)
def test_an_adapter_that_cannot_be_continued_is_refused_by_name(adapter, changes, message):
    edit(adapter, **changes)
    with pytest.raises(InputError, match=message):
        check(adapter)


def test_weights_that_would_not_load_are_refused(adapter, random_model):
    save_random_model("shallow", num_hidden_layers=1)
    edit(adapter, base_model_name_or_path="shallow")
    with pytest.raises(InputError, match=r"layers\.1\..* is not LoRA on a linear layer"):
        check(adapter)
    edit(Path("shallow"), "config.json", quantization_config={"quant_method": "bitsandbytes"})
    with pytest.raises(InputError, match="stored quantized"):
        check(adapter)
    edit(adapter, base_model_name_or_path=str(random_model))
    (adapter / TENSORS).write_text("version https://git-lfs")
    with pytest.raises(InputError, match="is damaged"):
        check(adapter)
    (adapter / TENSORS).rename(adapter / "adapter_model.bin")
    with pytest.raises(InputError, match="as a pickle"):
        check(adapter)


def test_other_tuning_settings_are_refused_unless_the_whole_model_trains(saved):
    with pytest.raises(InputError, match=r"set tuning.rank=4 and tuning.target_modules=\[\]"):
        check(saved[0], SAME.model_copy(update={"rank": 16, "target_modules": ["q_proj"]}))
    assert check(saved[0], Tuning(method="full"))


def test_its_own_chat_template_is_used_and_its_own_tokens_are_refused(adapter):
    tokenizer = make_tokenizer(chat=True)
    tokenizer.chat_template = "Mine. " + CHAT_TEMPLATE
    tokenizer.save_pretrained(adapter)
    assert check(adapter).render(Prompt("", "?")).startswith("Mine. ")
    (adapter / "chat_template.jinja").unlink()
    edit(adapter, "tokenizer_config.json", chat_template="Old. " + CHAT_TEMPLATE)
    assert check(adapter).chat_template.startswith("Old. ")
    tokenizer.add_tokens(["<new>"])
    tokenizer.save_pretrained(adapter)
    with pytest.raises(InputError, match="tokens that its base model lacks, such as '<new>'"):
        check(adapter)


def test_the_pin_follows_the_adapters_files_and_a_plain_models_is_as_it_was(adapter, random_model):
    plain, base = (pin(Model(name=str(name)), "float32") for name in (random_model, adapter))
    assert [*plain.as_json()] == ["name", "revision", "precision"]
    assert plain.fingerprint == plain.revision == base.revision != base.fingerprint
    assert replace(plain, quantization="4bit").fingerprint != plain.fingerprint
    base.require_unchanged()
    edit(adapter, lora_alpha=1)
    with pytest.raises(InputError, match=f"the files in {adapter} have changed"):
        base.require_unchanged()


def test_an_adapter_and_its_base_on_the_hub_are_pinned(saved, adapter, random_model, monkeypatch):
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", True)
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", str(Path("hub").resolve()))
    edit(adapter, base_model_name_or_path="me/base")
    for name, folder, commit in (("base", random_model, "a" * 40), ("tuned", adapter, "b" * 40)):
        shutil.copytree(folder, (repo := Path(f"hub/models--me--{name}")) / "snapshots" / commit)
        (repo / "refs").mkdir()
        (repo / "refs/main").write_text(commit)
    check("me/tuned")
    base = (models := models_of("me/tuned")).base
    assert (base.name, base.revision, base.adapter_revision) == ("me/base", "a" * 40, "b" * 40)
    assert scorer(models)() == approx(saved[1], abs=1e-4)


def test_only_the_target_modules_get_an_adapter(random_model):
    tuning = Tuning(method="lora", target_modules=["v_proj", "1.mlp.up_proj"])
    check_model(base := pin(Model(name=str(random_model)), "float32"), tuning)
    save_trainee(load_trainee(base, base_weights(base), tuning, "cpu", 0), Path("new"))
    layers = {key.split("layers.")[1].split(".lora")[0] for key in load_file(f"new/{TENSORS}")}
    assert layers == {"0.self_attn.v_proj", "1.self_attn.v_proj", "1.mlp.up_proj"}
    for name, hint in (("qproj", "Did you mean 'q_proj'"), ("lm_head", "Choose from: q_proj")):
        with pytest.raises(InputError, match=f"is called '{name}'. {hint}"):
            check_model(base, Tuning(method="lora", target_modules=["v_proj", name]))
