"""`protosemi review`: its server, and the page that it serves."""

import os
import shutil
import signal
import socket
from pathlib import Path

import pytest
from browser import current, press, serving
from helpers import cli, error_of, labels_of, photos, scene, text_table
from playwright.sync_api import expect

from protosemi_cli.review.server import application
from protosemi_cli.review.session import Session
from protosemi_cli.stages.request import Request

pytestmark = pytest.mark.skipif(os.name != "posix", reason="needs POSIX signals")
LOG = "runs/default/stored-decisions.csv"


def shows_decided(page, count):
    expect(page.locator("#view-decided")).to_have_text(f"Decided ({count})")


def test_decisions_outlive_a_kill_a_reload_two_tabs_and_a_retrain(open_page, finished):
    with serving() as (server, address):
        one, other = open_page(address), open_page(address)
        ids = press(one, "a", "d")
        shows_decided(other, 2)
        cli("run", "--force", "--seed", 1)
        other.reload()
        shows_decided(other, 2)
        ids += press(other, "k")
        shows_decided(one, 3)
        server.kill(), server.wait()
        unsaved = current(other)
        other.keyboard.press("d")
        expect(other.locator("#problem")).to_contain_text("was not saved")
        assert current(other) == unsaved
    assert text_table(LOG)["id"].tolist() == ids
    with serving() as (server, address):
        shows_decided(open_page(address), 3)
        server.send_signal(signal.SIGINT)
        assert "3  samples have been reviewed" in server.stdout.read() and server.wait() == 0
    assert (labels_of()["decision"] != "").sum() == 3


def test_the_model_learns_behind_a_card_that_stays(open_page, finished):
    with serving() as (_, address):
        page = open_page(address)
        for _ in range(50):
            label = finished.truth[int(current(page))]
            press(
                page,
                str(1 + [label in text for text in page.locator("#likeliest button").all_inner_texts()].index(True)),
            )
        card, place = current(page), page.locator("#card").bounding_box()["y"]
        expect(page.locator("#progress")).to_contain_text("50 decisions have changed")
        expect(page.locator("#progress")).to_contain_text("95% interval")
        assert (current(page), page.locator("#card").bounding_box()["y"]) == (card, place)


def test_duplicates_stand_side_by_side_and_can_be_overruled(open_page, backbone):
    folder = photos(Path("photos"), draw=scene)
    shutil.copy(folder / "red/10.png", folder / "blue/copy.png")
    cli("run", "--data", folder, *backbone)
    with serving() as (_, address):
        page = open_page(address)
        page.click("#view-duplicate")
        expect(page.locator("#group img")).to_have_count(2)
        expect(page.locator("#group")).to_contain_text("Their labels conflict")
        page.wait_for_function("[...document.images].every(image => !image.src || image.naturalWidth > 0)")
        page.keyboard.press("n")
        expect(page.locator("#view-duplicate")).to_have_text("Duplicates (0)")
    assert text_table(LOG)["issue"].tolist() == ["duplicate"]


def test_firefox_shows_the_page_and_stores_a_decision(finished):
    webdriver = pytest.importorskip("selenium.webdriver")
    from selenium.webdriver.support.wait import WebDriverWait

    if not (
        (firefox := shutil.which("firefox") or shutil.which("firefox-esr")) and (driver := shutil.which("geckodriver"))
    ):
        pytest.skip("needs Firefox and geckodriver on the PATH")
    options = webdriver.FirefoxOptions()
    options.binary_location = firefox
    options.add_argument("--headless")
    with serving() as (_, address), webdriver.Firefox(options, webdriver.FirefoxService(driver)) as page:
        for place, count in ((address, 1), (Path("runs/default/report/index.html").resolve().as_uri(), 1)):
            page.get(place)
            WebDriverWait(page, 20).until(lambda page: "Export writes" in page.find_element("id", "claim").text)
            page.find_element("id", "card").send_keys("d")
            WebDriverWait(page, 20).until(
                lambda page, count=count: f"({count})" in page.find_element("id", "view-decided").text
            )
    assert text_table(LOG)["decision"].tolist() == ["drop"]


def test_only_its_own_page_with_the_token_is_answered(folder, backbone):
    cli("run", "--data", folder, *backbone)
    session = Session(Request(run=Path("runs/default")))
    client, token = application(session, "secret").test_client(), {"X-Token": "secret"}
    assert client.get("/overview", headers=token | {"Host": "localhost:9999"}).status_code == 200  # A tunnel's end.
    for headers in (
        {},
        {"X-Token": "guess"},
        token | {"Host": "example.test"},
        token | {"Origin": "http://example.test"},
    ):
        assert client.get("/overview", headers=headers).status_code == 403
    assert client.get("/overview", headers=token | {"Sec-Fetch-Site": "cross-site"}).status_code == 403
    samples = {"samples": session.snapshot.samples}
    for path, status in (("/picture/59", 200), ("/picture/60", 404), ("/picture/../config.yaml", 404)):
        assert client.get(path, query_string=samples, headers=token).status_code == status
    for entry in ({"id": "red/00.png", "decision": "relabel", "label": "yak"}, {"id": "stranger", "decision": "drop"}):
        assert (
            client.post("/decisions", json={"entries": [entry | {"issue": "label"}]}, headers=token).status_code == 400
        )
    assert not Path(LOG).exists()


def test_a_port_in_use_is_a_clear_error(finished):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        assert "is in use" in error_of("review", "--no-browser", "--port", taken.getsockname()[1])
