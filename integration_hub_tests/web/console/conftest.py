import shutil

import pytest
from playwright.sync_api import sync_playwright

from integration_hub_tests.conftest import missing
from integration_hub_tests.web.console.helpers import console_of

QUIET = ["--disable-gpu", "--disable-quic", "--no-first-run", "--disable-background-networking"]
QUIET += ["--disable-component-update", "--disable-sync"]


@pytest.fixture
def console(hub):
    with console_of(hub.root) as served:
        yield served


@pytest.fixture
def client(console):
    with console.client() as signed_in:
        yield signed_in


@pytest.fixture
def page():
    """A tab in Chromium. The test fails if a console page reaches for another host or its script fails."""
    program = next(filter(None, map(shutil.which, ["chromium", "chromium-browser", "google-chrome"])), None)
    if program is None:
        missing("Chromium is not installed")
    faults = []

    def note(fault):
        if "/console" in tab.url:
            faults.append(str(fault))

    def refuse(route):
        note(route.request.url)
        route.abort()

    with (
        sync_playwright() as playwright,
        playwright.chromium.launch(executable_path=program, args=QUIET) as browser,
    ):
        tab = browser.new_page(viewport={"width": 1400, "height": 900})
        tab.set_default_timeout(60_000)
        tab.route(lambda url: not url.startswith("http://127.0.0.1:"), refuse)
        tab.on("pageerror", note)
        tab.on("console", lambda line: "Content Security Policy" in line.text and note(line.text))
        yield tab
    assert faults == []
