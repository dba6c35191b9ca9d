"""Leaves out of the scores the held-out questions that were added after training had seen them."""

from collections.abc import Iterable, Sequence
from itertools import chain

from coevo_core.data.held_out import SEEN, kept_from_training
from coevo_core.data.overlap import copied
from coevo_core.evaluation.exam import Exam
from coevo_core.progress import log
from coevo_core.records import Decision, Eval, HeldOut, PoolEntry


def trained_on(
    held_out: Sequence[HeldOut], curriculum: Iterable[Decision], pool: Iterable[PoolEntry]
) -> set[str]:
    """Returns the held-out questions of which a kept or a pooled one is a copy."""
    trained = chain((one.text for one in curriculum if one.kept), (task.text for task in pool))
    return copied(kept_from_training(held_out), trained)


def unseen(evals: Iterable[Eval], exams: Sequence[Exam], trained: set[str]) -> list[Eval]:
    seen = {
        (exam.set.name, item.item_id)
        for exam in exams
        for item in exam.items
        if item.question in trained and item.split != SEEN
    }
    if seen:
        dataset, item_id = min(seen)
        log.warning(
            f"the scores leave out {len(seen):,} of the held-out questions, which training has "
            f"seen (one has the id {item_id} in {dataset})"
        )
    return [row for row in evals if (row.dataset, row.item_id) not in seen]
