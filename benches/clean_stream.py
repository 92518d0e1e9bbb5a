"""Print 1,000,000 exchanges at 100 a second, drawn at random from those of some clean agents."""

import argparse
import gzip
import json
import random
import sys
from datetime import datetime, timedelta


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("recording", help="a gzipped file of observations")
    parser.add_argument("agents", nargs="+", help="targets in it that never change")
    args = parser.parse_args()
    with gzip.open(args.recording, "rt", encoding="utf-8") as lines:
        records = [record for line in lines if (record := json.loads(line))["target"] in args.agents]
    tails = [json.dumps({k: v for k, v in r.items() if k != "at"})[1:] for r in records]
    rng = random.Random(1)
    for second in range(10_000):
        at = (datetime(2027, 1, 4) + timedelta(seconds=second)).isoformat()
        for step, tail in enumerate(rng.choices(tails, k=100)):
            sys.stdout.write(f'{{"at":"{at}.{step:02}0Z",{tail}\n')


if __name__ == "__main__":
    main()
