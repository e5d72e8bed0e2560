#!/usr/bin/env python3
"""How well a pace of 1,000 requests a second is kept on the embedded cluster: the worst of three runs."""

from harness import goal, run

RATE = 1000


def main() -> None:
    reports = [run("ramp", nodes=200, pods=10 * RATE, rate=RATE)[1] for _ in range(3)]
    rates = [report["metrics"][f"api.{verb}.pods"]["rate"] for report in reports for verb in ["create", "delete"]]
    goal("percent off the rate", max(abs(rate / RATE - 1) for rate in rates) * 100, most=1)
    goal("lag p99 in ms", max(report["health"]["lag_p99_ms"] for report in reports), most=3)


if __name__ == "__main__":
    main()
