"""Plays a recipe's batch with its paper's settings and with scripted replies."""

import random
import re
from collections import Counter
from pathlib import Path
from tempfile import mkdtemp

import torch

from coevo_core.config.training import Training
from coevo_core.config.validation import merge
from coevo_core.recipe.in_memory import in_memory
from coevo_core.recipes.catalog import configure, preset_values
from coevo_core.sampling.protocol import Completion, Ended
from coevo_core.training import fitting, grpo
from coevo_core.training.training_log import TrainingLog

PAIR = {"batches": 1, "prompts": 1, "samples": 2, "prompts_per_update": None}
ANY_DEVICE = {"device": "auto"}
CUT = "[cut]"


class KeyedSampler:
    """Chooses each reply by its prompt, and never by the order of the calls.

    A script maps each role to pairs of a regular expression and a list of replies. The first
    expression found in the prompt, which includes any reply so far, gives the list. Successive
    samples of one prompt cycle through it, and prompts count as one if they differ only in what
    `drawn` matches. A reply ends with the end-of-reply token, unless it ends in a stop string, or
    in `CUT`, which truncates it.

    The roles that are `borrowing` are sampled under the solver's name, and their pairs come before
    its own. A `seed` shuffles each list, so that other episodes get each reply.

    Replies end in another order than they were asked in, as they do in a real sampler.
    """

    def __init__(self, prompter, script, borrowing=(), drawn=None, seed=None):
        self.prompter, self.drawn, self.seed = prompter, drawn, seed
        borrowed = [rule for role in borrowing for rule in script.get(role, ())]
        self.script = script | {"solver": borrowed + script["solver"]}
        self.served, self.requests = Counter(), []

    def sample(self, role, requests, decoding, on_progress):
        self.requests += requests
        groups = [[self._complete(role, one) for _ in range(one.completions)] for one in requests]
        for number, group in self._shuffled([*enumerate(groups)][::-1]):
            on_progress(Ended(len(group), {number: group}))
        return groups

    def score(self, role, requests):
        """The script's `scores` give each role's log-probability of any token."""
        return [[self.script["scores"][role]] * len(one.tokens) for one in requests]

    def _complete(self, role, request):
        prompt = without(self.drawn, self.prompter.decode(request.prompt))
        matching = (own for pattern, own in self.script[role] if re.search(pattern, prompt, re.S))
        replies = self._shuffled(next(matching, ()))
        assert replies, f"the script has no reply of the {role} to:\n{prompt}"
        text = replies[self.served[role, prompt] % len(replies)]
        self.served[role, prompt] += 1
        goes_on = text.endswith((CUT, *request.stop))
        tokens = self.prompter.encode_text(text.removesuffix(CUT))
        tokens += [] if goes_on else [self.prompter.end_of_reply]
        kept = tokens[: request.max_tokens]
        return Completion(kept, [-1.0] * len(kept), text.endswith(CUT) or kept != tokens)

    def _shuffled(self, items):
        items = list(items)
        return items if self.seed is None else random.Random(self.seed).sample(items, len(items))


def without(drawn, prompt):
    """Returns the prompt with a mark in place of each part that was drawn by chance."""
    return re.sub(drawn, "[drawn]", prompt, flags=re.S) if drawn else prompt


def paper(name, round=1, pool=(), **changes):
    recipe = configure(merge(preset_values(name, "paper"), {"compute": ANY_DEVICE} | changes))
    return in_memory(recipe, round, pool=pool)


def likelihood(models, reply):
    """Returns the log-probability of the tokens that train."""
    ids = torch.tensor(reply.prompt + reply.tokens, device=models.device)
    logprobs = models.trainee(ids[None]).logits[0, len(reply.prompt) - 1 : -1].log_softmax(-1)
    return logprobs[range(len(reply.tokens)), reply.tokens][torch.tensor(reply.sampled)].sum()


def assert_first_gain_on_last(models, settings, rollouts):
    """The first rollout has the higher advantage, and an update makes it gain on the last."""
    first, *_, last = rollouts
    assert first.advantage > last.advantage

    @torch.no_grad()
    def margin():
        return likelihood(models, first.reply) - likelihood(models, last.reply)

    before = margin()
    one_step = {"learning_rate": 1e-3, "warmup_steps": 0}
    one_step |= PAIR if isinstance(settings, Training) else {"steps": 1}
    train = (grpo if isinstance(settings, Training) else fitting).train
    settings, log = settings.model_copy(update=one_step), TrainingLog(1, "solver")
    train(models, settings, lambda _: rollouts, log, Path(mkdtemp(dir=".")), 0)
    assert margin() > before
