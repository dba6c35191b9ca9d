"""Random conversations with a sampler, which fork, pause and come back to its cache."""

import torch

from coevo_core import scheduler
from coevo_core.sampling.calls import Sampling
from coevo_core.sampling.protocol import Decoding, Request
from coevo_core.sampling.transformers_sampler import TransformersSampler

START, TEMPERATURE = tuple(range(10, 50)), 0.7
# The sampler's slots, and the starts of the conversations that share them.
CROWDS = ((1, [START]), (5, [START] * 5), (16, [START] * 3 + [(7,), START[:9]]))


def asker(models, decoding=None):
    """Returns a function with which an episode asks the sampler."""
    work = Sampling(TransformersSampler(models), "solver", decoding or Decoding(), bool)
    return lambda request: scheduler.batched(work, request)


def logprob_errors(models, starts, rng):
    """Returns, for each sampled token, how far its log-probability is from a plain pass's."""
    ask, said, errors = asker(models, Decoding(TEMPERATURE)), [], []

    async def converse(prompt):
        for _ in range(rng.randint(1, 4)):
            prompt += tuple(rng.choices([60, 61], k=rng.choice([0, 1, 3, 35])))
            request = Request(prompt, rng.randint(1, 4), rng.randint(1, 12), rng.getrandbits(32))
            replies = await ask(request)
            said.extend((prompt, reply) for reply in replies)
            prompt += tuple(rng.choice(replies).tokens[: rng.choice([0, 2, 99, 99])])

    scheduler.run(scheduler.gather(map(converse, starts)))
    for prompt, reply in said:
        ids = torch.tensor([[*prompt, *reply.tokens]], device=models.device)
        logits = models.trainee(ids).logits[0, len(prompt) - 1 : -1].float().cpu() / TEMPERATURE
        expected = logits.log_softmax(-1)[range(len(logits)), reply.tokens]
        errors += (expected - torch.tensor(reply.logprobs)).abs().tolist()
    return errors
