"""Runs the vote on llama.cpp's server, which keeps what prompts share and refills its batch."""

import os
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor

import httpx

from coevo_core.recipe.curriculum import vote_decoding
from flows.access.credentials import new_secret
from flows.bench.workloads import LLAMA_SERVER, SAMPLES, Outcome, Trial
from flows.workspace.servers import HOST, await_health, free_port


def vote(trial: Trial) -> Outcome:
    prompts = [trial.prompter.encode(prompt) for prompt in trial.prompts]
    longest, port = trial.recipe.settings.solver.max_tokens, free_port()
    options = {
        "--model": trial.gguf,
        "--host": HOST,
        "--port": port,
        "--threads": os.cpu_count(),
        "--parallel": trial.sample_batch,
        "--ctx-size": trial.sample_batch * (max(map(len, prompts)) + longest),
    }
    # Its defaults would cut the distribution's tail.
    request = {"n_cmpl": SAMPLES, "n_predict": longest, "min_p": 0, "seed": trial.seed}
    request |= vars(vote_decoding(trial.recipe.settings))
    client = httpx.Client(base_url=f"http://{HOST}:{port}", trust_env=False, timeout=None)
    client.headers["Authorization"] = f"Bearer {(key := new_secret())}"

    def tokens_sampled(prompt: list[int]) -> int:
        replies = client.post("/completion", json=request | {"prompt": prompt}).raise_for_status()
        return sum(reply["tokens_predicted"] for reply in replies.json())

    command = [LLAMA_SERVER, *(str(word) for option in options.items() for word in option)]
    with (
        subprocess.Popen(command, text=True, env=os.environ | {"LLAMA_API_KEY": key}) as server,
        client,
    ):
        try:
            await_health(f"http://{HOST}:{port}/health", "llama.cpp", server)
            started = time.perf_counter()
            with ThreadPoolExecutor(max(trial.sample_batch // SAMPLES, 1)) as askers:
                tokens = sum(askers.map(tokens_sampled, prompts))
            return Outcome(time.perf_counter() - started, tokens)
        finally:
            server.terminate()
