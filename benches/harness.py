#!/usr/bin/env python3
"""What the benchmarks share: the binaries, a real control plane, and the cost of a command."""

import contextlib
import json
import os
import resource
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

ROOT = Path(__file__).resolve().parent.parent
TARGET = Path(os.environ.get("CARGO_TARGET_DIR", ROOT / "target")).resolve()
KWOK_SIM = str(TARGET / "release/kwok-sim")
# The commit of the first release, against which later versions are measured.
RELEASED_COMMIT = "b832635"


@dataclass(frozen=True)
class Cost:
    cpu_seconds: float
    wall_seconds: float
    peak_mib: float

    def __str__(self) -> str:
        return f"{self.cpu_seconds:7.2f} s CPU{self.wall_seconds:7.1f} s wall{self.peak_mib:6.0f} MiB"


def goal(what: str, value: float, least: float | None = None, most: float | None = None) -> None:
    is_met = (least is None or value >= least) and (most is None or value <= most)
    bounds = " and ".join(f"at {word} {bound}" for word, bound in [("least", least), ("most", most)] if bound)
    print(f"{'met   ' if is_met else 'MISSED'} {what}: {value:.2f} ({bounds})", flush=True)


def median(costs: Sequence[Cost]) -> Cost:
    return Cost(
        statistics.median(cost.cpu_seconds for cost in costs),
        statistics.median(cost.wall_seconds for cost in costs),
        statistics.median(cost.peak_mib for cost in costs),
    )


def spread(values: Sequence[float]) -> str:
    """The median, with the range."""
    return f"{statistics.median(values):.2f} ({min(values):.2f} to {max(values):.2f})"


def build_released() -> str:
    """Builds the first release from the repository's history, once, and gives its binary."""
    folder = TARGET / f"released-{RELEASED_COMMIT}"
    binary = folder / "target/release/kwok-sim"
    if binary.exists():
        return str(binary)

    folder.mkdir(parents=True, exist_ok=True)
    archive = subprocess.check_output(["git", "archive", RELEASED_COMMIT], cwd=ROOT)
    subprocess.run(["tar", "-x"], input=archive, cwd=folder, check=True)
    subprocess.run(["cargo", "build", "--release", "--locked", "--target-dir", "target"], cwd=folder, check=True)
    return str(binary)


def build_go(module: Path, package: str) -> str:
    """Builds a program with the versions that the module pins, and gives its binary."""
    binary = TARGET / "peers" / Path(package).name
    subprocess.run(["go", "build", "-o", binary, package], cwd=module, check=True)
    return str(binary)


def measure(command: Sequence[str], folder: Path | None = None) -> Cost:
    """Runs the command to its end. One that fails ends the benchmark: its cost would mean nothing."""
    with tempfile.TemporaryFile() as log:
        start = time.monotonic()
        process = subprocess.Popen(command, cwd=folder, stdout=log, stderr=log)
        _, status, usage = os.wait4(process.pid, 0)
        process.returncode = os.waitstatus_to_exitcode(status)
        wall = time.monotonic() - start
        if process.returncode:
            log.seek(0)
            sys.exit(f"{' '.join(command)} exited {process.returncode}:\n{log.read().decode()[-2000:]}")
    return cost_of(usage, wall)


def cost_of(usage: resource.struct_rusage, wall_seconds: float) -> Cost:
    peak_mib = usage.ru_maxrss / (2**20 if sys.platform == "darwin" else 2**10)
    return Cost(usage.ru_utime + usage.ru_stime, wall_seconds, peak_mib)


def run(scenario: str, *flags: str, program: str = KWOK_SIM, **arguments: object) -> tuple[Cost, Any]:
    """Runs a scenario of this folder, or a shipped one. Gives its cost and its report."""
    path = ROOT / "benches" / scenario
    settings = [f"--set={name}={value}" for name, value in arguments.items()]
    with tempfile.TemporaryDirectory() as out:
        cost = measure([program, "run", str(path) if path.exists() else scenario, "--out", out, *flags, *settings])
        return cost, json.loads(Path(out, "report.json").read_text())


@contextlib.contextmanager
def control_plane(*parts: str) -> Iterator[Path]:
    """A fresh etcd and kube-apiserver, and such parts as `scheduler`. Yields the folder of their kubeconfig."""
    script = ROOT / "tests/control-plane"
    with tempfile.TemporaryDirectory() as folder:
        try:
            subprocess.run([script, "up", folder, *parts], check=True, stdout=subprocess.DEVNULL)
            yield Path(folder)
        finally:
            subprocess.run([script, "down", folder], check=True)


@contextlib.contextmanager
def served() -> Iterator[list[str]]:
    """Yields the flags that lead to a fresh embedded cluster, in a process of its own."""
    with tempfile.TemporaryDirectory() as folder:
        kubeconfig = Path(folder, "kubeconfig")
        command = [KWOK_SIM, "serve", "--kubelet", "off", "--write-kubeconfig", str(kubeconfig)]
        with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as server:
            try:
                deadline = time.monotonic() + 30
                while not kubeconfig.exists() and time.monotonic() < deadline:
                    time.sleep(0.05)
                yield ["--kubeconfig", str(kubeconfig)]
            finally:
                server.terminate()


class Background:
    """A program that runs during a `with` block, and has a cost after it."""

    cost: Cost

    def __init__(self, command: Sequence[str], home: Path) -> None:
        # kwok would also read the configuration in its user's home.
        environment = os.environ | {"HOME": str(home)}
        self.start = time.monotonic()
        self.process = subprocess.Popen(command, env=environment, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        if self.process.poll() is not None:
            sys.exit(f"{self.process.args!r} exited {self.process.returncode} before its time")

        self.process.terminate()
        _, _, usage = os.wait4(self.process.pid, 0)
        self.cost = cost_of(usage, time.monotonic() - self.start)


def kubectl(folder: Path, *arguments: str) -> list[str]:
    return ["kubectl", "--kubeconfig", str(folder / "kubeconfig"), "--cache-dir", str(folder / "cache"), *arguments]
