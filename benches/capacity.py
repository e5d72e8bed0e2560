#!/usr/bin/env python3
"""Kubernetes' supported maximum on the embedded cluster, beside a tenth of it and a real control plane."""

from harness import Cost, goal, run


def fill(cluster: str, nodes: int, pods: int) -> tuple[Cost, float]:
    """The cost, and the pods a second that were created, made ready and deleted."""
    cost, report = run("fill.lua", "--cluster", cluster, nodes=nodes, pods=pods)
    [phase] = report["phases"]
    rate = pods / float(phase["end_seconds"] - phase["start_seconds"])
    print(f"{cluster:9}{nodes:5} nodes{pods:7} pods{cost}{rate:7.0f} pods/s", flush=True)
    return cost, rate


def main() -> None:
    tenth, _ = fill("embedded", 500, 15_000)
    whole, rate = fill("embedded", 5000, 150_000)
    _, local_rate = fill("local", 200, 6000)
    goal("memory in GiB", whole.peak_mib / 1024, most=1.5)
    goal("pods a second over local's", rate / local_rate, least=15)
    goal("CPU over that of a tenth", whole.cpu_seconds / tenth.cpu_seconds, most=13)


if __name__ == "__main__":
    main()
