"""The report's numbers, decisions, and several runs side by side."""

from pathlib import Path

import numpy as np
from helpers import blobs, cli, contents, error_of, labels_of, result_of, text_table, write_labels
from pytest import approx
from sklearn import metrics

from protosemi_cli.artifacts.tables import guard, unguard
from protosemi_cli.report.tables import Table


def test_table_3_and_detection_match_a_count_from_the_files():
    data = blobs(Path(), spread=2)
    result = result_of("run", *data.options, "--truth", "truth.csv")["report"]
    partition, table = text_table("runs/default/repartition/partition.csv"), labels_of()
    assert (
        result["corrections"]["unconfident"]
        == (text_table("runs/default/split/partition.csv")["confident"] == "False").sum()
    )
    for key, zone in (("small_circle", "small"), ("ring", "ring")):
        inside = partition["zone"] == zone
        changed = inside & (partition["label"] != data.given)
        right = (changed & (partition["label"] == data.truth)).sum()
        expected = {
            "samples": inside.sum(),
            "corrections": changed.sum(),
            "right": right,
            "accuracy": right / changed.sum(),
        }
        assert result["corrections"][key] == approx(expected)
    assert f"| Ring: right corrections | {right} |" in Path("runs/default/report/table3.md").read_text()
    wrong = data.given != data.truth
    measured = metrics.precision_recall_fscore_support(wrong, table["is_label_issue"], average="binary")[:3]
    assert [result["detection"][key] for key in ("precision", "recall", "f1")] == approx(measured)
    assert result["detection"]["auroc"] == approx(metrics.roc_auc_score(wrong, -table["label_score"]))


def test_other_circles_are_what_repartition_then_does(finished):
    wide = result_of("report")["other_circles"][-1]
    done = result_of("repartition", "--alpha", wide["alpha"], "--beta", wide["beta"])
    assert wide["corrections"] == done["corrections"] > 0


def test_before_train_the_report_has_the_label_models_full_result(data):
    for stage in ("warmup", "split", "repartition"):
        cli(stage, *(data.options if stage == "warmup" else []))
    assert "before `train`" in cli("report").stdout
    before = labels_of()
    cli("run")
    columns = ["corrected_label", "is_label_issue", "label_score"]
    assert before[columns].equals(labels_of()[columns])


def test_decisions_are_fixed_truth_and_outlive_added_rows(finished):
    suspects = labels_of().query("is_label_issue").index[:3]
    lines = [
        f"{suspects[0]},keep,",
        f"{suspects[1]},relabel,{finished.truth[suspects[1]].upper()}",
        f"{suspects[2]},drop,",
    ]
    Path("decisions.csv").write_text("\n".join(["id,decision,label", *lines]))
    expected = [finished.given[suspects[0]], finished.truth[suspects[1]], ""]
    before = result_of("report")["to_review"]
    assert result_of("report", "--decisions", "decisions.csv")["to_review"] == before - 3
    assert "train is up to date" in cli("run").stderr
    assert labels_of()["corrected_label"][suspects].tolist() == expected
    assert "the decisions changed" in error_of("run", "--decisions", "decisions.csv", code=3)

    np.save("train.npy", np.concatenate([np.load("train.npy"), np.load("test.npy")]))
    write_labels("labels.csv", [*finished.given, *text_table("test.csv")["label"]])
    cli("run", "--force")
    assert labels_of()["corrected_label"][suspects].tolist() == expected
    assert labels_of()["given_label"][:180].tolist() == finished.given.tolist()
    partition = text_table("runs/default/repartition/partition.csv").loc[suspects]
    assert partition["zone"].tolist() == ["confident", "confident", "unused"]
    assert partition["label"].tolist()[:2] == expected[:2]


def test_text_survives_the_formula_guard():
    random = np.random.default_rng(0)
    for _ in range(2000):
        text = "".join(random.choice(list("'=+-@1.a\t"), random.integers(5)))
        assert unguard(guard(text)) == text and guard(text)[:1] not in ("=", "@", "\t")
    assert guard("-1") == "-1" and guard("-1+A1") == "'-1+A1"


def test_tables_escape_markdown_and_latex():
    table = Table("t", "50%", ["a|b"], [["<i>_\\&"]])
    assert "| a\\|b |" in table.markdown() and "\\<i\\>\\_\\\\\\&" in table.markdown()
    assert r"\caption{50\%}" in table.latex() and r"\textless{}i\textgreater{}\_\textbackslash{}\&" in table.latex()


def test_runs_are_compared_with_seeds_grouped_and_unfinished_ones_listed():
    options = [*blobs(Path(), spread=2).options, "--truth", "truth.csv", "--val-fraction", 0.2]
    last = [
        result_of("run", *options, "--seed", seed, "--run", f"runs/s{seed}")["eval"]["accuracy"] for seed in range(3)
    ]
    cli("run", "--from", "runs/s0", "--run", "runs/short", "--ablation", "no-semi")
    cli("warmup", *options, "--run", "runs/begun")
    before = contents("runs")
    printed = cli("report", *sorted(Path("runs").iterdir())).stdout
    table = text_table("comparison/table1.csv")
    assert (
        table["labels.csv"][0] == f"{100 * np.mean(last):.2f} ± {100 * np.std(last, ddof=1):.2f} (n=3)"
        and len(table) == 4
    )
    assert "protosemi split --run runs/begun" in printed and len(text_table("comparison/sweep.csv")) == 2
    written = contents("comparison")
    assert {
        f"{name}.{kind}" for name in ("table1", "table2", "table3", "detection") for kind in ("csv", "md", "tex")
    } < set(written)
    assert all(written[f"figure{n}.pdf"][:4] == b"%PDF" and written[f"figure{n}.png"][1:4] == b"PNG" for n in (3, 4))
    assert contents("runs") == before
    cli("report", "runs/s0")
    assert "figure3.pdf" not in contents("comparison")


def test_different_data_under_one_name_is_not_averaged():
    for seed in range(2):
        cli("run", *blobs(Path(), seed=seed).options, "--run", f"r{seed}")
    assert [run["data"] for run in result_of("report", "r0", "r1")["runs"]] == ["labels.csv", "labels.csv #2"]
