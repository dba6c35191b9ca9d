"""Holds what TRL's trainers have in common when their rollouts come from a recipe."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any

import torch
from accelerate import FullyShardedDataParallelPlugin
from transformers import PrinterCallback, TrainerCallback

from coevo_core.config.training import Optimiser
from coevo_core.models.hardware import release_idle_memory
from coevo_core.models.kernels import choose_kernels
from coevo_core.models.loading import LanguageModel, load_merged
from coevo_core.models.sharding import is_sharded, shard
from coevo_core.progress import STEPS, Progress
from coevo_core.sampling.role_models import RoleModels
from coevo_core.training import team
from coevo_core.training.determinism import deterministically
from coevo_core.training.rollouts import Rollout
from coevo_core.training.training_log import TrainingLog

SCHEDULERS = {"constant": "constant_with_warmup", "linear": "linear"}

Play = Callable[[int], list[Rollout]]  # from a batch's number to its rollouts


def shared_arguments(
    models: RoleModels, settings: Optimiser, checkpoints: Path, seed: int
) -> dict[str, Any]:
    return optimiser_arguments(settings, checkpoints, seed) | {
        "use_cpu": models.device == "cpu",
        "bf16": models.base.precision == "bfloat16",
        "activation_checkpointing": models.compute.gradient_checkpointing,
    }


def optimiser_arguments(settings: Optimiser, checkpoints: Path, seed: int) -> dict[str, Any]:
    return {
        "output_dir": str(checkpoints),
        "seed": seed,
        "learning_rate": settings.learning_rate,
        "lr_scheduler_type": SCHEDULERS[settings.schedule],
        "warmup_steps": settings.warmup_steps,
        "weight_decay": settings.weight_decay,
        "max_grad_norm": settings.max_grad_norm,
        "logging_steps": 1,
        "logging_nan_inf_filter": False,
        "report_to": "none",
        "disable_tqdm": True,
        "dataloader_pin_memory": False,
    }


def on_one_gpu(config: Any) -> Any:
    """Keeps TRL to one GPU. Further ones are for vLLM, and TRL would refuse to start."""
    config._n_gpu = min(config.n_gpu, 1)
    return config


@contextmanager
def keeping_precision(model: LanguageModel) -> Iterator[None]:
    """Undoes a new trainer's rounding of the adapter on a quantized model to bfloat16."""
    trained = [(weight, weight.data) for weight in model.parameters() if weight.requires_grad]
    yield
    for weight, values in trained:
        if weight.dtype != values.dtype:
            weight.data = values


def take_over(trainer: Any) -> None:
    """Turns off a trainer's printing, and its DDP wrapper, which a tree's pass would go around.

    On CUDA, it also chooses the kernels.
    """
    prepare = partial(trainer.accelerator.prepare_model, evaluation_mode=True)
    trainer.accelerator.prepare_model = prepare
    backward = deterministically(trainer.model)(trainer.accelerator.backward)

    def tidy_backward(loss: torch.Tensor, **options: Any) -> None:
        backward(loss, **options)
        release_idle_memory()

    trainer.accelerator.backward = tidy_backward
    trainer.remove_callback(PrinterCallback)
    choose_kernels(trainer.model)
    if is_sharded(trainer.model):
        # Accelerate then saves and loads each process's shards. It takes no plug-in on a CPU.
        trainer.is_fsdp_enabled = True
        trainer.accelerator.state.fsdp_plugin = FullyShardedDataParallelPlugin(
            fsdp_version=2, state_dict_type="SHARDED_STATE_DICT"
        )


def load_reference(models: RoleModels, role: str) -> LanguageModel:
    """Returns the round's first weights of a fully tuned role, sharded if the trainee is."""
    base, weights = models.base, models.weights[role]
    if not is_sharded(models.trainee):
        return load_merged(base, weights, models.device, "float32")
    model = load_merged(
        base, weights, "cpu", "float32" if weights.kind == "lora" else base.precision
    )
    model.requires_grad_(False)
    return shard(model, models.device, base.precision)


def forget_passes(trainer: Any) -> None:
    """Drops the gradient and the metrics that the step has gathered so far."""
    trainer.model.zero_grad()
    trainer._metrics["train"].clear()


def idle_step(trainer: Any) -> torch.Tensor:
    """Returns the loss of a step with no rollouts. With no gradient, no weight moves."""
    return torch.zeros((), device=trainer.accelerator.device)


def run(trainer: Any, training_log: TrainingLog, checkpoints: Path) -> Any:
    """Trains from the last complete checkpoint, and returns the optimiser."""
    with trainer.accelerator.main_process_first():  # which removes what is damaged
        last = training_log.restore(checkpoints)
    trainer.add_callback(_Recorder(training_log, trainer.args.max_steps))
    trainer.train(resume_from_checkpoint=last and str(last))
    return trainer.optimizer


class _Recorder(TrainerCallback):
    def __init__(self, training_log: TrainingLog, steps: int) -> None:
        self._log = training_log
        self._progress = Progress(steps, STEPS, done=len(training_log.steps))

    def on_log(self, args: Any, state: Any, control: Any, logs: dict[str, float], **_: Any) -> None:
        if "loss" in logs:
            step = self._log.add_step(logs)
            note = f"reward {step.reward:.2f}, gradient {step.grad_norm:.2g}"
            # SFT samples all of its lessons in the first step.
            self._progress.advance(note=note, is_typical=step.step > 1 or not self._log.lessons)

    def on_save(self, args: Any, state: Any, control: Any, **_: Any) -> None:
        team.gathered([])  # each has written its part
        if not team.rank():
            self._log.save(Path(args.output_dir, f"checkpoint-{state.global_step}"))
