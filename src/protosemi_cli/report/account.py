"""What a run found, in sentences for an engineer and as a table. Neither states a figure that nothing measured."""

import shlex
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from protosemi_cli.errors import listing
from protosemi_cli.report.tables import Table, count, percent

DEFAULT_RUN = Path("runs/default")
NOT_PREDICTIVE = (
    "The features do not predict the labels, so no label was flagged or changed. The rows of the labels may be in "
    "another order than the data's, or there may be too few samples."
)
Result = Mapping[str, Any]


def command(words: str, run: Path) -> str:
    return f"protosemi {words}" + ("" if run == DEFAULT_RUN else f" --run {shlex.quote(str(run))}")


def retraining_advice(decisions: int, run: Path) -> str:
    return (
        f"The model has not learnt {decisions:,} of the decisions. "
        f"To retrain it with them: {command('run --force', run)}"
    )


def lines(result: Result, run: Path) -> list[str]:
    found = [] if result["features_predict_labels"] else [NOT_PREDICTIVE, ""]
    found.append(
        f"{result['samples']:,} samples in {len(result['classes']):,} classes: {listing(result['classes'], 20)}."
    )
    found += ["", *(f"{number:>9,}  {text}" for number, text in _counts(result)), ""]
    for old, new in result["twin_classes"]:
        merge = command(f"run --force --merge {shlex.quote(f'{old}={new}')}", run)
        found.append(f"The classes {old!r} and {new!r} look like one. If they mean the same: {merge}")
    if result["only_suggested"]:
        found.append(
            "The labels alone cannot show whether the suggested changes would do more good than harm. A short review "
            "will tell, and --corrections likely makes them all."
        )
    found += filter(None, (wrong_left_sentence(result), *accuracy_sentences(result)))
    if truth := result["detection"]:
        found.append(
            f"By the true labels, {truth['wrong_before']:.2%} of the labels were wrong, "
            f"and {truth['wrong_after']:.2%} are now."
        )
    if result["unlearnt_decisions"]:
        found.append(retraining_advice(result["unlearnt_decisions"], run))
    kinds = {"duplicates": result["duplicates"], "off-topic": result["off_topic"], "low-quality": result["low_quality"]}
    dropped = [kind for kind, number in (kinds | {"leaks": (result["test_set"] or {}).get("leaks")}).items() if number]
    export = command("export manifest clean.csv" + (f" --drop {','.join(dropped)}" if dropped else ""), run)
    return [*found, "", f"Next: {command('review', run)}", f"Then: {export}"]


def wrong_left_sentence(result: Result) -> str:
    if result["wrong_left"] is not None:
        share, low, high = _bounds(result, "wrong_left")
        return (
            f"About {share:.1%} of the corrected labels are still wrong (95% interval {low:.1%} to {high:.1%}), by the "
            f"{result['random_decisions']:,} random samples among the decisions."
        )
    if not result["reviewed"]:
        return ""
    return (
        "How many labels are still wrong is not known yet. "
        "That takes 20 decisions on the random samples that are mixed "
        f"into the order of review, with few of them skipped, and there are {result['random_decisions']}."
    )


def accuracy_sentences(result: Result) -> list[str]:
    evaluation, test = result["evaluation"] or {}, result["test_set"]
    if evaluation.get("accuracy") is not None:
        found = [f"Test accuracy: {_with_interval(evaluation, 'accuracy')} on {evaluation['test_samples']:,} samples."]
        for key, text, is_different in _test_variants(test):
            found += [f"  {text}: {_with_interval(test[key], 'accuracy')}."] if is_different and test[key] else []
        return found
    if evaluation.get("estimated_accuracy") is None:
        return []
    return [
        f"There is no test set. On {evaluation['estimated_on']:,} samples that it did not train on, "
        "the model gives the "
        f"corrected label in {_with_interval(evaluation, 'estimated_accuracy')}. That estimate is its accuracy only as "
        "far as those labels are right."
    ]


def summary_table(result: Result) -> Table:
    measured, found, test = result["detection"] or {}, result["evaluation"] or {}, result["test_set"]
    rows = [
        ("Samples", count(result["samples"])),
        ("Labels flagged", count(result["label_issues"])),
        *((f"  {kind}", count(number)) for kind, number in result["noise_types"].items()),
        ("Labels corrected", count(result["corrected"])),
        ("Further changes, only suggested", count(result["only_suggested"])),
        ("Unlabelled samples, given a suggestion", count(result["unlabelled"] or None)),
        *(
            (text, count(result[key] or None))
            for key, text in (
                ("duplicates", "Duplicates"),
                ("off_topic", "Off-topic"),
                ("low_quality", "Low quality"),
                ("reviewed", "Reviewed"),
            )
        ),
        ("Wrong labels before, %", percent(measured.get("wrong_before"))),
        ("Wrong labels after, %", percent(measured.get("wrong_after"))),
        *(
            (f"Detection {name}, %", percent(measured.get(name.lower())))
            for name in ("precision", "recall", "F1", "AUROC")
        ),
        ("Wrong labels left by the review, % (95% interval)", _cell(result, "wrong_left")),
        ("Test accuracy, last epoch, % (95% interval)", _cell(found, "accuracy")),
        *(
            (f"  {text.lower()}", _cell(test[key] or {}, "accuracy"))
            for key, text, is_different in _test_variants(test)
            if is_different
        ),
        ("Test accuracy, best test epoch, %", percent(found.get("best_accuracy"))),
        ("Accuracy on the noisy hold-out, %", percent(found.get("val_accuracy"))),
        ("Accuracy on corrected labels, % (estimate: no test set)", _cell(found, "estimated_accuracy")),
    ]
    title = "Summary" if result["is_trained"] else "Summary, before `train`"
    return Table("summary", title, ["Measure", "Value"], [list(row) for row in rows if row[1]])


def _counts(result: Result) -> list[tuple[int, str]]:
    test, conflicts = result["test_set"] or {}, result["duplicate_groups_in_conflict"]
    always = [
        (result["corrected"], "labels were corrected"),
        (result["only_suggested"], "more changes are only suggested"),
        (result["label_issues"], "labels are flagged in all, as worth a look"),
        (result["duplicates"], "duplicates" + (f"; in {conflicts:,} groups the labels conflict" if conflicts else "")),
        (result["off_topic"], "samples are off-topic"),
    ]
    if_any = [
        (result["low_quality"], "images are of low quality"),
        (result["unlabelled"], "samples have no label, and got a suggestion"),
        (test.get("leaks"), "test samples are in the training set too (leaks)"),
        (test.get("suspects"), "test labels look wrong, and were left as they are"),
        (result["reviewed"], "samples have been reviewed"),
        (result["corrected_by_learning"], "other labels changed through what those decisions taught"),
        (result["conflicts"], "samples were decided in different ways; the newest holds, and conflicts.csv lists them"),
        (result["lapsed_decisions"], "decisions have lapsed, because their samples changed"),
    ]
    return always + [(number, text) for number, text in if_any if number]


def _test_variants(test: Result | None) -> list[tuple[str, str, bool]]:
    if not test:
        return []
    return [
        (
            "without_leaks",
            "Without leaks" + (", and with the decisions" if test["reviewed"] else ""),
            bool(test["leaks"] or test["reviewed"]),
        ),
        ("without_leaks_or_suspects", "Without suspect labels too, which flatters it", bool(test["suspects"])),
    ]


def _bounds(values: Result, key: str) -> list[float | None]:
    return [values.get(key + end) for end in ("", "_low", "_high")]


def _with_interval(values: Result, key: str) -> str:
    value, low, high = _bounds(values, key)
    return f"{value:.1%}" + ("" if low is None else f" (95% interval {low:.1%} to {high:.1%})")


def _cell(values: Result, key: str) -> str:
    value, low, high = map(percent, _bounds(values, key))
    return f"{value} ({low} to {high})" if low else value
