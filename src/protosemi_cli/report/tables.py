"""Tables of results, and their forms: terminal, CSV, Markdown and LaTeX."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pandas as pd

from protosemi_cli.artifacts.files import write_text
from protosemi_cli.artifacts.tables import write_table

LATEX = {
    "\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}", "<": r"\textless{}",
    ">": r"\textgreater{}", "|": r"\textbar{}", "[": "{[}", "]": "{]}", "*": "{*}", "\n": " ",
    "±": r"$\pm$", "α": r"$\alpha$", "β": r"$\beta$", **{sign: f"\\{sign}" for sign in "&%$#_{}"},
}  # fmt: skip


@dataclass(frozen=True)
class Table:
    name: str  # Of its files.
    title: str
    columns: Sequence[str]
    rows: Sequence[Sequence[str]]

    def write(self, folder: Path) -> list[str]:
        write_table(
            folder / f"{self.name}.csv", pd.DataFrame(list(self.rows), columns=list(self.columns), dtype=object)
        )
        write_text(folder / f"{self.name}.md", self.markdown())
        write_text(folder / f"{self.name}.tex", self.latex())
        return [f"{self.name}.{suffix}" for suffix in ("csv", "md", "tex")]

    def markdown(self) -> str:
        def escape(text: str) -> str:
            return re.sub(r"[\\`*_\[\]<>|&$~]", r"\\\g<0>", " ".join(text.split()))

        lines = [map(escape, self.columns), ["---"] * len(self.columns), *(map(escape, row) for row in self.rows)]
        return f"{escape(self.title)}\n\n" + "".join(f"| {' | '.join(line)} |\n" for line in lines)

    def latex(self) -> str:
        escapes = str.maketrans(LATEX)
        header, *body = (
            " & ".join(cell.translate(escapes) for cell in row) + r" \\" for row in (self.columns, *self.rows)
        )
        lines = [r"\begin{table}", rf"\caption{{{self.title.translate(escapes)}}}"]
        lines += [rf"\begin{{tabular}}{{l{'r' * (len(self.columns) - 1)}}}", r"\hline", header, r"\hline", *body]
        return "\n".join([*lines, r"\hline", r"\end{tabular}", r"\end{table}", ""])


def percent(share: float | None) -> str:
    return "" if share is None else f"{100 * share:.2f}"


def count(value: float | None) -> str:
    return "" if value is None else str(round(value))


def correction_table(columns: Mapping[str, Mapping[str, Any]]) -> Table:
    """The paper's Table 3, and the same for the ring. `columns` hold results of `measures.corrections`."""
    rows = [["Unconfident", *(count(column["unconfident"]) for column in columns.values())]]
    for zone, name in (("small_circle", "Small circle"), ("ring", "Ring")):
        for key, text, show in (
            ("samples", "samples", count),
            ("corrections", "corrections", count),
            ("right", "right corrections", count),
            ("accuracy", "correction accuracy, %", percent),
        ):
            cells = [show(column.get(zone, {}).get(key)) for column in columns.values()]
            if any(cells):
                rows.append([f"{name}: {text}", *cells])
    return Table("table3", "Table 3: label corrections of the first repartition", ["Measure", *columns], rows)


def circles_table(alternatives: Sequence[Mapping[str, Any]]) -> Table:
    rows = [
        [
            f"{row['alpha']:.2f}",
            f"{row['beta']:.2f}",
            *(count(row[key]) for key in ("samples", "corrections", "right")),
            percent(row["accuracy"]),
        ]
        for row in alternatives
    ]
    columns = ["α", "β", "Samples moved", "Corrections", "Right", "Accuracy, %"]
    width = len(columns) if any(row[4] for row in rows) else 4
    return Table("circles", "What other α and β would have corrected", columns[:width], [row[:width] for row in rows])


def summary_table(result: Mapping[str, Any]) -> Table:
    measured, found, audit = result["detection"] or {}, result["evaluation"] or {}, result["audit"]
    rows = [
        ("Samples", count(result["samples"])),
        ("Labels that look wrong", count(result["label_issues"])),
        *((f"  {kind}", count(number)) for kind, number in result["noise_types"].items()),
        ("Labels corrected", count(result["corrected"])),
        ("Unlabelled samples, given a suggestion", count(result["unlabelled"] or None)),
        ("Reviewed", count(result["reviewed"] or None)),
        ("Wrong labels before, % (estimate)", "" if measured else percent(result["estimated_noise_rate"])),
        ("Wrong labels before, %", percent(measured.get("wrong_before"))),
        ("Wrong labels after, %", percent(measured.get("wrong_after"))),
        *(
            (f"Detection {name}, %", percent(measured.get(name.lower())))
            for name in ("precision", "recall", "F1", "AUROC")
        ),
        (
            "Errors left, by the audit (95% interval)",
            "{} ({} to {})".format(audit["errors_left"], *audit["interval"]) if audit else "",
        ),
        ("Test accuracy, last epoch, %", percent(found.get("accuracy"))),
        ("Test accuracy, best test epoch, %", percent(found.get("best_accuracy"))),
        ("Accuracy on the noisy hold-out, %", percent(found.get("val_accuracy"))),
        ("Accuracy, % (optimistic estimate: no test set)", percent(found.get("estimated_accuracy"))),
    ]
    title = "Summary" if result["is_trained"] else "Summary, from the partition alone: `train` has not run"
    return Table("summary", title, ["Measure", "Value"], [list(row) for row in rows if row[1]])
