"""What tests do to the console's page."""

import json
import shlex

from playwright.sync_api import expect

MARKUP = "<img src=x onerror=alert(1)>'"
PHONE = {"width": 375, "height": 740}


def refusals(pattern):
    """Marks a test whose requests are meant to fail, with these statuses or network errors."""

    def mark(test):
        test.refusals = pattern
        return test

    return mark


def picture(page):
    return page.locator("canvas").evaluate("canvas => canvas.toDataURL()")


def click_plot(page, across, down):
    box = page.locator("canvas").bounding_box()
    page.locator("canvas").click(position={"x": across * box["width"], "y": down * box["height"]})


def shown_command(page):
    """The URL and the body, as a shell would pass them to curl."""
    words = shlex.split(page.locator("pre").inner_text())
    return words[1], json.loads(words[-1])


def press(page, name):
    page.get_by_role("button", name=name, exact=True).click()


def choose_file(page, text, name="table.csv"):
    content = text if isinstance(text, bytes) else text.encode()
    page.locator("[type=file]").set_input_files({"name": name, "mimeType": "text/csv", "buffer": content})


def expect_roles(page, **roles):
    """As the server's latest preview has them."""
    for column, role in roles.items():
        expect(page.get_by_label(f"Role of {column}", exact=True)).to_have_attribute("data-role", role)


def expect_drawn(page, **marks):
    for mark, value in marks.items():
        expect(page.locator("canvas")).to_have_attribute(f"data-{mark}", str(value))


def fail(page, pattern):
    page.route(pattern, lambda route: route.fulfill(status=503, json={"detail": "the server is busy"}))


def hold(page, pattern):
    """Keeps matching requests waiting, until the returned function is called."""
    held, is_holding = [], True
    page.route(pattern, lambda route: held.append(route) if is_holding else route.continue_())

    def release():
        nonlocal is_holding
        is_holding = False
        for route in held:
            route.continue_()

    return release


def is_cut(locator):
    """Whether any of these elements hides part of its content at the side."""
    return locator.evaluate_all("nodes => nodes.some(node => node.scrollWidth > node.clientWidth + 1)")
