"""A small model, pretrained here on generated arithmetic, and R-Zero's settings for it.

Every answer in the pretraining text is right. Most come with no working, and without it a model
this small is often wrong. Its worked replies agree with each other and its guesses do not. R-Zero
can therefore teach it to show its working, with no label.
"""

import json
import operator
import random

import torch
from tiny import END_OF_TEXT, END_OF_TURN, START_OF_TURN, train_tokenizer
from tokenizers import Regex
from tokenizers.normalizers import Replace
from transformers import AutoConfig, AutoModelForCausalLM

from coevo_core.task.maths import challenger_prompt

OPERATIONS = {"plus": operator.add, "minus": operator.sub, "times": operator.mul}
LARGEST, WORKED_SHARE = 60, 0.35
HELD_OUT = {"validation": 500, "test": 1000}
CHAT_TEMPLATE = (
    "{% for m in messages %}{% if m.role == 'system' %}[[{{ m.content }}]]{% else %}"
    "<|turn|>{{ m.content }}<|turn_end|>{% endif %}{% endfor %}"
    "{% if add_generation_prompt %}<|turn|>{% endif %}"
)
# The tokenizer drops the system prompt: it never changes, and would be most of the text.
WITHOUT_SYSTEM = Replace(Regex(r"\[\[[\s\S]*\]\]"), "")
# Width, layers, optimiser steps and examples in a step. A rehearsal learns little but the layout.
PRETRAINING = {"cuda": (128, 2, 3000, 64), "cpu": (64, 2, 400, 16)}


def problem(rng):
    """Returns a question, its working and its answer. Operations apply from left to right."""
    value = rng.randint(2, 20)
    question, working, length = f"Take {value}", [], rng.randint(4, 6)
    while len(working) < length:
        name, number = rng.choice([*OPERATIONS]), rng.randint(2, 9)
        if 0 < (result := OPERATIONS[name](value, number)) <= LARGEST:
            question, value = f"{question} {name} {number}", result
            working.append(f" {name} {number} is {result}")
    return f"{question}.", "Working:" + "".join(working) + ".", value


def lessons(rng, held_out, count):
    """Yields requests and replies. One in eight is the challenger's."""
    setting = challenger_prompt("paper").user
    while count:
        question, working, answer = problem(rng)
        if question in held_out:
            continue
        count -= 1
        box = f"\\boxed{{{answer}}}"
        if count % 8 == 0:
            yield setting, f"<question>{question}</question>{box}"
        else:
            yield question, working + box if rng.random() < WORKED_SHARE else box


def prepare(folder, device):
    rng, held_out = random.Random(0), {}
    for split, size in HELD_OUT.items():
        drawn = {q: a for q, _, a in (problem(rng) for _ in range(size)) if q not in held_out}
        rows = [json.dumps({"question": q, "answer": a}) + "\n" for q, a in drawn.items()]
        (folder / f"{split}.jsonl").write_text("".join(rows))
        held_out |= drawn
    width, layers, steps, examples = PRETRAINING[device]
    texts = [
        f"{START_OF_TURN}{request}{END_OF_TURN}{START_OF_TURN}{reply}{END_OF_TURN}"
        for request, reply in lessons(rng, held_out, steps * examples // 6)
    ]
    ends = {"eos_token": END_OF_TURN, "pad_token": END_OF_TEXT}
    # There is room for each word and each number to become one token.
    tokenizer = train_tokenizer(texts[:5000], 30_000, chat_template=CHAT_TEMPLATE, **ends)
    tokenizer.backend_tokenizer.normalizer = WITHOUT_SYSTEM
    config = AutoConfig.for_model(
        "qwen3",
        vocab_size=len(tokenizer),
        hidden_size=width,
        intermediate_size=3 * width,
        num_hidden_layers=layers,
        num_attention_heads=width // 32,
        num_key_value_heads=width // 64,
        head_dim=32,
        max_position_embeddings=256,
        eos_token_id=tokenizer.eos_token_id,
    )
    torch.manual_seed(0)
    model = AutoModelForCausalLM.from_config(config).to(device)
    ids = torch.tensor(tokenizer(texts, padding=True).input_ids, device=device)
    pretrain(model, ids, tokenizer.pad_token_id, steps, examples)
    model.save_pretrained(folder / "model")
    tokenizer.save_pretrained(folder / "model")


def pretrain(model, ids, filler, steps, examples):
    optimiser = torch.optim.AdamW(model.parameters(), betas=(0.9, 0.95), fused=True)
    schedule = torch.optim.lr_scheduler.OneCycleLR(
        optimiser, 3e-3, steps, pct_start=0.1, cycle_momentum=False
    )
    for _ in range(steps):
        batch = ids[torch.randint(len(ids), (examples,), device=ids.device)]
        with torch.autocast(ids.device.type, torch.bfloat16, enabled=ids.is_cuda):
            loss = model(batch, labels=batch.masked_fill(batch == filler, -100)).loss
        loss.backward()
        torch.nn.utils.clip_grad_norm_(model.parameters(), 1.0)
        optimiser.step()
        optimiser.zero_grad()
        schedule.step()


def r_zero_values(folder, device):
    """The solver's rate and batches were chosen on the validation questions."""
    values = {
        "rounds": 1,
        "model": {"name": str(folder / "model")},
        "tuning": {"method": "lora"},
        "prompts": {"style": "paper"},
        "challenger": {"max_tokens": 32},
        "solver": {"max_tokens": 40},
        "train_challenger": {"batches": 2, "prompts": 8, "prompts_per_update": 4},
        "generate": {"questions": 1024},
        "train_solver": {"batches": 30, "prompts": 32, "samples": 8, "prompts_per_update": 16},
        "filter": {"high": 1.0, "drop_duplicates": True},
        "eval": {
            "datasets": [str(folder / "test.jsonl")],
            "validation": [str(folder / "validation.jsonl")],
            "samples": 2,
            "metric": "pass@1",  # the greedy reply would flip all at once, and so flatter the gain
            "limit": None,
        },
        "compute": {"device": device, "sampler": "transformers"},
    }
    values["compute"] |= {"sample_batch": 2048, "train_batch": 128}
    values["train_challenger"]["learning_rate"] = 1e-4
    values["train_solver"]["learning_rate"] = 1e-3
    if device == "cpu":
        values["train_challenger"] |= {"batches": 1, "prompts": 4}
        values["train_solver"] |= {"batches": 1, "prompts": 4, "prompts_per_update": 2}
        values["generate"]["questions"], values["eval"]["limit"] = 48, 16
        values["filter"]["low"] = 0.1
    return values
