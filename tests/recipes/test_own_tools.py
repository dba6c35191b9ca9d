"""The user's own tools: from a file or an MCP server, and for any recipe's solver."""

import json
import socket
import subprocess
import sys
from pathlib import Path

import pytest
from helpers import planned, run_here, sets, wait_until
from paths import ROOT
from recipes.playing import policies

from coevo_core.config.validation import merge
from coevo_core.data.call_items import MENU
from coevo_core.errors import InputError
from coevo_core.grading.calls import Call
from coevo_core.prompting import Prompt
from coevo_core.recipe.in_memory import in_memory, play_phase
from coevo_core.recipe.lengths import role_prompts
from coevo_core.recipes.baselines.ttrl import TTRL
from coevo_core.recipes.catalog import configure, preset_values
from coevo_core.task.toolset import Toolset, ToolsetSettings

slow = pytest.mark.slow
SERVER, SECRET = str(ROOT / "tests/support/shop_server.py"), "sk-very-secret-4711"
ORDER = {"type": "object", "properties": {"order": {"type": "integer"}}, "required": ["order"]}
STATUS = {"name": "order_status", "description": "Says where an order is.", "parameters": ORDER}
REFUND = STATUS | {"name": "refund", "description": "Refunds an order."}


def saved(value, name="tools.json", encoding="utf-8"):
    Path(name).write_text(value if isinstance(value, str) else json.dumps(value), encoding)
    return name


def toolset(value, **own):
    return Toolset(ToolsetSettings(path=saved(value), **own))


def configuration(**server):
    env = {"SHOP_KEY": SECRET, "SHOP_NOTE": "${NOTE:-" + SECRET + "}"}
    own = server or {"command": sys.executable, "args": [SERVER]}
    return saved({"mcpServers": {"shop": own | {"env": env}}}, "mcp.json")


def tool_r0(style="paper", **own):
    changes = {"task": "tools", "toolset": own, "generate": {"questions": 4}}
    changes |= {role: {"max_tokens": 300} for role in ("challenger", "solver")}
    changes |= {"prompts": {"style": style}}
    return in_memory(configure(merge(preset_values("tool_r0", "smoke"), changes)))


def written(recipe, model, *calls):
    """Returns the problem of each call, when the challenger writes them."""
    replies = [
        f"<question>Please see to order {n} for me.</question><calls>"
        + json.dumps([{"name": name, "arguments": arguments}])
        + "</calls>"
        for n, (name, arguments) in enumerate(calls)
    ]
    script = {"challenger": [("", replies)], "solver": []}
    return play_phase(recipe, "generate", policies(recipe, model, script, drawn="The request.*"))


@pytest.mark.parametrize(
    "layout",
    [
        [STATUS],
        STATUS,
        {"tools": [{"type": "function", "function": STATUS}]},
        [{"name": "order_status", "description": STATUS["description"], "input_schema": ORDER}],
        [{"title": "order_status", "description": STATUS["description"], **ORDER}],
        f"\ufeff{json.dumps(STATUS)}\r\n\r\n",
    ],
)
def test_the_usual_layouts_read_alike(layout):
    assert toolset(layout).tools == [STATUS]


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("", "0 tools"),
        ('[{"name": ', "not JSON"),
        ("[" * 40 + "]" * 40, "32 levels"),
        ([STATUS, STATUS], "2 tools are called 'order_status'"),
        ([STATUS, {"question": "?"}], "tool 2: it should be an object"),
        ([STATUS | {"parameters": {"type": "dict"}}], "invalid at 'type'"),
        ([STATUS | {"parameters": {"$ref": "other.json"}}], "refers to 'other.json'"),
        ({"mcpServers": {}}, "to `coevo init` as --data"),
    ],
)
def test_a_bad_file_is_one_clear_error(content, cause):
    with pytest.raises(InputError, match=f"tools.json: .*{cause}"):
        toolset(content)


def test_the_challenger_writes_for_the_given_tools_and_must_fit_their_schemas(random_model):
    recipe = tool_r0(path=saved([STATUS, REFUND]))
    misfits = [("refund", {"order": "7"}), ("refund", {"order": 7, "x": 1}), ("cancel", {})]
    questions = written(recipe, random_model, ("refund", {"order": 0}), *misfits)
    assert [one.problem for one in questions] == [None, *["off_schema"] * 3]
    menu = [*map(json.loads, questions[0].text.partition(MENU)[2].splitlines())]
    assert sorted(menu, key=str) == [STATUS, REFUND]
    assert {one.topic for one in questions} <= {"order_status", "refund"}
    assert json.dumps(REFUND) in role_prompts(recipe)["challenger"].user


def test_a_small_model_fills_in_lines_and_a_broken_reply_can_confirm_the_tool(random_model):
    kinds = {"zip": {"type": "string"}, "speed": {"enum": ["Fast", 2]}}
    kinds |= {"orders": {"type": "array", "items": {"type": "integer"}}}
    ship = {"name": "ship", "parameters": {"properties": kinds, "required": [*kinds]}}
    recipe = tool_r0(style="examples", path=saved([ship]))
    fills = {"<question>\n": "Ship 7 and 8 fast to 10115.", "zip:": " 10115", "speed:": " fast"}
    script = {
        "challenger": [(f"{lead}\\Z", [f"{text}\n"]) for lead, text in fills.items()]
        + [("orders:\\Z", [" 7, 8\n", " some\n"])],
        "solver": [("<calls>\n\\Z", ['[{"name": "ship", "arguments": {{\n']), ("", ["Ship.\n"])],
    }
    roles = policies(recipe, random_model, script)
    for phase in ("generate", "solve", "verify"):
        play_phase(recipe, phase, roles)
    reasons = [one.reason for one in play_phase(recipe, "filter", roles)]
    assert reasons == ["kept", "off_schema", "duplicate", "off_schema"]
    (call,) = json.loads(recipe.tables.questions[0].label)
    assert call["arguments"] == {"zip": "10115", "speed": "Fast", "orders": [7, 8]}


def test_a_menu_has_the_wanted_tool_and_as_many_others_as_fit():
    many = [STATUS | {"name": f"tool_{n:02}"} for n in range(40)]
    own = toolset(many, menu_characters=3 * len(json.dumps(many[0])))
    menus = [[tool["name"] for tool in own.menu(["tool_07"], str(n))] for n in range(20)]
    assert all(len(menu) == 3 for menu in menus)
    assert {menu.index("tool_07") for menu in menus} == {0, 1, 2}


def test_a_test_row_with_no_menu_gets_the_users_tools():
    row = {"question": "Where is 7?", "ground_truth": [{"order_status": {"order": [7]}}]}
    saved("\n".join(map(json.dumps, [row, row | {"tools": [STATUS]}])), "test.jsonl")
    task = tool_r0(path=saved([STATUS, REFUND])).task
    bare, own = task.load("test.jsonl", {})
    assert ("refund" in bare.question, "refund" in own.question) == (True, False)
    assert task.prompt("Where is 7?") == task.prompt(bare.question)


def test_only_a_servers_tool_can_be_allowed():
    with pytest.raises(InputError, match="only if the tools are an MCP configuration's"):
        tool_r0(path=saved([STATUS]), allow=["order_status"])
    with pytest.raises(InputError, match="Did you mean 'refund'"):
        toolset([REFUND], servers=configuration(), allow=["refunds"]).validate()


@slow
def test_only_allowed_tools_are_called_and_a_failed_call_drops_its_request(random_model):
    recipe = tool_r0(servers=configuration(), allow=["order_status"])
    assert len(recipe.toolset.tools) == 3 and not Path("calls.log").exists()
    calls = [("order_status", {"order": order}) for order in (1, -1, "x")]
    questions = written(recipe, random_model, *calls, ("refund", {"order": 3, "reason": "late"}))
    assert [one.problem for one in questions] == [None, "call_failed", "off_schema", None]
    assert Path("calls.log").read_text() == "order_status 1\norder_status -1\n"
    assert SECRET not in repr(questions) and "[hidden]" in questions[0].text


@slow
@pytest.mark.parametrize(
    ("code", "cause"),
    [
        ("import os; print(os.environ); exit('bad ' + os.environ['SHOP_KEY'])", "bad .hidden."),
        ("import time; time.sleep(60)", "time"),
    ],
)
def test_a_broken_server_is_one_error_with_no_secret(code, cause, capfd, caplog):
    own = configuration(command=sys.executable, args=["-c", code])
    with pytest.raises(InputError, match=f"server 'shop' failed: .*{cause}") as caught:
        Toolset(ToolsetSettings(servers=own, seconds=2.0))
    assert SECRET not in f"{caught.value}{capfd.readouterr()}{caplog.text}"


@slow
def test_a_server_at_a_url_is_listed_and_called():
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    with Path("server.log").open("w") as log:
        server = subprocess.Popen([sys.executable, SERVER, str(port)], stderr=log, stdout=log)
    try:
        wait_until(lambda: "running on" in Path("server.log").read_text())
        own = configuration(url=f"http://127.0.0.1:{port}/mcp", headers={"X-Key": SECRET})
        found = Toolset(ToolsetSettings(servers=own, allow=["order_status"]))
        assert found.work([Call("order_status", {"order": n}) for n in (1, -1)]) == [True, False]
    finally:
        server.terminate()
        server.wait()


@slow
def test_init_keeps_the_list_and_neither_the_secret_nor_the_server_is_needed(cli, random_model):
    row = {"question": "Where is 7?", "ground_truth": [{"order_status": {"order": [7]}}]}
    own = sets("model.precision=float32", "compute.device=cpu", "rounds=0")
    own += sets("prompts.style=paper", "solver.max_tokens=4", "writer.max_tokens=4")
    from tiny import save_random_model

    save_random_model(Path("tiny"), max_position_embeddings=4096)
    data = ("--data", configuration(), "--eval", saved(row, "test.jsonl"), "--model", "tiny")
    said = cli("init", "w", "--task", "tools", "--preset", "smoke", *data, *own).stderr
    assert "A request for refund(order, reason)" in said and SECRET not in said
    Path("../mcp.json").unlink()
    run_here()
    cli("export", "../model")
    files = [path for path in Path("..").rglob("*") if path.is_file()]
    assert not any(SECRET.encode() in path.read_bytes() for path in files)
    assert "mcp.json" not in Path("dvc.yaml").read_text() and "evaluate_0" not in planned(cli)
    saved(json.loads(Path("tools.json").read_text())[:2])
    assert "evaluate_0" in planned(cli)


async def double(number: int) -> int:
    """Doubles a number."""
    return 2 * number


class WithTool(TTRL):
    def tools(self):
        return [double]


class WithPrompt(WithTool):
    def solver_prompt(self, question):
        return Prompt("Be brief.", question)


@pytest.mark.parametrize("kind", [WithTool, WithPrompt])
def test_any_recipe_offers_its_tools_and_an_async_one_is_awaited(kind, random_model):
    recipe = kind(
        configure(merge(preset_values("ttrl", "smoke"), {"solver": {"max_tokens": 99}})).settings
    )
    call = '```double\n{"number": 21}\n```\n'
    script = {"solver": [(r"```output\n", ["Done."]), ("", [call])]}
    solver = policies(recipe, random_model, script)["solver"]
    ((reply,),) = solver.sample([recipe.solver_prompt("?")], 1, solver.decoding, 0)
    assert reply.text == f"{call}```output\n42\n```\nDone."
    assert "Doubles a number." in role_prompts(recipe)["solver"].turns()[0][1]
