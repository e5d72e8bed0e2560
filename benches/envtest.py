#!/usr/bin/env python3
"""The time of the envtest suites in tests/go, on envtest's own control plane and on `serve`: the median of five."""

import os
import shutil
import statistics
import subprocess
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

from harness import KWOK_SIM, ROOT, goal, measure

MODULE = ROOT / "tests/go"
# What is timed, the package of its tests, and which of them run.
CASES = [("start-up", "apiserver", "^$"), ("operator suite", "operator", "."), ("API suite", "apiserver", ".")]


def on_envtest(suite: list[str]) -> None:
    assets = Path(shutil.which("kube-apiserver") or "").parent
    measure(["env", "USE_EXISTING_CLUSTER=false", f"KUBEBUILDER_ASSETS={assets}", *suite])


def on_serve(suite: list[str]) -> None:
    with tempfile.TemporaryDirectory() as folder:
        kubeconfig = f"{folder}/kubeconfig"
        serve = [KWOK_SIM, "serve", "--bare", "--write-kubeconfig", kubeconfig]
        with subprocess.Popen(serve, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as server:
            try:
                # It prints its one line once the cluster is ready.
                assert server.stdout and server.stdout.readline()
                measure(["env", "USE_EXISTING_CLUSTER=true", f"KUBECONFIG={kubeconfig}", *suite])
            finally:
                server.terminate()


def median_seconds(run: Callable[[list[str]], None], suite: list[str]) -> float:
    """Each time includes the start and the stop of the cluster."""
    times = []
    for _ in range(5):
        start = time.monotonic()
        run(suite)
        times.append(time.monotonic() - start)
    return statistics.median(times)


def main() -> None:
    with tempfile.TemporaryDirectory() as binaries:
        subprocess.run(["go", "test", "-c", "-o", binaries, "./apiserver", "./operator"], cwd=MODULE, check=True)

        for what, package, tests in CASES:
            os.chdir(MODULE / package)
            suite = [f"{binaries}/{package}.test", "-test.run", tests]
            theirs = median_seconds(on_envtest, suite)
            ours = median_seconds(on_serve, suite)
            print(f"{what}: envtest {theirs:.2f} s, serve {ours:.2f} s")
            goal(f"{what}, envtest over serve", theirs / ours, least=1)


if __name__ == "__main__":
    main()
