"""The settings that every recipe has. A field's description is its comment in params.yaml."""

import re
from collections.abc import Collection
from typing import Annotated, Any, Literal, Self

from jinja2 import Environment, TemplateSyntaxError
from pydantic import Field, field_validator, model_validator

from coevo_core.config.evaluation import EarlyStop, Evaluation
from coevo_core.config.fields import (
    Count,
    Section,
    Text,
    setting,
)
from coevo_core.config.parts import Labelled
from coevo_core.config.roles import Role
from coevo_core.config.sandbox import SandboxSettings
from coevo_core.config.sets import CLOZE
from coevo_core.config.spending import Spending
from coevo_core.config.training import Training
from coevo_core.errors import InputError

FORMAT = 1
MOST_ROUNDS = 100
_WITH_MODEL = ("teacher", "judge", "anchor", "embeddings")
MODEL_KEYS = (("model", "name"), *((key, "model") for key in _WITH_MODEL))
_PATH_KEYS = (
    *MODEL_KEYS,
    ("given", "source"),
    ("toolset", "servers"),
    ("labelled", "source"),
    ("eval", "judge_model"),
    *(("eval", split) for split in ("datasets", "validation", "seen", "keep")),
)

Control = Literal["none", "random_reward", "format_only", "frozen_challenger"]


class HiddenSection(InputError, AttributeError):
    """A stage sees only the sections of the settings that it declares."""


class Model(Section):
    name: Text = setting("Qwen/Qwen3-4B-Base", "a Hugging Face name or a folder", shown=True)
    revision: Text | None = setting(None, "a branch, tag or commit; null is main")
    precision: Literal["auto", "float32", "bfloat16"] = setting(
        "auto", "auto, float32 or bfloat16; auto asks the hardware once"
    )
    quantization: Literal["4bit", "8bit"] | None = setting(
        None, "4bit or 8bit shrinks the base model under LoRA (QLoRA)"
    )
    int8: Literal["frozen", "all"] | None = setting(
        None, "frozen or all: the roles that sample in 8 bits on a CPU, which is lossy"
    )


class Tuning(Section):
    method: Literal["lora", "full"] = setting("full", "lora or full", shown=True)
    rank: int = setting(16, "of the LoRA adapters", ge=1, le=512)
    alpha: float = setting(32.0, "LoRA updates are scaled by alpha / rank", gt=0)
    target_modules: list[Text] = setting([], "the layers that get LoRA; empty is every linear one")


class Prompts(Section):
    style: Literal["paper", "examples"] = setting(
        "paper", "paper, or examples for small models", shown=True
    )
    format: Literal["auto", "chat", "plain", "template"] = setting(
        "auto", "chat, plain or template; auto is chat if the model has one", shown=True
    )
    template: Text | None = setting(None, "your Jinja chat template, for format: template")
    thinking: bool | None = setting(None, "the template's enable_thinking; null is its default")

    @property
    def outline(self) -> dict[str, Any]:
        """Returns the values for a digest, which stored scores have without `thinking`."""
        return self.model_dump(exclude={"thinking"} if self.thinking is None else None)

    @model_validator(mode="after")
    def _template_is_usable(self) -> Self:
        if (self.format == "template") != (self.template is not None):
            raise ValueError("set both format: template and a template, or neither")
        try:
            Environment(extensions=["jinja2.ext.loopcontrols"]).parse(self.template or "")
        except TemplateSyntaxError as error:
            raise ValueError(f"line {error.lineno} of the template: {error.message}") from None
        return self


class Compute(Section):
    device: Literal["auto", "cpu", "mps", "cuda"] = setting(
        "auto", "auto, cpu, mps or cuda", shown=True
    )
    sampler: Literal["auto", "transformers", "vllm"] = setting(
        "auto", "transformers or vllm; auto is vLLM on CUDA if it is installed and fits"
    )
    sample_batch: Count | None = setting(
        None, "sequences that transformers samples at once; null fits the memory"
    )
    train_batch: Count | None = setting(
        None, "a backward pass holds the tokens of this many episodes; null fits the memory"
    )
    gradient_checkpointing: bool = setting(False, "recompute activations to save memory")
    processes: int = setting(1, "that share an update, each with a GPU", ge=1, le=64)
    pool: Text | None = setting(None, "a Prefect work pool for the stages that need a device")
    shard_size: Count = setting(8192, "replies that a worker takes, or an interruption can cost")
    vllm_memory: Annotated[float, Field(gt=0, lt=1)] | None = setting(
        None, "share of a GPU for each vLLM engine; null is all that the stage leaves"
    )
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


class Allocation(Compute):
    """These are one stage's compute settings, once its memory has decided the open ones."""

    sample_batch: Count = 64
    train_batch: Count = 8
    vllm_memory: float = 0.3
    packed_bytes: float = 0  # the largest model of which the sampler keeps a packed copy
    is_apart: bool = False  # nothing samples on the trainer's device, so both can work at once


class Settings(Section):
    """A recipe extends this with its own sections, whose defaults are its paper's."""

    format: int = setting(FORMAT, "version of the workspace's files; leave as is", shown=True, ge=1)
    recipe: Text = setting("r_zero", "see `coevo recipes`", shown=True)
    task: Text | None = setting(None, "see `coevo recipes`; null is the recipe's own")
    rounds: int = setting(
        3, "raise it to continue a finished run", shown=True, ge=0, le=MOST_ROUNDS
    )
    inherited_rounds: int = setting(0, "copied by `coevo init --from`; they never rerun", ge=0)
    seed: int = setting(0, "every random choice derives from it", shown=True, ge=0)
    control: Control = setting(
        "none", "or random_reward, format_only, frozen_challenger", shown=True
    )
    model: Model = setting(Model(), "Every role starts from this model.")
    tuning: Tuning = setting(Tuning(), "Which weights train.")
    prompts: Prompts = setting(Prompts(), "`coevo plan --prompts` shows the result.")
    solver: Role = setting(Role(), "The role that answers questions.")
    train_solver: Training = setting(Training(), "How it learns.")
    labelled: Labelled = setting(Labelled(), "Rows with answers, to mix into that training.")
    eval: Evaluation = setting(Evaluation(), "Held-out questions, scored after every round.")
    early_stop: EarlyStop = setting(EarlyStop(), "Ends a run before its last round.")
    sandbox: SandboxSettings = setting(SandboxSettings(), "Where model-written code runs.")
    spending: Spending = setting(Spending(), "Caps on servers. A change here reruns nothing.")
    compute: Compute = setting(Compute(), "How the work is done. A change here reruns nothing.")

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

    @model_validator(mode="after")
    def _quantized_weights_stay_frozen(self) -> Self:
        if self.model.quantization and self.tuning.method == "full":
            raise ValueError(
                "model.quantization needs tuning.method: lora, since quantized weights can be "
                "neither trained nor sharded"
            )
        if self.model.quantization and self.compute.sampler == "vllm":
            raise ValueError(
                "only transformers samples with model.quantization; set compute.sampler to auto"
            )
        return self

    @model_validator(mode="after")
    def _control_has_a_role(self) -> Self:
        if self.control == "frozen_challenger" and "challenger" not in type(self).model_fields:
            raise ValueError(f"control: {self.recipe} has no challenger to freeze")
        return self

    @model_validator(mode="after")
    def _documents_are_there(self) -> Self:
        if "corpus" not in type(self).model_fields:
            if self.eval.context == "search":
                raise ValueError(f"eval.context: {self.recipe} has no corpus to search")
            if CLOZE in self.eval.sources:
                raise ValueError(f"eval: {self.recipe} has no corpus to make {CLOZE} from")
        return self

    def only(self, keys: Collection[str]) -> Self:
        """Copies them without the other top-level keys, so that reading an undeclared one fails."""
        copy = self.model_copy()
        for key in set(copy.__dict__) - {key.partition(".")[0] for key in keys}:
            del copy.__dict__[key]
        return copy

    def __getattr__(self, name: str) -> Any:
        if name in type(self).model_fields:
            raise HiddenSection(
                f"the recipe reads settings.{name} in a stage that does not use it. Name it in "
                "the phase's `uses`, or in `answer_uses`, so that a change of it reruns the stage."
            )
        return super().__getattr__(name)  # type: ignore[misc]


def path_keys(settings: Settings) -> list[tuple[str, str]]:
    """Lists the keys whose values may be paths, which are relative to the workspace."""
    return [*_PATH_KEYS, *((name, "path") for name, own in settings if hasattr(own, "path"))]
