"""A fine-tuning's result in words and tables. The conclusion comes first."""

import shlex
from collections.abc import Mapping
from pathlib import Path

from pex_gym.report.page import Detail, Page, Section, opening_text
from pex_gym.report.presenter import presenter_of
from pex_gym.report.tables import Column, Table, tabulate
from pex_gym.runs.folder import Run
from pex_gym.runs.records import Record
from pex_gym.tasks.human_pose.commands.evaluation_records import Scores
from pex_gym.tasks.human_pose.commands.finetune_records import Difference, Finetuning, Validated

_RECIPES = {"random": "random renders", "none": "no simulator"}
_CONTROLS = {"random": "random", "no_simulator": "none"}
_IN_SIMULATOR: list[Column] = [
    ("distinct_modes", "Distinct modes", ".1f"),
    ("median", "Ordinary median (mm)", ".0f"),
    ("p99", "Ordinary p99 (mm)", ".0f"),
    ("failure_rate", "Ordinary failing", ".1%"),
]
_ON_PHOTOGRAPHS: list[Column] = [
    ("pck", "PCK", ".1%"),
    ("pck_change", "Change", "+.1%"),
    ("mpjpe", "MPJPE (mm)", ".0f"),
    ("mpjpe_change", "Change (mm)", "+.1f"),
]
_DIFFERENCES: list[Column] = [
    ("pck_change", "PCK on photographs", "+.1%"),
    ("mpjpe_change", "MPJPE on photographs (mm)", "+.1f"),
    ("failure_rate_change", "Failing in the simulator", "+.1%"),
]


def _name(result: Finetuning, model: str) -> str:
    if model == "before":
        return "the original"
    return "training with " + _RECIPES.get(_CONTROLS.get(model, result.protocol.options["curriculum"]), "failures")


def _table(result: Finetuning, first: str, rows: Mapping[str, Record], columns: list[Column]) -> Table:
    return tabulate(first, {_name(result, model).capitalize(): row for model, row in rows.items()}, columns)


def _change(scores: Scores) -> str:
    if scores.pck_change is None:
        low, high = scores.intervals["mpjpe_change"]
        return f"MPJPE by {scores.mpjpe_change:+.1f} mm ({low:+.1f} to {high:+.1f})"
    low, high = scores.intervals["pck_change"]
    return f"PCK by {100 * scores.pck_change:+.1f} points ({100 * low:+.1f} to {100 * high:+.1f})"


def _verdict(difference: Difference) -> str:
    """Judge by the photographs if there are any, and by PCK if the model has one."""
    key = next(key for key, _, _ in _DIFFERENCES if key in difference.intervals)
    low, high = difference.intervals[key]
    if low <= 0 <= high:
        return "cannot be told from"
    return "beats" if (low > 0) == (key == "pck_change") else "loses to"


def _outcome(result: Finetuning) -> str:
    best = _name(result, result.best)
    if not (validation := result.validation):
        before, after = (result.results[model].baseline.failure_rate for model in ("before", "after"))
        return (
            f"{best.capitalize()} takes the failure rate in the simulator from {before:.1%} to {after:.1%}. Nothing "
            "here says that it helps on photographs: add --validation."
        )
    choosing = validation.choosing[result.best]
    measuring = validation.measuring[result.best]
    if not result.passed:
        return (
            f"Failed: the best model, from {best}, is worse than the original on your photographs, so none is saved. "
            f"It changes {_change(choosing)} on one half, and {_change(measuring)} on the other."
        )
    return (
        f"The model that is kept comes from {best}. It changes {_change(measuring)} on the photographs of "
        f"{measuring.people:,} people that neither trained nor chose it."
    )


def _against_controls(result: Finetuning) -> str:
    verdicts = [
        f"{_verdict(difference)} {_name(result, model)}"
        for model, difference in result.differences.items()
        if model in _CONTROLS
    ]
    if not verdicts:
        return "No control was trained, so this does not show what a gain is due to."
    where = "On photographs" if result.validation else "In the simulator"
    return f"{where}, {_name(result, 'after')} {', and '.join(verdicts)}."


def _on_photographs(result: Finetuning, validation: Validated) -> Section:
    steps = "; ".join(f"step {step:,} of {_name(result, model)}" for model, step in validation.steps.items())
    text = (
        f"{validation.measuring['before'].people:,} people, with paired changes from the original. "
        f"{validation.choosing['before'].people:,} others chose the checkpoints: {steps}."
    )
    return Section("On your photographs", text, _table(result, "Model", validation.measuring, _ON_PHOTOGRAPHS))


def _controls(result: Finetuning) -> Section:
    text = (
        f"{_name(result, 'after').capitalize()}, less each other model, on the same cases. A control has as many steps "
        "and pictures. Brackets hold 95% intervals over the cases; another --seed would train another model."
    )
    if not result.protocol.options.get("photos") and not result.protocol.options.get("data"):
        text += " Training with no simulator needs --photos or --data."
    return Section("Against the controls", text, _table(result, "Against", result.differences, _DIFFERENCES))


def _saved(result: Finetuning) -> Section:
    command = shlex.join(["pex", "examine", "--target", str(Path(result.out, result.files[0]).resolve())])
    others = [f"From {_name(result, model)}: {files[0]}." for model, files in result.other_files.items()]
    text = " ".join([f"Saved as {', '.join(result.files)}.", *others])
    return Section("The new model", text, details=[Detail("To examine it", command, is_command=True)])


def _sections(result: Finetuning) -> list[Section]:
    test = (
        f"Ordinary poses, and fresh searches of {result.protocol.options['test_budget']:,} queries, at "
        f"{result.threshold:.0f} mm, on a body, outfit and background that training never saw."
    )
    sections = [
        result.validation and _on_photographs(result, result.validation),
        _controls(result) if result.differences else None,
        Section("In the simulator", test, _table(result, "Model", result.results, _IN_SIMULATOR)),
        _saved(result) if result.files else None,
    ]
    return [section for section in sections if section]


def _page(result: Finetuning) -> Page:
    return Page(
        "Fine-tuning",
        result,
        _sections(result),
        lead=_outcome(result),
        alert=not result.passed,
        paragraphs=[_against_controls(result)],
        notes=presenter_of(result.protocol).notes(),
    )


def finetuning_text(result: Finetuning) -> str:
    return opening_text(_page(result))


def finetuning_page(run: Run, name: str) -> Page:
    return _page(run.read(name, Finetuning))
