#!/usr/bin/env python3
"""What the benchmarks share: the release binary, a real control plane, and the cost of a command."""

import contextlib
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
KWOK_SIM = str(Path(os.environ.get("CARGO_TARGET_DIR", ROOT / "target")) / "release/kwok-sim")


@dataclass(frozen=True)
class Cost:
    cpu_seconds: float
    wall_seconds: float
    peak_mib: float


def median(costs: Sequence[Cost]) -> Cost:
    return Cost(
        statistics.median(cost.cpu_seconds for cost in costs),
        statistics.median(cost.wall_seconds for cost in costs),
        statistics.median(cost.peak_mib for cost in costs),
    )


def measure(command: Sequence[str]) -> Cost:
    """Runs the command to its end. One that fails ends the benchmark: its cost would mean nothing."""
    with tempfile.TemporaryFile() as log:
        start = time.monotonic()
        process = subprocess.Popen(command, stdout=log, stderr=log)
        _, status, usage = os.wait4(process.pid, 0)
        process.returncode = os.waitstatus_to_exitcode(status)
        wall = time.monotonic() - start
        if process.returncode:
            log.seek(0)
            sys.exit(f"{' '.join(command)} exited {process.returncode}:\n{log.read().decode()[-2000:]}")
    return Cost(usage.ru_utime + usage.ru_stime, wall, usage.ru_maxrss / (2**20 if sys.platform == "darwin" else 2**10))


@contextlib.contextmanager
def control_plane() -> Iterator[Path]:
    """A fresh etcd and kube-apiserver. Yields their folder, which has the kubeconfig."""
    script = ROOT / "tests/control-plane"
    with tempfile.TemporaryDirectory() as folder:
        try:
            subprocess.run([script, "up", folder], check=True, stdout=subprocess.DEVNULL)
            yield Path(folder)
        finally:
            subprocess.run([script, "down", folder], check=True)


def kubectl(folder: Path, *arguments: str) -> list[str]:
    return ["kubectl", "--kubeconfig", str(folder / "kubeconfig"), "--cache-dir", str(folder / "cache"), *arguments]
