"""The results of `evaluate` and `finetune` as headed tables, for the reports and for the terminal."""

import shlex
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from pex_gym.report.tables import Column, Table, tabulate


@dataclass(frozen=True)
class Section:
    """Part of a report. `pictures` are captions by their path in the run."""

    heading: str
    text: str = ""
    table: Table | None = None
    pictures: dict[str, str] = field(default_factory=dict)

    def __str__(self) -> str:
        return "\n".join(str(part) for part in (self.heading, self.text, self.table) if part)


_MEASURES: list[Column] = [
    ("people", "People", ",d"),
    ("detected", "Detected", ".1%"),
    ("pck", "PCK@0.2", ".1%"),
    ("pck_change", "Change", "+.1%"),
    ("error2d", "2D error (torsos)", ".3f"),
    ("mpjpe", "MPJPE (mm)", ".1f"),
    ("mpjpe_change", "Change (mm)", "+.1f"),
    ("pa_mpjpe", "PA-MPJPE (mm)", ".1f"),
    ("pve", "PVE (mm)", ".1f"),
]


def evaluation(content: dict[str, Any]) -> list[Section]:
    text = (
        f"Brackets hold 95% intervals; changes are from the first row, and paired. "
        f"{content['skipped']:,} people lack the labels that a crop is made from, and are left out."
    )
    sections = [Section("All people", text, tabulate("Target", content["results"], _MEASURES))]
    sections += [Section(name, "", tabulate("Target", rows, _MEASURES)) for name, rows in content["groups"].items()]
    if twins := content.get("twins"):
        sections.append(
            Section(
                "Photographs and their synthetic twins",
                "Some pairs are in pictures/.",
                tabulate("Pictures", twins, _MEASURES),
            )
        )
    if near := content.get("near_modes"):
        (low, high), key = near["interval"], near["measure"]
        verdict = "higher" if low > 0 else "lower" if high < 0 else "not clearly different"
        text = f"The error is {verdict} near the modes: by {near['difference']:+.3g} ({low:+.3g} to {high:+.3g})."
        rows = {
            f"{mode['number']}. {mode['description']}": {
                key: sum(entry[key] for entry in mode["similar"]) / len(mode["similar"]),
                "file": Path(mode["similar"][0]["file"]).name,
            }
            for mode in near["modes"]
        }
        sections.append(
            Section("Real poses near the failure modes", text, tabulate("People", near["groups"], _MEASURES))
        )
        sections.append(
            Section("Each mode's nearest", "", tabulate("Mode", rows, [*_MEASURES, ("file", "Most similar", "s")]))
        )
    return sections


def finetuning(content: dict[str, Any]) -> list[Section]:
    columns: list[Column] = [
        ("distinct_modes", "Distinct modes", ".1f"),
        ("median", "Ordinary median (mm)", ".0f"),
        ("p99", "Ordinary p99 (mm)", ".0f"),
        ("failure_rate", "Ordinary failing", ".1%"),
    ]
    options = content["protocol"]["options"]
    text = (
        f"Fresh searches of {options['test_budget']:,} queries at {content['threshold']:.0f} mm, on a body, outfit and "
        "background that training never saw. These are synthetic: check on photographs with pex evaluate."
    )
    use = f"To examine it: --target {shlex.quote(str(Path(content.get('out', 'RUN'), content['files'][0])))}"
    return [
        Section("Before and after", text, tabulate("Model", content["results"], columns)),
        Section("The new model", f"Saved as {', '.join(content['files'])}. {use}"),
    ]
