"""Results as a Markdown table, and as JSON with every sample."""

import json
from dataclasses import asdict

from scripts.benchmarks.harness import OURS, Results, Sample

DISK = "local disk"


def size(count: float) -> str:
    unit, name = next(
        pair for pair in ((1 << 20, "MiB"), (1 << 10, "KiB"), (1, "B")) if count >= pair[0] or pair[0] == 1
    )
    return f"{count / unit:.0f} {name}"


def cell(sample: Sample | None) -> str:
    if sample is None:
        return ""
    is_short = sample.unit == "s" and sample.value < 1
    value = f"{sample.value * 1000:.3g} ms" if is_short else f"{sample.value:.3g} {sample.unit}"
    return f"{value} ({sample.requests:.0f} requests, {size(sample.bytes)})" if sample.requests else value


def table(results: Results) -> str:
    lines = ["| Workload | Ours | Best alternative | Local disk | Against the target |", "|---|---|---|---|---|"]
    for row, targets in results.targets.items():
        medians = results.medians(row)
        rivals = [name for name in results.samples[row] if name not in (OURS, DISK)]
        best = min(rivals, key=lambda name: medians[name].value, default=None)
        verdicts = (text if met else f"**missed:** {text}" for text, met in (target(medians) for target in targets))
        cells = [row, cell(medians[OURS]), f"{best}: {cell(medians[best])}" if best else "", cell(medians.get(DISK))]
        lines.append(f"| {' | '.join(cells)} | {'; '.join(verdicts)} |")
    return "\n".join(lines + [f"\nDiscarded: {reason}" for reason in results.discarded])


def as_json(results: Results) -> str:
    return json.dumps({"samples": results.samples, "discarded": results.discarded}, default=asdict, indent=1)
