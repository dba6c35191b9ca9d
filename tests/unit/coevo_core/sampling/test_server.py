"""The sampler for OpenAI-compatible servers: faults from a scripted one, and a real one."""

import json
import os
import shutil
import subprocess
import threading
import time
from email.utils import formatdate
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest
from helpers import BIN, make_models, make_policy, sets
from openai.types.completion_create_params import CompletionCreateParamsStreaming
from tiny import END_OF_TEXT, END_OF_TURN

from coevo_core.errors import InputError, RunError
from coevo_core.prompting import Blank, Prompt
from coevo_core.sampling import server_client
from coevo_core.sampling.protocol import Decoding, Request, Scoring
from coevo_core.sampling.server_keys import KEY
from coevo_core.sampling.server_sampler import ServerSampler
from coevo_core.tools import Toolbox
from flows.workspace.servers import await_health, free_port

SECRET = "sk-very-secret"


def stream(*texts, reason="stop"):
    events = [{"text": text} for text in texts] + [{"text": "", "finish_reason": reason}]
    lines = (json.dumps({"choices": [event]}, ensure_ascii=False) for event in events)
    return 200, "".join(f"data: {line}\n\n" for line in lines)


@pytest.fixture
def ask(random_model, monkeypatch):
    """Asks a server that gives these responses in turn: status, body and headers, or silence."""
    monkeypatch.setattr(server_client, "PAUSES", (0, 0))
    monkeypatch.setattr(server_client, "SILENCE_SECONDS", 2)
    monkeypatch.setenv(KEY, SECRET)
    script, models = [], make_models(random_model)

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            ask.seen.append(body | {"key": self.headers["Authorization"]})
            if not (response := script.pop(0)):
                time.sleep(3)
                return
            self.send_response(response[0])
            for name, value in dict(*response[2:]).items():
                self.send_header(name, value)
            self.end_headers()
            self.wfile.write(response[1].encode())

    class Untimed(threading.Event):
        def wait(self, seconds):
            ask.waits.append(seconds)
            return self.is_set()

    monkeypatch.setattr(server_client, "Event", Untimed)

    def sampler(*responses):
        script.extend(responses)
        return ServerSampler(f"http://127.0.0.1:{server.server_port}/v1", "m", models.prompter, 1)

    def ask(*responses, samples=1, user="u", **prompt):
        policy = make_policy(models, sampler(*responses), max_tokens=50, stop=["END"])
        return policy.sample([Prompt("s", user, **prompt)], samples, Decoding(0.7), seed=0)[0][0]

    ask.seen, ask.waits, ask.sampler, ask.models = [], [], sampler, models
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        yield ask
        server.shutdown()


def test_a_reply_ends_at_a_stop_string_its_end_or_its_limit(ask):
    assert ask(stream("one\u2028E", "ND two")).text == "one\u2028"
    ended, cut = ask(stream("whole")), ask(stream("cut", reason="length"))
    assert (ended.text, ended.ended, ended.truncated) == ("whole", True, False)
    assert (cut.text, cut.truncated) == ("cut", True)
    assert {request["key"] for request in ask.seen} == {f"Bearer {SECRET}"}


def test_a_form_goes_on_after_each_blank(ask):
    form = (Blank("Q: ", ("?",)), Blank(" A: "))
    assert ask(stream("why? not this"), stream("so"), form=form).text == "Q: why? A: so"
    assert ask.seen[1]["prompt"].endswith("assistant\nQ: why? A: ")


def test_a_reply_pauses_for_a_tool_and_drops_the_result_that_the_server_made_up(ask):
    def loud(text: str) -> str:
        """Shouts."""
        return text.upper()

    turns = stream("```loud\nhi\n``", "`\n```output\nmade up"), stream("so")
    reply = ask(*turns, toolbox=Toolbox((loud,), 2, 9))
    assert (reply.text, reply.tool_calls) == ("```loud\nhi\n```\n```output\nHI\n```\nso", 1)


@pytest.mark.parametrize(
    "fault",
    [
        (503, "busy"),
        (529, "overloaded"),
        (500, "Context size has been exceeded."),  # llama.cpp's cache is full for now
        None,
        *(stream("half", reason=reason) for reason in (None, "abort", "error", "unheard_of")),
        (200, 'data: {"error": 1}\n\n'),
        (200, 'data: {"error": {"code": 503}}\n\n'),
    ],
)
def test_a_passing_fault_is_tried_again_with_the_same_request(ask, fault):
    assert ask(fault, stream("fine")).text == "fine"
    assert ask.seen[0] == ask.seen[1]


def test_tries_are_bounded_a_refusal_is_final_and_neither_shows_the_key(ask):
    with pytest.raises(RunError, match=r"failed 3 times in a row: status 429, slow down, \*\*\*$"):
        ask(*[(429, f"slow down, {SECRET}")] * 3)
    with pytest.raises(InputError, match=r"refused: status 401, \*\*\* is wrong"):
        ask((401, f"{SECRET} is wrong"))
    assert len(ask.seen) == 4


def test_an_ending_that_stays_unknown_is_named(ask):
    with pytest.raises(RunError, match="ended a reply with 'abort'"):
        ask(*[stream("half", reason="abort")] * 3)


@pytest.mark.parametrize("reason", ["length", "content_filter", "repetition"])
@pytest.mark.parametrize("text", ["wh", ""])
def test_a_reply_that_the_server_cuts_off_is_truncated_and_goes_no_further(
    ask, caplog, reason, text
):
    reply = ask(stream(text, reason=reason), form=(Blank("Q: ", ("?",)), Blank(" A: ")))
    assert (reply.text, reply.truncated, len(ask.seen)) == (f"Q: {text}", True, 1)
    assert (f"1 of 1 replies with '{reason}'" in caplog.text) == (reason != "length")


def test_a_server_gets_the_pause_that_it_asks_for_within_reason(ask):
    def busy(value):
        return 429, "slow down", {"Retry-After": value}

    for value in ("7", "0.5", "soon", "-3", formatdate(0, usegmt=True)):
        assert ask(busy(value), stream("fine")).text == "fine"
    assert ask.waits == [7, 0.5, 0, 0, 0]
    ask(busy(formatdate(time.time() + 800, usegmt=True)), stream("fine"))
    assert 0 < ask.waits[-1] <= 800
    with pytest.raises(RunError, match="asks for a pause of 1440 minutes"):
        ask(busy("86400"))


@pytest.mark.parametrize(
    "refusal",
    [
        (400, "This model's maximum context length is 64 tokens."),  # vLLM, SGLang and OpenAI
        (400, "max_tokens=50 cannot be greater than max_model_len=32."),  # vLLM
        (400, "request (90 tokens) exceeds the available context size (64 tokens)"),  # llama.cpp
        (400, "the model takes at most 64, prompt and answer (`--max-model-len`)."),  # transformers
        (413, "Request Entity Too Large"),
        (200, 'data: {"error": {"message": "maximum context length is 64", "code": 400}}\n\n'),
    ],
)
def test_a_prompt_that_is_too_long_is_blamed(ask, refusal):
    with pytest.raises(InputError, match=r"of \d+ tokens and a reply of up to 50 are too long"):
        ask(refusal)
    assert len(ask.seen) == 1


def test_a_prompt_that_fills_the_models_own_context_is_not_sent(ask):
    reply = ask(user="7 " * 2000)
    assert (reply.text, reply.truncated, ask.seen) == ("", True, [])
    with pytest.raises(InputError, match="fills the context"):
        ask.sampler().sample("solver", [Request((7,), 1, -1, 0)], Decoding(), bool)
    assert not ask.seen


@pytest.mark.parametrize(
    ("status", "hint"), [(401, f"Check {KEY}."), (404, "chat API will not do."), (400, "no.")]
)
def test_a_refusal_has_only_the_hint_that_fits(ask, status, hint):
    with pytest.raises(InputError) as error:
        ask(*[(status, "no")] * 2)
    assert str(error.value).endswith(hint)


def test_end_tokens_are_sent_and_end_a_reply_even_if_the_server_writes_on(ask):
    reply = ask(stream("done", END_OF_TURN, "and more", reason="length"))
    assert (reply.text, reply.ended, reply.truncated) == ("done", True, False)
    (sent,) = ask.seen
    assert sent["stop"] == sent["preserved_tokens"] == [END_OF_TURN, END_OF_TEXT]
    assert sent["stop_token_ids"] == [2, 0]


@pytest.mark.parametrize("status", [400, 422])
def test_a_server_that_rejects_unknown_fields_gets_only_openais_from_then_on(ask, status):
    ask((status, "unexpected fields"), stream("one"), stream("two"), samples=2)
    standard = {*CompletionCreateParamsStreaming.__annotations__, "key"}
    assert [sent.keys() <= standard for sent in ask.seen] == [False, True, True]
    assert END_OF_TURN in ask.seen[-1]["stop"] and not ask.waits


def test_samples_have_their_own_seeds_and_a_server_that_ignores_them_is_noticed(ask, caplog):
    ask(*[stream("same")] * 21, samples=21)
    assert len({request["seed"] for request in ask.seen}) == 21
    assert "may ignore the temperature" in caplog.text
    caplog.clear()
    policy = make_policy(ask.models, ask.sampler(*[stream("same")] * 21))
    policy.sample([Prompt("s", "u")] * 21, 1, Decoding(0.7), seed=0)  # as episodes ask
    assert "may ignore the temperature" in caplog.text


def echo(logprobs):
    return 200, json.dumps({"choices": [{"logprobs": logprobs and {"token_logprobs": logprobs}}]})


def test_a_server_scores_the_ids_that_it_echoes(ask):
    request = Scoring((5, 6), (7, 8))
    sampler = ask.sampler((503, "busy"), echo([None, -1.0, -2.0, 0, -4.0]))
    assert sampler.score("solver", [request, Scoring((5,), ()), request]) == [[-2, 0], [], [-2, 0]]
    assert [(sent["prompt"], sent["echo"]) for sent in ask.seen] == [([5, 6, 7, 8], True)] * 2


@pytest.mark.parametrize(
    "response",
    [echo(None), echo([-1.0]), echo([None] * 3), echo([-1.0] * 4), (200, "<p>"), (400, "no echo")],
)
def test_a_server_that_cannot_score_is_named(ask, response):
    with pytest.raises(InputError, match="cannot score given tokens"):
        ask.sampler(response).score("solver", [Scoring((5,), (7,))])


@pytest.mark.parametrize("url", ["127.0.0.1:8000", f"http://me:{SECRET}@127.0.0.1/v1", "http://"])
def test_a_bad_address_is_refused_without_being_shown(cli, random_model, url):
    error = cli("eval", "--preset=smoke", "--model", random_model, "--server", url, code=2).stderr
    assert "looks like http://HOST" in error and SECRET not in error


@pytest.mark.slow
def test_a_real_server_gives_the_greedy_replies_of_the_local_model(cli, playing_model):
    model, port = shutil.copytree(playing_model, Path.cwd() / "model"), free_port()
    (model / "generation_config.json").write_text('{"do_sample": true}')  # no end of turn
    command = [BIN / "transformers", "serve", model, "--host=127.0.0.1", f"--port={port}"]
    command += ["--dtype=float32", "--device=cpu", "--max-model-len=700"]
    evaluate = ["eval", "--preset=smoke", "--model", model, "--limit=6"]
    evaluate += sets("model.precision=float32", "solver.max_tokens=16", "eval.samples=4")
    with subprocess.Popen(command, env=os.environ | {"HF_HUB_OFFLINE": "1"}, text=True) as server:
        try:
            await_health(f"http://127.0.0.1:{port}/health", "transformers", server)
            served = [*evaluate, f"--server=http://127.0.0.1:{port}/v1"]
            cli(*served, "--replies=served")
            Path("long.csv").write_text(f"question,answer\n{'7' * 500},7")
            assert "too long for" in cli(*served, "--data=long.csv", code=2).stderr
        finally:
            server.kill()
    cli(*evaluate, "--replies=local")
    served, local = (
        [json.loads(line) for line in Path(name).read_text().splitlines()]
        for name in ("served", "local")
    )
    assert [row for row in served if row["greedy"]] == [row for row in local if row["greedy"]]
    assert len({row["text"] for row in served}) > len({r["text"] for r in served if r["greedy"]})
