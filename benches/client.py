#!/usr/bin/env python3
"""What each client spends to create 3,000 pods on a real kube-apiserver: the median of three, each on a fresh one."""

import json
import subprocess
from collections.abc import Callable
from pathlib import Path

from harness import KWOK_SIM, Cost, control_plane, goal, kubectl, measure, median

PODS = 3000
ROUNDS = 3
SPEC = {"containers": [{"name": "container-0", "image": "busybox"}]}
K6_SCRIPT = """
import exec from "k6/execution";
import http from "k6/http";

const { server, token, spec, pods } = JSON.parse(open("given.json"));
const headers = { Authorization: `Bearer ${token}`, "Content-Type": "application/json" };
export const options = { vus: 64, iterations: pods, insecureSkipTLSVerify: true, discardResponseBodies: true };

export default function () {
  const pod = { apiVersion: "v1", kind: "Pod", metadata: { name: `web-${exec.scenario.iterationInTest}` }, spec };
  http.post(`${server}/api/v1/namespaces/default/pods`, JSON.stringify(pod), { headers });
}
"""


def with_kwok_sim(folder: Path) -> list[str]:
    return [KWOK_SIM, "scale", "pod", "--replicas", str(PODS), "--qps", "0", "--kubeconfig", str(folder / "kubeconfig")]


def with_k6(folder: Path) -> list[str]:
    config = json.loads(subprocess.check_output(kubectl(folder, "config", "view", "--raw", "-o", "json")))
    server, token = config["clusters"][0]["cluster"]["server"], config["users"][0]["user"]["token"]
    (folder / "given.json").write_text(json.dumps({"server": server, "token": token, "spec": SPEC, "pods": PODS}))
    (folder / "pods.js").write_text(K6_SCRIPT)
    return ["k6", "run", "--quiet", "--no-usage-report", "--address", "", str(folder / "pods.js")]


def with_kubectl(folder: Path) -> list[str]:
    pods = ({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": f"web-{n:06}"}, "spec": SPEC} for n in range(PODS))
    (folder / "pods.json").write_text("\n".join(map(json.dumps, pods)))
    return kubectl(folder, "create", "-f", str(folder / "pods.json"))


CLIENTS: dict[str, Callable[[Path], list[str]]] = {"kwok-sim": with_kwok_sim, "k6": with_k6, "kubectl": with_kubectl}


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
    for client, cost in costs.items():
        print(f"{client:10}{cost}")
    ours = costs["kwok-sim"]
    goal("k6's CPU over ours", costs["k6"].cpu_seconds / ours.cpu_seconds, least=3)
    goal("kubectl's CPU over ours", costs["kubectl"].cpu_seconds / ours.cpu_seconds, least=8)
    goal("our wall time over k6's", ours.wall_seconds / costs["k6"].wall_seconds, most=1.15)
    goal("our memory in MiB", ours.peak_mib, most=30)


if __name__ == "__main__":
    main()
