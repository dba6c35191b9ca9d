"""Finds a recipe by its name, or a user's by its import path."""

import inspect
from functools import cache
from typing import Any

from pydantic import create_model

from coevo_core.config.curriculum import Challenger
from coevo_core.config.fields import setting
from coevo_core.config.schema import FORMAT, Settings
from coevo_core.config.validation import Values, merge, validate
from coevo_core.errors import InputError, suggest
from coevo_core.importing import users_object
from coevo_core.recipe.base import Recipe
from coevo_core.recipe.checks import check
from coevo_core.recipe.presets import SIZES, for_one_gpu, for_smoke
from coevo_core.recipe.traits import has_pool
from coevo_core.recipes.agents.agent_evolver import AgentEvolver
from coevo_core.recipes.agents.agent_world import AgentWorld
from coevo_core.recipes.agents.cosplay import Cosplay
from coevo_core.recipes.agents.draft import Draft
from coevo_core.recipes.agents.echo import Echo
from coevo_core.recipes.agents.evolver import EvolveR
from coevo_core.recipes.agents.evolving_rl import EvolvingRL
from coevo_core.recipes.agents.gepa import Gepa
from coevo_core.recipes.agents.opro import Opro
from coevo_core.recipes.agents.self_guide import SelfGuide
from coevo_core.recipes.agents.skill_grpo import SkillGrpo
from coevo_core.recipes.agents.skill_validation import SkillValidation
from coevo_core.recipes.agents.skillgraph import SkillGraph
from coevo_core.recipes.agents.skillrl import SkillRL
from coevo_core.recipes.agents.yunjue import Yunjue
from coevo_core.recipes.baselines.adastar import AdaSTaR
from coevo_core.recipes.baselines.supervised import DPO, GRPO, SFT
from coevo_core.recipes.baselines.ttrl import TTRL
from coevo_core.recipes.brevity.asrr import ASRR
from coevo_core.recipes.brevity.dr_saf import DrSaf
from coevo_core.recipes.brevity.effort_control import EffortControl
from coevo_core.recipes.brevity.self_braking import SelfBraking
from coevo_core.recipes.combining.acdc import Acdc
from coevo_core.recipes.combining.self_moe import SelfMoE
from coevo_core.recipes.distillation.copd import CoPD
from coevo_core.recipes.distillation.distil import Distil
from coevo_core.recipes.distillation.remit import ReMiT
from coevo_core.recipes.distillation.vpd import VPD
from coevo_core.recipes.documents.darc import Darc
from coevo_core.recipes.documents.dr_zero import DrZero
from coevo_core.recipes.documents.infuser import Infuser
from coevo_core.recipes.documents.scope import Scope
from coevo_core.recipes.documents.seif import Seif
from coevo_core.recipes.documents.spice import Spice
from coevo_core.recipes.execution.absolute_zero import AbsoluteZero
from coevo_core.recipes.execution.agent0 import Agent0
from coevo_core.recipes.execution.code_a1 import CodeA1
from coevo_core.recipes.execution.cure import CURE
from coevo_core.recipes.execution.tool_r0 import ToolR0
from coevo_core.recipes.jobs.ace_sql import AceSql
from coevo_core.recipes.jobs.calibrated_labels import CalibratedLabels
from coevo_core.recipes.jobs.checked_working import CheckedWorking
from coevo_core.recipes.jobs.field_votes import FieldVotes
from coevo_core.recipes.jobs.play import Play
from coevo_core.recipes.jobs.text_to_call import TextToCall
from coevo_core.recipes.jobs.text_to_sql import TextToSql
from coevo_core.recipes.judges.adversarial_reasoner import AdversarialReasoner
from coevo_core.recipes.judges.charm import Charm
from coevo_core.recipes.judges.dr_tulu import DrTulu
from coevo_core.recipes.judges.evorubric import EvoRubric
from coevo_core.recipes.judges.mctsr_zero import MctsrZero
from coevo_core.recipes.judges.mutual_taught import MutualTaught
from coevo_core.recipes.judges.sci_coe import SciCoe
from coevo_core.recipes.judges.spark import Spark
from coevo_core.recipes.judges.spc import Spc
from coevo_core.recipes.judges.steporlm import StepOrlm
from coevo_core.recipes.judges.tp_grpo import TpGrpo
from coevo_core.recipes.knowledge.cohyde import CoHyde
from coevo_core.recipes.knowledge.se_bench import SeBench
from coevo_core.recipes.knowledge.seal import Seal
from coevo_core.recipes.knowledge.self_evolution import SelfEvolution
from coevo_core.recipes.questions.mae import MAE
from coevo_core.recipes.questions.opensir import OpenSIR
from coevo_core.recipes.questions.r_zero_family import RZeroFamily
from coevo_core.recipes.questions.sage import SAGE
from coevo_core.recipes.questions.socratic_zero import SocraticZero
from coevo_core.recipes.questions.ttcs import TTCS
from coevo_core.recipes.revision.b_star import BStar
from coevo_core.recipes.revision.cleaner import Cleaner
from coevo_core.recipes.revision.cocos import CoCoS
from coevo_core.recipes.revision.exit import ExIt
from coevo_core.recipes.revision.reveal import ReVeal
from coevo_core.recipes.revision.score import SCoRe
from coevo_core.recipes.revision.self_refine import SelfRefine
from coevo_core.recipes.revision.self_rewarding import SelfRewarding
from coevo_core.recipes.revision.smart import Smart
from coevo_core.recipes.revision.sphere import Sphere
from coevo_core.recipes.revision.toolace_r import ToolAceR
from coevo_core.recipes.teams.comas import CoMAS
from coevo_core.recipes.teams.cory import Cory
from coevo_core.recipes.teams.multiagent_finetuning import Multiagent
from coevo_core.recipes.vision.active_zero import ActiveZero
from coevo_core.recipes.vision.c2_evo import C2Evo
from coevo_core.recipes.vision.evolmm import EvoLMM
from coevo_core.recipes.vision.mstar import MStar
from coevo_core.recipes.vision.spatial_evo import SpatialEvo
from coevo_core.recipes.vision.visplay import VisPlay
from coevo_core.records import TEXT
from coevo_core.task.base import Task
from coevo_core.task.catalog import find_task
from coevo_core.task.named import NamedTask

RECIPES: dict[str, type[Recipe[Any]]] = {
    "r_zero": RZeroFamily,
    "ttcs": TTCS,
    "opensir": OpenSIR,
    "mae": MAE,
    "sage": SAGE,
    "socratic_zero": SocraticZero,
    "agent0": Agent0,
    "absolute_zero": AbsoluteZero,
    "tool_r0": ToolR0,
    "cure": CURE,
    "code_a1": CodeA1,
    "spice": Spice,
    "dr_zero": DrZero,
    "infuser": Infuser,
    "scope": Scope,
    "darc": Darc,
    "seif": Seif,
    "self_evolution": SelfEvolution,
    "seal": Seal,
    "se_bench": SeBench,
    "cohyde": CoHyde,
    "text_to_sql": TextToSql,
    "ace_sql": AceSql,
    "text_to_call": TextToCall,
    "play": Play,
    "calibrated_labels": CalibratedLabels,
    "field_votes": FieldVotes,
    "checked_working": CheckedWorking,
    "cocos": CoCoS,
    "score": SCoRe,
    "reveal": ReVeal,
    "exit": ExIt,
    "self_rewarding": SelfRewarding,
    "self_refine": SelfRefine,
    "sphere": Sphere,
    "toolace_r": ToolAceR,
    "cleaner": Cleaner,
    "smart": Smart,
    "b_star": BStar,
    "asrr": ASRR,
    "dr_saf": DrSaf,
    "effort_control": EffortControl,
    "self_braking": SelfBraking,
    "multiagent_finetuning": Multiagent,
    "cory": Cory,
    "comas": CoMAS,
    "distil": Distil,
    "vpd": VPD,
    "copd": CoPD,
    "remit": ReMiT,
    "self_moe": SelfMoE,
    "acdc": Acdc,
    "spc": Spc,
    "spark": Spark,
    "sci_coe": SciCoe,
    "adversarial_reasoner": AdversarialReasoner,
    "tp_grpo": TpGrpo,
    "steporlm": StepOrlm,
    "mutual_taught": MutualTaught,
    "charm": Charm,
    "dr_tulu": DrTulu,
    "evorubric": EvoRubric,
    "mctsr_zero": MctsrZero,
    "opro": Opro,
    "gepa": Gepa,
    "draft": Draft,
    "yunjue": Yunjue,
    "skillrl": SkillRL,
    "skillgraph": SkillGraph,
    "evolver": EvolveR,
    "skill_grpo": SkillGrpo,
    "skill_validation": SkillValidation,
    "evolving_rl": EvolvingRL,
    "echo": Echo,
    "self_guide": SelfGuide,
    "cosplay": Cosplay,
    "agent_evolver": AgentEvolver,
    "agent_world": AgentWorld,
    "spatial_evo": SpatialEvo,
    "visplay": VisPlay,
    "evolmm": EvoLMM,
    "active_zero": ActiveZero,
    "c2_evo": C2Evo,
    "mstar": MStar,
    "ttrl": TTRL,
    "adastar": AdaSTaR,
    "grpo": GRPO,
    "sft": SFT,
    "dpo": DPO,
}
DEFAULT_RECIPE = "r_zero"


def configure(values: Values) -> Recipe[Any]:
    check(configured := recipe_named_in(values)(validate(schema_in(values), values)))
    return configured


def schema_in(values: Values) -> type[Settings]:
    """Returns the class of these settings: the recipe's, with any section that the task adds."""
    schema: Any = recipe_named_in(values).schema
    task = values.get("task", schema.model_fields["task"].default)
    return _with_section(schema, find_task(str(task))) if task else schema


@cache
def _with_section(schema: type[Settings], task: type[Task]) -> type[Settings]:
    if not task.schema:
        return schema
    if task.section in schema.model_fields or not task.section.isidentifier():
        raise InputError(f"the task's `section` cannot be called '{task.section}'")
    section: Any = {task.section: (task.schema, setting(task.schema(), "The task's own settings."))}
    return create_model(schema.__name__, __base__=schema, **section)


def recipe_named_in(values: Values) -> type[Recipe[Any]]:
    # First, because a newer format may have recipes and keys that would only confuse the message.
    if isinstance(found := values.get("format"), int) and found > FORMAT:
        raise InputError(f"this coevo reads format {FORMAT}, not {found}; upgrade coevo")
    return find_recipe(str(values.get("recipe", DEFAULT_RECIPE)))


def find_recipe(name: str) -> type[Recipe[Any]]:
    if name in RECIPES:
        return RECIPES[name]
    if ":" not in name:
        raise InputError(f"unknown recipe '{name}'. {suggest(name, RECIPES)}")
    found = users_object(name, "recipe")
    if not (inspect.isclass(found) and issubclass(found, Recipe)):
        raise InputError(f"recipe '{name}' is not a subclass of Recipe")
    return found


def preset_names(recipe: type[Recipe[Any]]) -> list[str]:
    """Every recipe has `smoke`, and one that has a `paper` preset also has a `gpu` preset."""
    names = [name for own in recipe.presets for name in ["gpu"] * (own == "paper") + [own]]
    return list(dict.fromkeys(["smoke", *names]))


def preset_values(recipe: str, preset: str) -> Values:
    found = find_recipe(recipe)
    if preset not in (names := preset_names(found)):
        raise InputError(f"{recipe} has no preset '{preset}'. {suggest(preset, names)}")
    values = SIZES.get(preset, {})
    if preset == "smoke" and preset not in found.presets:
        values = merge(values, for_smoke(found.schema()))
    if preset == "gpu" and "paper" in found.presets:
        paper = configure(preset_values(recipe, "paper")).settings
        values = merge(merge(values, found.presets["paper"]), for_one_gpu(paper))
    return merge(values, {**found.presets.get(preset, {}), "recipe": recipe})


def for_task(preset: Values, name: str) -> Values:
    """Moves a preset to a task. If that is not its own, the task's built-in sets come with it."""
    own, values = configure(preset).task, preset | {"task": name}
    if name != own.name:
        values.pop(own.section, None)
    recipe = configure(values)
    if not isinstance(task := recipe.task, NamedTask) and task.name == own.name:
        return values
    sets = {
        "datasets": [*filter(None, [task.test_set])],
        "validation": [*filter(None, [task.validation_set])],
        "seen": [],
        "answers": "text" if task.kind == TEXT else "maths",
    }
    values = merge(values, {"eval": sets | ({"metric": task.metric} if task.metric else {})})
    if task.model and name != own.name:
        values = merge(values, {"model": {"name": task.model}, "prompts": {"style": "paper"}})
    if isinstance(getattr(recipe.settings, "challenger", None), Challenger):
        values = merge(values, {"challenger": {"topic": None, "examples": []}})
    has_given = task.given_set and has_pool(recipe)
    return merge(values, {"given": {"source": task.given_set}}) if has_given else values
