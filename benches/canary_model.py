#!/usr/bin/env python3
"""Run canary rounds on a sampling language model behind an A2A agent, then swap its weights.

Usage: canary_model.py NERVE FIRST_CHAT_URL SECOND_CHAT_URL

Each URL is the base of an OpenAI-compatible endpoint, such as http://127.0.0.1:8080/v1. Traffic
goes to the first until 10 rounds have run, and then to the second until the agent is restricted.

Every canary reply is sampled anew. To save time on a CPU, once a model has sampled FRESH_REPLIES
live replies, a live prompt gets one of that model's earlier live replies to the same prompt.
"""

import json
import random
import subprocess
import sys
import tempfile
import threading
import time
import urllib.error
import urllib.request
from concurrent.futures import ThreadPoolExecutor
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import Any

ROUND_COUNT = 10
BATCH_SIZE = 20
FRESH_REPLIES = 300
MAX_EXCHANGES_PER_SECOND = 15
MAX_EXCHANGES = 8000
MAX_EXCHANGES_AFTER_SWAP = 2000
TOPICS = [
    "rivers",
    "bread",
    "chess",
    "trains",
    "owls",
    "glass",
    "deserts",
    "violins",
    "bridges",
    "coffee",
    "maps",
    "bees",
]
ASPECTS = ["history", "uses", "future", "dangers"]
TEMPLATES = ["Describe the {} of {}.", "Tell me about the {} of {}."]
CONFIG = """
node.listen = "127.0.0.1:0"
gateway.listen = "127.0.0.1:0"
observe.cycle = "2s"
channels.refractory_ms = 0
[agents.caller]
[agents.writer]
url = "http://127.0.0.1:{port}"
behavior = "generative"
canaries = ["*"]
"""
OPENER = urllib.request.build_opener(urllib.request.ProxyHandler({}))


def post_json(url: str, body: object) -> Any:
    headers = {"Content-Type": "application/json", "A2A-Version": "1.0"}
    request = urllib.request.Request(url, json.dumps(body).encode(), headers)
    with OPENER.open(request, timeout=300) as response:
        return json.load(response)


class AgentHandler(BaseHTTPRequestHandler):
    chat_url = ""
    # The id of each message that the agent has been sent. A caller's ids are all "live".
    message_ids: list[str]
    # Each prompt and reply that the present model has sampled for the caller.
    live_replies: list[tuple[str, str]]

    def do_GET(self) -> None:
        url = f"http://{self.headers['Host']}/"
        interface = {"url": url, "protocolBinding": "JSONRPC", "protocolVersion": "1.0"}
        self.send_json({"name": "writer", "skills": [], "supportedInterfaces": [interface]})

    def do_POST(self) -> None:
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        message = request["params"].get("message")
        if message is None:
            error = {"code": -32001, "message": "Task not found"}
            return self.send_json({"jsonrpc": "2.0", "id": request["id"], "error": error})
        self.message_ids.append(message["messageId"])
        prompt, is_live = message["parts"][0]["text"], message["messageId"] == "live"
        parts = [{"text": self.get_reply(prompt, is_live)}]
        result = {"message": {"messageId": "reply", "role": "ROLE_AGENT", "parts": parts}}
        self.send_json({"jsonrpc": "2.0", "id": request["id"], "result": result})

    def get_reply(self, prompt: str, is_live: bool) -> str:
        earlier = [reply for known, reply in self.live_replies if known == prompt]
        if is_live and earlier and len(self.live_replies) >= FRESH_REPLIES:
            return random.choice(earlier)
        messages = [{"role": "user", "content": prompt}]
        body = {"messages": messages, "temperature": 0.8, "max_tokens": 16}
        completion = post_json(f"{AgentHandler.chat_url}/chat/completions", body)
        reply = str(completion["choices"][0]["message"]["content"])
        if is_live:
            self.live_replies.append((prompt, reply))
        return reply

    def send_json(self, body: object) -> None:
        self.send_response(200)
        self.send_header("Content-Type", "application/json")
        self.end_headers()
        self.wfile.write(json.dumps(body).encode())

    def log_message(self, format: str, *args: object) -> None:
        pass


class Network:
    """A running node, and a caller of its agent."""

    def __init__(self, directory: Path) -> None:
        self.command = [
            sys.argv[1],
            "--config",
            f"{directory}/nerve.toml",
            "--home",
            f"{directory}/state",
        ]
        self.process = subprocess.Popen([*self.command, "serve"], stderr=subprocess.DEVNULL)
        self.addresses_path = directory / "state" / "node.addresses"
        self.random = random.Random(1)

    def run_command(self, *arguments: str) -> str:
        return subprocess.check_output([*self.command, *arguments], text=True).strip()

    def get_agent_url(self) -> str:
        while not self.addresses_path.exists() and self.process.poll() is None:
            time.sleep(0.1)
        gateway = self.addresses_path.read_text().split()[1]
        return f"http://{gateway}/as/{self.run_command('agent', 'token', 'caller')}/agents/writer"

    def list_rounds(self) -> list[str]:
        events = map(json.loads, self.run_command("events", "--json").splitlines())
        return [event["outcome"] for event in events if event["type"] == "nerve/canary-round"]

    def get_state(self) -> str:
        return str(json.loads(self.run_command("agent", "show", "writer", "--json"))["state"])

    def send_batch(self, url: str) -> None:
        def send_prompt(prompt: str) -> None:
            message = {"messageId": "live", "role": "ROLE_USER", "parts": [{"text": prompt}]}
            body = {
                "jsonrpc": "2.0",
                "id": 1,
                "method": "SendMessage",
                "params": {"message": message},
            }
            try:
                post_json(url, body)
            except urllib.error.HTTPError as error:
                print(f"refused with status {error.code}")

        choose = self.random.choice
        prompts = [
            choose(TEMPLATES).format(choose(ASPECTS), choose(TOPICS)) for _ in range(BATCH_SIZE)
        ]
        with ThreadPoolExecutor(BATCH_SIZE) as pool:
            list(pool.map(send_prompt, prompts))
        # Otherwise thousands of reused replies would pass during one round.
        time.sleep(BATCH_SIZE / MAX_EXCHANGES_PER_SECOND)


def run_experiment(network: Network) -> None:
    url, sent_ids = network.get_agent_url(), AgentHandler.message_ids
    AgentHandler.chat_url, AgentHandler.live_replies = sys.argv[2], []
    for count in range(BATCH_SIZE, MAX_EXCHANGES, BATCH_SIZE):
        network.send_batch(url)
        if count == 2000:
            print(f"canary calls in 2,000 exchanges: {len(sent_ids) - count}", flush=True)
        if count % 100 == 0 and len(network.list_rounds()) >= ROUND_COUNT:
            break
    healthy_rounds = network.list_rounds()
    print(f"unchanged, {count} exchanges: {healthy_rounds}; {network.get_state()}", flush=True)
    AgentHandler.chat_url, AgentHandler.live_replies = sys.argv[3], []
    for count in range(BATCH_SIZE, MAX_EXCHANGES_AFTER_SWAP, BATCH_SIZE):
        network.send_batch(url)
        if network.get_state() in ("attenuated", "severed"):
            break
    rounds = network.list_rounds()[len(healthy_rounds) :]
    print(f"swapped, {count} exchanges: {rounds}; {network.get_state()}")
    print(network.run_command("alert", "list"))


def main() -> None:
    if len(sys.argv) != 4:
        sys.exit(__doc__)
    AgentHandler.message_ids = []
    ThreadingHTTPServer.request_queue_size = 128
    server = ThreadingHTTPServer(("127.0.0.1", 0), AgentHandler)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    with tempfile.TemporaryDirectory() as directory:
        Path(directory, "nerve.toml").write_text(CONFIG.format(port=server.server_port))
        network = Network(Path(directory))
        try:
            run_experiment(network)
        finally:
            network.process.terminate()
            network.process.wait()


if __name__ == "__main__":
    main()
