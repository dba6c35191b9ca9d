"""Shows what each round added to an agent's store, changed there and dropped."""

from typing import Any

from coevo_core.recipe.store import STORE, Entry
from flows.results.rounds import Results

SHOWN = 30  # entries in each list
CHANGED = """
    select *, case when dropped is not null then 'dropped'
        when added_in = round then 'added' else 'changed' end as change
    from store where changed_in = round order by round, change, uses desc, entry_id
"""
IN_USE = "from store where round = ? and dropped is null order by uses desc, entry_id"


class Stored:
    def __init__(self, results: Results) -> None:
        has_any = results.last > 0 and results.recipe.state.get(STORE) is Entry
        self.shown = SHOWN
        self.changed: list[dict[str, Any]] = results.tables.rows(CHANGED) if has_any else []
        self.in_use = results.tables.rows(IN_USE, max(results.judged, 0)) if has_any else []
