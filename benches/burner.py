#!/usr/bin/env python3
"""Paced pods on a real control plane with its scheduler, by kube-burner with kwok and by kwok-sim: three pairs."""

import json
import os
import shutil
import statistics
import sys
from pathlib import Path

import kwok_peer
from harness import ROOT, Background, Cost, build_go, control_plane, goal, measure, median, run, spread

MODULE = ROOT / "benches/peers/kube-burner"
PODS = 2000
# Without a controller-manager, nobody would make a namespace's ServiceAccount, or untaint one of kwok's nodes.
NO_CONTROLLERS = "--disable-admission-plugins=ServiceAccount,TaintNodesByCondition"


def by_peers(burner: str, kwok: list[str]) -> Cost:
    with control_plane("scheduler") as folder:
        # kube-burner writes its log and its metrics beside its jobs.
        work = Path(shutil.copytree(MODULE, folder / "work"))
        kubeconfig = f"--kubeconfig={folder / 'kubeconfig'}"
        with Background([*kwok, kubeconfig], home=folder) as kubelet:
            load = measure([burner, "init", "--config=jobs.yaml", kubeconfig], work)
        pods = json.loads((work / "metrics/podLatencyMeasurement-pods.json").read_text())

    times = [pod["podReadyLatency"] for pod in pods]
    if len(times) != PODS:
        sys.exit(f"kube-burner measured {len(times)} of {PODS} pods, so its cost would mean nothing")

    print(f"kube-burner{load}, {len(times)} pods measured, ready after {sorted(set(times))} ms")
    print(f"kwok       {kubelet.cost}", flush=True)
    return Cost(load.cpu_seconds + kubelet.cost.cpu_seconds, load.wall_seconds, load.peak_mib + kubelet.cost.peak_mib)


def by_kwok_sim() -> Cost:
    with control_plane("scheduler") as folder:
        cost, report = run("paced.lua", f"--kubeconfig={folder / 'kubeconfig'}")

    ready = report["metrics"]["pod.ready"]
    times = f"{ready['p50_ms']} ms at p50 and {ready['p99_ms']} ms at p99"
    print(f"kwok-sim   {cost}, {ready['count']} pods measured, ready after {times}", flush=True)
    return cost


def main() -> None:
    os.environ["APISERVER_FLAGS"] = f"{kwok_peer.APISERVER_FLAGS} {NO_CONTROLLERS}"
    burner = build_go(MODULE, "github.com/kube-burner/kube-burner/v2/cmd/kube-burner")
    kwok = kwok_peer.command()
    kwok += kwok_peer.stock_stages("node/fast/*", "node/heartbeat-with-lease/*", "pod/fast/pod-delete")
    kwok.append(f"--config={MODULE / 'pod-started.yaml'}")

    pairs = [(by_peers(burner, kwok), by_kwok_sim()) for _ in range(3)]
    ratios = [theirs.cpu_seconds / ours.cpu_seconds for theirs, ours in pairs]
    ours = median([pair[1] for pair in pairs])

    print(f"median of the peers{median([pair[0] for pair in pairs])}\nmedian of kwok-sim {ours}")
    print(f"ratios {spread(ratios)}")
    goal("CPU of kube-burner and kwok over kwok-sim's", statistics.median(ratios), least=7)
    goal("memory in MiB", ours.peak_mib, most=32)


if __name__ == "__main__":
    main()
