"""Names each run after what tells it from its neighbours in the experiment."""

import json
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import PurePosixPath

ALL_NAMED = 3  # while no more settings than this vary, every name has them all
LONGEST_VALUE = 32
FACTS = {"base": "base model", "data": "training data", "tests": "test questions", "code": "code"}


@dataclass(frozen=True, eq=False)
class Traits:
    """Holds what is known of a run, since only that can set it apart from others."""

    recipe: str
    control: str
    settings: Mapping[str, str]
    facts: Mapping[str, str]
    rounds: int

    def differences(self, other: "Traits") -> list[str]:
        return [key for key, own in self.settings.items() if other.settings.get(key, own) != own]


def run_names(runs: Sequence[Traits]) -> list[str]:
    """Gives distinct names to runs that are listed from the oldest on."""
    names = [_name(run, runs) for run in runs]
    twins = [[run for run, other in zip(runs, names, strict=True) if other == one] for one in names]
    names = [
        name + f", rounds={run.rounds}" * (len({twin.rounds for twin in own}) > 1)
        for run, name, own in zip(runs, names, twins, strict=True)
    ]
    repeats = [names[:place].count(name) for place, name in enumerate(names)]
    return [name + f", repeat {n}" * bool(n) for name, n in zip(names, repeats, strict=True)]


def varied_settings(run: Traits, runs: Sequence[Traits]) -> list[str]:
    """Lists all the settings in which another run of its recipe differs from it."""
    others = (other for other in runs if other.recipe == run.recipe)
    return sorted({key for other in others for key in run.differences(other)})


def _name(run: Traits, runs: Sequence[Traits]) -> str:
    kin = [other for other in runs if other.recipe == run.recipe]
    words = [f"control: {run.control}"] * (run.control != "none")
    words += [run.recipe] * (len(kin) < len(runs))
    for key in _telling_settings(run, kin):
        values = [other.settings[key] for other in kin if key in other.settings]
        words.append(f"{key}={_brief(run.settings[key], values)}")
    words += _changed_facts(run, [other for other in kin if not run.differences(other)])
    return ", ".join(words) or run.recipe


def _telling_settings(run: Traits, kin: Sequence[Traits]) -> list[str]:
    """Picks the settings to name, and of many those that tell it from the most runs."""
    if len(varied := varied_settings(run, kin)) <= ALL_NAMED:
        return varied
    chosen, untold = [], [keys for other in kin if (keys := run.differences(other))]
    while untold:
        chosen.append(key := max(varied, key=lambda key: sum(key in keys for keys in untold)))
        untold = [keys for keys in untold if key not in keys]
    return chosen


def _changed_facts(run: Traits, twins: Sequence[Traits]) -> Iterator[str]:
    for fact, words in FACTS.items():
        values = list(dict.fromkeys(twin.facts[fact] for twin in twins if fact in twin.facts))
        if fact in run.facts and len(values) > 1:
            place = values.index(run.facts[fact])
            yield f"{'changed' if place else 'original'} {words}" + f" ({place})" * (place > 1)


def _brief(value: str, values: Sequence[str]) -> str:
    """Numbers the values that shortening makes alike."""
    alike = [other for other in dict.fromkeys(values) if _short(other) == _short(value)]
    return _short(value) + f" ({alike.index(value) + 1})" * (len(alike) > 1)


def _short(value: str) -> str:
    items = [value]
    with suppress(ValueError):
        if isinstance(parsed := json.loads(value), list):
            items = [str(item) for item in parsed]
    ends = (PurePosixPath(item).name if re.fullmatch(r"\S+/\S+", item) else item for item in items)
    text = " ".join("+".join(ends).split()) or "none"
    return text if len(text) <= LONGEST_VALUE else f"{text[: LONGEST_VALUE - 1]}…"
