"""The settings that every recipe has. A field's description is its comment in params.yaml."""

import re
from collections.abc import Collection
from typing import Annotated, Literal, Self

from jinja2 import Environment, TemplateSyntaxError
from pydantic import Field, field_validator, model_validator

from coevo_core.config.evaluation import EarlyStop, Evaluation
from coevo_core.config.fields import (
    Count,
    GroupSize,
    Section,
    Share,
    Temperature,
    Text,
    TopP,
    setting,
)

FORMAT = 1

Control = Literal["none", "random_reward", "format_only", "frozen_challenger"]


class Model(Section):
    name: Text = setting("Qwen/Qwen3-4B-Base", "a Hugging Face name or a folder", shown=True)
    revision: Text | None = setting(None, "a branch, tag or commit; null is main")
    precision: Literal["auto", "float32", "bfloat16"] = setting(
        "auto", "auto, float32 or bfloat16; auto asks the hardware once"
    )


class Tuning(Section):
    method: Literal["lora", "full"] = setting("full", "lora or full", shown=True)
    rank: int = setting(16, "of the LoRA adapters", ge=1, le=512)
    alpha: float = setting(32.0, "LoRA updates are scaled by alpha / rank", gt=0)


class Prompts(Section):
    style: Literal["paper", "examples"] = setting(
        "paper", "paper, or examples for small models", shown=True
    )
    format: Literal["auto", "chat", "plain", "template"] = setting(
        "auto", "chat, plain or template; auto is chat if the model has one", shown=True
    )
    template: Text | None = setting(None, "your Jinja chat template, for format: template")

    @model_validator(mode="after")
    def _template_is_usable(self) -> Self:
        if (self.format == "template") != (self.template is not None):
            raise ValueError("set both format: template and a template, or neither")
        try:
            Environment(extensions=["jinja2.ext.loopcontrols"]).parse(self.template or "")
        except TemplateSyntaxError as error:
            raise ValueError(f"line {error.lineno} of the template: {error.message}") from None
        return self


class Role(Section):
    max_tokens: Count = setting(4096, "longest reply", shown=True)
    stop: list[Text] = setting([], "strings that end a reply, beside the model's end tokens")


class Challenger(Role):
    topic: Text | None = setting(None, "what its questions are about; null is maths", shown=True)
    examples: list[Text] = setting([], "a few questions of the kind you want", shown=True)


class Training(Section):
    batches: Count = setting(15, "batches of rollouts per round", shown=True)
    prompts: Count = setting(512, "per batch", shown=True)
    samples: GroupSize = setting(5, "replies per prompt: the GRPO group", shown=True)
    prompts_per_update: Count | None = setting(128, "per optimiser step; null is the whole batch")
    epochs: Count = setting(1, "passes over each batch")
    learning_rate: float = setting(1e-6, "constant, for AdamW", shown=True, gt=0, le=1)
    weight_decay: Share = setting(0.01, "for AdamW")
    max_grad_norm: float = setting(1.0, "gradients are clipped to this norm", gt=0)
    kl: float = setting(0.01, "weight of the KL to the round's first weights", ge=0)
    clip_low: Share = setting(0.2, "the probability ratio is clipped below 1 - clip_low")
    clip_high: float = setting(0.3, "and above 1 + clip_high", ge=0)
    dual_clip: float | None = setting(3.0, "cap on the ratio when the advantage is negative")
    temperature: Temperature = setting(1.0, "of the rollouts")
    top_p: TopP = setting(1.0, "of the rollouts; below 1 they are slightly off-policy")

    @model_validator(mode="after")
    def _parts_fit(self) -> Self:
        if self.prompts % (self.prompts_per_update or self.prompts):
            raise ValueError(
                f"prompts_per_update ({self.prompts_per_update}) must divide "
                f"prompts ({self.prompts})"
            )
        if self.dual_clip is not None and self.dual_clip <= 1 + self.clip_high:
            raise ValueError(
                f"dual_clip ({self.dual_clip}) must exceed 1 + clip_high ({1 + self.clip_high})"
            )
        return self

    @property
    def episodes_per_batch(self) -> int:
        return self.prompts * self.samples

    @property
    def episodes_per_update(self) -> int:
        return (self.prompts_per_update or self.prompts) * self.samples

    @property
    def steps_per_batch(self) -> int:
        return self.epochs * self.episodes_per_batch // self.episodes_per_update


class Generate(Section):
    questions: Count = setting(8000, "written per round", shown=True)
    temperature: Temperature = setting(1.0, "of the challenger")
    top_p: TopP = setting(0.95, "of the challenger")


class Voting(Section):
    samples: GroupSize = setting(10, "solver replies per question", shown=True)
    temperature: Temperature = setting(1.0, "of the solver")
    top_k: int = setting(40, "of the solver; 0 is off", ge=0)
    max_abstentions: Share = setting(0.4, "a vote with a larger share of non-answers is void")


class Solve(Section):
    stopping: Literal["none", "decided", "adaptive", "esc", "dsc"] = setting(
        "none", "ends a clear vote early: none, decided, adaptive, esc or dsc"
    )


class Compute(Section):
    device: Literal["auto", "cpu", "mps", "cuda"] = setting(
        "auto", "auto, cpu, mps or cuda", shown=True
    )
    sampler: Literal["auto", "transformers", "vllm"] = setting(
        "auto", "transformers or vllm; auto is vLLM on CUDA if installed"
    )
    sample_batch: Count = setting(64, "sequences that transformers samples at once")
    train_batch: Count = setting(8, "a backward pass holds the tokens of this many episodes")
    gradient_checkpointing: bool = setting(False, "recompute activations to save memory")
    processes: int = setting(1, "that share an update, each with a GPU", ge=1, le=64)
    pool: Text | None = setting(None, "a Prefect work pool for the stages that need a device")
    shard_size: Count = setting(8192, "replies that a worker takes, or an interruption can cost")
    vllm_memory: float = setting(0.3, "share of a GPU per vLLM engine beside a trainer", gt=0, lt=1)
    vllm_gpus: list[Annotated[int, Field(ge=0)]] = setting(
        [], "GPUs for the vLLM engines; empty is the trainer's"
    )

    @field_validator("pool")
    @classmethod
    def _prefect_takes_the_name(cls, name: str | None) -> str | None:
        if name and not re.fullmatch(r"(?!(?i:prefect))\w[\w-]*", name):
            raise ValueError("use letters, digits and hyphens, and do not start with 'prefect'")
        return name

    @model_validator(mode="after")
    def _engines_stay_with_their_process(self) -> Self:
        if self.processes > 1 and self.vllm_gpus:
            raise ValueError("each of several processes has its own engine; leave vllm_gpus empty")
        return self


class Settings(Section):
    """A recipe extends this with its own sections. The defaults are R-Zero's."""

    format: int = setting(FORMAT, "version of the workspace's files; leave as is", shown=True)
    recipe: Text = setting("r_zero", "see `coevo recipes`", shown=True)
    rounds: int = setting(3, "raise it to continue a finished run", shown=True, ge=0, le=100)
    inherited_rounds: int = setting(0, "copied by `coevo init --from`; they never rerun", ge=0)
    seed: int = setting(0, "every random choice derives from it", shown=True, ge=0)
    control: Control = setting(
        "none", "or random_reward, format_only, frozen_challenger", shown=True
    )
    model: Model = setting(Model(), "Both roles start from this model.")
    tuning: Tuning = setting(Tuning(), "Which weights train.")
    prompts: Prompts = setting(Prompts(), "`coevo plan --prompts` shows the result.")
    challenger: Challenger = setting(Challenger(), "The role that writes questions.")
    solver: Role = setting(Role(), "The role that answers them.")
    train_challenger: Training = setting(
        Training(batches=5, samples=4), "GRPO against the frozen solver's votes."
    )
    generate: Generate = setting(Generate(), "The trained challenger writes the round's questions.")
    vote: Voting = setting(Voting(), "The solver's commonest answer becomes the label.")
    solve: Solve = setting(Solve(), "How many of those replies the round's questions get.")
    train_solver: Training = setting(Training(), "GRPO on the kept questions and their labels.")
    eval: Evaluation = setting(Evaluation(), "Held-out questions, scored after every round.")
    early_stop: EarlyStop = setting(EarlyStop(), "Ends a run before its last round.")
    compute: Compute = setting(Compute(), "How the work is done. A change here reruns nothing.")

    @field_validator("format")
    @classmethod
    def _format_is_readable(cls, found: int) -> int:
        if found != FORMAT:
            raise ValueError(f"this coevo reads format {FORMAT}, not {found}; upgrade coevo")
        return found

    @field_validator("control", mode="before")
    @classmethod
    def _null_is_no_control(cls, control: object) -> object:
        return "none" if control is None else control

    @model_validator(mode="after")
    def _patience_has_a_score(self) -> Self:
        if not self.eval.validation and (
            self.early_stop.patience or "regression" in self.early_stop.alarms
        ):
            raise ValueError("early_stop reads validation scores, and eval.validation is empty")
        return self

    def only(self, keys: Collection[str]) -> Self:
        """A copy without the other top-level keys, so that reading an undeclared one fails."""
        copy = self.model_copy()
        for key in set(copy.__dict__) - {key.partition(".")[0] for key in keys}:
            del copy.__dict__[key]
        return copy
