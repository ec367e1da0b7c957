"""The kinds of target that a row can have."""

from scripts.benchmarks.harness import OURS, Bench, Medians, Target


def faster_than(rival: str, times: float) -> Target:
    def target(medians: Medians) -> tuple[str, bool]:
        if rival not in medians:
            return f"{rival} gave no correct result", False
        ratio = medians[rival].value / medians[OURS].value
        return f"{ratio:.2f}x the speed of {rival} (target {times:g}x)", ratio >= times

    return target


def share_of_link(bench: Bench, size: int, share: float) -> Target:
    def target(medians: Medians) -> tuple[str, bool]:
        reached = size / bench.link["total_bytes_per_s"] / medians[OURS].value
        return f"{reached:.0%} of the link (target {share:.0%})", reached >= share

    return target


def moves_at_most(limit: int) -> Target:
    return lambda medians: (f"{medians[OURS].bytes / limit:.0%} of the bytes allowed", medians[OURS].bytes <= limit)


def under(limit: float) -> Target:
    return lambda medians: (f"limit {limit:g} {medians[OURS].unit}", medians[OURS].value <= limit)
