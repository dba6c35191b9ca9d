"""SEIF (arXiv 2605.07465): a challenger adds constraints to prompts, and the solver obeys them.

With s the share of the constraints that a reply meets:

challenger  1 - s, or 0 if its list is malformed, holds a conflict, or gets no reply
solver      s, or 0 in the wrong layout

A rule checks each constraint that has one. The base model judges the others, so that the solver
cannot learn to please itself. In the paper, and its preset, the previous round's solver does.
"""

import json
from collections.abc import Sequence
from functools import partial

from coevo_core.batching import in_groups
from coevo_core.config.fields import Section, Share, setting
from coevo_core.config.parts import Given
from coevo_core.config.roles import FrozenJudge, Role
from coevo_core.config.schema import Settings
from coevo_core.config.training import Training
from coevo_core.grading.instructions import follows, rule_in
from coevo_core.grading.questions import Parsed
from coevo_core.grading.tags import tag_format
from coevo_core.judging.rulings import Claim, Ruling, read_list, share_met
from coevo_core.play.one_policy import TakingTurns
from coevo_core.play.recipe import REPLY
from coevo_core.play.ruling import claim_prompt
from coevo_core.play.scene import Scene, Written
from coevo_core.presets.documents import SEIF_PRESETS
from coevo_core.prompting import Prompt
from coevo_core.prompts.prose import constraint_prompt, writer_prompt
from coevo_core.records import INSTRUCTIONS, Question
from coevo_core.rewards.matching import paid
from coevo_core.sampling.policy import Reply
from coevo_core.training.rollouts import Rollout, group_relative

COUNTS = {"soft": 5, "hard": 3}
CONSISTENT = "One reply could obey every line of the instruction. Being hard is no conflict."
UPDATE = Training(batches=13, prompts=384, samples=5, prompts_per_update=None, clip_high=0.2)


class Rewards(Section):
    hard: Share = setting(0.5, "chance of being asked for constraints that a rule can check")
    gate: Share = setting(0.5, "least ruling that an instruction has no conflict")


class SeifSettings(Settings):
    given: Given = setting(Given(source="starter_prompts"), "Plain prompts, with no answers.")
    challenger: Role = setting(Role(), "The role that adds constraints.")
    judge: FrozenJudge = setting(
        FrozenJudge(samples=1, max_tokens=1024), "Conflicts and constraints."
    )
    reward: Rewards = setting(Rewards(), "What the challenger is asked for.")
    train_challenger: Training = setting(UPDATE, "GRPO against the frozen solver.")
    train_solver: Training = setting(UPDATE, "GRPO on the instructions.")


class Seif(TakingTurns[SeifSettings]):
    summary = "A challenger piles constraints on plain prompts; the solver learns to meet them all."
    description = (
        "One copy of the model, the challenger, adds rules to plain requests, such as a word "
        "limit. A second copy, the solver, is rewarded for each rule that it obeys, as a program "
        "or a judge model finds."
    )
    source = "arXiv 2605.07465"
    schema = SeifSettings
    presets = SEIF_PRESETS
    answers_in = INSTRUCTIONS

    def prompt_of(self, role: str, question: str) -> Prompt:
        style = self.settings.prompts.style
        return {
            "challenger": constraint_prompt(style, question, "hard", COUNTS["hard"]),
            "solver": self.solver_prompt(question),
            "judge": claim_prompt(style, Claim("", "", question, {"Reply": REPLY})),
        }[role]

    def solver_prompt(self, question: str) -> Prompt:
        return writer_prompt(self.settings.prompts.style, question)

    def challenge(self, scene: Scene) -> list[Rollout]:
        train = self.settings.train_challenger
        written = self._instruct(scene, train.prompts, train.samples)
        usable = [question for _, question in written if not question.problem]
        graded = dict(zip(usable, self._follow(scene, usable, 1), strict=True))
        rewards = []
        for _, question in written:
            ((reply, met),) = graded.get(question, [(Reply(()), Ruling(0.0))])
            if self.read_answer(reply):
                rewards.append(paid(question, 1 - met.value, met=met.value).unless(met.problem))
            else:
                rewards.append(paid(question, 0.0, "no_reply"))
        return group_relative(in_groups([reply for reply, _ in written], train.samples), rewards)

    def play(self, scene: Scene) -> list[Rollout]:
        tasks = self.gather(scene, lambda count: scene.keep(self._instruct(scene, count, 1)))
        graded, rewards = self._follow(scene, tasks, self.settings.train_solver.samples), []
        for task, group in zip(tasks, graded, strict=True):
            for reply, met in group:
                tags = ("reasoning", "answer") if self.settings.prompts.style == "paper" else ()
                format = float(all(tag_format(reply.text, tag) == 1 for tag in tags))
                rewards.append(
                    paid(task, met.value * format, met=met.value, format=format).unless(met.problem)
                )
        return group_relative([[reply for reply, _ in group] for group in graded], rewards)

    def _instruct(self, scene: Scene, count: int, each: int) -> list[Written]:
        """Those with a conflict get that as their problem."""
        tasks, style, written = scene.draw(count), self.settings.prompts.style, []
        hard = sum(scene.rng.random() < self.settings.reward.hard for _ in tasks)
        for kind, own in (("hard", tasks[:hard]), ("soft", tasks[hard:])):
            requests = [(constraint_prompt(style, t.text, kind, COUNTS[kind]), t) for t in own]
            written += scene.ask("challenger", requests, each, parse=partial(_read, COUNTS[kind]))
        gated = scene.gate([q for _, q in written], _consistency, self.settings.reward.gate)
        return [Written(reply, q) for (reply, _), q in zip(written, gated, strict=True)]

    def _follow(
        self, scene: Scene, tasks: Sequence[Question], tries: int
    ) -> list[list[tuple[Reply, Ruling]]]:
        groups = scene.pose(tasks, tries)
        checked, claims = [], []
        for task, group in zip(tasks, groups, strict=True):
            rules = {line: rule_in(line) for line in json.loads(task.claimed_answer or "")}
            for answer in map(self.read_answer, group):
                checked.append(
                    [Ruling(float(follows(answer or "", r))) for r in rules.values() if r]
                )
                judged = [line for line, rule in rules.items() if answer and not rule]
                claims.append(
                    [
                        Claim("constraint", task.question_id, line, {"Reply": answer or ""})
                        for line in judged
                    ]
                )
        shares = in_groups(
            [share_met(a + b) for a, b in zip(checked, scene.rule(claims), strict=True)], tries
        )
        for task, group, own in zip(tasks, groups, shares, strict=True):
            scene.note_success(task, group, share_met(own).value)
        return [[*zip(*pair, strict=True)] for pair in zip(groups, shares, strict=True)]


def _read(count: int, prompt: Prompt, reply: Reply) -> Parsed:
    lines = read_list(reply.text, "constraints")
    problem = None if len(lines) == count else "truncated" if reply.truncated else "wrong_count"
    return Parsed("\n".join([prompt.user, *lines]), json.dumps(lines, ensure_ascii=False), problem)


def _consistency(question: Question) -> list[Claim]:
    return [Claim("consistency", question.question_id, CONSISTENT, {"Instruction": question.text})]
