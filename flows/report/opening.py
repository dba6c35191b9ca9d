"""Words the report's first lines: what was trained, on what, how, and how it was tested."""

from pathlib import Path
from typing import Any

from coevo_core.data.given import KINDS
from coevo_core.data.held_out import TEST
from coevo_core.recipe.base import Recipe
from coevo_core.recipe.traits import (
    answering_roles,
    apart,
    given_of,
    has_pool,
    task_of,
    trained_roles,
)
from coevo_core.recipes.catalog import RECIPES
from coevo_core.records import ANSWER, RUBRIC, TEXT
from flows.results.rounds import Results
from flows.results.verdict import CONTROLS
from flows.results.words import counted
from flows.workspace.servers import home

# A given question that joins a round has a new id there, and its own as its parent.
PRACTISED = """
    select
        case when given.question_id is not null or source = 'given' then 'given'
            when labelled.question_id is not null then 'labelled'
            when source = 'teacher' then source
            when source != 'template' then 'model' else 'recipe' end as writer,
        count(distinct if(source = 'given', parent, question_id)) as questions,
        bool_or(passage_id is not null) as from_documents,
        bool_or(parent is not null) as from_others
    from (select distinct question_id from rollouts where role = 'solver' and question_id not null)
        left join (select question_id, source, parent, passage_id from questions)
            using (question_id)
        left join (select question_id from given) given using (question_id)
        left join (select question_id from labelled) labelled using (question_id)
    group by writer order by questions desc, writer
"""
TESTED = """
    select dataset, kind, count(*) as questions from evals
    where round = ? and split = ? and greedy group by all order by dataset
"""


class Opening:
    def __init__(self, results: Results) -> None:
        self._results, self._recipe = results, results.recipe
        self.name = home().name
        own = apart(self._recipe, "solver")
        self.model = short_name((own and own.model) or results.base.name)
        self.is_frozen = "solver" not in trained_roles(self._recipe)
        self.given = short_name(given_of(self._recipe).source or "")
        self.tested = results.tables.rows(TESTED, results.last, TEST)

    @property
    def practised(self) -> str:
        """Counts the different questions that the solver was trained on, by who wrote them."""
        rows = self._results.tables.rows(PRACTISED)
        if not rows and self.given and has_pool(self._recipe):
            return f"what the method made of the set {self.given} ({self._answers} true answers)"
        is_only_a_start = all(row["from_others"] and row["writer"] != "given" for row in rows)
        start = f", starting from the set {self.given}" if self.given and is_only_a_start else ""
        return listed([*map(self._origin, rows)]) + start if rows else ""

    @property
    def method(self) -> str:
        """Describes the method, and never passes a user's recipe off as its parent's."""
        recipe, control = type(self._recipe), self._results.settings.control
        inherited = getattr(recipe, "description", None)
        if recipe in RECIPES.values():
            method = recipe.description
        elif not (method := vars(recipe).get("description") or vars(recipe).get("summary", "")):
            method = f"A custom variant of this: {inherited}" if inherited else "A custom method."
        if control == "none":
            return method
        return f"{method} This run departs from that on purpose: it {CONTROLS[control]}."

    @property
    def kinds(self) -> str:
        kinds = {row["kind"] for row in self.tested}
        return KINDS.get(kinds.pop(), "questions") if len(kinds) == 1 else "questions"

    @property
    def rule(self) -> str:
        """Says what makes a reply right."""
        rules = (task_of(self._recipe, row["kind"]).right_if for row in self.tested)
        return listed([*dict.fromkeys(rules)], "or")

    @property
    def aids(self) -> str:
        context, kinds = self._results.settings.eval.context, {row["kind"] for row in self.tested}
        if context == "passage" and TEXT in kinds:
            return "It saw each question's passage."
        if context == "search" and kinds & {TEXT, RUBRIC}:
            return "It could search the documents."
        return "It could use its tools." if self._recipe.tools() and ANSWER in kinds else ""

    @property
    def way(self) -> str:
        """Says so if a test question got more than one reply of the solver."""
        if type(self._recipe).answer is Recipe.answer:
            return ""
        others = [f"the {role}" for role in answering_roles(self._recipe) if role != "solver"]
        helped = f", which also uses {listed(others)}" if others else ""
        return f"Each answer came from the method's own way of answering{helped}."

    @property
    def _answers(self) -> str:
        task = self._recipe.task
        has_answers = not task.needs_no_labels and task.kind != RUBRIC
        return "with" if has_answers and "labels" in self._recipe.needs else "without"

    def _origin(self, row: dict[str, Any]) -> str:
        questions, recipe = counted(row["questions"], "question"), self._recipe
        if row["writer"] == "given":
            return f"{questions} from the set {self.given} ({self._answers} true answers)"
        if row["writer"] == "labelled":
            source = short_name(recipe.settings.labelled.source or "")
            return f"{questions} from the set {source} (with true answers)"
        if row["writer"] == "recipe":
            return f"{questions} that the method supplies"
        writer = "a teacher model wrote" if row["writer"] == "teacher" else "it wrote itself"
        if row["from_documents"]:
            writer += f" from the documents in {short_name(recipe.settings.corpus.path)}"
        return f"{questions} that {writer}"


def short_name(name: str) -> str:
    """Shortens a path to its last part, and leaves a name on the hub whole."""
    is_path = name.startswith((".", "/"))
    return (Path(name).resolve().name or name) if is_path else name


def listed(parts: list[str], last: str = "and") -> str:
    return f"{', '.join(parts[:-1])}, {last} {parts[-1]}" if len(parts) > 1 else "".join(parts)
