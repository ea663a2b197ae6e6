"""index.html in a real browser, opened from disk."""

import shutil
from pathlib import Path

import pandas as pd
import pytest
from helpers import SHORT, blobs, cli, labels_of, photos, text_table
from playwright.sync_api import expect, sync_playwright

CHROMIUM = next(filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None)
pytestmark = pytest.mark.skipif(not CHROMIUM, reason="needs Chromium on the PATH")
ODD = {"red": "</script><img src=x onerror=alert(1)>", "green": '=SUM(1,"é")', "blue": "[red] it's \x1b[1m"}


@pytest.fixture(scope="module")
def browser():
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=CHROMIUM)


@pytest.fixture
def open_page(browser):
    """Fails on any script error, dialog or request that leaves the file."""
    page, trouble = browser.new_page(), []
    page.on("pageerror", lambda error: trouble.append(error))
    page.on("dialog", lambda dialog: trouble.append(dialog.message))
    page.on("request", lambda request: request.url.endswith("index.html") or trouble.append(request.url))
    yield lambda: page.goto(Path("runs/default/report/index.html").resolve().as_uri()) and page
    page.close()
    assert not trouble


def saved(page):
    with page.expect_download() as download:
        page.click("#save")
    download.value.save_as("decisions.csv")
    return "decisions.csv"


def test_filter_review_reload_download_and_feed_back(open_page, folder, backbone):
    cli("run", "--data", folder, *backbone)
    page = open_page()
    cards = page.locator(".card")
    expect(page.locator("h1")).to_contain_text("6 of 60 labels look wrong")
    assert cards.count() == 6 and cards.first.locator(".typical img").count() == 6
    assert page.evaluate("[...document.images].every(image => image.naturalWidth > 0)")
    ids, before = cards.locator(".id").all_text_contents(), labels_of()
    assert ids == before["id"][:6].tolist()

    page.locator('.matrix [data-given="red"][data-suggested="green"]').click()
    assert sorted(cards.locator(".id").all_text_contents()) == ["red/00.png", "red/01.png"]
    page.click("#clear")
    page.select_option("#type", "factual")
    assert cards.count() == (before["noise_type"] == "factual").sum()
    page.click("#clear")

    for key in ("a", "k", "c", "b", "l", "Enter", "d", "a", "u"):
        page.keyboard.press(key)
    page.reload()
    assert page.locator(".card.decided").count() == 4
    cli("report", "--decisions", saved(page))
    after = labels_of().loc[ids[:4]]
    assert after["decision"].tolist() == ["accept", "keep", "relabel", "drop"]
    assert after["corrected_label"].tolist() == [
        before["suggested_label"][ids[0]],
        before["given_label"][ids[1]],
        "blue",
        "",
    ]
    assert open_page().locator(".card .id").all_text_contents() == ids[4:]


def test_names_that_look_like_markup_or_formulas_stay_text(open_page, backbone):
    rows = []
    for path in sorted(photos(Path("photos")).glob("*/*")):
        rows.append((path.rename(f"=é '{path.parent.name}' [red]{path.name}"), ODD[path.parent.name]))
    pd.DataFrame(rows, columns=["path", "label"]).to_csv("list.csv", index=False)
    cli("run", "--data", "list.csv", *backbone)
    page = open_page()
    assert set(page.locator(".card .from").all_text_contents()) == set(ODD.values())
    for cell in page.locator(".matrix button").all():
        cell.click()
        assert page.locator(".card").count() == 2
        page.keyboard.press("k")
    cli("report", "--decisions", saved(page))
    assert (labels_of()["decision"] == "keep").sum() == 3
    for name in ("decisions.csv", "runs/default/report/labels.csv", "runs/default/report/classes.csv"):
        assert not text_table(name).map(lambda cell: cell.startswith("=")).any(axis=None)
    Path("bad.csv").write_text("id,label\n" + f'"{rows[0][0]}",yak')
    message = cli("report", "--decisions", "bad.csv", code=1).stderr
    assert "[red] it's" in message and "\x1b" not in message


def test_embeddings_with_many_classes_fit_a_narrow_screen_and_can_be_audited(open_page):
    cli("run", *blobs(Path(), (8,) * 300, [f"class number {n}" for n in range(300)], spread=0.2).source, *SHORT)
    page = open_page()
    page.set_viewport_size({"width": 360, "height": 700})
    assert page.evaluate("document.documentElement.scrollWidth") <= 360
    assert page.locator(".matrix tr").count() == 15 and page.locator(".card img").count() == 0
    expect(page.locator("#confusions")).to_contain_text("14 most confused of 300")
    page.select_option("#queue", "audit")
    for key in "dddd":
        page.keyboard.press(key)
    expect(page.locator("#audit")).to_contain_text("wrong for 4 of 4")
