#!/usr/bin/env python3
"""How many pods a second the real scheduler places on the embedded cluster and on `local`: the median of three."""

import statistics

from harness import goal, run

CLUSTERS = ["embedded", "local"]


def pods_a_second(cluster: str) -> float:
    _, report = run("scheduler-basic", "--cluster", cluster, "--with", "scheduler", nodes=500, warm_up=0, pods=3000)
    return float(report["metrics"]["measured/pod.scheduled"]["rate"])


def main() -> None:
    rounds = [[pods_a_second(cluster) for cluster in CLUSTERS] for _ in range(3)]
    embedded, local = map(statistics.median, zip(*rounds, strict=True))
    print(f"embedded {embedded:.0f} pods/s, local {local:.0f} pods/s")
    goal("embedded over local", embedded / local, least=1.8)


if __name__ == "__main__":
    main()
