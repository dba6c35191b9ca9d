"""Samples on llama.cpp's server, which keeps what prompts share and refills its batch."""

import os
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from typing import Any

import httpx

from coevo_core.recipe.curriculum import vote_decoding
from coevo_core.sampling.protocol import Decoding
from coevo_core.sandbox.runner import usable_cores
from flows.access.credentials import new_secret
from flows.bench.set_lengths import ragged_lengths
from flows.bench.workloads import LLAMA_SERVER, Outcome, Trial
from flows.workspace.servers import HOST, await_health, free_port


def vote(trial: Trial) -> Outcome:
    settings = trial.recipe.settings
    lengths = [settings.solver.max_tokens] * trial.questions
    return _timed(trial, lengths, vars(vote_decoding(settings)))


def ragged(trial: Trial) -> Outcome:
    outcome = _timed(trial, ragged_lengths(trial), vars(Decoding()) | {"ignore_eos": True})
    return replace(outcome, answer=str(outcome.tokens))


def _timed(trial: Trial, lengths: list[int], decoding: dict[str, Any]) -> Outcome:
    prompts, port = [trial.prompter.encode(prompt) for prompt in trial.prompts], free_port()
    options = {
        "--model": trial.gguf,
        "--host": HOST,
        "--port": port,
        "--threads": usable_cores(),
        "--parallel": trial.sample_batch,
        "--ctx-size": trial.sample_batch * (max(map(len, prompts)) + max(lengths) + 1),
    }
    # Its default `min_p` would cut the distribution's tail.
    request = {"n_cmpl": trial.replies, "min_p": 0, "seed": trial.seed} | decoding
    limits = httpx.Limits(max_connections=None)
    client = httpx.Client(
        base_url=f"http://{HOST}:{port}", trust_env=False, timeout=None, limits=limits
    )
    client.headers["Authorization"] = f"Bearer {(key := new_secret())}"

    def tokens_sampled(prompt: list[int], length: int) -> int:
        body = request | {"prompt": prompt, "n_predict": length}
        found = client.post("/completion", json=body).raise_for_status().json()
        return sum(reply["tokens_predicted"] for reply in (found if trial.replies > 1 else [found]))

    command = [LLAMA_SERVER, *(str(word) for option in options.items() for word in option)]
    with (
        subprocess.Popen(command, text=True, env=os.environ | {"LLAMA_API_KEY": key}) as server,
        client,
    ):
        try:
            await_health(f"http://{HOST}:{port}/health", "llama.cpp", server)
            started = time.perf_counter()
            with ThreadPoolExecutor(max(trial.sample_batch // trial.replies, 1)) as askers:
                tokens = sum(askers.map(tokens_sampled, prompts, lengths))
            return Outcome(time.perf_counter() - started, tokens)
        finally:
            server.terminate()
