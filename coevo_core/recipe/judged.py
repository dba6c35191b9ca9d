"""What MAE and SAGE share: a policy that judges its own work, with advantages taken per role."""

from collections.abc import Sequence

from coevo_core.config.fields import Count, Section, Share, setting
from coevo_core.config.parts import Given
from coevo_core.config.roles import Judge, Role
from coevo_core.config.schema import Settings
from coevo_core.config.training import OneRollout
from coevo_core.grading.tags import tag_format
from coevo_core.judging.ratings import UNREADABLE, Case, Rating, read_score
from coevo_core.play.scene import Scene, Written
from coevo_core.records import Question
from coevo_core.training.rollouts import Reward, Rollout, role_relative


class Rewards(Section):
    attempts: Count = setting(5, "solver replies behind a question's difficulty", shown=True)
    quality: Share = setting(0.7, "least rating of a question that joins the pool", shown=True)


class JudgedSettings(Settings):
    given: Given = setting(Given(), "The pool starts with these.")
    challenger: Role = setting(Role(), "The policy as the writer of questions.")
    judge: Judge = setting(Judge(), "The policy as their judge.")
    train_solver: OneRollout = setting(
        OneRollout(batches=100, prompts=128, prompts_per_update=None, kl=0.0),
        "One update for all roles, with that many prompts for each.",
    )


def rate_questions(scene: Scene, written: Sequence[Written]) -> dict[str, Rating]:
    """Those that are well formed, by their id."""
    cases = [Case("question", q.question_id, q.text) for _, q in written if not q.problem]
    return dict(zip((case.question_id for case in cases), scene.rate(cases), strict=True))


def rejection(quality: Rating | None, least: float) -> str | None:
    if quality and quality.reaches(least):
        return None
    return (quality and quality.problem) or "low_quality"


def accepted(
    written: Sequence[Written], quality: dict[str, Rating], least: float
) -> list[Question]:
    """A rejected question's difficulty counts for nothing, so only these are attempted."""
    return [q for _, q in written if not rejection(quality.get(q.question_id), least)]


def judge_episodes(ratings: Sequence[Rating]) -> list[Rollout]:
    """The first verdict of each. The judge earns nothing for being right, only for its layout."""
    replies = [rating.replies[0] for rating in ratings]
    rewards = [
        Reward(0.0, problem=UNREADABLE)
        if read_score(reply.text) is None
        else Reward(tag_format(reply.text, "score"))
        for reply in replies
    ]
    return role_relative(replies, rewards, "judge")
