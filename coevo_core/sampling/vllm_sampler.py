"""Samples with vLLM.

LoRA roles share one engine. A fully tuned role has an engine of its own, which reloads the
trainer's weights from disk. Nothing is merged, so the base weights cannot drift.
"""

import math
import os
import shutil
from collections.abc import Sequence
from itertools import count
from multiprocessing.util import Finalize
from operator import attrgetter
from pathlib import Path
from typing import Any

import torch
from peft import PeftConfig, PeftModel

from coevo_core.errors import RunError
from coevo_core.images.layout import collapsed
from coevo_core.images.store import open_image
from coevo_core.models.loading import TRAINED_ADAPTER, LanguageModel, backbone_source, save_trainee
from coevo_core.models.sharding import whole
from coevo_core.models.sight import image_processor
from coevo_core.models.weights import Weights
from coevo_core.sampling.protocol import (
    GREEDY,
    ODDS,
    Completion,
    Decoding,
    Ended,
    OnProgress,
    Request,
    Scoring,
    distinct_scorings,
)
from coevo_core.sampling.role_models import RoleModels

# vLLM reads these on import. A forked engine cannot use CUDA once the trainer has.
os.environ.setdefault("VLLM_WORKER_MULTIPROC_METHOD", "spawn")
os.environ.setdefault("VLLM_HOST_IP", "127.0.0.1")
os.environ.setdefault("VLLM_LOGGING_STREAM", "ext://sys.stderr")
os.environ.setdefault("VLLM_LOGGING_LEVEL", "WARNING")

from vllm import LLM, SamplingParams
from vllm.lora.request import LoRARequest

LORA_RANKS = (8, 16, 32, 64, 128, 256, 320, 512)  # the sizes that vLLM accepts


class VllmSampler:
    def __init__(self, models: RoleModels, scratch: Path) -> None:
        self._models, self._scratch = models, scratch
        # vLLM scores a text only if it has room to write one more token.
        longest = models.longest_sequence + 1
        self._context = min(longest, models.prompter.context or longest)
        self._adapter_ids = count(1)
        self._adapters = {
            role: self._adapter(role, weights.folder)
            for role, weights in models.frozen.items()
            if weights.kind == "lora"
        }
        apart = [role for role, weights in models.frozen.items() if weights.kind == "full"]
        if models.trained and not isinstance(models.trainee, PeftModel):
            apart.insert(0, models.trained)
        together = [role for role in models.weights if role not in apart]
        groups = [[role] for role in apart] + ([together] if together else [])
        self._engines: dict[str, LLM] = {}
        self._asleep: list[LLM] = []
        for number, roles in enumerate(groups):
            engine = LLM(**self._engine_arguments(roles, number))
            # Python waits for its children as it exits, and a crash's traceback keeps them alive.
            Finalize(self, engine.llm_engine.engine_core.shutdown, exitpriority=0)
            self._engines.update(dict.fromkeys(roles, engine))

    def sample(
        self, role: str, requests: Sequence[Request], decoding: Decoding, on_progress: OnProgress
    ) -> list[list[Completion]]:
        if not requests:
            return []
        self._wake()
        parts = [
            (number, samples, how)
            for number, request in enumerate(requests)
            for samples, how in ((int(request.greedy), GREEDY), (request.samples, decoding))
            if samples
        ]
        engine = self._engines[role]
        ids = engine.enqueue(
            [self._prompt(requests[number].prompt) for number, _, _ in parts],
            [self._parameters(requests[number], samples, how) for number, samples, how in parts],
            lora_request=self._adapters.get(role),
            use_tqdm=False,
        )
        # An output's id lacks the random ending that the engine adds for its own use.
        waiting = {id_.partition("-")[0]: part for id_, part in zip(ids, parts, strict=True)}
        groups: list[list[Completion]] = [[] for _ in requests]
        while waiting:
            for output in filter(attrgetter("finished"), engine.llm_engine.step()):
                number, samples, how = waiting.pop(output.request_id)
                request, group = requests[number], groups[number]
                place = 0 if how is GREEDY else len(group)
                group[place:place] = [_completion(one, request.weighed) for one in output.outputs]
                is_whole = len(group) == request.completions
                on_progress(Ended(samples, {number: group} if is_whole else {}))
        return groups

    def score(self, role: str, requests: Sequence[Scoring]) -> list[list[float]]:
        scores = {}
        if distinct := distinct_scorings(requests, self._context - 1):
            self._wake()
            outputs = self._engines[role].generate(
                [self._prompt(request.sequence) for request in distinct],
                [_scoring_parameters(request) for request in distinct],
                lora_request=self._adapters.get(role),
                use_tqdm=False,
            )
            scores = dict(zip(distinct, map(_prompt_logprobs, distinct, outputs), strict=True))
        return [[*scores.get(request, ())] for request in requests]

    def sync(self) -> None:
        role = self._models.trained
        assert role
        engine, folder = self._engines[role], self._export_trainee()
        self._wake()
        if isinstance(self._models.trainee, PeftModel):
            if role in self._adapters:
                engine.llm_engine.remove_lora(self._adapters[role].lora_int_id)
            self._adapters[role] = self._adapter(role, folder)
        else:
            engine.collective_rpc("reload_weights", kwargs={"weights_path": str(folder)})
            if not engine.reset_prefix_cache():
                raise RunError("vLLM kept prefixes that were computed with the old weights")

    def sleep(self) -> None:
        if self._sleeps and not self._asleep:
            self._asleep = [*dict.fromkeys(self._engines.values())]
            for engine in self._asleep:
                engine.sleep(level=1)  # the weights wait in main memory, and the cache is dropped

    def _prompt(self, tokens: Sequence[int]) -> dict[str, Any]:
        """vLLM takes one token for each image, and lays out the rest as we do."""
        prompter = self._models.prompter
        ids, images = collapsed(tokens, prompter.image_tokens, prompter.encode_text)
        if not images:
            return {"prompt_token_ids": ids}
        return {
            "prompt_token_ids": ids,
            "multi_modal_data": {"image": [*map(open_image, images)]},
            "multi_modal_uuids": {"image": images},
        }

    def _wake(self) -> None:
        if self._asleep:
            torch.cuda.empty_cache()  # or the trainer's allocator would keep what they gave up
        while self._asleep:
            self._asleep.pop().wake_up()

    @property
    def _sleeps(self) -> bool:
        models = self._models
        return (
            bool(models.trained)
            and models.device == "cuda"
            and 0 in (models.compute.vllm_gpus or [0])
        )

    def _export_trainee(self) -> Path:
        trainee: LanguageModel = self._models.trainee
        folder = self._scratch.resolve() / "trainee"
        shutil.rmtree(folder, ignore_errors=True)
        if isinstance(trainee, PeftModel):
            save_trainee(trainee, folder)
        else:
            # With every name, so that an output layer tied to the embeddings is written too.
            save_trainee(trainee, folder, whole(trainee.state_dict(), self._models.base.precision))
        return folder

    def _adapter(self, role: str, folder: Path | None) -> LoRARequest:
        # vLLM caches weights by id and prefixes by name, so new weights need both anew.
        assert folder is not None
        number = next(self._adapter_ids)
        return LoRARequest(f"{role}-{number}", number, str(folder.resolve()))

    def _engine_arguments(self, roles: list[str], number: int) -> dict[str, Any]:
        models = self._models
        source, revision = backbone_source(models.base, models.weights[roles[0]])
        arguments: dict[str, Any] = {
            "model": source,
            "revision": revision,
            "tokenizer": models.base.name,
            "tokenizer_revision": models.base.hub_revision,
            "dtype": models.base.precision,
            "max_model_len": self._context,
            "gpu_memory_utilization": models.compute.vllm_memory,
            "enable_sleep_mode": self._sleeps,
            "enable_prefix_caching": True,
            "generation_config": "vllm",
            "use_tqdm_on_load": False,
            "logprobs_mode": "processed_logprobs",
        }
        if models.trained in roles and not isinstance(models.trainee, PeftModel):
            # Served untied, because a reload can leave a tied output layer as it was.
            arguments |= {
                "model": str(self._export_trainee()),
                "revision": None,
                "hf_overrides": {"tie_word_embeddings": False},
            }
        if models.prompter.image_tokens:
            tile = dict(image_processor(models.base.name, models.base.hub_revision).max_image_size)
            arguments["mm_processor_kwargs"] = {"do_image_splitting": False, "size": tile}
        if gpus := models.compute.vllm_gpus:
            arguments["device_ids"] = [gpus[number % len(gpus)]]
        if ranks := [rank for role in roles if (rank := self._rank(role, models.weights[role]))]:
            size = next(size for size in LORA_RANKS if size >= max(ranks))
            arguments |= {"enable_lora": True, "max_loras": len(ranks), "max_lora_rank": size}
        return arguments

    def _rank(self, role: str, weights: Weights) -> int | None:
        trainee: LanguageModel = self._models.trainee
        if role == self._models.trained:
            return (
                trainee.peft_config[TRAINED_ADAPTER].r if isinstance(trainee, PeftModel) else None
            )
        return PeftConfig.from_pretrained(weights.folder).r if weights.kind == "lora" else None

    def _parameters(self, request: Request, samples: int, decoding: Decoding) -> SamplingParams:
        return SamplingParams(
            n=samples,
            seed=request.seed,  # vLLM adds each sample's index
            max_tokens=request.max_tokens,
            temperature=decoding.temperature,
            top_p=decoding.top_p,
            top_k=decoding.top_k,
            stop=list(request.stop),
            stop_token_ids=sorted(self._models.prompter.end_tokens),
            ignore_eos=not self._models.prompter.end_tokens,  # as in a benchmark
            detokenize=bool(request.stop),
            skip_special_tokens=False,
            logprobs=ODDS if request.weighed else 0,
        )


def _scoring_parameters(request: Scoring) -> SamplingParams:
    """Asks for the scored tokens alone, so that the prompt can come from the prefix cache."""
    return SamplingParams(
        max_tokens=1,
        temperature=0,  # it shapes the one new token, and not the scores of the given ones
        detokenize=False,
        prompt_logprobs=0,
        prompt_logprob_start=len(request.prompt) - 1,
        skip_reading_prefix_cache=False,
    )


def _prompt_logprobs(request: Scoring, output: Any) -> list[float]:
    places = output.prompt_logprobs[len(request.prompt) :]
    return [top[token].logprob for token, top in zip(request.tokens, places, strict=True)]


def _completion(sample: Any, weighed: bool) -> Completion:
    if sample.finish_reason not in ("stop", "length"):
        raise RunError(f"vLLM gave up on a request: {sample.finish_reason}")
    tokens = list(sample.token_ids)
    logprobs = [top[token].logprob for token, top in zip(tokens, sample.logprobs, strict=True)]
    odds = [(token, math.exp(one.logprob)) for token, one in sample.logprobs[0].items() if weighed]
    return Completion(tokens, logprobs, sample.finish_reason == "length", tuple(odds))
