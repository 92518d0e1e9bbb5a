"""The official MCP git server, on stdio."""

from mcp_server_git import main

main()
