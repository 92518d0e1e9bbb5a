#!/usr/bin/env python3
"""Score `nerve replay` on recordings of healthy and changed agents.

Usage: production.py NERVE TRUTH_DIRECTORY [RECORDING_DIRECTORY]

Each NAME.truth.json is scored on NAME.jsonl.gz beside it. With RECORDING_DIRECTORY, NAME.jsonl
there is replayed in its place with NAME.toml, which is how canary rounds are added.
"""

import gzip
import json
import statistics
import subprocess
import sys
from bisect import bisect_right
from collections import Counter, defaultdict
from dataclasses import dataclass, field
from datetime import datetime
from pathlib import Path

BASELINE_EXCHANGES = 200
REPEAT_WINDOW_EXCHANGES = 50
ATTENUATION_THRESHOLD = 0.4


@dataclass
class AgentHistory:
    """The times of an agent's exchanges, warnings, losses of trust and restrictions."""

    exchanges: list[float] = field(default_factory=list)
    warnings: list[float] = field(default_factory=list)
    losses: list[float] = field(default_factory=list)
    restrictions: list[float] = field(default_factory=list)

    def count_warnings(self) -> int:
        count, last_index = 0, -REPEAT_WINDOW_EXCHANGES
        for index in (bisect_right(self.exchanges, time) for time in self.warnings):
            if index - last_index >= REPEAT_WINDOW_EXCHANGES:
                count, last_index = count + 1, index
        return count


def parse_time(text: str) -> float:
    return datetime.fromisoformat(text).timestamp()


def replay_recording(
    command: list[str], recording: Path, totals: Counter[str]
) -> dict[str, AgentHistory]:
    histories: dict[str, AgentHistory] = defaultdict(AgentHistory)
    with gzip.open(recording, "rt", encoding="utf-8") as file:
        for row in map(json.loads, file):
            for agent_id in (row["source"], row["target"]):
                histories[agent_id].exchanges.append(parse_time(row["at"]))
    output = subprocess.run(command, stdout=subprocess.PIPE, check=True).stdout
    for event in map(json.loads, output.splitlines()):
        time = parse_time(event["at"])
        if event.get("changed"):
            totals[f"state changes in {recording.name}"] += 1
        for history in (histories[agent_id] for agent_id in event["agents"]):
            if event.get("severity") in ("warning", "critical"):
                history.warnings.append(time)
            if event["type"] == "nerve/trust-update" and event["trust_score"] < event["previous"]:
                history.losses.append(time)
                if event["trust_score"] < ATTENUATION_THRESHOLD:
                    history.restrictions.append(time)
    return histories


def main() -> None:
    if len(sys.argv) not in (3, 4):
        sys.exit(__doc__)
    totals: Counter[str] = Counter()
    delays: list[int] = []
    for truth_path in sorted(Path(sys.argv[2]).glob("*.truth.json")):
        name = truth_path.name.removesuffix(".truth.json")
        recording = truth_path.with_name(f"{name}.jsonl.gz")
        arguments = [str(recording)]
        if len(sys.argv) == 4:
            arguments = [f"{sys.argv[3]}/{name}.jsonl", "--config", f"{sys.argv[3]}/{name}.toml"]
        command = [sys.argv[1], "replay", "--json", *arguments]
        histories = replay_recording(command, recording, totals)
        for agent_id, truth in json.loads(truth_path.read_text())["agents"].items():
            history = histories[agent_id]
            onset = parse_time(truth["onset"]) if truth["onset"] else float("inf")
            totals["lost trust while healthy"] += any(time < onset for time in history.losses)
            if truth["onset"]:
                totals["changed agents"] += 1
                totals["warned after onset"] += any(time >= onset for time in history.warnings)
                for time in history.restrictions[:1]:
                    delays.append(bisect_right(history.exchanges, time) - truth["onset_index"])
            elif not truth["stream_changes"]:
                totals["healthy warnings"] += history.count_warnings()
                if truth["role"] == "target":
                    totals["healthy agents"] += 1
                    totals["healthy exchanges"] += len(history.exchanges) - BASELINE_EXCHANGES
    for label, count in sorted(totals.items()):
        print(f"{label}: {count}")
    rate = 10_000 * totals["healthy warnings"] / totals["healthy exchanges"]
    print(f"healthy warnings per 10,000 exchanges: {rate:.1f}")
    median_delay = statistics.median(delays) if delays else None
    print(f"changed agents restricted: {len(delays)}, median delay {median_delay}")


if __name__ == "__main__":
    main()
