#!/usr/bin/env python3
"""Custom resources with a large schema under a real controller, beside the first release: three pairs."""

import json
import statistics
import sys
import tempfile
from pathlib import Path
from typing import Any

from harness import KWOK_SIM, ROOT, build_go, build_released, goal, run, spread

BUILTIN_SCHEMAS = json.loads((ROOT / "src/apiserver/schema/builtin.json").read_text())
KEPT_KEYWORDS = ["type", "x-kubernetes-list-type", "x-kubernetes-list-map-keys", "x-kubernetes-int-or-string"]


def inlined(schema: dict[str, Any]) -> dict[str, Any]:
    """A built-in type's schema without references, as controller-gen puts it into a definition."""
    if schema.get("$ref") == "meta.v1.ObjectMeta":
        texts = {"type": "object", "additionalProperties": {"type": "string"}}
        return {"type": "object", "properties": {"labels": texts, "annotations": texts}}
    if "$ref" in schema:
        return inlined(BUILTIN_SCHEMAS[schema["$ref"]])
    if schema.get("format") == "quantity":
        return {"x-kubernetes-int-or-string": True, "pattern": r"^[0-9.]+[a-zA-Z]*$"}

    result = {keyword: schema[keyword] for keyword in KEPT_KEYWORDS if keyword in schema}
    if "properties" in schema:
        result["properties"] = {name: inlined(field) for name, field in schema["properties"].items()}
    for keyword in ["items", "additionalProperties"]:
        if keyword in schema:
            result[keyword] = inlined(schema[keyword])
    return result


def definition() -> dict[str, Any]:
    text = {"type": "string"}
    spec = {
        "type": "object",
        "properties": {
            "queue": text,
            "count": {"type": "integer", "minimum": 1},
            "template": inlined({"$ref": "core.v1.PodTemplateSpec"}),
        },
        "x-kubernetes-validations": [{"rule": "self.queue == oldSelf.queue", "message": "the queue cannot change"}],
    }
    condition = {"type": "object", "properties": dict.fromkeys(["type", "status", "lastTransitionTime"], text)}
    keyed = {"x-kubernetes-list-type": "map", "x-kubernetes-list-map-keys": ["type"]}
    conditions = {"type": "array", "items": condition | {"required": ["type"]}, **keyed}
    status = {"type": "object", "properties": {"phase": text, "conditions": conditions}}

    version = {"name": "v1", "served": True, "storage": True, "subresources": {"status": {}}}
    version["schema"] = {"openAPIV3Schema": {"type": "object", "properties": {"spec": spec, "status": status}}}
    return {
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": {"name": "batches.bench.example.com"},
        "spec": {
            "group": "bench.example.com",
            "scope": "Namespaced",
            "names": {"kind": "Batch", "plural": "batches"},
            "versions": [version],
        },
    }


def cpu_seconds(name: str, program: str, flags: list[str]) -> float:
    _, report = run("batch.lua", *flags, program=program)
    ours, theirs = (report["processes"][process] for process in ["kwok-sim", "exec-1"])

    cost = f"{ours['cpu_seconds']:.1f} s CPU and {ours['peak_rss_mb']:.0f} MB"
    print(f"{name:9}{cost}, beside {theirs['cpu_seconds']:.1f} s for the controller", flush=True)
    return float(ours["cpu_seconds"])


def main() -> None:
    released = build_released()
    controller = build_go(ROOT / "tests/go", "./batch")

    with tempfile.TemporaryDirectory() as folder:
        crd = Path(folder, "crd.json")
        crd.write_text(json.dumps(definition()))
        flags = ["--exec", f"exec '{controller}'", f"--set=crd={crd}", *sys.argv[1:]]
        ratios = [cpu_seconds("present", KWOK_SIM, flags) / cpu_seconds("released", released, flags) for _ in range(3)]

    print(f"ratios {spread(ratios)}")
    goal("CPU over that of the first release", statistics.median(ratios), most=0.5)


if __name__ == "__main__":
    main()
