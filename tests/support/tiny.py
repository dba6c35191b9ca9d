"""Tiny real models, made here so that the quick tests download nothing."""

import random

import torch
from tokenizers import Tokenizer, decoders, models, pre_tokenizers, trainers
from transformers import AutoConfig, AutoModelForCausalLM, PreTrainedTokenizerFast

from coevo_core.config.schema import Prompts
from coevo_core.data.word_problems import word_problems
from coevo_core.judging.prompts import judge_prompt
from coevo_core.judging.ratings import Case
from coevo_core.prompting import Prompter
from coevo_core.recipes.questions.opensir import explained_variant_prompt
from coevo_core.recipes.questions.sage import plan_prompt
from coevo_core.task.maths import challenger_prompt, solver_prompt
from coevo_core.task.variants import variant_prompt

END_OF_TEXT, START_OF_TURN, END_OF_TURN = "<|text_end|>", "<|turn|>", "<|turn_end|>"
CHAT_TEMPLATE = (
    "{% for m in messages %}<|turn|>{{ m.role }}\n{{ m.content }}<|turn_end|>\n{% endfor %}"
    "{% if add_generation_prompt %}<|turn|>assistant\n{% endif %}"
)
ASKS = ("What is {} plus {}?", "Add {} and {} together.", "Find the sum of {} and {}.", "Sum {} {}")


def make_tokenizer(chat, texts=()):
    """Its end-of-text token is not its end of turn, as with Qwen's base models."""
    prompts = [challenger_prompt("examples"), solver_prompt("examples", " ".join(ASKS))]
    usual = [f"{role}\n{text}" for prompt in prompts for role, text in prompt.turns()] * 3
    return train_tokenizer(
        texts or usual,
        600,
        eos_token=END_OF_TEXT,
        pad_token=END_OF_TEXT if chat else None,
        chat_template=CHAT_TEMPLATE if chat else None,
    )


def train_tokenizer(texts, size, **options):
    tokenizer = Tokenizer(models.BPE())
    tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    tokenizer.decoder = decoders.ByteLevel()
    trainer = trainers.BpeTrainer(
        vocab_size=size,
        special_tokens=[END_OF_TEXT, START_OF_TURN, END_OF_TURN],
        initial_alphabet=pre_tokenizers.ByteLevel.alphabet(),
        show_progress=False,
    )
    tokenizer.train_from_iterator(texts, trainer)
    return PreTrainedTokenizerFast(tokenizer_object=tokenizer, **options)


def save_random_model(folder, model_type="llama", chat=True, words=(), texts=(), **options):
    """Each of `words` is one token, and the other tokens suit any `texts`."""
    tokenizer = make_tokenizer(chat, texts)
    tokenizer.add_tokens(list(words))
    sizes = {
        "hidden_size": 64,
        "intermediate_size": 128,
        "num_hidden_layers": 2,
        "num_attention_heads": 4,
        "num_key_value_heads": 2,
        "head_dim": 32,
        "max_position_embeddings": 1024,
        "initializer_range": 0.1,
    }
    ids = {"bos_token_id": None, "pad_token_id": None, "eos_token_id": tokenizer.eos_token_id}
    config = AutoConfig.for_model(model_type, vocab_size=len(tokenizer), **sizes | ids | options)
    torch.manual_seed(0)
    model = AutoModelForCausalLM.from_config(config)
    model.save_pretrained(folder)
    tokenizer.save_pretrained(folder)
    return model


def save_playing_model(folder, chat=True):
    """Taught the layout of both roles and no arithmetic, so its votes really split."""
    model = save_random_model(folder, chat=chat, initializer_range=0.02)
    prompter = Prompter(str(folder), None, Prompts())
    end = END_OF_TURN if chat else "\n\nUser:"
    rng = random.Random(0)
    held_out = [item.question for item in word_problems("validation")]

    def lesson(number):
        question = rng.choice(ASKS).format(rng.randint(1, 9), rng.randint(1, 9))
        answer = rng.choice("1112223")
        if number % 2:
            prompt = solver_prompt("examples", rng.choice([question, rng.choice(held_out)]))
            pieces = [f"The answer is \\boxed{{{answer}}}.{end}"]
        else:
            prompt = challenger_prompt("examples")
            first, second = (blank.lead for blank in prompt.form)
            pieces = [first, f"{question}\n", second, f"{answer}}}{end}"]
        return prompter.encode(prompt), [t for piece in pieces for t in prompter.encode_text(piece)]

    optimiser = torch.optim.AdamW(model.parameters(), lr=3e-3)
    for number in range(400):
        prompt, reply = lesson(number)
        logits = model(torch.tensor([prompt + reply[:-1]]), logits_to_keep=len(reply)).logits
        torch.nn.functional.cross_entropy(logits[0], torch.tensor(reply)).backward()
        if number % 4 == 3:
            optimiser.step()
            optimiser.zero_grad()
    model.save_pretrained(folder)


def save_versatile_model(folder, playing_model):
    """Also taught the layouts of the other recipes' roles. Its judge is random, and slips."""
    model = AutoModelForCausalLM.from_pretrained(playing_model)
    prompter, rng = Prompter(str(playing_model), None, Prompts()), random.Random(0)

    def asked():
        return rng.choice(ASKS).format(rng.randint(1, 9), rng.randint(1, 9))

    def lessons():
        question, answer = f"{asked()}\n", rng.choice("1112223")
        solution, plan = f"The answer is \\boxed{{{answer}}}.", rng.choice(["", "\nPlan: Add."])
        old = rng.choice([None, asked(), f"{asked()}\nA wrong solution: {solution}"])
        verdict = rng.choice([*(f"{score}</score>" for score in "22899"), "no\n"])
        shown = [asked() for _ in range(rng.randint(0, 2))]
        yield solver_prompt("examples", asked() + plan), [solution + END_OF_TURN]
        yield challenger_prompt("examples", None, shown), [question, f"{answer}}}"]
        yield variant_prompt("examples", "", old, rng.random() < 0.5), [question, f"{answer}}}"]
        yield explained_variant_prompt("examples", asked()), ["Add.\n", question, "sums</concepts>"]
        yield plan_prompt("examples", asked()), [rng.choice(["Add.</plan>", "Add.\n"])]
        work = {"question": "", "plan": "Add.", "answer": solution}
        subject, truth = rng.choice(list(work)), rng.choice([None, "1"])
        yield judge_prompt("examples", Case(subject, "", asked(), work[subject], truth)), [verdict]

    teach(model, prompter, lessons, 220, folder)


def save_taught_model(folder, lessons, steps, words=(), spread=0.02):
    """Each instruction and worked example is one token, so it is quick to teach and to run."""
    shown = [lesson for _ in range(30) for lesson in lessons()]
    fixed = {text for prompt, _ in shown for _, text in prompt.turns()[:-1] if len(text) > 30}
    texts = [
        text
        for prompt, fills in shown
        for text in ("system\nuser\nassistant\n", prompt.user, *_pieces(prompt, fills))
    ]
    sizes = {"initializer_range": spread, "max_position_embeddings": 2048}
    model = save_random_model(folder, words=[*words, *sorted(fixed)], texts=texts, **sizes)
    teach(model, Prompter(str(folder), None, Prompts()), lessons, steps, folder)


def teach(model, prompter, lessons, steps, folder):
    """A lesson is a prompt and what goes in each of its blanks."""
    optimiser = torch.optim.AdamW(model.parameters(), lr=3e-3)
    for step in range(steps):
        optimiser.param_groups[0]["lr"] = 3e-3 * min(1, (steps - step) / 80)
        for prompt, fills in lessons():
            reply = [t for piece in _pieces(prompt, fills) for t in prompter.encode_text(piece)]
            ids = torch.tensor([prompter.encode(prompt) + reply[:-1]])
            logits = model(ids, logits_to_keep=len(reply)).logits
            torch.nn.functional.cross_entropy(logits[0], torch.tensor(reply)).backward()
        optimiser.step()
        optimiser.zero_grad()
    model.save_pretrained(folder)
    prompter.tokenizer.save_pretrained(folder)


def _pieces(prompt, fills):
    blanks = zip(prompt.form * len(fills), fills, strict=False)
    return [p for blank, fill in blanks if blank.ends is not None for p in (blank.lead, fill)]
