#!/usr/bin/env python3
"""The cost of playing kwok's stock pod and node Stages on 2,000 pods, by kwok and by `serve`: the median of three."""

import os
from pathlib import Path

import kwok_peer
from harness import KWOK_SIM, Background, Cost, control_plane, goal, median, run

PACES = {"in a burst": 0, "at 200 pods a second": 200}


def cost_of_playing(command: list[str], rate: int) -> Cost:
    """Runs the player beside the scenario, on a fresh control plane."""
    with control_plane() as folder:
        kubeconfig = f"--kubeconfig={folder / 'kubeconfig'}"
        with Background([*command, kubeconfig], home=folder) as player:
            _, report = run("staged.lua", kubeconfig, "--keep", rate=rate)

    cost = player.cost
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
    os.environ["APISERVER_FLAGS"] = kwok_peer.APISERVER_FLAGS
    kwok = kwok_peer.command()
    stages = kwok_peer.stock_stages("node/fast/*", "node/heartbeat-with-lease/*", "pod/fast/*")
    ratios = {pace: compare([*kwok, *stages], [KWOK_SIM, "serve", *stages], rate) for pace, rate in PACES.items()}

    for pace, ratio in ratios.items():
        goal(f"CPU {pace}, kwok over kwok-sim", ratio, least=3)


if __name__ == "__main__":
    main()
