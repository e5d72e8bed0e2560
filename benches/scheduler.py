#!/usr/bin/env python3
"""How fast the real scheduler places pods on the embedded cluster and on `local`, and at what cost: five pairs."""

import statistics
from dataclasses import dataclass

from harness import goal, run, spread

PAIRS = 5


@dataclass(frozen=True)
class Result:
    pods_a_second: float
    # kwok-sim's CPU time over the scheduler's.
    cpu_share: float


def schedule(scenario: str, cluster: str, *flags: str) -> Result:
    _, report = run(scenario, "--cluster", cluster, "--with", "scheduler", *flags, nodes=500, pods=3000)
    rate = report["metrics"]["measured/pod.scheduled"]["rate"]
    cpu = {name: process["cpu_seconds"] for name, process in report["processes"].items()}

    costs = ", ".join(f"{name} {seconds:.1f} s" for name, seconds in cpu.items())
    print(f"{scenario:16}{cluster:9}{rate:5.0f} pods/s, {costs}", flush=True)
    return Result(rate, cpu["kwok-sim"] / cpu["kube-scheduler"])


def compare(scenario: str, *flags: str) -> None:
    pairs = [(schedule(scenario, "embedded", *flags), schedule(scenario, "local", *flags)) for _ in range(PAIRS)]
    ratios = [embedded.pods_a_second / local.pods_a_second for embedded, local in pairs]
    shares = [embedded.cpu_share for embedded, _ in pairs]

    print(f"pods a second on embedded {spread([embedded.pods_a_second for embedded, _ in pairs])}")
    print(f"pods a second on local {spread([local.pods_a_second for _, local in pairs])}")
    print(f"embedded over local {spread(ratios)}, our CPU over the scheduler's {spread(shares)}")
    goal(f"{scenario}, embedded over local", statistics.median(ratios), least=4)
    goal(f"{scenario}, our CPU over the scheduler's", statistics.median(shares), most=0.25)


def main() -> None:
    compare("scheduler-basic", "--set=warm_up=0")
    compare("plain.lua")


if __name__ == "__main__":
    main()
