"""What MAE and SAGE share: a policy that judges its own work, with advantages taken per role."""

from coevo_core.config.fields import Count, Section, Share, setting
from coevo_core.config.parts import Given
from coevo_core.config.roles import Judge, Role
from coevo_core.config.schema import Settings
from coevo_core.config.training import OneRollout
from coevo_core.config.validation import Values
from coevo_core.grading.tags import tag_format
from coevo_core.judging.ratings import UNREADABLE, Case, Rating, read_score
from coevo_core.recipe.judges import rate
from coevo_core.recipe.presets import SHORT, SMALL_UPDATE, STARTER
from coevo_core.recipe.run import Run
from coevo_core.records import Question
from coevo_core.training.rollouts import Reward

BATCH = "batch"  # task-relative REINFORCE++ makes one group of all of a role's replies
SMOKE: Values = {
    **STARTER,
    "challenger": SHORT,
    "judge": {"max_tokens": 6, "samples": 1},
    "train_solver": {**SMALL_UPDATE, "prompts": 8, "temperature": 1.0},
    "reward": {"attempts": 2, "quality": 0.5},
}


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


async def admit(run: Run, question: Question, label: str | None = None) -> Rating | None:
    """Rates a well-formed question, which joins the pool if it is good enough."""
    if question.problem:
        run.decide(question, label=label)
        return None
    quality = await rate(run, Case("question", question.question_id, question.text))
    is_good = quality.reaches(run.recipe.settings.reward.quality)
    if run.decide(question, None if is_good else quality.error or "low_quality", label):
        run.add_to_pool(question, label)
    return quality


def reward_judge(run: Run, rating: Rating) -> None:
    """The judge's first verdict earns nothing for being right, only for its layout."""
    reply = rating.replies[0]
    is_read = read_score(reply.text) is not None
    reward = Reward(tag_format(reply.text, "score")) if is_read else Reward(0.0, problem=UNREADABLE)
    run.reward(reply, reward, BATCH)
