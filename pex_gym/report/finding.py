"""An examination's result in plain words."""

from collections import Counter
from typing import Any


def unit(summary: dict[str, Any]) -> str:
    """Return what follows a severity."""
    return "%" if summary["protocol"].get("task") == "object-pose" else " mm"


def _upright_sentence(summary: dict[str, Any]) -> str:
    protocol, threshold = summary["protocol"], summary["threshold"]
    sought = f"a wrong label at a probability above {threshold:.0f}%"
    if target := protocol["target_label"]:
        sought = f"the label {target['name']!r} at a severity above {threshold:.0f}%, where 50% is a tie for the top"
    return (
        f"It calls {protocol['mesh']} {protocol['label']['name']!r} in {summary['baseline']['accuracy']:.0%} of 12 "
        f"upright views. Here a failure is {sought}."
    )


def baseline_sentence(summary: dict[str, Any]) -> str:
    if summary["protocol"].get("task") == "object-pose":
        return _upright_sentence(summary)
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
    kinds = ", ".join(f"{count} {kind}" for kind, count in Counter(mode["kind"] for mode in modes).most_common(8))
    worst = "not detected" if modes[0]["kind"] == "not detected" else f"{modes[0]['severity']:.0f}{unit(summary)}"
    return (
        f"{name} fails in {len(modes)} distinct, confirmed way{'s' * (len(modes) > 1)} ({kinds}). "
        f"The worst ({worst}): {modes[0]['description']}."
    )
