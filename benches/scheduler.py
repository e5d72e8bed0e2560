#!/usr/bin/env python3
"""How many pods a second the real scheduler places on the embedded cluster and on `local`: the median of three."""

import json
import statistics
import sys
import tempfile
from pathlib import Path

from harness import KWOK_SIM, measure

CLUSTERS = ["embedded", "local"]
SIZES = ["--set", "nodes=500", "--set", "warm_up=0", "--set", "pods=3000"]


def pods_a_second(cluster: str) -> float:
    with tempfile.TemporaryDirectory() as out:
        measure([KWOK_SIM, "run", "scheduler-basic", *SIZES, "--cluster", cluster, "--with", "scheduler", "--out", out])
        return float(json.loads(Path(out, "report.json").read_text())["metrics"]["measured/pod.scheduled"]["rate"])


def main() -> None:
    rounds = [[pods_a_second(cluster) for cluster in CLUSTERS] for _ in range(int(sys.argv[1]) if sys.argv[1:] else 3)]
    embedded, local = map(statistics.median, zip(*rounds, strict=True))
    print(f"embedded {embedded:.0f} pods/s, local {local:.0f} pods/s: {embedded / local:.2f} times (rounds: {rounds})")


if __name__ == "__main__":
    main()
