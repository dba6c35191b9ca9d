"""Says how a query that failed may be mended, from the schema alone."""

from coevo_core.sql.schema import Schema
from coevo_core.sql.text import names_in


def missing_join(query: str, schema: Schema) -> str:
    """Names a join that would bring in a column which the query uses and its tables lack."""
    names = names_in(query)
    used = [table for table in schema.tables if table.name.lower().rpartition(".")[2] in names]
    lacking = {name for name in names if not any(table.column(name) for table in used)}
    for link in schema.links():
        for near, far in ((link.child, link.parent), (link.parent, link.child)):
            found = [one for one in far.columns if one.name.lower() in lacking]
            if found and near in used:
                return f"{found[0].sql} is in {far.sql}, so JOIN {far.sql} ON {link.sql}."
    return ""
