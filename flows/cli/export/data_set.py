"""Writes the questions that a solver trained on, in TRL's conversational layouts."""

import json
from pathlib import Path
from typing import Any

from coevo_core.errors import InputError
from coevo_core.export.template import as_messages
from coevo_core.images import store
from coevo_core.images.marks import image_in, without_images
from coevo_core.progress import log
from coevo_core.recipe.traits import has_images
from flows.cli.export.model_card import data_in_words, front_matter
from flows.cli.solver import Solver
from flows.results.trained_questions import TrainedQuestion, trained_questions
from tasks.files import IMAGES

FILES = {"default": "train.jsonl", "completions": "completions.jsonl"}
CARD = """\
{header}

# Questions from `{recipe}`, up to round {round}

{data}

- `train.jsonl` has each question with its `prompt`, for TRL's `GRPOTrainer`.
- `completions.jsonl` has the {completions:,} that also have a `completion`, for `SFTTrainer`.

`answer` is the label that training used. Unless you gave it, a model made it, and it may be wrong.
"""


def save_questions(solver: Solver, folder: Path) -> None:
    if not (questions := trained_questions(solver.results, solver.round)):
        raise InputError(f"no question had trained the solver by round {solver.round}")
    rows = [_row(solver, question) for question in questions]
    replies = [question.completion(solver.recipe.task) for question in questions]
    completed = [
        row | {"completion": as_messages([("assistant", reply)])}
        for row, reply in zip(rows, replies, strict=True)
        if reply is not None
    ]
    folder.mkdir()
    if has_images(solver.recipe):
        store.look_in(*(one.path(0) for one in IMAGES.values()))
        store.save((question.text for question in questions), folder / "images")
    configs = []
    for (name, file), own in zip(FILES.items(), (rows, completed), strict=True):
        if own:
            lines = (json.dumps(row, ensure_ascii=False) + "\n" for row in own)
            (folder / file).write_text("".join(lines), "utf-8")
            configs.append({"config_name": name, "data_files": file})
    card = CARD.format(
        header=front_matter({"tags": ["coevo"], "configs": configs}),
        recipe=solver.recipe.settings.recipe,
        round=solver.round,
        data=data_in_words(solver, questions),
        completions=len(completed),
    )
    (folder / "README.md").write_text(card, "utf-8")
    log.info(f"exported {len(rows):,} questions, of which {len(completed):,} have a completion")


def _row(solver: Solver, question: TrainedQuestion) -> dict[str, Any]:
    """TRL takes a column called `label` for a preference, so ours is called `answer`."""
    recipe, text, image = solver.recipe, without_images(question.text), image_in(question.text)
    prompt = recipe.solver_prompt(text).instructed(recipe.settings.solver.instruction)
    return {
        "prompt": as_messages(prompt.turns()),
        **({"image": f"images/{image}.png"} if image else {}),
        "question": text,
        "answer": question.label,
        "question_id": question.question_id,
        "round": question.round,
    }
