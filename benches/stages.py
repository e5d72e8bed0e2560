#!/usr/bin/env python3
"""The cost of playing kwok's stock pod and node Stages on 2,000 pods, by kwok and by `serve`: the median of three."""

import os
import subprocess
import tempfile
import time
from pathlib import Path

from harness import KWOK_SIM, ROOT, Cost, control_plane, cost_of, goal, median, run

PEERS = ROOT / "benches/peers"
PACES = {"in a burst": 0, "at 200 pods a second": 200}
STOCK_FOLDERS = ["node/fast", "node/heartbeat-with-lease", "pod/fast"]


def stock_stage_flags() -> list[str]:
    """The Stages are read from kwok's own module."""
    query = ["go", "list", "-m", "-f", "{{.Dir}}", "sigs.k8s.io/kwok"]
    stages = Path(subprocess.check_output(query, cwd=PEERS, text=True).strip(), "kustomize/stage")
    files = [file for folder in STOCK_FOLDERS for file in sorted((stages / folder).glob("*.yaml"))]
    return [f"--config={file}" for file in files if file.name != "kustomization.yaml"]


def cost_of_playing(command: list[str], rate: int) -> Cost:
    """Runs the player beside the scenario, on a fresh control plane."""
    with control_plane() as folder:
        kubeconfig = f"--kubeconfig={folder / 'kubeconfig'}"
        # kwok would also read the configuration in its user's home.
        environment = os.environ | {"HOME": str(folder)}

        start = time.monotonic()
        quiet = subprocess.DEVNULL
        player = subprocess.Popen([*command, kubeconfig], env=environment, stdout=quiet, stderr=quiet)
        try:
            _, report = run("staged.lua", kubeconfig, "--keep", rate=rate)
        finally:
            player.terminate()
            _, _, usage = os.wait4(player.pid, 0)

    cost = cost_of(usage, time.monotonic() - start)
    p99 = report["metrics"]["pod.ready"]["p99_ms"]
    print(f"{Path(command[0]).name:9}{cost}, pod.ready p99 {p99:.0f} ms", flush=True)
    return cost


def compare(kwok: list[str], kwok_sim: list[str], rate: int) -> float:
    pairs = [(cost_of_playing(kwok, rate), cost_of_playing(kwok_sim, rate)) for _ in range(3)]
    theirs = median([pair[0] for pair in pairs])
    ours = median([pair[1] for pair in pairs])

    print(f"median of kwok    {theirs}\nmedian of kwok-sim{ours}")
    return theirs.cpu_seconds / ours.cpu_seconds


def main() -> None:
    # etcd 3.4 cannot serve the streamed lists that kwok would ask for.
    os.environ["APISERVER_FLAGS"] = "--feature-gates=WatchList=false"

    with tempfile.TemporaryDirectory() as binaries:
        subprocess.run(["go", "build", "-o", binaries, "sigs.k8s.io/kwok/cmd/kwok"], cwd=PEERS, check=True)
        stages = stock_stage_flags()
        kwok = [f"{binaries}/kwok", "--manage-all-nodes", "--node-lease-duration-seconds=40", *stages]
        ours = [KWOK_SIM, "serve", *stages]
        ratios = {pace: compare(kwok, ours, rate) for pace, rate in PACES.items()}

    for pace, ratio in ratios.items():
        goal(f"CPU {pace}, kwok over kwok-sim", ratio, least=3)


if __name__ == "__main__":
    main()
