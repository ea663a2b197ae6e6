"""index.html in a real browser, opened from disk."""

from pathlib import Path

import numpy as np
import pandas as pd
from browser import current, page_file, press
from helpers import SHORT, blobs, cli, labels_of, photos, text_table, write_labels
from playwright.sync_api import expect

ODD = {"red": "</script><img src=x onerror=alert(1)>", "green": '=SUM(1,"é")', "blue": "[red] it's \x1b[1m"}


def saved(page):
    with page.expect_download() as download:
        page.keyboard.press("s")
    download.value.save_as("decisions.csv")
    return "decisions.csv"


def decided(page):
    cli("report", "--decisions", saved(page))
    return labels_of().query("decision != ''").set_index("id")["decision"].to_dict()


def test_review_reload_save_and_feed_back(open_page, folder, backbone):
    cli("run", "--data", folder, *backbone)
    page, before = open_page(), labels_of()
    assert before["review_rank"][current(page)] == "1"
    expect(page.locator("#neighbours img")).to_have_count(5)
    page.wait_for_function("[...document.images].every(image => !image.src || image.naturalWidth > 0)")
    page.click("#view-suspects")
    expect(page.locator("#claim")).to_contain_text(f"Export writes {before['corrected_label'].iloc[0]}")
    ids = press(page, "a", "k", "d", "1")
    assert ids == before["id"][:4].tolist()
    page.keyboard.press("f")
    expect(page.locator("#full-size")).to_be_visible()
    for key in ("f", "c", "b", "l", "Enter"):
        page.keyboard.press(key)
    page.reload()
    expect(page.locator("#view-decided")).to_have_text("Decided (5)")
    assert [decided(page)[name] for name in ids] == ["accept", "keep", "drop", "accept"]
    assert labels_of()["corrected_label"][before["id"].iloc[4]] == "blue"


def test_undo_reverses_the_last_action_also_after_a_reload(open_page, finished):
    page = open_page()
    page.click("#view-suspects")
    ids = press(page, "a", "ArrowRight", "k", "k", "ArrowLeft", "ArrowLeft", "ArrowLeft", "d")
    page.reload()
    expect(page.locator("#undo")).to_be_enabled()
    page.keyboard.press("u")
    expect(page.locator("#view-decided")).to_have_text("Decided (3)")
    assert decided(page) == {ids[0]: "accept", ids[2]: "keep", ids[3]: "keep"}


def test_a_key_decides_only_a_card_in_view_once_and_never_from_a_field(open_page, finished):
    page = open_page()
    page.click("#view-suspects")
    page.locator("#given").press_sequentially("rand")
    page.click("#clear")
    page.locator("#numbers").scroll_into_view_if_needed()
    page.keyboard.press("d")
    expect(page.locator("#claim")).to_be_in_viewport()
    expect(page.locator("#view-decided")).to_have_text("Decided (0)")
    for _ in range(5):
        page.keyboard.down("a")
    page.keyboard.up("a")
    expect(page.locator("#view-decided")).to_have_text("Decided (1)")


def test_tabs_share_decisions_runs_do_not_and_added_rows_lose_none(open_page, finished):
    cli("run", *finished.options, "--run", "second")
    one, other = open_page(), open_page()
    other.click("#view-suspects")
    ids = press(one, "d") + press(other, "ArrowRight", "k")[1:]
    expect(open_page(page_file("second")).locator("#view-decided")).to_have_text("Decided (0)")
    np.save("train.npy", np.vstack([np.load("test.npy")[:3], np.load("train.npy")]))
    write_labels("labels.csv", ["ant", "bee", "cat", *finished.given])
    cli("run", "--force")
    assert decided(open_page()) == {str(int(ids[0]) + 3): "drop", str(int(ids[1]) + 3): "keep"}


def test_a_confusion_opens_what_it_counts_and_is_accepted_as_a_grid(open_page, finished):
    page = open_page()
    link = page.locator("#pairs button").first
    count = int(link.inner_text().split()[0])
    link.click()
    expect(page.locator("#count")).to_contain_text(f"{count} samples")
    page.click("#open-grid")
    page.locator(".tile").first.click()
    page.click("#accept-all")
    expect(page.locator(".tile.decided")).to_have_count(count - 1)
    assert list(decided(page).values()) == ["accept"] * (count - 1)
    assert set(text_table("runs/default/stored-decisions.csv")["bulk"]) == {"yes"}


def test_names_that_look_like_markup_or_formulas_stay_text(open_page, backbone):
    rows = []
    for path in sorted(photos(Path("photos")).glob("*/*")):
        rows.append((path.rename(f"=é '{path.parent.name}' [red]{path.name}"), ODD[path.parent.name], ODD["red"]))
    pd.DataFrame(rows, columns=["path", "label", "note"]).to_csv("list.csv", index=False)
    cli("run", "--data", "list.csv", *backbone)
    page = open_page()
    expect(page.locator("#extras dd")).to_have_text(ODD["red"])
    assert set(page.locator("#pairs b").all_text_contents()) == set(ODD.values())
    page.click("#view-suspects")
    press(page, "k", "k", "k")
    assert list(decided(page).values()) == ["keep"] * 3
    for name in ("decisions.csv", "runs/default/report/labels.csv", "runs/default/report/classes.csv"):
        assert not text_table(name).map(lambda cell: cell.startswith("=")).any(axis=None)
    Path("bad.csv").write_text("id,label\n" + f'"{rows[0][0]}",yak')
    message = cli("report", "--decisions", "bad.csv", code=1).stderr
    assert "[red] it's" in message and "\x1b" not in message


def test_many_classes_fit_a_phone_and_the_page_follows_a_dark_theme(open_page):
    cli("run", *blobs(Path(), (8,) * 300, [f"class number {n}" for n in range(300)], spread=0.2).source, *SHORT)
    page = open_page()
    page.set_viewport_size({"width": 360, "height": 700})
    assert page.evaluate("document.documentElement.scrollWidth") <= 360
    page.emulate_media(color_scheme="dark")
    assert max(page.evaluate("getComputedStyle(document.body).backgroundColor.match(/\\d+/g).map(Number)")) < 60
