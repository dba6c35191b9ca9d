"""The parts that a recipe, a reward or a tool of your own may rely on. See docs/extending.md."""

from coevo_core.config.corpus import CorpusSettings
from coevo_core.config.curriculum import CurriculumSettings
from coevo_core.config.fields import Section, setting
from coevo_core.config.parts import Given, Merging
from coevo_core.config.roles import Judge, Role, Teacher
from coevo_core.config.schema import Settings
from coevo_core.config.training import Contrast, Decoding, Imitation, Preference, Training
from coevo_core.judging.ratings import Case
from coevo_core.judging.rulings import Claim
from coevo_core.prompting import Prompt
from coevo_core.recipe.base import Recipe, Way
from coevo_core.recipe.curriculum import Filter, Generate, Solve, Verify, by_checker
from coevo_core.recipe.judges import rate, rule
from coevo_core.recipe.phases import Map, Merge, Update
from coevo_core.recipe.roles import Encoder, Frozen, Shared, Trained
from coevo_core.recipe.run import Run
from coevo_core.recipe.tables import Row
from coevo_core.recipes.execution.agent0 import Agent0
from coevo_core.recipes.questions.r_zero import RZero, RZeroSettings
from coevo_core.records import Attempt, Decision, Passage, PoolEntry, Question, Vote
from coevo_core.sampling.policy import Chat, Policy
from coevo_core.sampling.reply import Reply
from coevo_core.scheduler import gather
from coevo_core.task.named import NamedTask as Task
from coevo_core.tools import ToolError
from coevo_core.training.rollouts import Reward, advantages, centred
from coevo_core.voting.vote import majority

__all__ = [
    "Agent0",
    "Attempt",
    "Case",
    "Chat",
    "Claim",
    "Contrast",
    "CorpusSettings",
    "CurriculumSettings",
    "Decision",
    "Decoding",
    "Encoder",
    "Filter",
    "Frozen",
    "Generate",
    "Given",
    "Imitation",
    "Judge",
    "Map",
    "Merge",
    "Merging",
    "Passage",
    "Policy",
    "PoolEntry",
    "Preference",
    "Prompt",
    "Question",
    "RZero",
    "RZeroSettings",
    "Recipe",
    "Reply",
    "Reward",
    "Role",
    "Row",
    "Run",
    "Section",
    "Settings",
    "Shared",
    "Solve",
    "Task",
    "Teacher",
    "ToolError",
    "Trained",
    "Training",
    "Update",
    "Verify",
    "Vote",
    "Way",
    "advantages",
    "by_checker",
    "centred",
    "gather",
    "majority",
    "rate",
    "rule",
    "setting",
]
