"""What a role can do in an episode, on a real tiny model and on scripted replies."""

import math
from dataclasses import replace
from itertools import compress

import pytest
from helpers import make_models, make_policy
from scripted import KeyedSampler, likelihood

from coevo_core import scheduler
from coevo_core.prompting import Blank, Prompt
from coevo_core.sampling.transformers_sampler import TransformersSampler
from coevo_core.scheduler import gather
from coevo_core.tools import Toolbox

ASKED = Prompt("Add.", "1 + 1")


@pytest.fixture(scope="module")
def models(random_model):
    return make_models(random_model, method="lora")


def scripted(models, *rules):
    return make_policy(models, KeyedSampler(models.prompter, {"solver": [*rules]}), max_tokens=64)


def test_each_prompt_of_a_batch_keeps_its_own_form_and_tools(models):
    def double(text: str) -> str:
        """Doubles."""
        return text.strip() * 2

    policy = scripted(models, ("abab", ["done"]), ("use it", ["```double\nab\n```\n"]), ("", ["x"]))
    prompts = [
        ASKED,
        replace(ASKED, form=(Blank("<a>"),)),
        Prompt("", "use it", toolbox=Toolbox((double,), turns=1, result_tokens=9)),
    ]
    plain, formed, called = scheduler.run(gather(map(policy.reply, prompts)))
    assert (plain.text, formed.text, plain.tool_calls) == ("x", "<a>x", 0)
    assert called.text.endswith("abab\n```\ndone") and called.tool_calls == 1


def test_a_chat_shows_its_earlier_turns_and_trains_only_on_the_new_one(models):
    policy = scripted(models, ("first.*Again", ["second"]), ("", ["first"]))

    async def talk():
        chat = policy.chat(ASKED)
        await chat.reply()
        await chat.reply("Again")
        return chat.replies

    first, second = scheduler.run(talk())
    assert (first.text, second.text) == ("first", "second")
    assert second.prompt[: len(first.prompt + first.tokens)] == first.prompt + first.tokens


def test_scores_and_choices_are_the_models_own_probabilities(models):
    policy = make_policy(models, TransformersSampler(models), max_tokens=6)
    reply = scheduler.run(policy.reply(ASKED))
    assert scheduler.run(policy.score(ASKED, reply)) == pytest.approx(reply.logprobs, abs=1e-4)

    def chance(text):
        forced = policy.force(ASKED, text)
        unended = replace(forced, tokens=forced.tokens[:-1], sampled=forced.sampled[:-1])
        return math.exp(likelihood(models, unended).item())

    options = ["2", "7", "the answer"]
    expected = [chance(one) / sum(map(chance, options)) for one in options]
    assert scheduler.run(policy.choose(ASKED, options)) == pytest.approx(expected, rel=1e-3)


def test_a_greedy_policy_still_samples_where_an_episode_asks_for_variety(models):
    policy = replace(make_policy(models, TransformersSampler(models), max_tokens=6), greedy=True)
    assert len({scheduler.run(policy.reply(ASKED), seed).tokens for seed in range(3)}) == 1
    assert len({reply.tokens for reply in scheduler.run(policy.replies(ASKED, 3))}) == 3


def test_spans_share_a_replys_tokens_out_with_none_lost_or_trained_twice(models):
    policy = scripted(models, ("", ["First add.\nThen stop."]))
    reply = scheduler.run(policy.reply(replace(ASKED, form=(Blank("So: "),))))
    for cut in range(len(reply.text)):
        before, after = policy.span(reply, 0, cut), policy.span(reply, cut, len(reply.text))
        assert [a + b for a, b in zip(before.sampled, after.sampled, strict=True)] == [
            *reply.sampled
        ]
    step = policy.span(reply, 0, reply.text.index("Then"))
    assert models.prompter.decode(compress(step.tokens, step.sampled)) == "First add.\n"


def test_a_prompt_that_fills_the_context_gets_an_empty_reply_and_costs_nothing(models):
    policy = scripted(models)
    replies = scheduler.run(policy.replies(Prompt("", "word " * models.prompter.context), 2))
    assert [(one.tokens, one.truncated) for one in replies] == [((), True)] * 2
