#!/usr/bin/env python3
"""What one process can read, beside what kube-apiserver and the embedded server give on the same cores."""

from typing import Any

from harness import Cost, control_plane, goal, run, served

PODS = 3000


def load(cluster: list[str], name: str, **arguments: Any) -> tuple[Cost, Any]:
    return run("reading.lua", *cluster, "--keep", load=name, **arguments)


def show(what: str, amount: float, unit: str, cost: Cost, report: Any) -> None:
    phase = report["phases"][0]
    seconds = phase["end_seconds"] - phase["start_seconds"]
    at_limit = report["health"]["intake"]["at_limit_seconds"]
    rates = f"{amount / seconds:9.0f} {unit} a second, {amount / cost.cpu_seconds:9.0f} for each second of CPU"
    print(f"{what:18}{rates}, {cost.peak_mib:.0f} MiB, at its limit for {at_limit} s", flush=True)


def throughput(cluster: list[str], encodings: list[str], scale: int) -> None:
    load(cluster, "fill", count=PODS)
    for encoding in encodings:
        cost, report = load(cluster, "lists", count=100 * scale, accept=encoding)
        show(f"lists as {encoding}", report["health"]["intake"]["bytes"] / 2**20, "MiB", cost, report)

    cost, report = load(cluster, "gets", count=10_000 * scale)
    show("gets", report["metrics"]["api.get.pods"]["count"], "requests", cost, report)
    cost, report = load(cluster, "events", count=500)
    show("1,000 watchers", report["health"]["intake"]["watcher_events"], "events", cost, report)

    cost, report = load(cluster, "kubelets", count=1000, watchers=5000)
    events = report["metrics"]["watch.pods"]
    print(f"5,000 kubelets    {cost}, {events['count']} events with a p99 of {events['p99_ms']} ms", flush=True)


def peak_for_a_list_of(pods: int) -> float:
    with served() as cluster:
        load(cluster, "fill", count=pods)
        cost, report = load(cluster, "lists", count=1)
    print(f"a list of {pods} pods and {report['health']['intake']['bytes'] / 2**20:.0f} MiB {cost}", flush=True)
    return cost.peak_mib


def main() -> None:
    print("kube-apiserver")
    with control_plane() as folder:
        throughput([f"--kubeconfig={folder / 'kubeconfig'}"], ["json", "protobuf"], 1)
    print("the embedded server")
    with served() as cluster:
        throughput(cluster, ["json"], 5)

    tenth = peak_for_a_list_of(15_000)
    goal("memory for a list of 150,000 pods over that for a tenth", peak_for_a_list_of(150_000) / tenth, most=1.5)


if __name__ == "__main__":
    main()
