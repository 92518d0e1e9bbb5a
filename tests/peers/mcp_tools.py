"""Call tools of a stdio MCP server. Prints its list of tools and then each result, a line each."""

import argparse
import asyncio
import json
import os

from mcp import Client, StdioServerParameters


async def main(args: argparse.Namespace) -> None:
    server = StdioServerParameters(command=args.command[0], args=args.command[1:], env=dict(os.environ))
    async with Client(server, mode=args.mode, read_timeout_seconds=60) as client:
        print((await client.list_tools()).model_dump_json(by_alias=True, exclude_none=True))
        for name, arguments in args.calls:
            print((await client.call_tool(name, arguments)).model_dump_json(by_alias=True, exclude_none=True))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("mode", choices=["auto", "legacy", "2026-07-28"])
    parser.add_argument("calls", type=json.loads, help="a JSON list of [name, arguments]")
    parser.add_argument("command", nargs=argparse.REMAINDER)
    asyncio.run(main(parser.parse_args()))
