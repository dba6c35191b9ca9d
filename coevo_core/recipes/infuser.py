"""INFUSER (arXiv 2606.09052): a challenger is paid for questions whose gradient helps on a target.

challenger  the cosine between AdamW's step on the question and the gradient on the target set
solver      1 for the challenger's answer

The challenger trains by DuGRPO, and the solver by Dr. GRPO. The target set never trains the solver.
"""

from coevo_core.batching import in_groups
from coevo_core.config.corpus import CorpusSettings
from coevo_core.config.fields import Count, GroupSize, Section, setting
from coevo_core.config.parts import Given
from coevo_core.config.training import Training
from coevo_core.data.given import Needs
from coevo_core.data.items import CHOOSE
from coevo_core.play.from_documents import FromDocuments, Tried
from coevo_core.play.one_policy import TakingTurns
from coevo_core.play.recipe import PASSAGE
from coevo_core.play.scene import Scene, Written
from coevo_core.presets.documents import INFUSER_PRESETS
from coevo_core.prompting import Prompt
from coevo_core.prompts.reading import setter_prompt
from coevo_core.records import ANSWER, TEXT, Question
from coevo_core.rewards.matching import paid
from coevo_core.training.rollouts import Rollout, Rule, centred, damped, group_relative

UPDATE = Training(
    batches=5,
    prompts=128,
    samples=8,
    prompts_per_update=None,
    kl=0.0,
    clip_high=0.2,
    temperature=0.7,
)


class Rewards(Section):
    attempts: GroupSize = setting(8, "solver replies behind a question's gradient", shown=True)
    targets: Count = setting(800, "given questions behind each batch's wanted gradient", shown=True)


class InfuserSettings(CorpusSettings):
    given: Given = setting(Given(source="almanac_questions", limit=800), "The labelled target set.")
    reward: Rewards = setting(Rewards(), "How influence is measured.")
    train_challenger: Training = setting(
        UPDATE.model_copy(update={"learning_rate": 4e-6}), "DuGRPO; its prompts are passages."
    )
    train_solver: Training = setting(
        UPDATE.model_copy(update={"learning_rate": 2e-6, "prompts": 1024}), "Dr. GRPO."
    )


class Infuser(FromDocuments[InfuserSettings], TakingTurns[InfuserSettings]):
    summary = "Questions from your documents earn by how their gradient helps on a labelled set."
    description = (
        "One copy of the model, the challenger, writes questions from the documents, and is "
        "rewarded when practising them would help on a target set whose true answers are known. A "
        "second copy, the solver, is rewarded for giving the challenger's answers."
    )
    source = "arXiv 2606.09052"
    schema = InfuserSettings
    presets = INFUSER_PRESETS
    needs = Needs(answers=True, kinds=(ANSWER, TEXT))
    reads_gradients = True
    supervision = "a labelled target set steers the challenger"

    def prompt_of(self, role: str, question: str) -> Prompt:
        return self.solver_prompt(question) if role == "solver" else self._asking(PASSAGE)

    def rule(self, role: str) -> Rule:
        return centred

    def flaw(self, question: Question) -> str | None:
        return None if question.text.endswith(CHOOSE) else "too_few_choices"

    def challenge(self, scene: Scene) -> list[Rollout]:
        train, influence = self.settings.train_challenger, scene.influence
        assert influence
        wanted = influence.gradient(self.paid_if_right(self._targets(scene)))
        written = self._write(scene, train.prompts, train.samples)
        tried = self.attempt(scene, [q for _, q in written], self.settings.reward.attempts)
        rewards = []
        for _, question in written:
            if one := tried.get(question.question_id):
                score = influence.score(influence.gradient(self.paid_if_right([one])), wanted)
                problem = None if wanted else "no_target_gradient"
                rewards.append(paid(question, score, problem, success=one.success))
            else:
                rewards.append(paid(question, 0.0))
        rule = damped(in_groups([reward.value for reward in rewards], train.samples))
        return group_relative(in_groups([r for r, _ in written], train.samples), rewards, rule=rule)

    def play(self, scene: Scene) -> list[Rollout]:
        tasks = self.gather(scene, lambda count: scene.keep(self._write(scene, count, 1)))
        tried = self.attempt(scene, tasks, self.settings.train_solver.samples)
        return self.paid_if_right([*tried.values()])

    def _targets(self, scene: Scene) -> list[Tried]:
        own = self.settings.reward
        questions = [
            Question(self.round, task.question_id, task.text, task.label, None, "", "", "given")
            for task in scene.draw(min(own.targets, len(scene.notes.pool)))
        ]
        return [*self.attempt(scene, questions, own.attempts).values()]

    def _write(self, scene: Scene, count: int, each: int) -> list[Written]:
        requests = [(self._asking(passage.text), passage) for passage in scene.passages(count)]
        return scene.ask("challenger", requests, each, needs_answer=True)

    def _asking(self, passage: str) -> Prompt:
        return setter_prompt(self.settings.prompts.style, passage, choices="always")
