#!/usr/bin/env python3
"""kwok as a peer in a benchmark: its binary and its stock Stages, both from the Go module that peers/kwok pins."""

import subprocess
from pathlib import Path

from harness import ROOT, build_go

MODULE = ROOT / "benches/peers/kwok"
# etcd 3.4 cannot serve the streamed lists that kwok would ask for.
APISERVER_FLAGS = "--feature-gates=WatchList=false"


def command() -> list[str]:
    return [build_go(MODULE, "sigs.k8s.io/kwok/cmd/kwok"), "--manage-all-nodes", "--node-lease-duration-seconds=40"]


def stock_stages(*patterns: str) -> list[str]:
    """The flags that load the Stage files which match, such as `pod/fast/*`."""
    query = ["go", "list", "-m", "-f", "{{.Dir}}", "sigs.k8s.io/kwok"]
    stages = Path(subprocess.check_output(query, cwd=MODULE, text=True).strip(), "kustomize/stage")
    files = [file for pattern in patterns for file in sorted(stages.glob(f"{pattern}.yaml"))]
    return [f"--config={file}" for file in files if file.name != "kustomization.yaml"]
