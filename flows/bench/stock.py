"""Sets up transformers' `generate` and TRL's `GRPOTrainer` as their manuals say."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from importlib.util import find_spec
from typing import Any

import torch
from datasets import Dataset
from transformers import PrinterCallback
from trl import GRPOConfig, GRPOTrainer

from coevo_core.config.training import Training
from coevo_core.export.template import as_messages
from coevo_core.images.marks import images_in, without_images
from coevo_core.images.store import open_image
from coevo_core.models.loading import LanguageModel, load_backbone, load_trainee
from coevo_core.models.sight import processor_of
from coevo_core.models.weights import base_weights
from coevo_core.prompting import Prompt
from coevo_core.sampling.policy import Policy
from coevo_core.sampling.protocol import GREEDY, Completion, Decoding, OnProgress, Request, Scoring
from flows.bench.workloads import Trial


@dataclass(frozen=True, eq=False)
class GenerateSampler:
    trial: Trial
    model: LanguageModel
    is_endless: bool = False  # so every reply has all the tokens that its request allows

    def sample(
        self, role: str, requests: Sequence[Request], decoding: Decoding, on_progress: OnProgress
    ) -> list[list[Completion]]:
        greedy = iter(self._in_batches([r for r in requests if r.greedy], GREEDY))
        drawn = iter(self._in_batches([r for r in requests for _ in range(r.samples)], decoding))
        return [
            [next(source) for source in [greedy] * request.greedy + [drawn] * request.samples]
            for request in requests
        ]

    def score(self, role: str, requests: Sequence[Scoring]) -> list[list[float]]:
        raise AssertionError("no benchmark scores given tokens")

    def sync(self) -> None:
        """The trainer shares this model."""

    def sleep(self) -> None:
        """`generate` keeps no cache between calls."""

    def _in_batches(self, rows: list[Request], decoding: Decoding) -> list[Completion]:
        size = self.trial.sample_batch
        batches = (rows[start : start + size] for start in range(0, len(rows), size))
        return [completion for batch in batches for completion in self._generate(batch, decoding)]

    def _generate(self, rows: list[Request], decoding: Decoding) -> list[Completion]:
        tokenizer, ends = self.trial.prompter.tokenizer, self.trial.prompter.end_tokens
        filler, width = min(ends), max(len(row.prompt) for row in rows)
        padded = [[-1] * (width - len(row.prompt)) + list(row.prompt) for row in rows]
        ids = torch.tensor(padded, device=self.trial.device)
        longest = max(row.max_tokens for row in rows)
        written = self.model.eval().generate(
            input_ids=ids.clamp(min=0),
            attention_mask=(ids >= 0).long(),
            max_new_tokens=longest,
            min_new_tokens=longest if self.is_endless else None,
            eos_token_id=sorted(ends),
            pad_token_id=filler,
            stop_strings=list(rows[0].stop) or None,
            tokenizer=tokenizer,
            repetition_penalty=1.0,
            do_sample=decoding != GREEDY,
            **({} if decoding == GREEDY else vars(decoding)),
        )
        completions = []
        for row, tokens in zip(rows, written[:, width:].tolist(), strict=True):
            tokens = tokens[: row.max_tokens]
            last = next((n for n, token in enumerate(tokens, 1) if token in ends), None)
            completions.append(Completion(tokens[:last], [], truncated=last is None))
        return completions


def policy(trial: Trial, role: str, model: LanguageModel) -> Policy:
    settings = getattr(trial.recipe.settings, role)
    return Policy(role, settings, role, GenerateSampler(trial, model), trial.prompter)


def base_model(trial: Trial) -> LanguageModel:
    torch.manual_seed(trial.seed)
    return load_backbone(trial.base, base_weights(trial.base), trial.device, trial.base.precision)


def trainee(trial: Trial) -> LanguageModel:
    tuning = trial.recipe.settings.tuning
    return load_trainee(trial.base, base_weights(trial.base), tuning, trial.device, trial.seed)


def in_one_go(prompt: Prompt) -> Prompt:
    """A script would open the reply for the model, and leave all the rest to it."""
    return replace(prompt, form=(replace(prompt.form[0], ends=()),))


def trainer(
    trial: Trial,
    role: str,
    model: LanguageModel,
    settings: Training,
    prompts: Sequence[Prompt],
    reward: Callable[..., list[float]],
) -> Any:
    """`reward` also gets `row`: the number of each completion's prompt."""
    compute, update = trial.recipe.settings.compute, settings.rollouts_per_update
    per_pass = max(size for size in range(1, trial.train_batch + 1) if update % size == 0)
    has_vllm = trial.device == "cuda" and find_spec("vllm") is not None
    config = GRPOConfig(
        output_dir=role,
        seed=trial.seed,
        use_cpu=trial.device == "cpu",
        bf16=trial.base.precision == "bfloat16",
        activation_checkpointing=compute.gradient_checkpointing,
        use_vllm=compute.sampler == "vllm" or (compute.sampler == "auto" and has_vllm),
        vllm_mode="colocate",
        vllm_gpu_memory_utilization=compute.vllm_memory or GRPOConfig.vllm_gpu_memory_utilization,
        max_steps=settings.batches * settings.steps_per_batch,
        num_generations=settings.samples,
        generation_batch_size=settings.rollouts_per_batch,
        per_device_train_batch_size=per_pass,
        gradient_accumulation_steps=update // per_pass,
        num_iterations=settings.epochs,
        max_completion_length=getattr(trial.recipe.settings, role).max_tokens,
        temperature=settings.temperature,
        top_p=settings.top_p,
        beta=settings.kl,
        learning_rate=settings.learning_rate,
        save_strategy="no",
        report_to="none",
        disable_tqdm=True,
    )
    texts = [trial.prompter.render(prompt) + prompt.form[0].lead for prompt in prompts]
    rows = [number % len(texts) for number in range(settings.batches * settings.prompts)]
    columns: dict[str, list[Any]] = {"prompt": [texts[row] for row in rows], "row": rows}
    reader = trial.prompter.tokenizer
    if trial.shows_images:
        asked = [prompts[row].user for row in rows]
        columns["prompt"] = [as_messages([("user", without_images(text))]) for text in asked]
        columns["images"] = [[*map(open_image, images_in(text))] for text in asked]
        reader = processor_of(trial.base, reader, trial.prompter.image_tokens)
    model.generation_config.eos_token_id = sorted(trial.prompter.end_tokens)
    made = GRPOTrainer(model, reward, config, Dataset.from_dict(columns), processing_class=reader)
    made.remove_callback(PrinterCallback)
    return made
