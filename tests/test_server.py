"""The sampler for OpenAI-compatible servers: faults from a scripted one, and a real one."""

import json
import os
import shutil
import subprocess
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest
from helpers import BIN, make_cast, make_player, sets

from coevo_core.errors import InputError, RunError
from coevo_core.prompting import Blank, Prompt
from coevo_core.sampling import server_sampler
from coevo_core.sampling.protocol import Decoding
from coevo_core.sampling.server_sampler import KEY, ServerSampler
from coevo_core.tools import Toolbox
from flows.servers import await_health, free_port

SECRET = "sk-very-secret"


def stream(*texts, reason="stop"):
    events = [{"text": text} for text in texts] + [{"text": "", "finish_reason": reason}]
    lines = (json.dumps({"choices": [event]}, ensure_ascii=False) for event in events)
    return 200, "".join(f"data: {line}\n\n" for line in lines)


@pytest.fixture
def ask(random_model, monkeypatch):
    """Asks a server that gives these responses in turn. None is silence."""
    monkeypatch.setattr(server_sampler, "PAUSES", (0, 0))
    monkeypatch.setattr(server_sampler, "SILENCE_SECONDS", 2)
    monkeypatch.setenv(KEY, SECRET)
    script, cast = [], make_cast(random_model)

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            ask.seen.append(body | {"key": self.headers["Authorization"]})
            if not (response := script.pop(0)):
                time.sleep(3)
                return
            self.send_response(response[0])
            self.end_headers()
            self.wfile.write(response[1].encode())

    def ask(*responses, samples=1, **prompt):
        script.extend(responses)
        sampler = ServerSampler(f"http://127.0.0.1:{server.server_port}/v1", "m", cast.prompter, 1)
        player = make_player(cast, sampler, max_tokens=50, stop=["END"])
        return player.reply([Prompt("s", "u", **prompt)], samples, Decoding(0.7), seed=0)[0][0]

    ask.seen = []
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
    "fault", [(503, "busy"), None, stream("half", reason=None), (200, 'data: {"error": 1}\n\n')]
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


def test_samples_have_their_own_seeds_and_a_server_that_ignores_them_is_noticed(ask, caplog):
    ask(*[stream("same")] * 21, samples=21)
    assert len({request["seed"] for request in ask.seen}) == 21
    assert "may ignore the temperature" in caplog.text


@pytest.mark.parametrize("url", ["127.0.0.1:8000", f"http://me:{SECRET}@127.0.0.1/v1", "http://"])
def test_a_bad_address_is_refused_without_being_shown(cli, random_model, url):
    error = cli("eval", "--preset=smoke", "--model", random_model, "--server", url, code=2).stderr
    assert "looks like http://HOST" in error and SECRET not in error


@pytest.mark.slow
def test_a_real_server_gives_the_greedy_replies_of_the_local_model(cli, playing_model):
    model, port = shutil.copytree(playing_model, Path.cwd() / "model"), free_port()
    (model / "generation_config.json").write_text('{"do_sample": true, "eos_token_id": 2}')
    command = [BIN / "transformers", "serve", model, "--host=127.0.0.1", f"--port={port}"]
    command += ["--dtype=float32", "--device=cpu"]
    evaluate = ["eval", "--preset=smoke", "--model", model, "--limit=6"]
    evaluate += sets("model.precision=float32", "solver.max_tokens=16", "eval.samples=4")
    with subprocess.Popen(command, env=os.environ | {"HF_HUB_OFFLINE": "1"}, text=True) as server:
        try:
            await_health(f"http://127.0.0.1:{port}/health", "transformers", server)
            cli(*evaluate, "--replies=served", f"--server=http://127.0.0.1:{port}/v1")
        finally:
            server.kill()
    cli(*evaluate, "--replies=local")
    served, local = (
        [json.loads(line) for line in Path(name).read_text().splitlines()]
        for name in ("served", "local")
    )
    assert [row for row in served if row["greedy"]] == [row for row in local if row["greedy"]]
    assert len({row["text"] for row in served}) > len({r["text"] for r in served if r["greedy"]})
