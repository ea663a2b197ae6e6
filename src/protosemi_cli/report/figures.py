"""Plots, for the page and for papers."""

import io
from collections.abc import Mapping, Sequence
from textwrap import fill

import matplotlib
import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from protosemi_cli.report.findings import Findings
from protosemi_cli.report.repartition import FirstRepartition

BLUE, ORANGE, GREY = "#1f5fa8", "#c2570c", "#59636e"
HATCHES = ("", "//", "..", "xx", "\\\\", "--")
MARKERS = "osv^DP*X<>"
NAMED_CLASSES = 20
TITLE_WIDTH = 42


def render(figure: Figure, kind: str) -> bytes:
    buffer = io.BytesIO()
    with matplotlib.rc_context({"svg.fonttype": "none", "svg.hashsalt": "protosemi", "pdf.fonttype": 42}):
        figure.savefig(buffer, format=kind, dpi=200, metadata={"Date": None} if kind == "svg" else None)
    return buffer.getvalue()


def similarities(findings: Findings) -> Figure:
    figure, axes = _small_plot("Similarity to the nearest prototype", "Samples")
    table = findings.table
    edges = np.histogram_bin_edges([table["similarity"].min(), table["similarity"].max(), findings.geometry.alpha], 40)
    for flagged, name, colour, hatch in ((False, "look right", BLUE, ""), (True, "look wrong", ORANGE, "////")):
        heights = np.histogram(table["similarity"][table["is_label_issue"] == flagged], edges)[0]
        axes.stairs(heights, edges, label=name, color=colour, hatch=hatch, linewidth=1.5)
    for name, value, style in (("α", findings.geometry.alpha, "-"), ("β", findings.geometry.beta, "--")):
        axes.axvline(value, color="black", linestyle=style, linewidth=1, label=f"{name} = {value:.2f}")
    axes.legend(frameon=False, loc="upper left")
    return figure


def curves(history: pd.DataFrame, sample_count: int, warmup_epochs: int) -> Figure:
    figure, axes = _small_plot("Epoch", "%")
    lines = (
        ("test_accuracy", 100, "test accuracy", BLUE, "-"),
        ("val_accuracy", 100, "noisy hold-out accuracy", BLUE, ":"),
        ("confident", 100 / sample_count, "confident samples", ORANGE, "--"),
        ("loss", 100 / max(history["loss"].max(), 1e-9), "loss, of its highest", GREY, "-."),
    )
    for column, scale, name, colour, style in lines:
        if column in history:
            marker = "." if len(history) < 40 else ""
            axes.plot(history["epoch"], history[column] * scale, style, color=colour, label=name, marker=marker)
    axes.axvspan(0.5, warmup_epochs + 0.5, color="#eef1f4", label="warm-up")
    axes.set_ylim(0, 102)
    axes.locator_params(axis="x", integer=True)
    axes.legend(frameon=False, loc="lower right")
    return figure


def ablation_bars(groups: Mapping[str, Mapping[str, Sequence[float]]], published: Mapping[str, float]) -> Figure:
    """Figure 3. `groups` maps a title to each variant's accuracies, one for each seed."""
    figure = Figure(figsize=(4.2 * len(groups), 3.8), layout="constrained")
    for axes, (title, variants) in zip(figure.subplots(1, len(groups), squeeze=False)[0], groups.items(), strict=True):
        means = [100 * np.mean(values) for values in variants.values()]
        errors = [100 * np.std(values, ddof=1) if len(values) > 1 else np.nan for values in variants.values()]
        bars = axes.bar(
            list(variants), means, yerr=errors, color="#cfe0f3", edgecolor=BLUE, hatch=HATCHES[: len(means)]
        )
        axes.bar_label(bars, fmt="%.2f")
        shown = means + ([100 * published[title]] if title in published else [])
        if title in published:
            axes.axhline(shown[-1], color=ORANGE, linestyle="--", label="Proto-semi, as the paper reports it")
            axes.legend(frameon=False, loc="upper right")
        axes.set_ylim(max(0, min(shown) - 3), max(shown) + 3)
        axes.set_ylabel("Test accuracy, last epoch, %")
        axes.set_title(fill(title, TITLE_WIDTH), parse_math=False, fontsize=10)
        axes.tick_params(axis="x", labelrotation=30)
    return figure


def prototype_map(panels: Mapping[str, FirstRepartition]) -> Figure:
    """Figure 4: t-SNE of the prototypes and of unconfident samples, marked by their nearest prototype."""
    from sklearn.manifold import TSNE

    figure = Figure(figsize=(5 * len(panels), 5), layout="constrained")
    for axes, (title, first) in zip(figure.subplots(1, len(panels), squeeze=False)[0], panels.items(), strict=True):
        split, class_count = first.split, len(first.classes)
        points = np.concatenate([split["prototypes"].numpy(), split["mapped_embeddings"].float().numpy()])
        perplexity = min(30, (len(points) - 1) / 2)
        spots = TSNE(perplexity=perplexity, metric="cosine", init="random", random_state=0).fit_transform(points)
        nearest = split["nearest"][split["mapped_rows"]].numpy()
        for style, marker in enumerate(MARKERS):
            members = spots[class_count:][nearest % len(MARKERS) == style]
            axes.scatter(*members.T, s=10, alpha=0.5, marker=marker, color=f"C{style}", linewidths=0)
        axes.scatter(
            *spots[:class_count].T,
            s=140 if class_count <= NAMED_CLASSES else 50,
            marker="*",
            color="black",
            edgecolors="white",
            label="prototype",
        )
        for name, spot in zip(first.classes if class_count <= NAMED_CLASSES else [], spots, strict=False):
            axes.annotate(name, spot, xytext=(6, 6), textcoords="offset points", parse_math=False, weight="bold")
        axes.set_title(fill(title, TITLE_WIDTH), parse_math=False, fontsize=10)
        axes.set(xticks=[], yticks=[])
        axes.legend(frameon=False, loc="lower right")
    return figure


def _small_plot(across: str, up: str) -> tuple[Figure, Axes]:
    figure = Figure(figsize=(5.6, 3.3))
    axes = figure.add_axes((0.13, 0.15, 0.85, 0.82), xlabel=across, ylabel=up)
    axes.spines[["top", "right"]].set_visible(False)
    return figure, axes
