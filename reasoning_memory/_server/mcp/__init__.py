"""The MCP server behind `reasoning-memory mcp` and `/mcp`: its tools, and the text that they give.
It may import the MCP SDK, and what `_server` may.
"""
