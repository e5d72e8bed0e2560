#!/usr/bin/env python3
"""How the cost of each shape in growth.lua grows with its size: the median of three pairs. Names select shapes."""

import statistics
import sys

from harness import goal, run

# The smaller size of each shape. It is large enough that the start of a run is a small part of its cost.
SIZES = {
    "nodegroup": 300,
    "pending": 50,
    "find": 1000,
    "grow": 1000,
    "grow_nodes": 500,
    "shrink": 1000,
    "phases": 1000,
    "one_phase": 1000,
    "pages": 3000,
    "per": 300,
    "at": 2000,
    "get": 5000,
    "record": 50_000,
    "split_by": 5000,
    "stage": 2000,
    "read": 3000,
    "watchers": 300,
}


def cpu_seconds(shape: str, size: int) -> float:
    cost, _ = run("growth.lua", "--keep", shape=shape, n=size)
    return cost.cpu_seconds


def main() -> None:
    for shape in sys.argv[1:] or SIZES:
        size = SIZES[shape]
        pairs = [(cpu_seconds(shape, size), cpu_seconds(shape, 10 * size)) for _ in range(3)]
        tenth, whole = map(statistics.median, zip(*pairs, strict=True))
        goal(f"{shape}, {whole:.2f} s of CPU at {10 * size} over {tenth:.2f} s at a tenth", whole / tenth, most=13)


if __name__ == "__main__":
    main()
