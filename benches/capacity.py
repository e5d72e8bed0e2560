#!/usr/bin/env python3
"""Kubernetes' supported maximum on the embedded cluster, beside a tenth of it, the first release and `local`."""

from harness import KWOK_SIM, Cost, build_released, goal, run


def fill(cluster: str, nodes: int, pods: int, program: str = KWOK_SIM) -> tuple[Cost, float]:
    """The cost, and the pods a second that were created, made ready and deleted."""
    cost, report = run("fill.lua", "--cluster", cluster, program=program, nodes=nodes, pods=pods)
    [phase] = report["phases"]
    rate = pods / float(phase["end_seconds"] - phase["start_seconds"])
    name = cluster if program == KWOK_SIM else "released"
    print(f"{name:9}{nodes:5} nodes{pods:7} pods{cost}{rate:7.0f} pods/s", flush=True)
    return cost, rate


def main() -> None:
    released = build_released()
    tenth, _ = fill("embedded", 500, 15_000)
    whole, rate = fill("embedded", 5000, 150_000)
    _, released_rate = fill("embedded", 5000, 150_000, released)
    _, local_rate = fill("local", 200, 6000)

    goal("memory in MiB", whole.peak_mib, most=768)
    goal("pods a second over the first release's", rate / released_rate, least=1.7)
    goal("pods a second over local's", rate / local_rate, least=15)
    goal("CPU over that of a tenth", whole.cpu_seconds / tenth.cpu_seconds, most=13)


if __name__ == "__main__":
    main()
