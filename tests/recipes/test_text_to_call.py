"""Requests for the user's tools: their values, their wording, and what trains."""

import json
import random
import re
from datetime import date
from pathlib import Path

import pytest
from helpers import DEVICE, run_here, sets
from recipes.playing import policies
from tiny import save_random_model

from coevo_core.config.validation import merge
from coevo_core.data.call_items import MENU
from coevo_core.data.tool_files import fits
from coevo_core.english import COUNTS
from coevo_core.grading.calls import read_calls, spelled
from coevo_core.recipe.in_memory import in_memory, play_phase
from coevo_core.recipe.phases import phases_of
from coevo_core.recipes.catalog import configure, preset_values
from coevo_core.task.call_values import draw_arguments
from coevo_core.task.call_wording import request_for
from coevo_core.task.toolset import Toolset


def tool(description="Ships a parcel based on its size.", **arguments):
    schema = {"properties": arguments, "required": [*arguments], "$defs": DEFINITIONS}
    return {"name": "ship", "description": description, "parameters": schema}


DEFINITIONS = {
    "Speed": {"enum": ["slow", "fast"]},
    "Box": {
        "type": "object",
        "properties": {"kg": {"type": "number"}, "in": {"$ref": "#/$defs/Box"}},
    },
}
KINDS = {
    "speed": {"anyOf": [{"type": "null"}, {"$ref": "#/$defs/Speed"}]},
    "box": {"$ref": "#/$defs/Box"},
    "floor": {"type": "integer", "minimum": -3, "maximum": -1},
    "share": {"type": "number", "minimum": 0, "maximum": 1},
    "rate": {"type": "number", "minimum": 0.5, "maximum": 20},
    "corners": {"type": "array", "items": {"type": "integer"}, "maxItems": 2},
    "includeInsurance": {"type": "boolean"},
    "unit": {"type": "string", "description": "It is 'cm' or 'inch', and never 'YYYY'."},
    "version": {"const": 2},
    "{city}": {"type": ["string", "null"]},
}
SHIP = tool(city={"type": "string"}, boxes={"type": "integer"})


def drawn(own, times=200, **suggested):
    return [draw_arguments(own, suggested, random.Random(seed)) for seed in range(times)]


@pytest.mark.parametrize("description", ["Ships a parcel. More.", "", "{0} based on x", "."])
def test_drawn_values_fit_their_schemas_and_the_request_states_each(description):
    own, rng = tool(description, **KINDS), random.Random(0)
    for arguments in drawn(own, **{"{city}": "Köln"}):
        assert fits({name: one.value for name, one in arguments.items()}, own)
        assert arguments["unit"].value in ("cm", "inch")
        request, is_on = request_for(own, arguments, rng), arguments.pop("includeInsurance").value
        assert all(one.said in request for one in arguments.values())
        assert "insurance" in request and is_on != bool(re.search("without|Leave out", request))


def test_a_value_that_people_say_in_other_words_is_still_the_same_value():
    kinds = {"rate": {"type": "number"}, "due_date": {"type": "string"}}
    kinds |= {"tax_rate": {"type": "number", "description": "In percent."}}
    for arguments in drawn(tool(**kinds, price={"type": "integer"})):
        day, said = arguments.pop("due_date")
        parsed = date.fromisoformat(day)
        assert said == day or {str(parsed.day), str(parsed.year)} <= {*re.findall(r"\d+", said)}
        for name, (value, said) in arguments.items():
            number = COUNTS.index(said) if said in COUNTS else float(re.sub("[$,%]", "", said))
            assert value == number / (100 if name == "rate" and "%" in said else 1)


def test_a_text_needs_a_source_and_a_date_keeps_the_layout_that_its_schema_names():
    own = tool(city={"type": "string"}, date={"type": "string", "description": "As DD/MM/YYYY."})
    assert drawn(own, 1, city="a town or a village") == [{}]
    assert {one["date"].value for one in drawn(own, date="01/02/2020")} == {"01/02/2020"}


def played(model, requests, solver=(), held_out=(), **changes):
    Path("tools.json").write_text(json.dumps([SHIP]))
    own = {"toolset": {"path": "tools.json"}, "generate": {"questions": len(requests)}}
    own |= {role: {"max_tokens": 300} for role in ("writer", "solver")}
    values = merge(preset_values("text_to_call", "learn"), own | changes)
    recipe = in_memory(configure(values), held_out=held_out)
    fills = [(r"Request:\Z", [f" {one}\n" for one in requests])]
    fills += [(r"city:\Z", [" Oslo\n"]), (r"boxes:\Z", [" 7\n"])]
    roles = policies(recipe, model, {"writer": fills, "solver": [*solver]})
    *_, rollouts = (play_phase(recipe, phase.name, roles) for phase in phases_of(recipe))
    return {one.text.partition(MENU)[0]: one for one in recipe.tables.curriculum}, rollouts


def test_a_writers_request_trains_only_if_it_states_its_values(random_model):
    requests = ["Ship 7 boxes to Oslo.", "Ship 70 boxes to Oslo.", "Ship it all off."]
    decisions, rollouts = played(random_model, requests)
    assert [decisions.pop(one).reason for one in requests] == ["kept", "off_schema", "ungrounded"]
    assert len(decisions) == 3 and all(
        one.kept and "Oslo" in one.text for one in decisions.values()
    )
    calls = [read_calls(one.reply.text)[0].arguments for one in rollouts]
    assert len(calls) == 4 and {"city": "Oslo", "boxes": 7} in calls
    assert all([*call] == ["city", "boxes"] for call in calls)


def test_a_tool_is_not_called_for_a_request_that_is_already_faulty(random_model, monkeypatch):
    called = []
    monkeypatch.setattr(
        Toolset, "work", lambda _, calls: called.extend(calls) or [True] * len(calls)
    )
    own = {"path": "tools.json", "servers": "mcp.json", "allow": ["ship"]}
    decisions, _ = played(random_model, ["7 Oslo"], toolset=own)
    faulty, worded = decisions.values()
    assert faulty.reason == "too_short" and [spelled([one]) for one in called] == [worded.label]


def test_a_request_that_copies_a_test_request_never_trains_whoever_worded_it(random_model):
    first, _ = played(random_model, ["Ship 7 boxes to Oslo.", "Post 7 boxes to Oslo."])
    own, worded, *_ = first
    tested = [first[own].text, first[worded].text]
    again, _ = played(random_model, [own, "Post 7 boxes to Oslo."], held_out=tested)
    assert [again[one].reason for one in (own, worded)] == ["held_out"] * 2


def test_with_attempts_a_writers_request_must_lead_the_solver_to_its_call(random_model):
    def calling(boxes):
        return [
            json.dumps([{"name": "ship", "arguments": {"city": "Oslo", "boxes": boxes}}]) + "\n"
        ]

    solver = [
        (r"(?s)Post 7.*<calls>\n\Z", calling(7)),
        (r"<calls>\n\Z", calling(1)),
        ("", ["Hm.\n"]),
    ]
    requests = ["Post 7 boxes to Oslo.", "Take 7 days to Oslo."]
    decisions, _ = played(random_model, requests, solver, vote={"samples": 2})
    assert [decisions[one].reason for one in requests] == ["kept", "never_solved"]


@pytest.mark.slow
def test_init_chooses_it_for_the_users_tools_and_a_run_trains(cli, select):
    save_random_model(Path("tiny"), max_position_embeddings=4096)
    Path("tools.json").write_text(json.dumps([tool(boxes={"type": "integer"})]))
    own = sets("model.precision=float32", f"compute.device={DEVICE}", "eval.limit=2")
    job = ("--task", "tools", "--data", "tools.json", "--model", "tiny", "--preset", "smoke")
    assert "text_to_call" in cli("init", "w", *job, *own).stderr
    run_here()
    assert select("from curriculum where kept") and select("from steps where grad_norm > 0")
    cli("report")


def test_a_list_has_at_most_ten_parts():
    many = tool(stops={"type": "array", "items": {"type": "string"}, "minItems": 30})
    drawn = draw_arguments(many, {"stops": [f"stop {n}" for n in range(30)]}, random.Random(0))
    assert len(drawn["stops"].value) == 10
