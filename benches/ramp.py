#!/usr/bin/env python3
"""The cost of `run ramp` on the embedded cluster, beside that of the first release: three pairs."""

import statistics

from harness import KWOK_SIM, build_released, goal, run, spread


def cpu_seconds(name: str, program: str) -> float:
    cost, _ = run("ramp", program=program)
    print(f"{name:9}{cost}", flush=True)
    return cost.cpu_seconds


def main() -> None:
    released = build_released()
    ratios = [cpu_seconds("present", KWOK_SIM) / cpu_seconds("released", released) for _ in range(3)]

    print(f"ratios {spread(ratios)}")
    goal("CPU over that of the first release", statistics.median(ratios), most=0.5)


if __name__ == "__main__":
    main()
