"""Measures the overlap filter's misses and false alarms: `measure_overlap.py FOLDER`.

Each set is shuffled, and up to 300 of its questions are held out. A miss is a perturbed copy of
one that the filter keeps. A false alarm is another question of the set that it drops.
"""

import html
import json
import random
import re
import sys
from pathlib import Path
from unicodedata import normalize

import pandas as pd

from coevo_core.config.corpus import Corpus
from coevo_core.corpus.near_copies import near_copies
from coevo_core.corpus.passages import read_corpus, split
from coevo_core.data.overlap import overlapping, quoting
from coevo_core.data.sources import load_items
from coevo_core.grading.questions import text_key
from coevo_core.records import Passage

HELD_OUT, OTHERS = 300, 2000
FILES = {
    "GSM8K": "math/gsm8k.jsonl",
    "MATH-500": "math/math500.jsonl",
    "SQuAD": "qa/squad_dev.json",
    "CLINC kitchen": "classify/kitchen_train.csv",
    "MAWPS": "math/mawps.jsonl",
    "AQuA": "math/aqua.jsonl",
    "CLINC travel": "classify/travel_train.csv",
    "IFEval": "instructions/ifeval.parquet",
    "HumanEval": "code/humaneval.jsonl.gz",
    "MBPP+": "code/mbpp_plus.jsonl",
    "BFCL": "tools/bfcl_multiple.jsonl",
    "Spider": "sql/spider_dev.jsonl",
    # No rule was changed after a look at these, or at the FRESH perturbations.
    "CLINC work": "classify/work_train.csv",
    "ToolE": "retrieval/toole_queries.csv",
    "LLMBar": "judging/llmbar_neighbor.json",
    "AMC": "math/amc23.jsonl",
    "Snips": "extract/weather_train.jsonl",
}
INSTRUCTION = (
    "Read the following request with care, think it through one step at a time, and then give "
    "your final answer in a box."
)


def edited(text, rng, every, edit):
    """Edits one in `every` of the words that are made of letters, so a short text stays whole."""
    parts = re.split(r"(\b[A-Za-z]{3,}\b)", text)
    places = range(1, len(parts), 2)
    for place in rng.sample(places, len(places) // every):
        parts[place] = edit(parts[place])
    return "".join(parts)


def shuffled(text, rng):
    parts = re.split(r"(?<=[.?!]) ", text)
    return " ".join(rng.sample(parts, len(parts)))


DESIGNED_ON = {
    "label": lambda text, rng: f"Question: {text}",
    "instruction": lambda text, rng: f"{INSTRUCTION}\n{text}\nShow your work.",
    "case and spacing": lambda text, rng: text.upper().replace(" ", "  "),
    "punctuation": lambda text, rng: re.sub("[$,?]", "", text).replace("'", "\u2019"),
    "choices": lambda text, rng: (
        text.partition("\n\nA. ")[0] if "\n\nA. " in text else f"{text}\nA. 1\nB. 2\nC. 3"
    ),
    "a word in 15 replaced": lambda text, rng: edited(text, rng, 15, lambda word: "thing"),
    "chat markup": lambda text, rng: f"<|user|>\n**Problem {rng.randrange(99)}.** {text}<|end|>",
    "with an answer": lambda text, rng: f"Q: {text}\nA: It is {rng.randrange(99)}.",
    "wrapped lines": lambda text, rng: re.sub(r"(.{30,}?) ", "\\1\n", text),
    "accents and width": lambda text, rng: normalize("NFD", text.replace("e", "é")).replace(
        "?", "\uff1f"
    ),
    "polite": lambda text, rng: f"Could you help me with this, {text[0].lower()}{text[1:]} Thanks!",
    "sentences shuffled": shuffled,
    "a typo in 10 words": lambda text, rng: edited(text, rng, 10, lambda w: w[0] + w[2:] + w[1]),
    "a word in 8 deleted": lambda text, rng: edited(text, rng, 8, lambda word: ""),
}
FRESH = {
    "in JSON": lambda text, rng: json.dumps({"id": 7, "prompt": text}, ensure_ascii=False),
    "in HTML": lambda text, rng: f'<li class="q"><b>{html.escape(text)}</b></li>',
    "quoted in a post": lambda text, rng: f"My teacher set us \u2018{text}\u2019 and I am stuck",
    "after another question": lambda text, rng: f"1. What is 2 + 2? 4\n2. {text}\n3. Why?",
    "no punctuation at all": lambda text, rng: re.sub(r"[^\w\s]", "", text).lower(),
    "other spaces": lambda text, rng: text.replace(" ", "\xa0").replace("t", "t\u200b"),
    "a word in 12 doubled": lambda text, rng: edited(text, rng, 12, lambda word: f"{word} {word}"),
    "last fifth cut, if long": lambda text, rng: text[: max(100, len(text) * 4 // 5)],
}


def questions(path):
    if path.suffix == ".csv":
        return list(pd.read_csv(path).iloc[:, 0])
    if path.suffix == ".parquet":
        return list(pd.read_parquet(path)["prompt"])
    if path.name.startswith("llmbar"):
        return list(pd.read_json(path)["input"])
    if path.name.startswith("weather"):
        return list(pd.read_json(path, lines=True).iloc[:, 0])
    if path.name.startswith("spider"):
        return list(pd.read_json(path, lines=True)["question"])
    return [item.question for item in load_items(str(path), {}, quiet=True)]


def measure(texts, find=overlapping):
    """Returns each kind's count of errors and of cases."""
    rng, texts = random.Random(0), [*{text_key(text): text for text in texts}.values()]
    rng.shuffle(texts)
    size = min(HELD_OUT, len(texts) // 2)
    held, others, counts = texts[:size], texts[size:][:OTHERS], {}
    for name, perturb in (DESIGNED_ON | FRESH).items():
        copies = [perturb(text, rng) for text in held]
        found = find(copies + others[:size], held)
        counts[name] = sum(copy not in found for copy in copies), size
    instructed = [f"{INSTRUCTION} {text}" for text in held]
    counts["bare, of an instructed one"] = len({*held} - find(held, instructed)), size
    counts["FALSE ALARMS"] = len(find(others, held)), len(others)
    alike = [f"{INSTRUCTION} {text}" for text in others]
    counts["FALSE ALARMS, one instruction"] = len(find(alike, instructed)), len(others)
    return counts


def measure_passages(folder):
    """Plants questions in SQuAD's passages, and edited copies among its articles."""
    squad, rng, counts = folder / FILES["SQuAD"], random.Random(0), {}
    documents, passages = read_corpus(Corpus(path=str(squad), held_out=0.5))
    texts = [passage.text for passage in passages]
    for name in ("GSM8K", "MATH-500", "SQuAD", "CLINC work"):
        held = rng.sample(questions(folder / FILES[name]), HELD_OUT)
        for kind, every in (("planted", 10**6), ("planted with a word in 15 replaced", 15)):
            planted = {
                f"{rng.choice(texts)} {edited(text, rng, every, lambda word: 'thing')}\nAnswer: 7"
                for text in held
            }
            counts[f"{name}, {kind}"] = len(planted - quoting(planted, held)), len(planted)
    counts["FALSE ALARMS, SQuAD's questions"] = len(quoting(texts, questions(squad))), len(texts)
    held = [passage for passage in passages if passage.held_out]
    for every in (50, 20, 10, 5):
        text = edited(" ".join(p.text for p in held), rng, every, lambda word: "thing")
        copies = [Passage(0, f"{n}", "copy", own) for n, own in enumerate(split(text, 1100))]
        missed = {one.passage_id for one in copies} - near_copies(passages + copies)
        counts[f"held-out articles, a word in {every} replaced"] = len(missed), len(copies)
    others = [p for p in passages if p.source in {d.source for d in documents if not d.held_out}]
    counts["FALSE ALARMS, other articles"] = sum(p.held_out for p in others), len(others)
    return counts


if __name__ == "__main__":
    folder = Path(sys.argv[1])
    by_set = {name: measure(questions(folder / file)) for name, file in FILES.items()}
    for results in (by_set, {"passages": measure_passages(folder)}):
        print(pd.DataFrame(results).map(lambda pair: "{}/{}".format(*pair)).to_string())
