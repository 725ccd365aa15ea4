"""Serves the plan tool over standard input and output, by the Model Context Protocol."""

import asyncio
import json
from typing import Any

from mcp import types
from mcp.server.lowlevel import Server
from mcp.server.stdio import stdio_server

from agentsan.harness.plans.tool import PlanTool
from agentsan.model.errors import UsageError


async def serve(tool: PlanTool, version: str) -> None:
    async def list_tools(context: Any, params: Any) -> types.ListToolsResult:
        offered = types.Tool(name=tool.name, description=tool.description, input_schema=tool.schema)
        return types.ListToolsResult(tools=[offered])

    async def call_tool(context: Any, params: types.CallToolRequestParams) -> types.CallToolResult:
        if params.name != tool.name:
            return _failure(f"there is no tool `{params.name}`; the only one is `{tool.name}`")
        try:
            text = json.dumps(await asyncio.to_thread(tool, params.arguments or {}))
        except UsageError as error:
            return _failure(str(error))
        return types.CallToolResult(content=[types.TextContent(text=text)], structured_content=json.loads(text))

    server: Server[Any] = Server("agentsan", version=version, on_list_tools=list_tools, on_call_tool=call_tool)
    async with stdio_server() as (incoming, outgoing):
        await server.run(incoming, outgoing, server.create_initialization_options())


def _failure(text: str) -> types.CallToolResult:
    return types.CallToolResult(content=[types.TextContent(text=text)], is_error=True)
