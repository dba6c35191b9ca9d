"""The toy jobs of the agents: a door that is always west, and a shop that always sells two."""

import json
import random
import sys
from pathlib import Path

from recipes.families import recipe_of
from recipes.toy_jobs import TEXTS, THINGS
from tiny import ASKS, END_OF_TURN, save_taught_model

from coevo_core.data.mcp_servers import Result
from coevo_core.prompting import Prompt
from coevo_core.recipes.agents import functions, loop, skills
from coevo_core.recipes.agents.echo import DIAGNOSE
from coevo_core.task.code import block

DOOR = """
class Door:
    def reset(self, seed=None):
        return f"Room {seed % 10}.", {"actions": ["east", "west"]}

    def step(self, action):
        is_out = action == "west"
        return "You are out." if is_out else "Lost.", float(is_out), True, False, {}
"""
SHOP = """
from mcp.server import MCPServer

server = MCPServer("shop")


def buy(n: int) -> str:
    return "bought"


for thing in {things}:
    server.tool(f"buy_{{thing}}", description="Buys it.")(buy)
server.run()
"""
MOVES, SKILLS = ("east", "east", "west"), ("Go east.", "Go up.", "Go west.")


def save_player_model(folder, **options):
    """It knows each role's layout. It mostly goes east, whatever it has been told."""
    rng = random.Random(0)
    guided, chained = recipe_of("self_guide"), recipe_of("skill_grpo")

    def lessons():
        room, move = f"Room {rng.randrange(10)}.", rng.choice(MOVES)
        prompt, rating = guided.task.prompt(room), rng.choice([" positive", " negative"])
        yield loop.with_advice(prompt, rng.sample(SKILLS, rng.randrange(3))), [f"{move}\n"]
        told = prompt.instructed("Your task: Leave. It is done when the game says: You are out.")
        rated = Prompt(f"{prompt.system}\n\nProgress:{rating}", room, form=prompt.form)
        yield rng.choice([told, rated]), [f"{rng.choice(MOVES)}\n"]
        yield guided.guide_prompt(room), [f"{rating}\n"]
        played = f"Task: {room}\nPlayer: {move}\nGame: Lost.\nIt failed."
        aim = rng.choice([skills.GUIDING, DIAGNOSE])
        yield skills.skills_prompt("examples", [played], 1, aim), [f" {rng.choice(SKILLS)}\n"]
        asked = rng.choice(ASKS).format(rng.randint(1, 9), rng.randint(1, 9))
        yield chained.solver_prompt(asked), [block(f"print({rng.choice('1223')})") + END_OF_TURN]

    plain = guided.task.prompt("").system
    words = [plain, loop.TAUGHT, functions.SYSTEM, "east", "west", " positive", " negative"]
    save_taught_model(folder, lessons, 160, words=words, **options)


def save_buying_model(folder, **options):
    """It calls for tea, and mostly for too little."""
    rng = random.Random(0)

    def lessons():
        yield Prompt("", rng.choice(TEXTS)), [_buying("tea", rng.choice([1, 1, 2])) + END_OF_TURN]

    save_taught_model(folder, lessons, 150, **options)


def door():
    Path("door.py").write_text(DOOR)
    return ("--data", "door:Door")


def writer(prompt, rng):
    """It explores westward, words that task, approves of that move and advises it."""
    if "Criterion:" in prompt.user:
        return f"<verdict>{'yes' if 'Player: west' in prompt.user else 'no'}</verdict>"
    if "<skills>" in prompt.system:
        return "<skills>\n- Go west.\n</skills>"
    return "west" if "playing a game" in prompt.system else "Leave."


def follower(prompt, rng):
    """It goes west only if it is told to, or is hopeful."""
    return "west" if "Go west." in prompt.system or "positive" in prompt.system else "east"


def shop():
    Path("shop.py").write_text(SHOP.format(things=THINGS))
    server = {"command": sys.executable, "args": ["shop.py"]}
    Path("mcp.json").write_text(json.dumps({"mcpServers": {"shop": server}}))
    return ("--data", "mcp.json", "--allow", "buy_tea")


def bought(toolset, chains):
    return [[Result(True, "bought")] * len(chain) for chain in chains]


def buyer(prompt, rng):
    """It words a request for the thing that was bought, or else buys two of what was asked."""
    if not (thing := next((t for t in THINGS if t in prompt.user.partition("\n")[0]), None)):
        return None
    if "gave:" in prompt.user:
        return rng.choice([text for text in TEXTS if thing in text])
    return _buying(thing, 2)


def _buying(thing, count):
    return f"<calls>{json.dumps([{'name': f'buy_{thing}', 'arguments': {'n': count}}])}</calls>"
