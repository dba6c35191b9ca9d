"""One scripted round of each recipe and of its main variants, by the name of its record."""

from recipes.scenarios import documents, execution, judged, questions, r_zero, rubrics

SCENARIOS = {
    name: scenario
    for family in (r_zero, questions, judged, execution, documents, rubrics)
    for name, scenario in family.SCENARIOS.items()
}
