"""Hands pairs of a query and its passage to sentence-transformers, which trains by InfoNCE."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from datasets import Dataset
from sentence_transformers import SentenceTransformerTrainer, SentenceTransformerTrainingArguments
from sentence_transformers.sentence_transformer.losses import MultipleNegativesRankingLoss
from transformers import PrinterCallback

from coevo_core.config.training import Contrast
from coevo_core.training.determinism import deterministically
from coevo_core.training.feeding import on_one_gpu, optimiser_arguments, run
from coevo_core.training.rollouts import Rollout
from coevo_core.training.training_log import TrainingLog


def train(
    encoder: Any,
    settings: Contrast,
    pairs: Sequence[Rollout],
    passages: Mapping[str, str],
    training_log: TrainingLog,
    scratch: Path,
    seed: int,
    precision: str,
) -> None:
    """Trains the encoder in place. It takes minutes, so it keeps no checkpoints."""
    training_log.add_batch(pairs, gaps=[])
    if not pairs:
        return
    columns = {
        "query": [pair.reply.text for pair in pairs],
        "document": [passages[pair.reward.passage_id or ""] for pair in pairs],
    }
    arguments = SentenceTransformerTrainingArguments(
        **optimiser_arguments(settings, scratch, seed),
        use_cpu=encoder.device.type == "cpu",
        bf16=precision == "bfloat16",
        max_steps=settings.steps,
        per_device_train_batch_size=settings.examples,
        batch_sampler="no_duplicates",  # or a query's own passage would count against it
        prompts={name: encoder.prompts.get(name, "") for name in columns},
        save_strategy="no",
    )
    trainer = SentenceTransformerTrainer(
        encoder, on_one_gpu(arguments), Dataset.from_dict(columns), loss=info_nce(encoder, settings)
    )
    trainer.remove_callback(PrinterCallback)
    first = [weights.detach().clone() for weights in encoder.parameters()]
    with deterministically(encoder):
        run(trainer, training_log, scratch)
    trainer.accelerator.unwrap_model(encoder, keep_fp32_wrapper=False)  # it embeds in float32
    for weights, old in zip(encoder.parameters(), first, strict=True):
        weights.data.lerp_(old, settings.retained)


def info_nce(encoder: Any, settings: Contrast) -> Any:
    return MultipleNegativesRankingLoss(encoder, scale=settings.scale)
