#!/usr/bin/env python3
"""What each client spends to create 3,000 pods on a real kube-apiserver: the median of three, each on a fresh server."""

import json
import subprocess
from collections.abc import Callable
from pathlib import Path

from harness import KWOK_SIM, Cost, control_plane, kubectl, measure, median

PODS = 3000
ROUNDS = 3


def with_kwok_sim(folder: Path) -> list[str]:
    (folder / "burst.lua").write_text(f'scale("pod", "web", {PODS})')
    flags = ["--kubeconfig", str(folder / "kubeconfig"), "--out", str(folder), "--qps", "0", "--kubelet", "off", "--keep"]
    return [KWOK_SIM, "run", str(folder / "burst.lua"), *flags]


def with_kubectl(folder: Path) -> list[str]:
    spec = {"containers": [{"name": "container-0", "image": "busybox"}]}
    pods = ({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": f"web-{n:06}"}, "spec": spec} for n in range(PODS))
    (folder / "pods.json").write_text("\n".join(map(json.dumps, pods)))
    return kubectl(folder, "create", "-f", str(folder / "pods.json"))


CLIENTS: dict[str, Callable[[Path], list[str]]] = {"kwok-sim": with_kwok_sim, "kubectl": with_kubectl}


def trial(client: str) -> Cost:
    with control_plane() as folder:
        subprocess.run(kubectl(folder, "create", "serviceaccount", "default"), check=True, stdout=subprocess.DEVNULL)
        cost = measure(CLIENTS[client](folder))
        made = len(subprocess.check_output(kubectl(folder, "get", "pods", "-o", "name")).splitlines())
        if made != PODS:
            raise SystemExit(f"{client} made {made} pods, not {PODS}")
        return cost


def main() -> None:
    rounds = [{client: trial(client) for client in CLIENTS} for _ in range(ROUNDS)]
    costs = {client: median([results[client] for results in rounds]) for client in CLIENTS}
    ours = costs["kwok-sim"]
    print(f"{'client':10}{'CPU':>8}{'wall':>8}{'memory':>10}{'its CPU / ours':>16}{'our wall / its':>16}")
    for client, cost in costs.items():
        ratios = f"{cost.cpu_seconds / ours.cpu_seconds:16.1f}{ours.wall_seconds / cost.wall_seconds:16.2f}"
        print(f"{client:10}{cost.cpu_seconds:7.2f}s{cost.wall_seconds:7.1f}s{cost.peak_mib:6.0f} MiB{ratios}")


if __name__ == "__main__":
    main()
