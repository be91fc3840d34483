"""Failed and slow requests, keys, and managing indexes."""

import pytest
from playwright.sync_api import expect

from tests.console.pages import PHONE, click_plot, expect_drawn, fail, hold, press, refusals


@refusals("503")
def test_a_failed_query_leaves_no_old_answer_and_its_banner_goes(page, visit, plane):
    visit(plane)
    expect_drawn(page, regions="5 uniform")
    click_plot(page, 0.2, 0.5)
    expect(page.locator(".verdict")).to_have_text("left")
    fail(page, "**/classify")
    click_plot(page, 0.9, 0.5)
    expect(page.locator("#problem")).to_contain_text("The server is busy")
    expect(page.locator(".verdict")).to_have_count(0)
    page.unroute("**/classify")
    click_plot(page, 0.9, 0.5)
    expect(page.locator(".verdict")).to_have_text("right")
    expect(page.locator("#problem")).to_be_hidden()


@refusals("ERR_FAILED")
@pytest.mark.parametrize("route", ["indexes", "vectors/list", "evaluate", "classify/batch"])
def test_what_failed_to_load_can_be_tried_again(page, visit, plane, route):
    page.route(f"**/{route}", lambda request: request.abort())
    visit(plane)
    expect(page.locator("#problem")).to_contain_text("The server does not answer.")
    expect(page.get_by_text("No indexes yet")).to_have_count(0)
    page.unroute(f"**/{route}")
    press(page, "Try again")
    expect_drawn(page, regions="5 uniform")
    expect(page.locator("#problem")).to_be_hidden()


@refusals("503")
def test_a_slow_or_failed_evaluation_leaves_nothing_to_apply(page, visit, plane):
    visit(plane, "evaluate")
    apply = page.get_by_role("button", name="Apply the best")
    release = hold(page, "**/evaluate")
    press(page, "Run evaluation")
    expect(page.get_by_text("Evaluating…")).to_be_visible()
    expect(page.get_by_text("Working…")).to_be_visible()
    release()
    fail(page, f"**/indexes/{plane}")
    apply.click()
    expect(page.locator("#problem")).to_be_visible()
    expect(apply).to_be_enabled()
    fail(page, "**/evaluate")
    press(page, "Run evaluation")
    expect(page.get_by_role("button", name="Try again")).to_be_visible()
    expect(apply).to_have_count(0)
    page.unroute("**/evaluate")
    press(page, "Run evaluation")
    expect(apply).to_be_visible()
    expect(page.locator("#problem")).to_be_hidden()
    expect(page.get_by_text("Working…")).to_be_hidden()


def test_a_slow_demo_shows_that_it_is_coming(page, server, client):
    page.goto(f"{server.url}/#import")
    release_points, release_regions = hold(page, "**/vectors"), hold(page, "**/classify/batch")
    press(page, "Create a demo index")
    expect(page.get_by_role("button", name="Creating the demo…")).to_be_disabled()
    release_points()
    expect_drawn(page, points=480)
    expect(page.get_by_text("Working…")).to_be_visible()
    release_regions()
    expect_drawn(page, regions="5 uniform")
    page.goto("about:blank")
    client.drop("demo")


@refusals("401|403")
def test_a_key_can_be_declined_entered_later_and_changed(page, start_server):
    server = start_server(env={"KNND_API_KEY": "for-writing", "KNND_READ_ONLY_KEY": "for-reading"})
    server.http.post("/indexes", json={"name": "kept", "dimension": 2})
    dialog = page.get_by_role("dialog", name="Enter another key")

    def enter(key):
        page.get_by_label("API key").fill(key)
        press(page, "Continue")

    page.goto(server.url)
    page.get_by_label("API key").press("Escape")
    expect(page.get_by_label("Indexes")).to_have_text("This server needs a key.")
    press(page, "Enter the key")
    enter("for-reading")
    expect(page.get_by_role("heading", name="kept")).to_be_visible()

    press(page, "Change the key")
    enter("for-wirting")
    expect(dialog).to_contain_text("not valid")
    press(page, "Cancel")
    server.http.post("/indexes", json={"name": "later", "dimension": 2})
    expect(page.get_by_role("link", name="later")).to_be_visible()
    with page.expect_download():
        press(page, "Download a backup")

    press(page, "Remove")
    press(page, "Remove for good")
    enter("for-writing")
    expect(page.get_by_role("heading", name="later")).to_be_visible()
    assert server.http.get("/indexes/kept").status_code == 404


@refusals("404")  # The regions may still be on their way.
def test_a_backup_restores_what_was_removed(page, visit, server, client, plane):
    visit(plane)
    expect_drawn(page, regions="5 uniform")
    with page.expect_download() as download:
        press(page, "Download a backup")
    assert download.value.suggested_filename == f"{plane}.knnd"
    press(page, "Remove")
    expect(page.get_by_role("dialog")).to_contain_text(f"Remove {plane} and its 40 points?")
    page.keyboard.press("Enter")  # The focus starts on Cancel.
    expect(page.get_by_role("dialog")).to_have_count(0)
    assert client.describe(plane)["count"] == 40
    press(page, "Remove")
    press(page, "Remove for good")
    expect(page.get_by_role("link", name=plane)).to_have_count(0)
    assert server.http.get(f"/indexes/{plane}").status_code == 404
    assert client.restore(plane, download.value.path())["count"] == 40


@pytest.mark.parametrize("size", [{"width": 1280, "height": 800}, PHONE])
def test_the_last_of_forty_indexes_opens_in_view(page, visit, client, new_name, size):
    names = sorted(client.create(new_name(), 2)["name"] for _ in range(40))
    page.set_viewport_size(size)
    visit(names[0])
    page.get_by_role("link", name=names[-1]).click()
    expect(page.get_by_role("heading", name=names[-1])).to_be_in_viewport()
    expect(page.get_by_role("link", name=names[-1])).to_be_in_viewport()
