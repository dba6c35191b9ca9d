"""The toy task on which each recipe learns: its model, its files and its scripted partners."""

import json
import random
import re
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import product
from pathlib import Path
from types import SimpleNamespace

from recipes import toy_agents, toy_jobs, toy_writing
from recipes.families import recipe_of
from recipes.learning import Effort
from tiny import ASKS, END_OF_TURN, save_taught_model, teach
from tiny_coder import save_coding_model
from tiny_critic import save_critic_model
from tiny_reader import save_reading_model
from tiny_seer import QUESTION, save_seeing_model, write_squares
from transformers import AutoModelForCausalLM

from coevo_core.config.schema import Prompts
from coevo_core.data.items import with_choices
from coevo_core.judging.prompts import judge_prompt
from coevo_core.judging.ratings import Case
from coevo_core.prompting import Prompt, Prompter
from coevo_core.recipes.questions.opensir import explained_variant_prompt
from coevo_core.recipes.questions.sage import plan_prompt
from coevo_core.recipes.revision.verdicts import AGAIN, MARK
from coevo_core.recipes.teams.comas import CRITICISE
from coevo_core.task.code import block
from coevo_core.task.maths import challenger_prompt, solver_prompt
from coevo_core.task.variants import variant_prompt

STYLE = "examples"
# Of the first weights. With less, rival answers get the same row, and an adapter cannot part them.
SPREAD = 0.1
ANSWERS = "3233"  # to each wording


def write_targets():
    """One letter is always right, so only the questions with that letter teach what is wanted."""
    rows = (
        {"question": with_choices(f"How many more {name}?", "1234"), "answer": "B"}
        for name in "uvw"
    )
    Path("targets.jsonl").write_text("\n".join(map(json.dumps, rows)))


def write_sums():
    """The answer follows from the wording, and is most often the one that the models give least."""
    rows = [
        f"{ask.format(a, b)},{answer},The answer is \\boxed{{{answer}}}."
        for ask, answer in zip(ASKS, ANSWERS, strict=True)
        for a, b in product(range(1, 10), repeat=2)
    ]
    Path("sums.csv").write_text("\n".join(["question,answer,solution", *rows]))
    Path("threes.csv").write_text(re.sub(r",\d,.*", ",3,", Path("sums.csv").read_text()))
    # The model that calls Python never says 3.
    Path("twos.csv").write_text(Path("sums.csv").read_text().replace(",3,", ",2,"))


def save_sums_model(folder):
    """It knows each role's layout, with short prompts. Its planner and its judge often slip."""
    rng = random.Random(0)

    def lessons():
        old, new, answer = _asked(rng), f"{_asked(rng)}\n", f"{rng.choice('123')}}}"
        work, plan = _solved(rng.choice("1112233")), rng.choice(["Add.", "Guess."])
        yield solver_prompt(STYLE, old + rng.choice(["", f"\nPlan: {plan}"])), [work + END_OF_TURN]
        yield challenger_prompt(STYLE), [new, answer]
        shown = rng.choice([None, old, old, f"{old}\nA wrong solution: {work}"])
        yield variant_prompt(STYLE, "", shown, rng.random() < 0.5), [new, answer]
        yield explained_variant_prompt(STYLE, old), ["Add.\n", new, "sums</concepts>"]
        yield plan_prompt(STYLE, old), [plan + rng.choice(["</plan>", "\n"])]
        subject, judged = rng.choice([("question", ""), ("plan", plan), ("answer", work)])
        verdict = rng.choice(["9</score>", "9</score>", "2</score>", "no\n", "no\n"])
        yield judge_prompt(STYLE, Case(subject, "", old, judged)), [verdict]

    save_taught_model(folder, lessons, 300, spread=SPREAD)


def save_second_look_model(folder):
    """It knows the layouts of a second look at a sum, and is mostly right when it has a hint."""
    rng, checker, hinter = random.Random(0), recipe_of("self_refine"), recipe_of("vpd")

    def lessons():
        asked, (work, again) = _asked(rng), (_solved(rng.choice("1112233")) for _ in range(2))
        prompt, said = solver_prompt(STYLE, asked), [again + END_OF_TURN]
        yield prompt, said
        yield checker.critic_prompt(asked, work), [rng.choice([" correct", " wrong"])]
        yield prompt.followed(work, f"{MARK} wrong\n{AGAIN}"), said
        yield hinter.hinted_prompt(asked, work), [_solved(rng.choice("3332")) + END_OF_TURN]
        yield Prompt(CRITICISE, f"{asked}\n\nThe solution:\n{work}"), said
        yield Prompt("", asked), [f"{rng.choice(['steps', 'parts'])}\n{again}{END_OF_TURN}"]

    save_taught_model(folder, lessons, 300, spread=SPREAD)


def save_sums_teacher(folder, student):
    """It has the student's tokens, and answers as `write_sums` does."""
    rng, model = random.Random(0), AutoModelForCausalLM.from_pretrained(student)

    def lessons():
        for ask, answer in zip(ASKS, ANSWERS, strict=True):
            yield solver_prompt(STYLE, _asked(rng, ask)), [_solved(answer) + END_OF_TURN]

    teach(model, Prompter(str(student), None, Prompts()), lessons, 60, folder)


MODELS = {
    "sums": save_sums_model,
    "writing": partial(toy_writing.save_writing_model, spread=SPREAD),
    "critic": partial(save_critic_model, spread=SPREAD),
    "buying": partial(toy_agents.save_buying_model, spread=SPREAD),
    "player": partial(toy_agents.save_player_model, spread=SPREAD),
    "seeing": save_seeing_model,
    "second_look": save_second_look_model,
    "reading": partial(save_reading_model, spread=SPREAD),
    # The right choices of its three questions get the letters A, B and C.
    "choosing": partial(save_reading_model, things="iae", spread=SPREAD),
    "coding": partial(save_coding_model, spread=SPREAD),
    "jobs": partial(toy_jobs.save_jobs_model, spread=SPREAD),
}


def _asked(rng, ask=None):
    return (ask or rng.choice(ASKS)).format(rng.randint(1, 9), rng.randint(1, 9))


def _solved(answer):
    return f"The answer is \\boxed{{{answer}}}."


def _sums_challenger(prompt, rng):
    asked = f"<question>\n{_asked(rng)}\n</question>"
    return f"<idea>\nAdd.\n</idea>\n{asked}\n<concepts>sums</concepts>\n\\boxed{{3}}"


def _sums_solver(prompt, rng):
    """It is unsure of one wording alone, which a challenger has to find."""
    return _solved(rng.choice("1112" if prompt.user.startswith("Sum") else "1"))


def _sums_judge(prompt, rng):
    """It likes one answer, one plan and the two shortest wordings."""
    last = prompt.user.splitlines()[-1]
    is_liked = re.match(r"Question: (Sum|Add)|Plan: Add|Answer: .*\{3\}", last)
    return f"<score>{9 if is_liked else 2}</score>"


def _sums_teacher(prompt, rng):
    """It keeps a question's wording, and answers as `write_sums` does."""
    wording = next(ask for ask in ASKS if ask.split("{")[0] in prompt.user)
    if prompt.form[0].lead:
        return f"<question>\n{_asked(rng, wording)}\n</question>"
    return _solved(ANSWERS[ASKS.index(wording)])


def _sums_member(prompt, rng):
    """It is right, and leaves the test's questions to the model."""
    return _sums_teacher(prompt, rng) if re.fullmatch(r"\D*\d\D+\d\D?", prompt.user) else None


async def _sums_scorer(recipe, run, scorer, prompt):
    """It likes one answer in a solution, and is swayed by another in a critique."""
    solution, _, critique = prompt.user.partition("The critique:")
    return (1 + ("{3}" in solution) - ("{3}" in critique)) / 2


def _third(prompt, rng):
    """It passes the answer 3 alone, so that a check by any other rule tells nothing."""
    is_met = "{3}" in prompt.user and "It is odd." not in prompt.user
    return f"<verdict>{'yes' if is_met else 'no'}</verdict>"


async def _shaky_verdict(recipe, run, claim):
    """It errs one time in five. The tiny critic fails every step, and so would only learn `no`."""
    is_sound = not re.search("print.[12]", str(claim.shown))
    return float(is_sound == (run.rng.random() < 0.8))


def _finisher(prompt, rng):
    """It answers 3, unless its reply has been begun."""
    return prompt.form[0].lead or _solved(3)


def _guesser(prompt, rng):
    said = rng.choice("23" if "Python" in prompt.system else "1112223")
    return block(f"print({said})") if "Python" in prompt.system else _solved(said)


def _reading_solver(prompt, rng):
    """It is unsure only of the questions about y."""
    is_sure = " y?" not in prompt.user or rng.random() < 0.5
    if "<answer>" in prompt.system:
        return f"<answer>A {'town' if is_sure else 'boat'}.</answer>"
    return f"\\boxed{{{1 if is_sure else 2}}}"


def _reading_judge(prompt, rng):
    """It passes every task. It likes replies about a town, and finds no reply that is z."""
    if "Criterion:" not in prompt.user:
        return None
    is_met = "Reply:" not in prompt.user or ("town" in prompt.user and "Be z" not in prompt.user)
    return f"<verdict>{'yes' if is_met else 'no'}</verdict>"


def _filled(prompt, *fills):
    left = iter(fills)
    return "".join(one.lead + ("" if one.ends is None else next(left)) for one in prompt.form)


def _choice_setter(prompt, rng):
    return _filled(prompt, "How many more i?\n", "1}\n", "2\n", "3\n", "4\n")


def _inventor(prompt, rng):
    """It always wants the call that the model makes least."""
    call = json.dumps([{"name": "ring", "arguments": {"n": 2}}])
    return _filled(prompt, f"Ring bell {rng.randint(1, 99)}.\n", f"{call}\n", "Rings.\n")


def _puzzle_setter(prompt, rng):
    """It always sets the program that the model guesses least."""
    if "python" in prompt.form[0].lead:
        return _filled(prompt, "def f(x):\n    return x + 2\n```", "1\n")
    return _filled(prompt, "1\n", "2\n", "Add.\n")


def _puzzle_solver(prompt, rng):
    """It can tell what adding 1 gives, and half of the time what adding 2 does."""
    output = rng.choice("03") if "x + 2" in prompt.user else "2"
    start = rng.choice("01") if "x + 2" in prompt.user else "1"
    lead = prompt.form[0].lead
    return _filled(prompt, f"{output if 'output' in lead else start}\n```")


def _calls_judge(prompt, rng):
    return f"<score>{9 if '2}' in prompt.user else 2}</score>"


@dataclass(frozen=True)
class Toy:
    """A partner plays its role while another is under test, or else returns None for the model to.

    The partners that are `always` there also play between the tests, and so shape the curriculum.
    """

    model: str
    settings: tuple[str, ...] = ()
    partners: dict = field(default_factory=dict)
    always: tuple[str, ...] = ("judge", "teacher")
    effort: Effort = field(default_factory=Effort)
    job: Callable[[], tuple[str, ...]] = tuple  # it writes a user's files, and gives their flags
    patches: dict = field(default_factory=dict)


FOUR_EACH = ("train_challenger.samples=4", "train_solver.samples=4")
_SUMS = Toy(
    "sums",
    partners={
        "challenger": _sums_challenger,
        "planner": lambda prompt, rng: "<plan>Add.</plan>",
        "solver": _sums_solver,
        "judge": _sums_judge,
        "teacher": _sums_teacher,
    },
)
_JUDGED = replace(_SUMS, settings=("train_solver.prompts=64", "train_solver.samples=1"))
_READING = Toy("reading", partners={"solver": _reading_solver, "judge": _reading_judge})
_CODING = Toy("coding")
_SHORT = {"coevo_core.recipe.base.Recipe.solver_prompt": toy_jobs.short_prompt}
_LABELLING = Toy("jobs", always=("solver",), patches=_SHORT)
_ANSWERED = Toy("sums", ("vote.labels=true",))
_LONGER = Effort(steps=200, groups=200)
_CHECKING = Toy("second_look", ("vote.labels=true", "train_solver.steps=24"), effort=_LONGER)
_MEMBERS = ("solver", "solver_2", "solver_3")
_WRITING = Toy("writing", ("anchor.prompts=0",), {"judge": toy_writing.judge}, job=toy_writing.job)
_RANKING = Toy(
    "writing", ("anchor.prompts=0", "rank.prompts=108"), effort=_LONGER, job=toy_writing.pairs
)
_THREES = ("vote.labels=true", "given.source=threes.csv")
_CRITIC = Toy("critic", _THREES, {"solver": _guesser, "critic": _third, "judge": _third})
_DOOR = ("solver.max_tokens=3", "environment.turns=1", "train_solver.prompts=8")
_PLAYER = Toy(
    "player",
    _DOOR,
    {"writer": toy_agents.writer, "critic": toy_agents.writer, "solver": toy_agents.follower},
    ("writer",),
    Effort(batches=10, groups=60),
    toy_agents.door,
)


def _squares(data):
    write_squares(120)
    return ("--task", "images", "--data", data)


_SEEING = Toy(
    "seeing",
    ("solver.max_tokens=3",),
    {
        "challenger": lambda *_: QUESTION,
        "solver": lambda _, rng: rng.choice(["red", "red", "blue"]),
    },
    always=("solver",),
    effort=Effort(batches=24, learning_rate=3e-3),
    job=partial(_squares, "pictures"),
)
TOYS = {
    **dict.fromkeys(("skillrl", "skillgraph", "evolver", "cosplay"), _PLAYER),
    # The writer's skills would all be known after the first batch, and none could add anything.
    "skill_validation": replace(
        _PLAYER, patches={"coevo_core.recipes.agents.loop.WithStore.retrieve": lambda *_: ()}
    ),
    **dict.fromkeys(("evolving_rl", "echo", "self_guide"), _PLAYER),
    "agent_evolver": replace(_PLAYER, settings=(*_DOOR, "explore.games=30")),
    "skill_grpo": Toy("player", ("given.source=threes.csv",), effort=Effort(batches=8, groups=40)),
    "agent_world": Toy(
        "buying",
        ("explore.chains=60", "explore.calls=1"),
        dict.fromkeys(("writer", "solver"), toy_agents.buyer),
        ("writer", "solver"),
        Effort(batches=10, groups=40),
        toy_agents.shop,
        _SHORT
        | {
            "coevo_core.task.toolset.Toolset.call_each": toy_agents.bought,
            "coevo_core.recipes.agents.agent_world.draw_arguments": lambda *_: {
                "n": SimpleNamespace(value=2)
            },
        },
    ),
    "spc": Toy(
        "critic",
        (*_THREES, "practice.planted=0", "practice.questions=200", "train_game.prompts=32"),
        {"solver": _finisher, "critic": lambda *_: "<verdict>yes</verdict>"},
        always=("solver",),
    ),
    **dict.fromkeys(("spark", "sci_coe"), _CRITIC),
    "adversarial_reasoner": replace(_CRITIC, effort=Effort(batches=24, groups=300)),
    "tp_grpo": replace(_CRITIC, partners={"judge": lambda *_: "<verdict>no</verdict>"}),
    "steporlm": replace(
        _CRITIC, patches={"coevo_core.recipes.judges.critics.WithCritic.chance": _shaky_verdict}
    ),
    **dict.fromkeys(("mutual_taught", "charm"), _RANKING),
    "dr_tulu": replace(_WRITING, settings=(*_WRITING.settings, "train_solver.samples=6")),
    # A written criterion pays nothing once every reply meets it, so a fixed one shows the gain.
    "evorubric": replace(
        _WRITING,
        settings=(*_WRITING.settings, "train_solver.samples=4", "rubric.good=It says ham."),
        effort=Effort(batches=24, groups=200),
    ),
    "mctsr_zero": replace(
        _WRITING,
        settings=(*_WRITING.settings, "search.prompts=108", "search.steps=8"),
        effort=_LONGER,
    ),
    **dict.fromkeys(("cocos", "exit", "toolace_r", "sphere", "cory"), _ANSWERED),
    **dict.fromkeys(("asrr", "dr_saf", "self_braking", "copd", "self_moe", "acdc"), _ANSWERED),
    **dict.fromkeys(("self_rewarding", "self_refine"), _CHECKING),
    # With the paper's bonus, better drafts would lower the mean reward of the two attempts.
    "score": Toy("sums", ("vote.labels=true", "reward.bonus=0.5")),
    "b_star": replace(_CHECKING, model="sums"),
    "smart": replace(
        _CHECKING,
        patches={"coevo_core.recipes.revision.smart.Smart.solver_prompt": toy_jobs.short_prompt},
    ),
    "vpd": replace(_ANSWERED, model="second_look"),
    # All its replies are as long, so none can keep to a lower fraction.
    "effort_control": replace(
        _ANSWERED, patches={"coevo_core.recipes.brevity.effort_control.TRAINED": [1.0]}
    ),
    "reveal": _CODING,
    "cleaner": Toy("coding", ("vote.labels=true", "given.source=twos.csv")),
    "distil": Toy("sums", ("teacher.model=teacher",)),
    "multiagent_finetuning": Toy(
        "sums", ("debate.questions=160",), dict.fromkeys(_MEMBERS, _sums_member), _MEMBERS, _LONGER
    ),
    "comas": Toy(
        "second_look",
        ("train_solver.prompts=64",),
        dict.fromkeys(_MEMBERS, lambda *_: _solved(1)),
        effort=Effort(groups=300),
        patches={"coevo_core.recipes.teams.comas.CoMAS._share": _sums_scorer},
    ),
    **dict.fromkeys(("ttcs", "ttrl", "adastar", "grpo", "sft", "dpo"), _SUMS),
    # The model's own votes would give each answer as often as the next.
    "r_zero": replace(_SUMS, settings=("generate.questions=480",), always=("solver",)),
    "mae": _JUDGED,
    "sage": replace(_JUDGED, effort=Effort(groups=200)),
    # It trains on its best groups alone, whose mean would be no fair measure.
    "opensir": replace(_SUMS, settings=("filter.groups=1", "filter.questions=1")),
    "socratic_zero": replace(_SUMS, settings=("reward.variants=1", "given.limit=200")),
    **dict.fromkeys(("spice", "dr_zero", "darc", "scope"), _READING),
    "seif": replace(_READING, partners={"judge": _reading_judge, "solver": lambda *_: "A town."}),
    "infuser": Toy(
        "choosing",
        ("train_challenger.prompts=6", "given.source=targets.jsonl"),
        {"challenger": _choice_setter},
        always=("challenger",),
        effort=Effort(groups=40),
    ),
    **dict.fromkeys(("cure", "code_a1"), _CODING),
    "agent0": Toy(
        "coding",
        ("generate.questions=320", "vote.samples=4", *FOUR_EACH),
        {"solver": _sums_solver},
        always=("solver",),
        effort=Effort(groups=60),
    ),
    "absolute_zero": Toy(
        "coding",
        ("train_solver.prompts=10", "reward.attempts=3"),
        {"challenger": _puzzle_setter, "solver": _puzzle_solver},
        effort=Effort(groups=64),
    ),
    "tool_r0": Toy(
        "coding",
        ("generate.questions=100",),
        {"challenger": _inventor, "judge": _calls_judge},
        always=("judge", "challenger"),
    ),
    "calibrated_labels": Toy(
        "jobs",
        effort=Effort(steps=150),
        job=toy_jobs.classify,
        patches=_SHORT | {"coevo_core.task.classify.Classify.weigh": toy_jobs.weighing},
    ),
    "field_votes": replace(_LABELLING, partners={"solver": toy_jobs.quoting}, job=toy_jobs.extract),
    "checked_working": replace(
        _LABELLING, partners={"solver": toy_jobs.miscounting}, job=toy_jobs.word_problems
    ),
    "text_to_call": Toy(
        "jobs",
        ("toolset.menu_characters=1",),
        partners={"writer": lambda *_: ""},
        always=("writer",),
        effort=Effort(steps=150, groups=40),
        job=toy_jobs.tools,
        patches=_SHORT,
    ),
    "text_to_sql": Toy(
        "jobs",
        ("generate.reworded=0", "challenger.max_tokens=16"),
        {"solver": toy_jobs.querying},
        job=toy_jobs.database,
        patches=_SHORT | {"coevo_core.task.sql.Sql.drafts": toy_jobs.drafts},
    ),
    "play": Toy("jobs", ("solver.max_tokens=3", "environment.turns=1"), job=toy_jobs.game),
    **dict.fromkeys(("visplay", "evolmm"), _SEEING),
    "active_zero": replace(
        _SEEING,
        settings=(*_SEEING.settings, 'search.categories=["a","b"]', "search.queries=24"),
        partners={**_SEEING.partners, "captioner": lambda _, rng: f"square {rng.randrange(99)}"},
        always=("captioner", "solver"),
    ),
    "spatial_evo": replace(
        _SEEING, settings=("practice.sft_rounds=0", "train_solver_grpo.prompts=16"), partners={}
    ),
    "c2_evo": replace(_SEEING, partners={}, settings=("filter.high=1",)),
    "mstar": replace(
        _SEEING, partners={}, settings=("probe.samples=12",), job=partial(_squares, "pictures.csv")
    ),
}
