"""Fixtures for the review page in a real browser, and for its server."""

import re
import shutil
import signal
import subprocess
from contextlib import contextmanager
from pathlib import Path

import pytest
from helpers import PROGRAM
from playwright.sync_api import expect, sync_playwright

CHROMIUM = next(filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None)
expect.set_options(timeout=20_000)


@pytest.fixture(scope="module")
def browser():
    if not CHROMIUM:
        pytest.skip("needs Chromium on the PATH")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=CHROMIUM)


@pytest.fixture
def open_page(browser):
    """Opens tabs of one window. It fails on any script error, dialog or request that leaves this machine."""
    window, trouble = browser.new_context(), []

    def open_tab(address=None):
        page = window.new_page()
        page.on("pageerror", lambda error: trouble.append(error))
        page.on("dialog", lambda dialog: trouble.append(dialog.message))
        page.on("request", lambda request: is_local(request.url) or trouble.append(request.url))
        page.goto(address or page_file())
        expect(page.locator("#card")).to_have_attribute("data-id", re.compile("."))
        return page

    yield open_tab
    window.close()
    assert not trouble


def is_local(address):
    return address.endswith("index.html") or address.startswith(("http://127.0.0.1:", "blob:"))


def page_file(run="runs/default"):
    return Path(run, "report/index.html").resolve().as_uri()


def current(page):
    return page.get_attribute("#card", "data-id")


def press(page, *keys):
    """Each key must bring another card. Returns the ids of the cards that they were pressed on."""
    ids = []
    for key in keys:
        ids.append(current(page))
        page.keyboard.press(key)
        expect(page.locator("#card")).not_to_have_attribute("data-id", ids[-1])
    return ids


@contextmanager
def serving(*options):
    """Yields the process of `protosemi review`, and its address."""
    command = [*PROGRAM, "review", "--no-browser", *map(str, options or ("--port", 0))]
    restore = lambda: signal.signal(signal.SIGINT, signal.SIG_DFL)  # noqa: E731  # Background shells ignore it.
    with subprocess.Popen(
        command, stderr=subprocess.PIPE, stdout=subprocess.PIPE, text=True, preexec_fn=restore
    ) as server:
        try:
            yield server, next(line for line in server.stderr if "Review at" in line).split()[-1]
        finally:
            server.kill()
