#!/usr/bin/env python3
"""What it costs to spread a group, to replay a trace and to read a large group, and how that grows."""

import tempfile
from pathlib import Path

from harness import Cost, goal, run

ROWS_A_SECOND = 4000


def spread(namespaces: int) -> Cost:
    cost, _ = run("spread.lua", namespaces=namespaces)
    print(f"per {namespaces:7} namespaces{cost}", flush=True)
    return cost


def replay(rows: int) -> Cost:
    lines = [f"{row / ROWS_A_SECOND},class-{row % 3}\n" for row in range(rows)]
    with tempfile.TemporaryDirectory() as folder:
        trace = Path(folder, "trace.csv")
        trace.write_text("arrival,class\n" + "".join(lines))
        cost, report = run("replay.lua", trace=trace)
    print(f"at  {rows:7} rows      {cost}, lag p99 {report['health']['lag_p99_ms']} ms", flush=True)
    return cost


def get(pods: int) -> None:
    _, report = run("get.lua", pods=pods)
    seconds, mib = (report["values"][name]["last"] for name in ["get.seconds", "get.lua_mib"])
    lag = report["health"]["lag_p99_ms"]
    print(f"get {pods:7} pods in {seconds:.1f} s, {mib:.1f} MiB of Lua, lag p99 {lag} ms", flush=True)
    goal("the share of Lua's memory that get takes", mib / 512, most=0.1)


def compare(what: str, tenth: Cost, whole: Cost) -> None:
    goal(f"CPU of {what} over that of a tenth", whole.cpu_seconds / tenth.cpu_seconds, most=13)
    goal(f"memory of {what} over that of a tenth", whole.peak_mib / tenth.peak_mib, most=10)


def main() -> None:
    compare("700 namespaces", spread(70), spread(700))
    compare("100,000 rows", replay(10_000), replay(100_000))
    get(150_000)


if __name__ == "__main__":
    main()
