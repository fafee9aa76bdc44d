"""The HTTP proxy for coding agents, its MCP server, and the launcher that ties them to a client."""
