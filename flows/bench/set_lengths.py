"""Plays the workloads whose replies have set lengths, on the sampler of either side."""

import random
import time

from coevo_core import scheduler
from coevo_core.data.word_problems import word_problems
from coevo_core.prompting import Prompt
from coevo_core.sampling.calls import Sampling
from coevo_core.sampling.protocol import Decoding, Request, Sampler
from flows.bench.workloads import Outcome, Trial

SHORTEST = 16
TURNS, CALL_TOKENS, RESULT_TOKENS = 6, 24, 48


def ragged_lengths(trial: Trial) -> list[int]:
    """Each doubling of the length is as common as any other, and the order is random."""
    count, longest = trial.questions, trial.recipe.settings.solver.max_tokens
    lengths = [round(SHORTEST * (longest / SHORTEST) ** (n / (count - 1))) for n in range(count)]
    random.Random(trial.seed).shuffle(lengths)
    return lengths


def ragged(trial: Trial, sampler: Sampler) -> Outcome:
    return _timed(trial, sampler, [[length] for length in ragged_lengths(trial)])


def turns(trial: Trial, sampler: Sampler) -> Outcome:
    """The model writes a call and reads a tool's result in each turn, and then it answers."""
    return _timed(trial, sampler, [[CALL_TOKENS] * (TURNS + 1)] * trial.questions)


def _timed(trial: Trial, sampler: Sampler, lengths: list[list[int]]) -> Outcome:
    sampling, prompter = Sampling(sampler, "solver", Decoding(), lambda _: None), trial.prompter
    results = prompter.encode_text(" ".join(item.question for item in word_problems("validation")))

    async def episode(prompt: Prompt, own: list[int]) -> int:
        tokens, written = tuple(prompter.encode(prompt)), 0
        for length in own:
            request = Request(tokens, 1, length, scheduler.next_seed())
            (reply,) = await scheduler.batched(sampling, request, scheduler.Turn.MODEL)
            first = scheduler.rng().randrange(len(results) - RESULT_TOKENS)
            tokens += (*reply.tokens, *results[first : first + RESULT_TOKENS])
            written += len(reply.tokens)
        return written

    prompts, started = trial.prompts, time.perf_counter()
    tokens = sum(scheduler.run(scheduler.gather(map(episode, prompts, lengths)), trial.seed))
    return Outcome(time.perf_counter() - started, tokens, answer=str(tokens))
