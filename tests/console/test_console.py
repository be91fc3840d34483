"""The console in a real Chromium, against real servers."""

import re

import numpy as np
import pytest
from playwright.sync_api import expect

from tests.console.pages import MARKUP, PHONE, click_plot, expect_drawn, expect_roles, picture, refusals, shown_command

TABLE = "width,<b>height</b>,kind\n" + "".join(
    f"{(row * 7 % 40) / 10 + 6 * (row % 2)},{row * 13 % 50 / 10},{(MARKUP, 'plain')[row % 2]}\n" for row in range(200)
)


@pytest.mark.parametrize("key", [None, "a-secret-key"])
@refusals("401")
def test_from_an_empty_server_to_applied_settings(page, start_server, key):
    server = start_server(env={"KNND_API_KEY": key} if key else {})
    policy = page.goto(server.url).headers["content-security-policy"]
    assert "default-src 'none'" in policy and "unsafe" not in policy
    if key:
        page.get_by_label("API key").fill("wrong")
        page.keyboard.press("Enter")
        expect(page.get_by_role("dialog")).to_contain_text("not valid")
        page.get_by_label("API key").fill(key)
        page.keyboard.press("Enter")

    expect(page.get_by_text("Drop a file here")).to_be_visible()
    as_dropped = (
        "text => { const data = new DataTransfer(); data.items.add(new File([text], 'my shapes.csv')); return data }"
    )
    page.dispatch_event("body", "drop", {"dataTransfer": page.evaluate_handle(as_dropped, TABLE)})
    expect_roles(page, width="feature", kind="label", **{"<b>height</b>": "feature"})
    page.get_by_role("button", name="Import").click()
    expect(page.get_by_text("Imported 200 rows: 200 added, 0 replaced.")).to_be_visible()
    expect_drawn(page, regions="5 uniform")
    expect(page.get_by_label("Legend").locator("li")).to_have_text([MARKUP, "plain"])

    before = picture(page)
    page.get_by_label("k", exact=True).fill("1")
    expect_drawn(page, regions="1 uniform")
    assert picture(page) != before
    click_plot(page, 0.25, 0.5)
    expect(page.locator(".verdict")).to_have_text(MARKUP)
    url, body = shown_command(page)
    [neighbor] = server.http.post(url, json=body).json()["neighbors"]
    expect(page.locator(".neighbors td").first).to_have_text(str(neighbor["id"]))
    assert ("$KNND_API_KEY" in page.content()) == bool(key) and "a-secret-key" not in page.content()

    page.get_by_role("link", name="Evaluate").click()
    page.get_by_role("button", name="Run evaluation").click()
    expect(page.locator(".chart polyline")).to_have_count(6)
    expect(page.locator(".confusion td")).to_have_text(["100", "0", "0", "100"])
    page.get_by_role("button", name="Apply the best").click()
    expect(page.get_by_text("Applied")).to_be_visible()
    index = server.http.get("/indexes/my-shapes").json()
    expect(page.locator(".verdict")).to_have_text("k = {k}, {weights} weights, scale {scale}".format(**index))


def test_the_demo_by_keyboard_on_a_phone(page, server, client):
    page.set_viewport_size(PHONE)
    page.goto(f"{server.url}/#import")
    page.get_by_role("button", name="Create a demo index").press("Enter")
    canvas = page.locator("canvas")
    expect_drawn(page, regions="5 uniform")
    for key in ("ArrowLeft", "+", "Enter"):
        canvas.press(key)
    expect(page.locator(".neighbors tr")).to_have_count(1 + 5)
    assert page.evaluate("document.documentElement.scrollWidth") <= 375
    light = page.evaluate("getComputedStyle(document.body).backgroundColor")
    page.emulate_media(color_scheme="dark")
    expect(page.locator("body")).not_to_have_css("background-color", light)
    page.goto("about:blank")
    client.drop("demo")


@pytest.mark.parametrize("metric", ["euclidean", "haversine"])
@pytest.mark.parametrize("algorithm", ["kd_tree", "ball_tree"])
def test_a_large_index_shows_a_stated_sample_and_its_tree(page, visit, client, new_name, algorithm, metric):
    name = client.create(new_name(), 2, algorithm=algorithm, metric=metric)["name"]
    client.write(name, np.random.default_rng(0).uniform(-60, 60, (12_000, 2)))
    client.wait_until_built(name)
    visit(name)
    expect_drawn(page, points=10000)
    expect(page.locator("figcaption")).to_contain_text("A random sample of 10,000 of 12,000 points")
    before = picture(page)
    page.get_by_label("Tree depth").fill("3")
    expect_drawn(page, tree=f"{algorithm} 3")
    assert picture(page) != before


@pytest.mark.parametrize("ids", [[f"{MARKUP}{row}" for row in range(50)], [2**62 + row for row in range(50)]])
def test_in_higher_dimensions_a_point_shows_its_true_neighbours(page, visit, client, new_name, ids):
    name, vectors = client.create(new_name(), 6)["name"], np.random.default_rng(0).normal(size=(50, 6))
    client.write(name, vectors, ids=ids, labels=vectors[:, 0], metadata=[{"note": MARKUP}] * 50)
    visit(name)
    expect_drawn(page, points=50)
    click_plot(page, 0.5, 0.5)
    expect(page.locator(".neighbors tr")).to_have_count(1 + 5)
    row = ids.index(shown_command(page)[1]["id"])
    nearest = np.linalg.norm(vectors - vectors[row], axis=1).argsort()[1:6]
    expect(page.locator(".neighbors td:first-child")).to_have_text([str(ids[each]) for each in nearest])


def test_hovering_shows_ids_and_metadata_as_text(page, visit, client, new_name):
    name = client.create(new_name(), 2)["name"]
    client.write(name, [[-1, -1], [0, 0], [1, 1]], ids=["a", MARKUP, "b"], metadata=[{MARKUP: MARKUP}] * 3)
    visit(name)
    expect_drawn(page, points=3)
    page.locator("canvas").press("0")
    expect(page.locator(".tip")).to_have_text(re.compile(re.escape(f"id {MARKUP}{MARKUP}: {MARKUP}")))
