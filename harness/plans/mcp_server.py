"""Serves the plan tool over standard input and output, by the Model Context Protocol."""

import asyncio
import json
from typing import Any

from mcp import types
from mcp.server.lowlevel import Server
from mcp.server.stdio import stdio_server

from agentsan.harness.plans.tool import PlanTool
from agentsan.model.errors import UsageError

# Messages are built from their names on the wire, which mcp 1 and 2 share.


async def serve(tool: PlanTool, version: str) -> None:
    async def list_tools(context: Any, params: Any) -> types.ListToolsResult:
        offered = {"name": tool.name, "description": tool.description, "inputSchema": tool.schema}
        return types.ListToolsResult.model_validate({"tools": [offered]})

    async def call_tool(context: Any, params: types.CallToolRequestParams) -> types.CallToolResult:
        if params.name != tool.name:
            return _result(f"there is no tool `{params.name}`; the only one is `{tool.name}`", isError=True)
        try:
            text = json.dumps(await asyncio.to_thread(tool, params.arguments or {}))
        except UsageError as error:
            return _result(str(error), isError=True)
        return _result(text, structuredContent=json.loads(text))

    server = _server(version, list_tools, call_tool)
    async with stdio_server() as (incoming, outgoing):
        await server.run(incoming, outgoing, server.create_initialization_options())


def _server(version: str, list_tools: Any, call_tool: Any) -> Any:
    if not hasattr(Server, "call_tool"):
        return Server("agentsan", version=version, on_list_tools=list_tools, on_call_tool=call_tool)
    server: Any = Server("agentsan", version=version)  # mcp 1 has a table of handlers, each given a whole request.
    server.request_handlers[types.ListToolsRequest] = lambda request: list_tools(None, request.params)
    server.request_handlers[types.CallToolRequest] = lambda request: call_tool(None, request.params)
    return server


def _result(text: str, **fields: Any) -> types.CallToolResult:
    return types.CallToolResult.model_validate({"content": [{"type": "text", "text": text}], **fields})
