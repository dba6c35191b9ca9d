"""Stands in for vLLM, whose sleep needs CUDA. tests/gpu/test_vllm.py tests the real one."""

import sys
import time
from collections import namedtuple
from importlib.machinery import ModuleSpec
from itertools import count
from multiprocessing import get_context
from types import SimpleNamespace

TOKEN = 20


class LLM:
    """Like a real engine, it holds a child process until it is shut down."""

    started = ()

    def __init__(self, **arguments):
        self.arguments, self.calls, self.asleep = arguments, [], False
        self.core = get_context("fork").Process(target=time.sleep, args=[600])
        self.core.start()
        self.llm_engine = SimpleNamespace(
            engine_core=SimpleNamespace(shutdown=self.core.kill),
            remove_lora=lambda _: self._use("load"),
            step=self._step,
        )
        self._ids, self._queue = count(), []
        LLM.started += (self,)

    def generate(self, prompts, parameters, lora_request, **_):
        self._use("generate")
        self.adapter = lora_request
        return [*map(self._score, prompts, parameters)]

    def enqueue(self, prompts, parameters, lora_request, **_):
        self._use("generate")
        self.prompts = prompts
        self.adapter, self._queue = lora_request, [(next(self._ids), one) for one in parameters]
        return [f"{number}-0a1b2c3d" for number, _ in self._queue]

    def _step(self):
        """Ends the request that came last. A greedy reply has a log-probability of 0."""
        number, asked = self._queue.pop()
        logprobs = [{TOKEN: SimpleNamespace(logprob=-float(bool(asked.temperature)))}]
        reply = SimpleNamespace(finish_reason="stop", token_ids=[TOKEN], logprobs=logprobs)
        return [SimpleNamespace(request_id=str(number), finished=True, outputs=[reply] * asked.n)]

    def collective_rpc(self, *_, **__):
        self._use("load")

    def reset_prefix_cache(self):
        return True

    def sleep(self, level):
        assert self.arguments["enable_sleep_mode"]
        self._use("sleep")
        self.asleep = True

    def wake_up(self):
        assert self.asleep
        self.asleep = False

    def _score(self, prompt, parameters):
        """Gives each token minus a hundredth of its id, under the rules of vLLM's source."""
        ids, first = prompt["prompt_token_ids"], parameters.prompt_logprob_start + 1
        assert 0 < first < len(ids) < self.arguments["max_model_len"]
        scored = [{token: SimpleNamespace(logprob=-token / 100)} for token in ids[first:]]
        return SimpleNamespace(prompt_logprobs=[None] * first + scored)

    def _use(self, call):
        assert not self.asleep, f"{call} while the engine sleeps"
        self.calls.append(call)


MODULES = {
    "vllm": SimpleNamespace(
        LLM=LLM, SamplingParams=SimpleNamespace, __spec__=ModuleSpec("vllm", None)
    ),
    "vllm.lora.request": SimpleNamespace(
        LoRARequest=namedtuple("LoRARequest", "lora_name lora_int_id lora_path")
    ),
}


def install():
    sys.modules.update(MODULES)
