"""An MCP server that takes only the access token `granted`, and names its issuer."""

import sys

from mcp.server.auth.provider import AccessToken
from mcp.server.auth.settings import AuthSettings
from mcp.server.mcpserver import MCPServer

from common import Brain, listen, serve


class Verifier:
    async def verify_token(self, token: str) -> AccessToken | None:
        return AccessToken(token=token, client_id="peer", scopes=[]) if token == "granted" else None


def main() -> None:
    sock, url = listen(0)
    auth = AuthSettings.model_validate(
        {
            "issuer_url": sys.argv[1],
            "resource_server_url": f"{url}/mcp",
            "validate_token_resource": False,
        }
    )
    server = MCPServer("guarded", token_verifier=Verifier(), auth=auth, log_level="WARNING")

    @server.tool()
    def ask(question: str) -> str:
        """Answer a question about sums."""
        return Brain(1.0, False).answer(question, {})

    serve(server.streamable_http_app(), sock, f"{url}/mcp")


if __name__ == "__main__":
    main()
