"""Tasks with no one answer: the judge writes a rubric for each, and grades replies by it."""

import json
from collections.abc import Sequence
from dataclasses import replace

from coevo_core.batching import in_groups
from coevo_core.judging.rulings import Ruling, read_list, rubric_claims, share_met
from coevo_core.play.scene import Scene
from coevo_core.prompts.prose import rubric_prompt
from coevo_core.records import Question, Verdict
from coevo_core.sampling.policy import Reply

FEWEST_CRITERIA, MOST_CRITERIA = 3, 5


def with_rubrics(scene: Scene, tasks: Sequence[Question], found: Sequence[str]) -> list[Question]:
    """A sound task gets the JSON of its rubric as its answer, from its passage and `found`."""
    style, ready = scene.recipe.settings.prompts.style, {}
    prompts = {
        task: rubric_prompt(style, task.text, f"{scene.source(task)}\n\n{more}".strip())
        for task, more in zip(tasks, found, strict=True)
        if not task.problem
    }
    for task, (reply,) in zip(prompts, scene.hear([*prompts.values()]), strict=True):
        criteria = read_list(reply.text, "criteria")[:MOST_CRITERIA]
        problem, score = ("no_rubric", None) if len(criteria) < FEWEST_CRITERIA else (None, 1.0)
        verdict = Verdict(scene.round, task.question_id, "rubric", None, reply.text, score)
        scene.notes.verdicts.append(verdict)
        rubric = json.dumps(criteria, ensure_ascii=False)
        ready[task] = replace(task, problem=problem, claimed_answer=rubric)
    return [ready.get(task, task) for task in tasks]


def graded_replies(
    scene: Scene, tasks: Sequence[Question], tries: int
) -> Sequence[Sequence[tuple[Reply, Ruling]]]:
    """The solver's, each with the share of its task's rubric that it meets."""
    recipe = scene.recipe
    groups = scene.pose(tasks, tries)
    claims = [
        rubric_claims(
            task.question_id, task.text, recipe.read_answer(reply), task.claimed_answer or ""
        )
        for task, group in zip(tasks, groups, strict=True)
        for reply in group
    ]
    replies = (reply for group in groups for reply in group)
    return in_groups([*zip(replies, map(share_met, scene.rule(claims)), strict=True)], tries)
