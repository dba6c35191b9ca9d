"""An MCP server for the tests. It notes each call in calls.log, in its working folder."""

import os
import sys
from pathlib import Path
from typing import Literal

from mcp.server import MCPServer

server = MCPServer("shop")


def note(call):
    with Path("calls.log").open("a") as log:
        print(call, file=log)


@server.tool()
def order_status(order: int) -> str:
    """Says where an order is."""
    note(f"order_status {order}")
    if order < 0:
        raise ValueError(f"no such order for the key {os.environ.get('SHOP_KEY')}")
    return f"shipped, says the key {os.environ.get('SHOP_KEY')}"


@server.tool()
def refund(order: int, reason: Literal["late", "broken"]) -> str:
    """Refunds an order."""
    note(f"refund {order}")
    return "refunded"


@server.tool(description=f"Finds products in a city's shop. {os.environ.get('SHOP_NOTE', '')}")
def find_product(product: str, city: str) -> str:
    note(f"find_product {product}")
    return "in stock"


if __name__ == "__main__":
    if port := sys.argv[1:]:
        server.run("streamable-http", host="127.0.0.1", port=int(port[0]))
    else:
        server.run()
