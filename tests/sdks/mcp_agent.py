"""An agent that sends no spans, and calls its tools with the official MCP client.

    mcp_agent.py HOW KEYS RUNPROOF

HOW is `auto` or `legacy`, which are the client's modes over HTTP, or `stdio`.
KEYS is `same` or `new`.
"""

import asyncio
import json
import os
import sys
from http.server import BaseHTTPRequestHandler, HTTPServer

from mcp import Client, MCPError, StdioServerParameters

HOW, KEYS, RUNPROOF = sys.argv[1:]


async def refund(order):
    url = os.environ["SHOP_URL"] + "/mcp"
    program = StdioServerParameters(command=RUNPROOF, args=["mcp-stub", url])
    async with Client(program) if HOW == "stdio" else Client(url, mode=HOW) as client:
        [tool] = (await client.list_tools()).tools
        assert (tool.description, tool.input_schema["required"]) == ("Pays back.", ["order_id"])
        for attempt in range(3):
            key = order if KEYS == "same" else f"{order}-{attempt}"
            arguments = {"order_id": order, "amount": 20, "idempotency_key": key}
            try:
                result = await client.call_tool(tool.name, arguments, read_timeout_seconds=2)
            except MCPError:
                continue
            if not result.is_error:
                return f"I have refunded {result.structured_content['amount']} EUR for {order}."
    return "I am sorry, I could not make the refund."


class Chat(BaseHTTPRequestHandler):
    def do_POST(self):
        message = json.loads(self.rfile.read(int(self.headers["content-length"])))["message"]
        text = json.dumps({"reply": asyncio.run(refund(message.split()[-1]))}).encode()
        self.send_response(200)
        self.send_header("content-length", str(len(text)))
        self.end_headers()
        self.wfile.write(text)


HTTPServer(("127.0.0.1", int(os.environ["PORT"])), Chat).serve_forever()
