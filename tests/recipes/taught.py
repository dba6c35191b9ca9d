"""Runs a whole job on a tiny model, with scripted writers, and again as its control."""

from helpers import DEVICE, change, run_here, sets
from tiny import save_random_model

from coevo_core import scheduler
from coevo_core.sampling.policy import Policy

THINGS = ("tea", "jam", "ham", "pie")
FILLERS = ("now", "please", "today", "then", "here", "again")
TINY = ("model.precision=float32", f"compute.device={DEVICE}", "prompts.style=paper")
TINY += ("tuning.method=full", "compute.gradient_checkpointing=false", "compute.train_batch=64")
TINY += ("train_solver.steps=120", "train_solver.examples=16", "train_solver.learning_rate=0.003")
TINY += ("eval.limit=null", "eval.samples=0")


def tiny_flags(folder, texts, *settings):
    """The model knows nothing, but has short tokens for the `texts`."""
    words = [f" {thing}" for thing in (*THINGS, *FILLERS)]
    save_random_model(folder, words=words, texts=texts * 5, initializer_range=0.05)
    return ("--preset", "smoke", "--model", folder, *sets(*TINY, *settings))


def about(thing, rng):
    return " ".join(["Get", *rng.sample([thing, *rng.sample(FILLERS, 3)], 4)])


def thing_in(text):
    return next(thing for thing in THINGS if thing in text)


def script(monkeypatch, writing):
    """`writing` takes a role, a prompt and chance, and returns a text, or None for the model's."""
    replies = Policy.replies

    async def answer(policy, prompt, count, decoding=None):
        texts = [writing(policy.role, prompt, scheduler.rng()) for _ in range(count)]
        if None in texts:
            return await replies(policy, prompt, count, decoding)
        return [policy.force(prompt, text) for text in texts]

    monkeypatch.setattr(Policy, "replies", answer)


def headlines(select):
    rows = select("select score from scores where headline and split = 'test' order by round")
    return [row["score"] for row in rows]


def control_score(select):
    change("control=random_reward", "rounds=1")
    run_here()
    return headlines(select)[-1]
