"""An examination's result in plain words."""

from collections import Counter
from typing import Any


def baseline_sentence(summary: dict[str, Any]) -> str:
    ordinary, criterion = summary["baseline"], summary["protocol"]["criterion"]
    error = f"{criterion.upper()} error" if criterion in ("2d", "3d") else "error"
    return (
        f"On {ordinary['samples']:,} ordinary poses the median {error} is {ordinary['median']:.0f} mm; "
        f"{ordinary['undetected']:.1%} are not detected and {ordinary['over_90mm']:.0%} are over the paper's 90 mm. "
        f"Here a failure is an error above {summary['threshold']:.0f} mm, "
        f"which {ordinary['failure_rate']:.1%} of them have."
    )


def finding(summary: dict[str, Any]) -> str:
    name, modes = summary["protocol"]["target"]["name"], summary["modes"]
    if not modes:
        searched = summary["queries_by_stage"].get("search", 0)
        return f"No failure of {name} was confirmed in {searched:,} queries. A larger --budget may find one."
    kinds = ", ".join(f"{count} {kind}" for kind, count in Counter(mode["kind"] for mode in modes).most_common())
    worst = "not detected" if modes[0]["kind"] == "not detected" else f"{modes[0]['severity']:.0f} mm"
    return (
        f"{name} fails in {len(modes)} distinct, confirmed way{'s' * (len(modes) > 1)} ({kinds}). "
        f"The worst ({worst}): {modes[0]['description']}."
    )
