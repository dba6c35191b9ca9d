"""Multiagent finetuning (arXiv 2501.05707): members debate, and each learns its own right replies.

Each member answers, and its critic answers again with the others' answers in view. The critics'
majority is the label. A member keeps its own answers that match it. A critic keeps those that
changed to it, and for each an unchanged one with a chance of a half. A tie keeps nothing.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial

from coevo_core.config.fields import Count, Section, setting
from coevo_core.config.roles import Role
from coevo_core.config.training import Decoding, Imitation
from coevo_core.grading.thinking import after_thinking
from coevo_core.prompting import Prompt
from coevo_core.recipe.phases import Map, Phase, Update, for_role, role_of
from coevo_core.recipe.presets import DECAYING, SHORT, STARTER
from coevo_core.recipe.roles import Shared, Source, Trained, numbered
from coevo_core.recipe.run import Run
from coevo_core.recipe.tables import Row
from coevo_core.recipes.on_pool import QUICK_FIT
from coevo_core.recipes.teams.team import Members, Team, TeamSettings
from coevo_core.records import PoolEntry
from coevo_core.sampling.reply import Reply
from coevo_core.scheduler import gather
from coevo_core.training.rollouts import Reward
from coevo_core.voting.vote import tally

UNCHANGED = 0.5
_SFT = Imitation(steps=60, examples=16, learning_rate=1e-5)


class Debaters(Members):
    critics: bool = setting(True, "each member has a critic, which answers again", shown=True)
    shared: bool = setting(False, "all share the solver's weights, as a control", shown=True)


class Debating(Section):
    questions: Count = setting(500, "per round", shown=True)
    temperature: float = setting(1.0, "of every speaker", gt=0, le=5)


class MultiagentSettings(TeamSettings):
    team: Debaters = setting(Debaters(members=3), "The first member is the solver.")
    critic: Role = setting(Role(max_tokens=2048), "A role that answers again, after the others.")
    debate: Debating = setting(Debating(), "The round's debates.")
    train_solver: Imitation = setting(  # type: ignore[assignment]
        _SFT, "SFT of each member, on its own replies."
    )
    train_critic: Imitation = setting(_SFT, "SFT of each critic, likewise.")


@dataclass(frozen=True)
class Speech(Row):
    """A critic's has the `draft` and the `message` before it, and may have `changed` the answer."""

    question_id: str
    question: str
    speaker: str
    text: str
    label: str | None
    kept: bool
    draft: str | None = None
    message: str | None = None
    changed: bool = False


def message_for(seat: int, drafts: Sequence[Reply]) -> str:
    others = (after_thinking(one.text) for number, one in enumerate(drafts) if number != seat)
    quoted = "".join(f"Another solver wrote:\n{text}\n\n" for text in others)
    return f"{quoted}With that in mind, give your whole answer again."


class Multiagent(Team[MultiagentSettings]):
    summary = "Several copies debate and vote, and each trains only on its own winning replies."
    description = (
        "Several copies of the model answer each question, read each other's answers, and vote. "
        "Each copy learns only those of its own replies that won, so the copies stay different."
    )
    source = "arXiv 2501.05707"
    evidence = "gained nothing in two trials with small models, on SQL and word problems"
    schema = MultiagentSettings
    presets = {
        "smoke": {
            **STARTER,
            "team": {"critics": False},
            "critic": SHORT,
            "debate": {"questions": 12, "temperature": 0.7},
            "train_solver": QUICK_FIT,
            "train_critic": QUICK_FIT,
        },
        "learn": {
            "rounds": 3,
            "given": {"source": "starter_problems"},
            "team": {"critics": False},
            "solver": {"max_tokens": 80},
            "debate": {"questions": 300, "temperature": 0.8},
            "train_solver": {**DECAYING, "learning_rate": 3e-4, "steps": 16, "examples": 8},
        },
        "paper": {"model": {"name": "Qwen/Qwen3-4B-Instruct-2507"}},
    }
    needs = ("votes", "checker", "pool")

    @property
    def critics(self) -> list[str]:
        return numbered("critic", len(self.members)) if self.settings.team.critics else []

    @property
    def roles(self) -> Mapping[str, Source]:  # type: ignore[override]
        kind, turns = Shared if self.settings.team.shared else Trained, len(self.members) + 1
        roles = {name: kind(like="solver") for name in self.members} | {"solver": Trained()}
        return roles | {name: kind(turns=turns, like="critic") for name in self.critics}

    @property
    def phases(self) -> Sequence[Phase]:  # type: ignore[override]
        debate = Map(
            "debate",
            "pool",
            record=Speech,
            count=lambda s: s.debate.questions,
            decoding=lambda s: Decoding(s.debate.temperature, 0.9),
            replies=lambda _: len(self.roles),
        )
        updates = [
            Update(
                role,
                "imitate",
                for_role(role, "lessons"),
                uses=[*self._speakers(role), "debate"],
                replies=lambda _: 0,
            )
            for role, source in self.roles.items()
            if isinstance(source, Trained)
        ]
        return [debate, *updates]

    async def confer(self, run: Run, prompt: Prompt, drafts: Sequence[Reply]) -> list[Reply]:
        return await gather(
            run.roles[name].reply(prompt.followed(drafts[seat].text, message_for(seat, drafts)))
            for seat, name in enumerate(self.critics)
        )

    async def debate(self, run: Run, question: PoolEntry) -> list[Speech]:
        prompt, task = self.solver_prompt(question.text), self.task
        drafts = await gather(run.roles[name].reply(prompt) for name in self.members)
        finals = await self.confer(run, prompt, drafts)
        found = tally(map(task.read, finals or drafts), task.same)
        label = found.label if found.votes > max(found.runner_up, 1) else None

        def wins(reply: Reply) -> bool:
            return not reply.truncated and task.match(task.read(reply), label).is_right

        speech = partial(Speech, question.question_id, question.text)
        rows = [speech(one.role, one.text, label, wins(one)) for one in drafts]
        for seat, (draft, final) in enumerate(zip(drafts, finals, strict=False)):
            before = (draft.text, message_for(seat, drafts), wins(final) != wins(draft))
            rows.append(speech(final.role, final.text, label, wins(final), *before))
        return rows

    def imitate(self, run: Run, speech: Speech) -> None:
        prompt = self.solver_prompt(speech.question)
        prompt = prompt.followed(speech.draft or "", speech.message) if speech.message else prompt
        lesson = run.roles[speech.speaker].force(prompt, speech.text)
        run.reward(lesson, Reward(1.0, label=speech.label))

    def lessons(self, role: str, run: Run, count: int) -> list[Speech]:
        speakers = self._speakers(role)
        kept = [one for one in self.tables.debate if one.kept and one.speaker in speakers]
        same = [one for one in kept if one.message and not one.changed]
        wanted = sum(run.rng.random() < UNCHANGED for one in kept if one.changed)
        lessons = [one for one in kept if one.changed or not one.message]
        lessons += run.rng.sample(same, min(wanted, len(same)))
        return run.rng.sample(lessons, min(count, len(lessons)))

    def _speakers(self, role: str) -> list[str]:
        """Lists the roles that have its weights."""
        return [name for name, source in self.roles.items() if (role_of(source) or name) == role]
