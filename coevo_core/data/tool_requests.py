"""Makes everyday requests that one call serves, each with a menu of three tools."""

import json
import random
from typing import Any

from coevo_core.data.call_items import with_menu
from coevo_core.records import CALLS, Item

EACH = 10  # requests for each tool

_PLACES = ("Oslo", "Lima", "Cairo", "Perth", "Quebec", "Nairobi", "Porto", "Hanoi")
_PEOPLE = ("Amara", "Bjorn", "Chen", "Dalia", "Emeka", "Freya", "Goran", "Hana")
_VALUES: dict[str, tuple[Any, ...]] = {
    **dict.fromkeys(("city", "origin", "destination"), _PLACES),
    **dict.fromkeys(("recipient", "owner"), _PEOPLE),
    **dict.fromkeys(("nights", "seats", "servings", "copies"), tuple(range(2, 10))),
    **dict.fromkeys(("minutes", "degrees", "amount", "pages"), tuple(range(11, 40))),
    "room": ("kitchen", "study", "attic", "nursery", "garage"),
    "dish": ("risotto", "goulash", "ramen", "paella", "falafel"),
    "language": ("Polish", "Swahili", "Korean", "Dutch", "Tamil"),
    "word": ("harbour", "lantern", "meadow", "pebble", "thunder"),
    "pet": ("rabbit", "parrot", "tortoise", "ferret", "hamster"),
}
# A tool, what it does, and two ways to ask for it.
_TOOLS = (
    (
        "air_quality",
        "Gives a city's air quality.",
        "How clean is the air in {city}?",
        "Is there smog in {city} today?",
    ),
    (
        "reserve_hotel",
        "Reserves a hotel room.",
        "Get a room in {city} for {nights} nights.",
        "We stay {nights} nights in {city} and need beds.",
    ),
    (
        "ferry_tickets",
        "Buys ferry tickets.",
        "Buy {seats} ferry seats from {origin} to {destination}.",
        "We sail to {destination} from {origin}; get {seats} seats.",
    ),
    (
        "start_timer",
        "Starts a countdown.",
        "Count down {minutes} minutes.",
        "Tell me when {minutes} minutes are up.",
    ),
    (
        "set_heating",
        "Sets a room's temperature.",
        "Warm the {room} to {degrees} degrees.",
        "I want {degrees} degrees in the {room}.",
    ),
    (
        "pay_friend",
        "Pays a person.",
        "Pay {recipient} {amount} euros.",
        "I owe {amount} euros to {recipient}; settle it.",
    ),
    (
        "scale_recipe",
        "Gives a recipe for some servings.",
        "How do I cook {dish} for {servings}?",
        "I need {servings} servings of {dish}.",
    ),
    (
        "translate_word",
        "Translates one word.",
        "What is {word} in {language}?",
        "Give me the {language} for {word}.",
    ),
    (
        "print_booklet",
        "Prints copies of a booklet.",
        "Print {copies} copies of {pages} pages.",
        "My booklet has {pages} pages; run off {copies}.",
    ),
    (
        "vet_visit",
        "Books a vet for a pet.",
        "Book the vet for the {pet} of {owner}.",
        "{owner} has a sick {pet}; arrange a visit.",
    ),
)


def tool_requests() -> list[Item]:
    rng, items = random.Random(0), dict[str, Item]()
    for own in _TOOLS:
        name, _, *asks = own
        for number in range(EACH):
            given = _arguments(asks[0], rng)
            shown = [own, *rng.sample([other for other in _TOOLS if other is not own], 2)]
            menu = [_described(*tool[:3]) for tool in rng.sample(shown, len(shown))]
            question = with_menu(asks[number % 2].format(**given), menu)
            accepted = json.dumps([{name: {key: [value] for key, value in given.items()}}])
            items[question] = Item(f"{name}-{number}", question, accepted, kind=CALLS)
    return list(items.values())


def _parameters(ask: str) -> list[str]:
    return [key for key in _VALUES if f"{{{key}}}" in ask]


def _arguments(ask: str, rng: random.Random) -> dict[str, Any]:
    given: dict[str, Any] = {}
    for key in _parameters(ask):
        given[key] = rng.choice([value for value in _VALUES[key] if value not in given.values()])
    return given


def _described(name: str, description: str, ask: str) -> dict[str, Any]:
    kinds = {str: "string", int: "integer"}
    types = {key: kinds[type(_VALUES[key][0])] for key in _parameters(ask)}
    return {"name": name, "description": description, "parameters": types, "required": [*types]}
