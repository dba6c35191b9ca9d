"""Words a request for a call, by templates or by a model, from nothing but the tool's schema."""

import random
import re
from collections.abc import Mapping
from typing import Any

from coevo_core.data.tool_files import Tool
from coevo_core.english import indefinite, name_in_words
from coevo_core.prompting import Blank, Prompt
from coevo_core.task.argument_lines import arguments_of, in_words
from coevo_core.task.call_values import Stated

REQUEST = "Request:"
EXAMPLES = (
    (
        "Tool: play_album. Plays an album.\n- album (string). The title of the album.\n"
        "- volume (integer). How loud to play it.",
        f"album: Blue Train\nvolume: 6\n{REQUEST} Play the album Blue Train at volume 6.",
    ),
    (
        "Tool: paint.estimate. Estimates the paint for a wall.\n"
        "- width (number). The wall's width in metres.\n"
        "- height (number). The wall's height in metres.\n- finish (string). The kind of paint.",
        f"width: 5.5\nheight: 3\nfinish: matt\n{REQUEST} How much matt paint do I need for a wall "
        "3 metres high and 5.5 metres wide?",
    ),
    (
        "Tool: send_parcel. Books a delivery.\n- origin (string). The city that it leaves.\n"
        "- destination (string). The city that it goes to.\n"
        "- contents (array). What is in the parcel.\n- weight (integer). Its weight in kilos.",
        "origin: Leeds\ndestination: Porto\ncontents: books, shoes\nweight: 12\n"
        f"{REQUEST} Send a 12 kg parcel of books and shoes from Leeds to Porto.",
    ),
)
_NAMED = (
    "with {a_name} of {said}",
    "with {name} {said}",
    "for the {name} {said}",
    "where the {name} is {said}",
    "with {said} as the {name}",
    "with a {said} {name}",
    "using the {said} {name}",
    "given {name}={said}",
)
_BARE = ("for {said}", "in {said}", "of {said}", "on {said}")
_ASKED = ("{Task}.", "{Task}.", "Can you {task}?", "Please {task}.", "I want to {task}.")
_INPUTS = re.compile(
    r"(?<!\ba)(?<!\bthe),? "
    r"(?:based on|given|using|with|by|knowing|considering|for (?:an?|the) (?:given|specifi\w+))\b"
)
_SUBJECT = re.compile(r"(?:The )?((?:[\w']+ ){0,4}[\w']+?)(?= (?:in|to|for|that|which) |[.,(]|$)")
_COUNTED = re.compile(r"^(?:num|number of|number) |(?<=s)$")


def writer_prompt(tool: Tool) -> Prompt:
    """The values come first, because a small model cannot read them off a request that it wrote."""
    system = (
        "You choose example values for a tool's arguments, and write a request that states "
        "every one."
    )
    leads = [*(f"{name}:" for name in arguments_of(tool)), REQUEST]
    return Prompt(system, in_words(tool), EXAMPLES, tuple(Blank(one, ("\n",)) for one in leads))


def request_for(tool: Tool, arguments: Mapping[str, Stated], rng: random.Random) -> str:
    """Starts from what the tool does, and states each value. A boolean may get a sentence."""
    schemas, names = arguments_of(tool), [*arguments]
    if rng.random() < 0.5:
        rng.shuffle(names)
    parts, after = [_task(tool)], ""
    for name in names:
        if isinstance(is_on := arguments[name].value, bool):
            thing = re.sub(r"^(?:include|is|has|with) ", "", name_in_words(name))
            if rng.random() < 0.5:
                after += f" {'Include' if is_on else 'Leave out'} the {thing}."
            else:
                parts.append(f"{rng.choice(['with', 'including']) if is_on else 'without'} {thing}")
            continue
        phrase = _phrase(name, schemas[name], arguments[name], _is_telling(name, arguments), rng)
        follows_with = parts[-1].startswith(("with ", "and "))
        parts.append(re.sub("^with ", "and ", phrase) if follows_with else phrase)
    task = " ".join(parts)
    if (rest := task.partition(" ")[2]).startswith("the ") and rng.random() < 0.25:
        return f"What is {rest}?{after}"
    return rng.choice(_ASKED).format(task=task, Task=task[:1].upper() + task[1:]) + after


def _task(tool: Tool) -> str:
    """Turns "Books a room based on its size." into "book a room"."""
    first = re.split(r"(?<=[a-z)])\.(?:\s|$)|\n", tool["description"].strip())[0]
    text = re.sub(r"\b(?:given|specified|specific) ", "", _INPUTS.split(first.rstrip("."))[0])
    verb, *rest = text.split() or name_in_words(tool["name"]).split() or ["call"]
    return " ".join([re.sub(r"(?<=[sc]h)es$|(?<!s)s$", "", verb.lower()), *rest])


def _is_telling(name: str, arguments: Mapping[str, Stated]) -> bool:
    """A text shows by itself which argument it is, unless another has the same last word."""
    kinds = [name_in_words(one).rstrip("0123456789 ").split()[-1:] for one in arguments]
    is_alone = kinds.count(kinds[[*arguments].index(name)]) == 1
    return is_alone and (isinstance(arguments[name].value, str) or len(arguments) == 1)


def _phrase(
    name: str, schema: Mapping[str, Any], stated: Stated, is_telling: bool, rng: random.Random
) -> str:
    name, said, described = name_in_words(name), stated.said, str(schema.get("description", ""))
    is_number = isinstance(stated.value, int | float) and said[-1] != "%" and said[0] != "$"
    if is_number and (unit := re.search(r"\bin ([\w/^]+)[.,]", described)):
        said += f" {unit[1]}"
    elif is_number and _COUNTED.search(name) and rng.random() < 0.7:
        return f"{rng.choice(['with', 'for'])} {said} {_COUNTED.sub('', name)}"
    if (subject := _SUBJECT.match(described)) and rng.random() < 0.3:
        name = subject[1].lower()
    template = rng.choice(_BARE if is_telling and rng.random() < 0.6 else _NAMED)
    return template.format(name=name, a_name=indefinite(name or "value"), said=said)
