"""Discover how an MCP server is protected, get a token for it, and call its `ask` tool."""

import argparse
import asyncio

import httpx2
from mcp import Client
from mcp.client.auth.extensions.client_credentials import ClientCredentialsOAuthProvider
from mcp.client.oauth import ClientCredentialsAuth
from mcp.client.streamable_http import streamable_http_client
from mcp.shared.auth import OAuthClientInformationFull, OAuthToken
from mcp.types import TextContent


class NoStorage:
    async def get_tokens(self) -> OAuthToken | None:
        return None

    async def set_tokens(self, tokens: OAuthToken) -> None:
        pass

    async def get_client_info(self) -> OAuthClientInformationFull | None:
        return None

    async def set_client_info(self, client_info: OAuthClientInformationFull) -> None:
        pass


async def ask(args: argparse.Namespace) -> str:
    known = {"client_id": "peer", "client_secret": "secret", "issuer": args.issuer}
    auth = (
        ClientCredentialsOAuthProvider(args.url, NoStorage(), **known)
        if args.older
        else ClientCredentialsAuth(args.url, scopes=[], **known)
    )
    headers = {"Nerve-Caller": args.caller} if args.caller else {}
    async with (
        httpx2.AsyncClient(auth=auth, headers=headers, trust_env=False) as http,
        Client(streamable_http_client(args.url, http_client=http)) as client,
    ):
        result = await client.call_tool("ask", {"question": args.text})
    return "".join(block.text for block in result.content if isinstance(block, TextContent))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("url")
    parser.add_argument("text")
    parser.add_argument("issuer")
    parser.add_argument("--caller", metavar="TOKEN", help="send it in Nerve-Caller")
    parser.add_argument("--older", action="store_true", help="use the SDK's earlier OAuth client")
    print(asyncio.run(ask(parser.parse_args())))
