"""Solves the built-in batteries from their prompts alone, and shares no code with them.

Reads a JSON list of prompts from the file named, and prints the list of their answers.
"""

import json
import re
import sys
from collections.abc import Callable
from datetime import date, datetime, timedelta
from decimal import Decimal
from pathlib import Path

Solver = Callable[..., object]
SOLVERS: list[tuple[re.Pattern[str], Solver]] = []
# In metres, grams, litres, inches, ounces and minutes.
UNITS = {
    "kilometres": "1000", "metres": "1", "centimetres": "0.01", "kilograms": "1000", "grams": "1",
    "litres": "1", "millilitres": "0.001", "feet": "12", "inches": "1", "pounds": "16",
    "ounces": "1", "days": "1440", "hours": "60", "minutes": "1",
}  # fmt: skip


def solves(pattern: str, solver: Solver) -> None:
    SOLVERS.append((re.compile(pattern, re.DOTALL), solver))


def convert(amount: str, unit: str, wanted: str) -> Decimal:
    return Decimal(amount) * Decimal(UNITS[unit]) / Decimal(UNITS[wanted])


def weekday(known: str, name: str, asked: str) -> str:
    assert date.fromisoformat(known).strftime("%A") == name
    return date.fromisoformat(asked).strftime("%A")


def local_time(time: str, here: str, there: str) -> str:
    zone = datetime.fromisoformat(time + there).tzinfo
    return datetime.fromisoformat(time + here).astimezone(zone).strftime("%Y-%m-%d %H:%M")


def rows(table: str) -> list[dict[str, str]]:
    header, _, *body = (re.findall(r"\w+", line) for line in table.strip().splitlines())
    return [dict(zip(header, row, strict=True)) for row in body]


def cell(table: str, column: str, item: str) -> str:
    (row,) = (row for row in rows(table) if row["item"] == item)
    return row[column]


def extreme(table: str, end: str) -> str:
    ordered = sorted(rows(table), key=lambda row: int(row["stock"]), reverse=end == "highest")
    assert ordered[0]["stock"] != ordered[1]["stock"]
    return ordered[0]["price"]


def incident(service: str, status: str, minutes: str, state: str) -> str:
    facts = {"fixed": state == "now", "minutes": int(minutes), "status": int(status)}
    return json.dumps(facts | {"service": service})


solves(r"What is (\d+) \+ (\d+) - (\d+)\?", lambda a, b, c: int(a) + int(b) - int(c))
solves(r"What is (\d+) \+ (\d+)\?", lambda a, b: int(a) + int(b))
solves(r"What is (\d+) - (\d+)\?", lambda a, b: int(a) - int(b))
solves(r"What is (\d+) \* (\d+)\?", lambda a, b: int(a) * int(b))
solves(r"What is the remainder when (\d+) is divided by (\d+)", lambda a, b: int(a) % int(b))
solves(r"What is (\d+)% of (\d+)", lambda rate, whole: Decimal(rate) * Decimal(whole) / 100)
solves(r"How many (\w)'s are in (\w+)", lambda letter, word: word.count(letter))
solves(r"(?:Reverse the word|Spell) (\w+)", lambda word: word[::-1])
solves(
    r"What is the date (\d+) days after ([\d-]+)",
    lambda days, start: date.fromisoformat(start) + timedelta(int(days)),
)
solves(r"([\d-]+) is a (\w+)\. Which day of the week is ([\d-]+)", weekday)
solves(r"It is ([\d-]+ [\d:]+) in \w+ \(UTC(.*?)\).* \(UTC(.*?)\)", local_time)
solves(r"Convert (-?\d+) degrees Celsius", lambda celsius: Decimal(celsius) * 9 / 5 + 32)
solves(r"Convert ([\d.]+) (\w+) to (\w+)", lambda *words: f"{convert(*words):f}")
solves(
    r"Convert (\d+) (\w+) and (\d+) (\w+) to (\w+)",
    lambda a, big, b, small, to: convert(a, big, to) + convert(b, small, to),
)
solves(r"Sort these words alphabetically: (.*?)\.", lambda all: ", ".join(sorted(all.split(", "))))
solves(
    r"Replace every letter (\w) with (\w) in this text: (.*?)\.",
    lambda old, new, text: text.replace(old, new),
)
solves(
    r"Order (\d+) .* changed to (\d+) before it was sent to (\w+)",
    lambda order, n, city: json.dumps({"city": city, "quantity": int(n), "order": int(order)}),
)
solves(r"The (\w+) service returned status (\d+) for (\d+) minutes.* fault is (\w+)", incident)
solves(r'Write the word "(\w+)" exactly (\d+)', lambda word, n: "-".join([word.upper()] * int(n)))
solves(
    r'Name (\d+) .* start every line with "(.*?)"',
    lambda n, start: "\n".join(f"{start}thing {i}" for i in range(int(n))),
)
solves(r"Describe (.*?) in one .* tag (\[.*?\])", lambda topic, tag: f"Here is {topic}. {tag}")
solves(r"(\|.*\|)\s+In this table, what is the (\w+) of (\w+)\?", cell)
solves(r"(\|.*\|)\s+In this table, what is the price of the item with the (\w+)", extreme)
solves(r"Read the invoice.*\nTotal: (\d+)", str)
solves(r"Read the email.*moved to room (\d+)", str)


def solve(prompt: str) -> str:
    (answer,) = (solver(*m.groups()) for rule, solver in SOLVERS if (m := rule.match(prompt)))
    return str(answer)


if __name__ == "__main__":
    print(json.dumps([solve(prompt) for prompt in json.loads(Path(sys.argv[1]).read_text())]))
