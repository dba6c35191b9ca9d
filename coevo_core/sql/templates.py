"""Writes a query together with a question that says what the query does."""

from coevo_core.english import plural
from coevo_core.sql.composing import EXTREMES, VERBS, Composer, Draft, having, ordered
from coevo_core.sql.filters import on_column

# Each is a method of `Writer`, and is drawn as often as its number says.
FORMS = {
    "list": 9,
    "count": 5,
    "aggregate": 5,
    "distinct": 3,
    "sort": 4,
    "top": 5,
    "group": 4,
    "commonest": 4,
    "having": 4,
    "both": 4,
    "per_owner": 2,
    "top_owner": 4,
    "busy_owner": 2,
}


class Writer(Composer):
    """Writes one draft, or None if its table does not suit the form."""

    def write(self, form: str) -> Draft | None:
        try:
            draft = getattr(self, f"_{form}")()
        except IndexError:
            return None
        scope, is_joined = self._scope, any(term.is_joined for term in self._terms)
        is_idle_join = scope.joined and not (scope.has_many or is_joined)
        return None if is_idle_join else draft._replace(form=form)

    def _list(self) -> Draft:
        if not self._scope.joined and self._by(0.04):
            return self._draft("*", self._asked(f"all the information about {self._rows(0.6)}"))
        sql, said = self._columns()
        return self._draft(sql, self._asked(self._of(said, self._rows(0.75))))

    def _count(self) -> Draft:
        rows = self._rows(0.7)
        questions = [f"How many {rows} are there?", f"How many {rows} do we have?"]
        questions += [f"Count the {self._pick(['', 'number of '])}{rows}."]
        questions += [self._asked(f"the {self._pick(['', 'total '])}number of {rows}", True)]
        for lead, verb in ((" that ", " "), (" with ", " have "), (" from ", " are from ")):
            if rows.startswith(self._scope.rows + lead) and len(self._filters) == 1:
                questions += [f"How many {rows.replace(lead, verb, 1)}?"] * 3
        return self._draft("count(*)", self._pick(questions))

    def _aggregate(self) -> Draft:
        sql, said = self._aggregates(self._pick([1, 1, 1, 2, 2, 3]))
        return self._draft(sql, self._asked(self._of(said, self._rows(0.45)), "," not in sql))

    def _distinct(self) -> Draft:
        term, rows = self._term(self._pick(["groups", "shown"])), self._rows(0.3)
        word = self._pick(["different", "different", "distinct", "unique"])
        kinds = f"{word} {plural(term.words)}"
        if self._by(0.4):
            return self._draft(f"DISTINCT {term.sql}", self._asked(self._of(kinds, rows)))
        questions = [f"How many {kinds} do the {rows} have?"]
        questions += [self._asked(self._of(f"number of {kinds}", rows), True)]
        questions += [f"How many {kinds} are there?"] * self._is_plain(term)
        return self._draft(f"count(DISTINCT {term.sql})", self._pick(questions))

    def _sort(self) -> Draft:
        (sql, said), rows = self._columns(), self._rows(0.15)
        key = self._whole(self._pick(self._terms) if self._by(0.25) else self._term("tested"))
        down, name = self._by(0.5), key.words
        way = "descending" if down else "ascending"
        orders = [f"in {way} order of {name}", f"ordered by {name} {way}", f"by {way} {name}"]
        orders += [f"sorted by their {name} in {way} order"]
        orders += [f"{self._pick(['sorted', 'ordered'])} by {name}"] * (not down)
        orders += [f"in {way} order"] * 3 * (sql == key.sql)
        if isinstance(key.values[0], str):
            orders += [f"in {'reverse ' * down}alphabetical order of {name}"]
        else:
            ends = (key.scale.least, key.scale.most) if key.scale else ("low", "high")
            orders += [f"ordered by {name} from {ends[down]} to {ends[not down]}"]
        question = self._asked(f"{self._of(said, rows)}{self._pick(', ')} {self._pick(orders)}")
        return ordered(self._draft(sql, " ".join(question.split())), key.sql, down)

    def _top(self) -> Draft:
        count, down = self._pick([1, 1, 1, 1, 1, 2, 3, 5]), self._by(0.6)
        sql, said = self._columns(str if count == 1 else plural)
        key = self._whole(self._term("numbers"))
        rows = self._scope.row if count == 1 else f"{count} {self._scope.rows}"
        questions = [self._asked(f"the {said} of the {self._extreme(rows, key, down)}", count == 1)]
        if count == 1 and self._is_name(sql):
            questions += [f"Which {rows} has the {self._pick(EXTREMES[down])} {key.words}?"]
        return ordered(self._draft(sql, self._pick(questions)), key.sql, down, count)

    def _group(self) -> Draft:
        key, rows = self._term("groups"), self._rows(0.15)
        each = f"{self._pick(['for', 'for', 'in', 'with'])} each {key.words}"
        if self._by(0.45):
            sql, said = self._aggregates(self._pick([1, 1, 2]))
            said, questions = f"{said} of {rows}", list[str]()
        else:
            sql, said = "count(*)", f"number of {rows}"
            questions = [f"How many {rows} are there {each}?"]
            questions += [f"For each {key.words}, how many {rows} are there?"]
        questions += [self._asked(f"the {said} {each}", True)]
        questions += [self._asked(f"the different {plural(key.words)} and the {said} of each")]
        questions += [f"For each {key.words}, what is the {said}?"]
        questions += [f"Show each {key.words} and the {said} that have it."]
        selected, question = f"{key.sql}, {sql}", self._pick(questions)
        if self._by(0.12):  # the columns come in the order that is asked for
            selected = f"{sql}, {key.sql}"
            question = f"For each {key.words}, give the {said} and then the {key.words}."
        return self._draft(selected, question, f" GROUP BY {key.sql}")

    def _commonest(self) -> Draft:
        key, rows, down = self._whole(self._term("groups")), self._rows(0.4), self._by(0.75)
        common = f"{'most' if down else 'least'} {self._pick(['common', 'common', 'frequent'])}"
        most = self._most(down)
        questions = [self._asked(self._of(f"{common} {key.words}", rows), True)] * 2
        questions += [f"Which {key.words} has the {most} {rows}?"]
        questions += [self._asked(f"the {key.words} with the {most} {rows}", True)]
        draft = self._draft(key.sql, self._pick(questions), f" GROUP BY {key.sql}")
        return ordered(draft, "count(*)", down, 1)

    def _having(self) -> Draft:
        key, rows, bound = self._term("groups"), self._rows(0.45), self._bound()
        keys, rows = plural(key.words), f"{bound.wording} {rows}"
        questions = [f"Which {keys} have {rows}?", self._asked(f"the {keys} with {rows}")]
        questions += [self._asked(f"the {keys} that are shared by {rows}")]
        return having(self._draft(key.sql, self._pick(questions), f" GROUP BY {key.sql}"), bound)

    def _both(self) -> Draft:
        key, tested, scope = self._term("groups"), self._term("tested"), self._scope
        one, other = (on_column(tested, self._rng) for _ in range(2))
        if key.sql == tested.sql or one.sql == other.sql:
            raise IndexError
        rows = f"both {scope.rows} {one.wording} and {scope.rows} {other.wording}"
        questions = [f"Which {plural(key.words)} have {rows}?"]
        questions += [self._asked(f"the {plural(key.words)} shared by {rows}")]
        halves = [f"{key.sql} {scope.source} WHERE {own.sql}" for own in (one, other)]
        query = " INTERSECT ".join(f"SELECT {half}" for half in halves)
        looser = tuple(f"SELECT DISTINCT {half}" for half in halves)
        return Draft(query, self._pick(questions), one.values + other.values, looser)

    def _per_owner(self) -> Draft:
        relation, grouping = self._owner()
        (sql, said), row = self._columns(str, "names"), self._scope.row
        measure, measured = self._measure(relation)
        questions = [f"For each {row}, show the {said} and the {measured}."]
        questions += [self._asked(f"the {said} of each {row} and its {measured}")]
        if self._is_name(sql):
            questions += [self._asked(f"the {measured} for each {row}", True)]
            if measure == "count(*)":
                questions += [f"How many {relation.many.rows} does each {row} have?"]
        if self._by(0.2):
            question = f"For each {row}, show the {measured} and its {said}."
            return self._draft(f"{measure}, {sql}", question, grouping)
        return self._draft(f"{sql}, {measure}", self._pick(questions), grouping)

    def _top_owner(self) -> Draft:
        (relation, grouping), down = self._owner(), self._by(0.8)
        sql, said = self._columns(str, self._pick(["names", "shown"]))
        if self._by(0.3):
            term = self._whole(self._term("numbers", joined=True))
            key, grouping, most = term.sql, "", f"{self._pick(EXTREMES[down])} {term.words}"
        else:
            (key, measured), down = self._measure(relation), True
            most = f"{self._pick(EXTREMES[down])} {measured}"
            most = f"{self._most(down)} {relation.many.rows}" if key == "count(*)" else most
        row, has = self._scope.row, self._pick(["with", "that has"])
        questions = [self._asked(f"the {said} of the {row} {has} the {most}", True)]
        questions += [f"Which {row} has the {most}?"] * self._is_name(sql)
        questions += [f"Which {row} has the {most}? {self._pick(VERBS)} its {said}."]
        return ordered(self._draft(sql, self._pick(questions), grouping), key, down, 1)

    def _busy_owner(self) -> Draft:
        (relation, grouping), bound = self._owner(), self._bound((">", ">="))
        (sql, said), has = self._columns(kind="names"), self._pick(["with", "that have"])
        rows = f"{self._scope.rows} {has} {bound.wording} {relation.many.rows}"
        return having(self._draft(sql, self._asked(self._of(said, rows)), grouping), bound)
