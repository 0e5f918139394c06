"""Calls tools with the official MCP client: the calls are JSON, and then comes the command."""

import asyncio
import json
import os
import sys

from mcp.client.stdio import stdio_client

from mcp import ClientSession, StdioServerParameters


async def main():
    server = StdioServerParameters(command=sys.argv[2], args=sys.argv[3:], env=dict(os.environ))
    async with stdio_client(server) as streams, ClientSession(*streams) as session:
        await session.initialize()
        tools = (await session.list_tools()).model_dump(by_alias=True)["tools"]
        answers = []
        for name, arguments in json.loads(sys.argv[1]):
            result = await session.call_tool(name, arguments)
            answers.append(json.loads(result.content[0].text) | {"failed": result.is_error})
    print(json.dumps({"tools": tools, "answers": answers}))


asyncio.run(main())
