"""Tables of results, and their forms: terminal, CSV, Markdown and LaTeX."""

import re
from collections.abc import Callable, Mapping, Sequence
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
    best: Sequence[tuple[int, int]] = ()  # Cells, by row and column, that are set in bold.
    text_columns: int = 1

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

        lines = [map(escape, self.columns), ["---"] * len(self.columns), *self._cells(escape, "**{}**")]
        return f"{escape(self.title)}\n\n" + "".join(f"| {' | '.join(line)} |\n" for line in lines)

    def latex(self) -> str:
        """It needs the booktabs package. The paper's own table number is left to LaTeX."""

        def escape(text: str) -> str:
            return text.translate(str.maketrans(LATEX))

        header, *body = (
            " & ".join(row) + r" \\" for row in (map(escape, self.columns), *self._cells(escape, r"\textbf{{{}}}"))
        )
        caption = re.sub(r"^Table \d+: (.)", lambda match: match[1].upper(), self.title)
        lines = [r"\begin{table}", r"\centering", rf"\caption{{{escape(caption)}}}", rf"\label{{tab:{self.name}}}"]
        lines += [rf"\begin{{tabular}}{{{('l' * self.text_columns).ljust(len(self.columns), 'r')}}}"]
        return "\n".join(
            [*lines, r"\toprule", header, r"\midrule", *body, r"\bottomrule", r"\end{tabular}", r"\end{table}", ""]
        )

    def _cells(self, escape: Callable[[str], str], bold: str) -> list[list[str]]:
        best = set(map(tuple, self.best))
        return [
            [bold.format(escape(cell)) if (down, across) in best else escape(cell) for across, cell in enumerate(row)]
            for down, row in enumerate(self.rows)
        ]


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
