"""The kinds of target that a row can have."""

from scripts.benchmarks.harness import OURS, Bench, Medians, Target


def faster_than(rival: str, times: float) -> Target:
    def target(medians: Medians) -> tuple[str, bool]:
        if rival not in medians:
            return f"no correct result from {rival}", False
        ratio = medians[rival].value / medians[OURS].value
        return f"{ratio:.2f}x the speed of {rival}" + (f" (target {times:g}x)" if times else ""), ratio >= times

    return target


def versus(rival: str) -> Target:
    """Only gives the ratio."""
    return faster_than(rival, 0)


def share_of_link(bench: Bench, size: int, share: float) -> Target:
    def target(medians: Medians) -> tuple[str, bool]:
        reached = size / bench.link["total_bytes_per_s"] / medians[OURS].value
        return f"{reached:.0%} of the link (target {share:.0%})", reached >= share

    return target


def moves_at_most(limit: int) -> Target:
    return lambda medians: (f"{medians[OURS].bytes / limit:.0%} of the bytes allowed", medians[OURS].bytes <= limit)


def under(limit: float) -> Target:
    return lambda medians: (f"limit {limit:g} {medians[OURS].unit}", medians[OURS].value <= limit)
