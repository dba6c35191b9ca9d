"""The parts that a recipe, a reward or a tool of your own may rely on. See docs/extending.md."""

from coevo_core.config.fields import Section, setting
from coevo_core.config.parts import Given
from coevo_core.config.roles import Role
from coevo_core.config.schema import Settings
from coevo_core.config.training import Imitation, Preference, Training
from coevo_core.play.one_policy import OnePolicy, TakingTurns
from coevo_core.play.scene import Scene
from coevo_core.prompting import Prompt
from coevo_core.prompts.variants import variant_prompt
from coevo_core.recipes.agent0 import Agent0
from coevo_core.recipes.r_zero import RZero, RZeroSettings
from coevo_core.rewards.matching import majority_rewards
from coevo_core.tools import ToolError
from coevo_core.training.rollouts import Reward, group_relative, role_relative

__all__ = [
    "Agent0",
    "Given",
    "Imitation",
    "OnePolicy",
    "Preference",
    "Prompt",
    "RZero",
    "RZeroSettings",
    "Reward",
    "Role",
    "Scene",
    "Section",
    "Settings",
    "TakingTurns",
    "ToolError",
    "Training",
    "group_relative",
    "majority_rewards",
    "role_relative",
    "setting",
    "variant_prompt",
]
