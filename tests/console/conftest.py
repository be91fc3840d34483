"""A real Chromium, whose pages must keep its console clean."""

import os
import re

import pytest
from playwright.sync_api import expect, sync_playwright

from tests import browser as chromium

PATIENCE = int(os.environ.get("KNND_BROWSER_PATIENCE", 120_000))  # Milliseconds; a first search compiles kernels.


@pytest.fixture(scope="module")
def browser():
    with sync_playwright() as playwright:
        if not chromium.find_chromium(playwright):
            give_up = pytest.fail if os.environ.get("CI") == "true" else pytest.skip
            give_up("no Chromium: run scripts/install-browser, or name one in KNND_CHROMIUM")
        expect.set_options(timeout=PATIENCE)
        with chromium.launch(playwright) as started:
            yield started


@pytest.fixture
def page(browser, request, new_name, start_server):
    """An error in the console, a breach of the content policy or a request to another host fails the test.

    Chromium logs each failed request itself, so a test that provokes some lists them with `refusals`.
    `new_name` and `start_server` are asked for so that their indexes and servers end after the page has closed.
    """
    faults, expected = [], getattr(request.function, "refusals", None)

    def note(line):
        if line.type == "error" and not (expected and re.match(f"Failed to load resource.*({expected})", line.text)):
            faults.append(line)

    with browser.new_context(viewport={"width": 1280, "height": 800}, has_touch=True) as context:
        context.set_default_timeout(PATIENCE)
        page = context.new_page()
        page.on("pageerror", faults.append)
        page.on("dialog", faults.append)
        page.on("console", note)
        page.on("request", lambda sent: re.match(r"(blob:)?http://127\.0\.0\.1:", sent.url) or faults.append(sent))
        yield page
        assert page.locator("main img").count() == 0
    assert not list(map(str, faults))


@pytest.fixture
def visit(page, server):
    """Opens an index's page, or one of its tabs."""
    return lambda *path: page.goto(f"{server.url}/#/{'/'.join(path)}")


@pytest.fixture
def plane(client, new_name):
    """The name of a 2-d index of 40 points: `left` ones, and `right` ones."""
    name = client.create(new_name(), 2, features=["x", "y"])["name"]
    vectors = [[row % 5 + 10 * (row >= 20), row % 20 // 5] for row in range(40)]
    client.write(name, vectors, labels=["left"] * 20 + ["right"] * 20)
    return name
