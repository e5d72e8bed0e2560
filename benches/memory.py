#!/usr/bin/env python3
"""What the generator alone keeps for each pod, and whether that stays flat. Its cluster is another process."""

import statistics

from harness import goal, run, served

SIZES = (10_000, 150_000)
CHURN_SECONDS = 600


def peak_kib(pods: int) -> float:
    with served() as cluster:
        return run("fill.lua", *cluster, nodes=1500, pods=pods)[0].peak_mib * 1024


def main() -> None:
    few, many = map(peak_kib, SIZES)
    print(f"{few / 1024:.0f} MiB at {SIZES[0]} pods, {many / 1024:.0f} MiB at {SIZES[1]}")
    goal("KiB for each further pod", (many - few) / (SIZES[1] - SIZES[0]), most=1)
    with served() as cluster:
        series = run("churn.lua", *cluster, seconds=CHURN_SECONDS)[1]["processes"]["kwok-sim"]["series"]
    minutes = [statistics.median(it["rss_mb"] for it in series[at : at + 60]) for at in range(0, CHURN_SECONDS, 60)]
    print("MiB in each minute of churn:", *(f"{mib:.1f}" for mib in minutes))
    goal("the last minute over the second", minutes[-1] / minutes[1], most=1.1)


if __name__ == "__main__":
    main()
