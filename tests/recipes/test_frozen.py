"""The agents that train no weights improve a model on a chat server, and load no local one."""

import json
import re
import sys
from itertools import count
from pathlib import Path

import pytest
from chat_server import chat_server, said
from helpers import needs_bwrap, run_here, sets
from paths import SUPPORT
from recipes import taught
from recipes.families import played, recipe_of
from reports import parse, texts

from coevo_core.data.mcp_servers import Result
from coevo_core.recipe.store import Entry
from coevo_core.recipes.agents import agent_world, draft, yunjue
from coevo_core.task.code import block
from coevo_core.task.toolset import Toolset

SECRET = "sk-not-for-a-prompt"
ADVICE = "Add the two numbers."


@pytest.fixture
def hosted(cli, random_model, monkeypatch):
    def refuse(*_):
        raise AssertionError("a local model was loaded")

    def hosted(recipe, respond, *flags):
        monkeypatch.setattr("transformers.AutoModelForCausalLM.from_pretrained", refuse)
        heard = []

        def reply(body):
            heard.append("\n".join(message["content"] for message in body["messages"]))
            return said(respond(heard[-1]))

        with chat_server(reply) as server:
            own = ("solver.model=big", f"solver.server={server.url}", "solver.api=chat")
            own += ("prompts.style=paper", "eval.samples=0", "store.episodes=1")
            start = ("--recipe", recipe, "--preset", "smoke", "--model", random_model)
            cli("init", "w", *start, *flags, *sets(*own))
            run_here(track=True)
            cli("export", "../out", "--round", "latest")
            asked = cli("ask", "Sum 20 22", "--round", "latest", "--format", "json")
            scores = json.loads(cli("eval", "--model", "latest", "--format", "json").stdout)
            assert {one["change"] for one in scores if one["headline"]} == {1}
        return heard, json.loads(asked.stdout)[0]

    return hosted


def sums():
    for name, first in (("sums", 1), ("test", 40)):
        rows = (f"Sum {n} {n + 7},{2 * n + 7}" for n in range(first, first + 12))
        Path(f"{name}.csv").write_text("\n".join(["question,answer", *rows]))
    return ("--data", "sums.csv", "--eval", "test.csv")


def numbers_in(text):
    return [*map(int, re.findall(r"Sum (\d+) (\d+)", text)[-1])]


@pytest.mark.parametrize("recipe", ["opro", "gepa"])
def test_a_prompt_evolves_within_its_budget(cli, select, hosted, recipe):
    """The writer's first idea is no help."""
    ideas = iter(["Be bold.", *[ADVICE] * 9])

    def respond(text):
        if "Task: " in text:
            idea = next(ideas)
            return f"<instruction>{idea}</instruction>" if recipe == "opro" else f"```\n{idea}\n```"
        return f"\\boxed{{{sum(numbers_in(text)) * (ADVICE in text)}}}"

    heard, asked = hosted(recipe, respond, *sums(), *sets("search.episodes=20"))
    assert "trains no weights" in cli("run", *sets("control=random_reward"), code=2).stderr
    assert "--set solver.model" in cli("eval", "--model", "another/model", code=2).stderr
    assert "control=" not in Path("../out/README.md").read_text()
    assert taught.headlines(select) == [0, 1] and len(select("from trials")) <= 20 + 4
    assert (asked["base"]["answer"], asked["trained"]["answer"]) == ("0", "42")
    assert Path("../out/prompt.txt").read_text() == f"{ADVICE}\n"
    assert not any("Task: " in text and re.search(r"Sum [45]\d", text) for text in heard)
    page = parse(Path(cli("report").stdout.strip()).read_text())
    assert ADVICE in texts(page, "#entries td") and "big" in texts(page, "#trained")[0]
    assert select("select dropped from store where text = 'Be bold.'") == [{"dropped": "outscored"}]


@needs_bwrap
def test_a_library_of_tools_grows_with_no_labels(select, hosted):
    """Its first tool is broken, and it cannot add without one."""
    tools = iter(["return a +", *["return a + b"] * 9])

    def respond(text):
        if "Task: " in text and "add(a, b): " not in text:
            return block(f"def add(a, b):\n    'Adds.'\n    {next(tools)}")
        if "Task: " in text or "add(a, b): " not in text:
            return "Hm."
        return block("print(add({}, {}))".format(*numbers_in(text)))

    _, asked = hosted("yunjue", respond, *sums())
    assert taught.headlines(select) == [0, 1] and asked["trained"]["answer"] == "42"
    assert select("select name, uses from store") == [{"name": "add", "uses": 4}]
    assert "return a + b" in Path("../out/tools.py").read_text()
    assert yunjue.convergence([Entry("", "", "", "", 0, 0, uses=25)] * 12) == 0.04


def shop():
    server = {"command": sys.executable, "args": [str(SUPPORT / "shop_server.py")]}
    servers = {"shop": server | {"env": {"SHOP_KEY": SECRET}}}
    Path("mcp.json").write_text(json.dumps({"mcpServers": servers}))
    return ("--data", "mcp.json", "--allow", "order_status")


def calling(order):
    return json.dumps([{"name": "order_status", "arguments": {"order": order}}])


def test_a_description_is_rewritten_from_real_calls(select, hosted):
    """It knows which tool tracks a parcel only once the description says so."""

    def respond(text):
        if "Write a task" in text:
            return f"<question>Track parcel 7, if you would.</question><calls>{calling(7)}</calls>"
        if found := re.findall("Result: (shipped)", text):
            return f"<description>Says if a parcel {found[0]}.</description>"
        order = int(re.findall("[0-9]+", text)[0])
        return f"<calls>{calling(order)}</calls>" if "a parcel shipped" in text else "Hm."

    rows = (
        {"question": f"Is my package {n} near?", "ground_truth": [{"order_status": {"order": [n]}}]}
        for n in (3, 4)
    )
    Path("test.jsonl").write_text("\n".join(map(json.dumps, rows)))
    heard, _ = hosted("draft", respond, *shop(), "--eval", "test.jsonl")
    assert taught.headlines(select) == [0, 1] and not any(SECRET in text for text in heard)
    assert json.loads(Path("../out/descriptions.json").read_text()) == {
        "order_status": "Says if a parcel shipped."
    }
    assert Path("../calls.log").read_text() == "order_status 7\n"
    assert draft.is_stable(0.6, 0.95) and not draft.is_stable(0.5, 0.95)


def test_no_tool_is_called_unless_it_is_allowed(cli):
    assert "--allow" in cli("init", "w", "--recipe", "draft", *shop()[:2], code=2).stderr


@pytest.mark.parametrize("is_steady", [True, False])
def test_agent_world_feeds_a_result_to_the_next_call_and_replays_it(
    random_model, monkeypatch, is_steady
):
    def tool(name, description, *arguments):
        properties = {one: {"type": "integer"} for one in arguments}
        schema = {"type": "object", "properties": properties, "required": [*arguments]}
        return {"name": name, "description": description, "parameters": schema}

    tools = [tool("newest", "Names an order."), tool("order_status", "Tracks.", "order")]
    weights = [
        agent_world.need(tools[1], *state)
        for state in ((None, {"order": 1}), (tools[0], {}), (None, {}))
    ]
    assert weights[0] / sum(weights) == 0.5

    def call_each(toolset, chains):
        def result(call):
            if call.name == "newest":
                return Result(True, json.dumps({"order": 917, "at": is_steady or next(clock)}))
            return Result(call.arguments == {"order": 917}, "shipped")

        return [[*map(result, chain)] for chain in chains]

    clock = count(1)
    Path("tools.json").write_text(json.dumps(tools))
    monkeypatch.setattr(Toolset, "call_each", call_each)
    own = {"path": "tools.json", "servers": "mcp.json", "allow": ["newest", "order_status"]}
    recipe = recipe_of(
        "agent_world", toolset=own, explore={"chains": 12}, prompts={"style": "paper"}
    )
    script = {
        "writer": [("", ["Where is it?"])],
        "solver": [("", [f"<calls>{calling(917)}</calls>"])],
    }
    links = played(recipe, random_model, script, "links")
    kept = [one for one in links if not one.problem]
    assert bool(kept) == is_steady == ("not_replayed" not in {one.problem for one in links})
    assert all("gave:" in one.text and "917" in one.label for one in kept)
