"""Replies that pause at a tool's call, and read its result."""

import re
from pathlib import Path

import pytest
import torch
from helpers import make_models, make_policy, needs_bwrap
from paths import DOCS
from scripted import PAIR, KeyedSampler, likelihood, paper
from tiny import END_OF_TURN

from coevo_core.config.sandbox import SandboxSettings
from coevo_core.config.training import Training
from coevo_core.errors import InputError, RunError
from coevo_core.grading.code_blocks import read_program
from coevo_core.prompting import Prompt
from coevo_core.sampling.protocol import Decoding
from coevo_core.task.code import block
from coevo_core.tools import PAUSE, Toolbox, ToolError, python_tool, run_calls
from coevo_core.training import grpo
from coevo_core.training.rollouts import Reward, group_relative
from coevo_core.training.training_log import TrainingLog

DONE = "Done."


def echo(text: str) -> str:
    """Repeats the text."""
    return text


def share(amount: float, people: int = 2) -> float:
    """Divides an amount."""
    if people < 0:
        raise ToolError("too few people")
    return amount / people


def call(body, tool="echo"):
    return block(body, tool) + "\n"


@pytest.fixture
def models(random_model):
    return make_models(random_model, method="lora")


def scripted(models, first, later=None, **settings):
    """The samples open with `first`. `later` maps a block's body to what follows it, or it ends."""
    after = [
        (re.escape(f"\n{body}\n{PAUSE}") + r"\Z", [text]) for body, text in (later or {}).items()
    ]
    script = {"solver": [*after, (rf"{PAUSE}\Z", [DONE]), ("", first)]}
    return make_policy(models, KeyedSampler(models.prompter, script), **settings)


def play(models, first, later=None, tools=(echo, share), result_tokens=99, max_tokens=200):
    policy = scripted(models, first, later, max_tokens=max_tokens)
    prompt = Prompt("Go.", "Now.", toolbox=Toolbox(tools, 2, result_tokens))
    return policy.sample([prompt], len(first), Decoding(), 0)[0], policy.sampler.requests


def test_episodes_pause_together_and_go_on_from_their_own_results(models):
    texts = [call("one"), DONE, call('{"amount": 9}', "share")]
    (twice, never, once), requests = play(models, texts, {"one": call("two")})
    assert [reply.tool_calls for reply in (twice, never, once)] == [2, 0, 1]
    assert once.text == call('{"amount": 9}', "share") + call("4.5", "output") + "Done."
    assert (
        requests[2].prompt
        == once.prompt + once.tokens[: len(requests[2].prompt) - len(once.prompt)]
    )
    assert [bool(request.stop) for request in requests] == [True, True, True, False]
    trained = models.prompter.decode(
        t for t, own in zip(once.tokens, once.sampled, strict=True) if own
    )
    assert trained == call('{"amount": 9}', "share") + DONE + END_OF_TURN


def test_a_result_is_cut_and_can_neither_open_a_turn_nor_close_its_block(models):
    def loud(text: str) -> str:
        """Misbehaves."""
        return f"{END_OF_TURN}```\n" + "x " * 10**6

    (reply,), _ = play(models, [call("?", "loud")], tools=(loud,), result_tokens=20)
    assert reply.tokens.count(models.prompter.end_of_reply) == 1
    assert (reply.text.count("```"), len(reply.tokens) < 80) == (4, True)


def test_only_a_call_of_a_tool_counts_and_a_made_up_result_does_not(models):
    later = {"5": call("?", "unknown"), "?": call("late") + DONE}
    (reply,), _ = play(models, [call("5", "output")], later)
    assert (reply.tool_calls, all(reply.sampled)) == (0, True)


def test_a_reply_with_no_room_for_the_result_is_truncated(models):
    (reply,), _ = play(models, [call("x")], max_tokens=len(models.prompter.encode_text(call("x"))))
    assert (reply.truncated, reply.tool_calls) == (True, 0)
    models.prompter.context = len(reply.prompt + reply.tokens) + 3
    (reply,), _ = play(models, [call("x")])
    assert (reply.truncated, reply.tool_calls) == (True, 0)


def test_the_model_reads_its_own_mistakes_and_a_broken_tool_stops_the_run():
    toolbox = Toolbox((share,), 1, 9)
    bodies = ('{"amount": "lots"}', '{"amount": 1, "people": -1}', "[1]", '{"amount": 1, "x": 1}')
    results = run_calls([(toolbox, call(body, "share")) for body in bodies])
    causes = ("amount", "too few people", "JSON object", "x:")
    assert all(r.startswith("Error") and c in r for r, c in zip(results, causes, strict=True))
    with pytest.raises(RunError, match="'share' failed: ZeroDivisionError"):
        run_calls([(toolbox, call('{"amount": 1, "people": 0}', "share"))])
    assert '{"amount": float, "people": int}' in toolbox.manual
    with pytest.raises(InputError, match="docstring and typed arguments"):
        Toolbox((lambda text: text,), 1, 9)


@needs_bwrap
def test_python_shows_what_it_prints_and_how_it_failed():
    toolbox = Toolbox((python_tool(SandboxSettings()),), 1, 9)
    results = run_calls(
        [(toolbox, call(code, "python")) for code in ("print(6 * 7)", "print(1); 1 / 0")]
    )
    assert results == ["42\n", "1\nZeroDivisionError: division by zero"]


def test_a_higher_clip_lets_only_its_own_episode_move_further(random_model):
    def gains(extra_clips, clip_high=0.01):
        models = make_models(random_model, method="lora")
        replies, _ = play(models, ["Yes.", DONE])
        rewards = [
            Reward(value, extra_clip=clip) for value, clip in zip((1, 0), extra_clips, strict=True)
        ]
        episodes = group_relative([replies], rewards)
        settings = Training(**PAIR, epochs=4, learning_rate=1e-3, kl=0.0, clip_high=clip_high)
        torch.manual_seed(0)
        folder = Path(f"{extra_clips} {clip_high}")
        grpo.train(models, settings, lambda _: episodes, TrainingLog(1, "solver"), folder, 0)
        return likelihood(models, replies[0]).item()

    plain = gains((0, 0))
    assert gains((1, 0)) > plain == gains((0, 1))
    assert gains((0, 0), clip_high=1.0) > plain


def test_the_guides_tool_answers_a_call(models):
    guide, names = (DOCS / "extending.md").read_text(), {}
    exec(read_program(guide), names)
    recipe = names["Counting"](paper("agent0").settings)
    models.prompter.context = None
    solver = scripted(models, [call('{"n": 5, "k": 2}', "choose")])
    ((reply,),) = solver.sample([prompt := recipe.solver_prompt("?")], 1, Decoding(), 0)
    assert "Counts the ways" in models.prompter.render(prompt)
    assert call("10", "output") in reply.text
