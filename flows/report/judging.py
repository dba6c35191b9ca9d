"""Shows how a judge's criteria changed, and whether an anchor shared its view of each round."""

from typing import Any

from coevo_core.evaluation.gaming import Comparison, Standing, standing
from coevo_core.recipes.judges.rubrics import Change
from flows.results.rounds import Results
from tasks.files import Table

SHOWN = 12  # criteria for each reason
COUNTS = """
    select changed_in, is_added, reason, count(*) as criteria from criteria where round = ?
    group by all order by changed_in, is_added desc, reason
"""
EXAMPLES = f"""
    select criterion, weight, is_added, reason, changed_in, given.text as question
    from criteria left join (select question_id, text from given) given using (question_id)
    where round = ?
    qualify row_number() over (partition by reason order by hash(question_id, criterion)) <= {SHOWN}
    order by is_added desc, reason, changed_in, question, criterion
"""


class Judging:
    def __init__(self, results: Results) -> None:
        self._results = results
        self.counts, self.examples = self._criteria(COUNTS), self._criteria(EXAMPLES)

    @property
    def standings(self) -> dict[int, Standing]:
        outputs = (one for node in self._results.pipeline.nodes for one in node.stage.outputs)
        tables = {one for one in outputs if isinstance(one, Table) and one.record is Comparison}
        rounds = range(1, self._results.last + 1)
        found = {n: standing(self._results.read(table, n)) for table in tables for n in rounds}
        return {round: one for round, one in found.items() if one}

    def _criteria(self, sql: str) -> list[dict[str, Any]]:
        results = self._results
        has_any = results.last > 0 and results.recipe.state.get("criteria") is Change
        return results.tables.rows(sql, results.last) if has_any else []
