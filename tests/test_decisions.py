"""A decision belongs to its sample's content, and is never lost, reverted or applied to another."""

import os
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from helpers import (
    COLOURS,
    blobs,
    cli,
    error_of,
    labels_of,
    picture,
    result_of,
    text_table,
    write_decisions,
    write_labels,
)

TABLE = Path("runs/default/report/labels.csv")


def decided():
    return labels_of().query("decision != ''")["corrected_label"].to_dict()


def test_decisions_never_land_on_other_data_and_come_back_with_their_own(finished):
    cli("report", "--decisions", write_decisions(dict.fromkeys(range(30), "ant")))
    Path("other").mkdir()
    assert "30 decisions have lapsed" in cli("run", *blobs(Path("other"), seed=1).options, "--force").stderr
    assert not decided()
    cli("run", *finished.options, "--force")
    assert decided() == dict.fromkeys(range(30), "ant")


def test_a_decision_follows_a_moved_image_and_lapses_with_a_replaced_one(folder, backbone):
    cli("run", "--data", folder, *backbone)
    cli("report", "--decisions", write_decisions({"red/00.png": "green", "red/01.png": "green", "red/05.png": "blue"}))
    (folder / "red/00.png").rename(folder / "green/moved.png")
    (folder / "red/05.png").rename(folder / "red/renamed.png")
    picture(COLOURS["red"], np.random.default_rng(9)).save(folder / "red/01.png")
    assert "1 decisions have lapsed" in cli("run", "--force").stderr
    assert decided() == {"green/moved.png": "green", "red/renamed.png": "blue"}


def test_a_label_that_was_fixed_in_the_data_outdates_an_older_keep(finished):
    row = int(np.flatnonzero(finished.given != finished.truth)[0])
    Path("keep.csv").write_text(f"id,decision\n{row},keep\n")
    cli("report", "--decisions", "keep.csv")
    assert decided() == {row: finished.given[row]}
    write_labels("labels.csv", finished.truth)
    cli("run", "--force")
    assert labels_of()["corrected_label"][row] == finished.truth[row]


@pytest.mark.parametrize("place", ["in place", "copy.csv", "copy.xlsx"])
def test_a_review_in_a_spreadsheet_is_stored(place, finished):
    table = text_table(TABLE)
    first, second, last = (int(table["id"][row]) for row in (0, 1, 179))
    other = next(name for name in ("ant", "bee") if name != table["corrected_label"][179])
    table.loc[0, "decision"], table.loc[1, "decision"], table.loc[179, "corrected_label"] = "keep", "Drop", other
    if place == "in place":
        table.to_csv(TABLE, index=False)
        assert "was edited" in cli("status").stdout
        cli("run")
    else:
        (table.to_excel if place.endswith("xlsx") else table.to_csv)(place, index=False)
        cli("report", "--decisions", place)
    assert decided() == {first: finished.given[first], second: "", last: other}


def test_an_edit_that_cannot_be_read_stops_the_command_and_stays(finished):
    table = text_table(TABLE)
    table.loc[0, "corrected_label"] = "yak"
    table.to_csv(TABLE, index=False)
    assert "'yak'" in error_of("run", "--force")
    assert text_table(TABLE).equals(table)


def test_decisions_given_to_export_are_stored_and_the_model_is_known_to_lack_them(finished):
    cli("export", "manifest", "first.csv", "--decisions", write_decisions({0: "bee", 1: ""}))
    cli("export", "manifest", "second.csv")
    assert text_table("second.csv")["label"][:2].tolist() == ["bee", ""]
    for command in (["status"], ["report"], ["export", "model", "model"]):
        output = cli(*command).output
        assert "has not learnt 2" in output and "run --force" in output
    cli("run", "--force")
    assert result_of("status")["next"] is None


def test_reviewers_who_disagree_are_counted_and_listed(finished):
    one, other = write_decisions({0: "ant", 1: "ant"}, "one.csv"), write_decisions({0: "bee", 1: "ant"}, "other.csv")
    assert result_of("report", "--decisions", one, "--decisions", other)["conflicts"] == 1
    listed = text_table("runs/default/report/conflicts.csv")
    assert listed[["id", "source", "label", "final_label"]].to_numpy().tolist() == [["0", "one.csv", "ant", "bee"]]


def test_a_class_that_decisions_emptied_stays_empty(finished):
    rows = np.flatnonzero(finished.given == "cat")
    cli("run", "--force", "--decisions", write_decisions(dict.fromkeys(rows, "")), "--corrections", "likely")
    assert "cat" not in set(labels_of()["corrected_label"])


def test_an_older_decision_in_a_later_file_does_not_come_back(finished):
    saved = pd.DataFrame({"id": [0], "decision": "relabel", "label": "ant", "time": "2020-01-01T10:00:00.000Z"})
    saved.to_csv("round-1.csv", index=False)
    cli("report", "--decisions", "round-1.csv")
    cli("report", "--decisions", write_decisions({0: "bee"}))
    pd.concat([saved, saved.assign(id=1)]).to_csv("round-2.csv", index=False)
    cli("report", "--decisions", "round-2.csv")
    assert decided() == {0: "bee", 1: "ant"}


def test_an_undated_file_that_is_given_again_reverts_nothing(finished):
    os.utime(shutil.copy(write_decisions({0: "ant"}), "old.csv"), (1e9, 1e9))
    for file in ("old.csv", write_decisions({0: "bee"}), "old.csv"):
        cli("report", "--decisions", file)
    assert decided() == {0: "bee"}


def test_a_column_of_splits_points_into_the_test_set(finished):
    Path("test-decisions.csv").write_text("id,split,decision,label\n0,test,relabel,bee\n")
    result = result_of("report", "--decisions", "test-decisions.csv")
    assert not decided() and result["test_set"]["without_leaks"]["accuracy"] < result["evaluation"]["accuracy"]
    assert text_table("runs/default/report/test.csv").set_index("id")["corrected_label"]["0"] == "bee"


def test_files_without_any_decision_change_nothing(finished):
    before = labels_of()
    text_table("runs/default/report/labels.csv").to_csv("runs/default/report/labels.csv", sep=";", index=False)
    assert "holds no decision" in cli("report", "--decisions", write_decisions({})).stderr
    assert labels_of().equals(before)


def test_an_edited_table_without_its_given_labels_is_refused(finished):
    labels_of().drop(columns="given_label").assign(corrected_label="ant").to_csv("edited.csv", index=False)
    assert "no column 'given_label'" in error_of("report", "--decisions", "edited.csv")
