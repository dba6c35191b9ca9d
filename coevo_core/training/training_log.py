"""The record of one training phase: what was sampled, what each step did, and its warnings."""

import math
import pickle
import shutil
from collections.abc import Mapping, Sequence
from itertools import compress
from pathlib import Path
from statistics import fmean
from types import SimpleNamespace
from typing import Any

from coevo_core.errors import RunError
from coevo_core.hashing import digest_files
from coevo_core.progress import log
from coevo_core.records import RolloutRow, Step
from coevo_core.training import mismatch
from coevo_core.training.rollouts import Rollout

FILE, SEAL = "log.pickle", "seal"
CHECKPOINTS_KEPT = 2  # a machine that loses power can damage the last
MAX_SAMPLER_GAP = 0.1
MIN_SAMPLER_RATIO = 0.05


class TrainingLog:
    """It is saved with each checkpoint, and so is the stage's `ledger`, which counts `tokens`."""

    def __init__(self, round: int, role: str, ledger: Any = None) -> None:
        self.round, self.role, self.ledger = round, role, ledger or SimpleNamespace(tokens=0)
        self.lessons: list[Rollout] = []  # a batch that outlasts its checkpoints
        self.ahead: list[Rollout] | None = None  # the next batch, if it is sampled already
        self.rollouts: list[RolloutRow] = []
        self.steps: list[Step] = []
        self._batch: dict[str, float] = {}

    def add_batch(
        self, rollouts: Sequence[Rollout], gaps: Sequence[Sequence[float]], top_p: float = 1.0
    ) -> None:
        """`gaps` are the trainer's log-probabilities less the sampler's, for a few rollouts."""
        if not rollouts:
            self._batch = dict.fromkeys(("reward", "signal", "truncated"), 0.0)
            log.warning(f"the batch at {self.role} step {len(self.steps) + 1} is empty")
            return
        self.rollouts += (as_row(one, self.round, len(self.steps) + 1) for one in rollouts)
        informative = {(e.role, e.group) for e in rollouts if e.advantage}
        self._batch = {
            "reward": fmean(rollout.reward.value for rollout in rollouts),
            "signal": len(informative) / len({(e.role, e.group) for e in rollouts}),
            "truncated": fmean(rollout.reply.truncated for rollout in rollouts),
        }
        if drawn := [p for e in rollouts for p in compress(e.reply.logprobs, e.reply.sampled)]:
            self._batch["entropy"] = -fmean(drawn)
        if not informative:
            more = f"train_{self.role}.samples or " if gaps else ""
            log.warning(
                f"no learning signal at {self.role} step {len(self.steps) + 1}: the replies to "
                f"each prompt all earned the same reward ({self._batch['truncated']:.0%} ran out "
                f"of tokens). Raise {more}{self.role}.max_tokens, or try "
                "another prompts.style or model."
            )
        if any(gaps):
            self._add_gaps(*mismatch.summary(gaps, top_p))

    def _add_gaps(self, gap: float, ratio: float) -> None:
        self._batch |= {"sampler_gap": gap, "sampler_ratio": ratio}
        if gap > MAX_SAMPLER_GAP or ratio < MIN_SAMPLER_RATIO:
            log.warning(
                f"the sampler and the trainer disagree: log-probabilities differ by {gap:.3f} a "
                f"token, and a reply's probability ratio is {ratio:.3g}. "
                "Unless model.int8 or sample_ahead explains it, the sampler's weights may be "
                "stale; `coevo doctor` checks that they follow."
            )

    def add_step(self, metrics: Mapping[str, float]) -> Step:
        step = Step(
            round=self.round,
            role=self.role,
            step=len(self.steps) + 1,
            loss=metrics["loss"],
            grad_norm=metrics["grad_norm"],
            kl=metrics.get("kl"),
            clipped=metrics.get("clip_ratio/region_mean", 0.0),
            tokens=self.ledger.tokens - sum(earlier.tokens for earlier in self.steps),
            **{"entropy": metrics.get("entropy", 0.0)} | self._batch,
        )
        if not math.isfinite(step.loss + step.grad_norm):
            raise RunError(
                f"the {self.role}'s training diverged at step {step.step}; "
                f"lower train_{self.role}.learning_rate"
            )
        self.steps.append(step)
        return step

    def save(self, checkpoint: Path) -> None:
        """Its seal is written last, and marks the checkpoint as complete."""
        (checkpoint / FILE).write_bytes(pickle.dumps(vars(self)))
        (checkpoint / SEAL).write_text(_contents(checkpoint))
        for older in _newest_first(checkpoint.parent)[CHECKPOINTS_KEPT:]:
            shutil.rmtree(older)

    def restore(self, checkpoints: Path) -> Path | None:
        """Continues from the last checkpoint that is whole, and returns it."""
        for checkpoint in _newest_first(checkpoints):
            seal = checkpoint / SEAL
            if seal.exists() and seal.read_bytes() == _contents(checkpoint).encode():
                saved = pickle.loads((checkpoint / FILE).read_bytes())
                vars(self.ledger).update(vars(saved.pop("ledger")))  # the recipe holds it too
                vars(self).update(saved)
                log.info(f"resuming after step {len(self.steps)}")
                return checkpoint
            log.warning(f"{checkpoint.name} is unfinished or damaged, so its steps run again")
            shutil.rmtree(checkpoint)
        return None


def as_row(rollout: Rollout, round: int, step: int) -> RolloutRow:
    return RolloutRow(
        round=round,
        role=rollout.role,
        step=step,
        group_id=rollout.group,
        question_id=rollout.reward.question_id,
        text=rollout.reply.text,
        label=rollout.reward.label,
        problem=rollout.reward.problem,
        truncated=rollout.reply.truncated,
        tokens=len(rollout.reply.tokens),
        reward=rollout.reward.value,
        parts=rollout.reward.parts,
        advantage=rollout.advantage,
        passage_id=rollout.reward.passage_id,
        episode_id=rollout.episode_id,
        turn=rollout.turn,
    )


def _newest_first(checkpoints: Path) -> list[Path]:
    return sorted(checkpoints.glob("checkpoint-*"), key=lambda path: -int(path.name.split("-")[1]))


def _contents(checkpoint: Path) -> str:
    files = (path for path in checkpoint.rglob("*") if path.is_file() and path.name != SEAL)
    return digest_files(sorted(files))
