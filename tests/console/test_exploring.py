"""The explore view: maps, colours, and following the index."""

import numpy as np
import pytest
from playwright.sync_api import expect

from tests.console.pages import PHONE, click_plot, expect_drawn, is_cut, picture, refusals, shown_command


def place_at(page, across, down):
    """The vector that a click there asks about."""
    with page.expect_request("**/query") as asked:
        click_plot(page, across, down)
    return np.array(asked.value.post_data_json["vector"])


@pytest.mark.parametrize(("centre", "spread"), [((60, 25), 0.05), ((60, 25), 0.0005), ((-17, 180), 2)])
def test_a_map_has_every_split_and_true_proportions(page, visit, client, new_name, centre, spread):
    name = client.create(new_name(), 2, metric="haversine", algorithm="kd_tree", leaf_size=16)["name"]
    vectors = centre + np.random.default_rng(0).uniform(-spread, spread, (2_000, 2)) * [0.1, 1]
    vectors[:, 1] = (vectors[:, 1] + 180) % 360 - 180
    client.write(name, vectors)
    client.wait_until_built(name)
    visit(name)
    page.get_by_label("Tree depth").fill("4")
    expect_drawn(page, tree="kd_tree 4", outlines=15)

    box = page.locator("canvas").bounding_box()
    first, second = place_at(page, 0.3, 0.2), place_at(page, 0.3 + 300 / box["width"], 0.2 + 300 / box["height"])
    south, east = first[0] - second[0], (second[1] - first[1]) % 360
    assert east * np.cos(np.radians(centre[0])) == pytest.approx(south, rel=0.03)
    assert east < 2 * spread and abs(second[1]) <= 180


def test_the_view_follows_every_change(page, visit, client, plane):
    client.configure(plane, algorithm="kd_tree", leaf_size=4)
    visit(plane)
    page.get_by_label("Tree depth").fill("2")
    expect_drawn(page, tree="kd_tree 2", regions="5 uniform")
    click_plot(page, 0.2, 0.5)
    expect(page.locator(".verdict")).to_have_text("left")

    client.write(plane, [[row % 5, row // 5] for row in range(20)], ids=list(range(20)), labels=["new"] * 20)
    client.configure(plane, algorithm="ball_tree", k=3)
    expect(page.get_by_label("Legend").locator("li")).to_have_text(["new", "right"])
    expect(page.locator(".verdict")).to_have_text("new")
    expect_drawn(page, tree="ball_tree 2", regions="3 uniform")

    client.delete(plane, ids=list(range(40)))
    expect_drawn(page, points=0, tree="", regions="")
    expect(page.locator(".verdict")).to_have_count(0)


def test_colour_by_any_field_and_outliers(page, visit, client, new_name):
    name, vectors = client.create(new_name(), 2)["name"], np.random.default_rng(0).uniform(size=(60, 2))
    vectors[7] = 5
    metadata = [{"price": 1e9 if row == 7 else row + 0.5, "shop": {"town": "ab"[row % 2]}} for row in range(60)]
    client.write(name, vectors, metadata=metadata)
    visit(name)
    legend = page.get_by_label("Legend").locator("li")
    page.get_by_label("Colour by").select_option(label="price")
    expect(legend).to_have_text(["0.5≥ 59.5"])
    page.get_by_label("Colour by").select_option(label="shop.town")
    expect(legend).to_have_text(["a", "b"])
    click_plot(page, 0.3, 0.8)
    expect(page.locator(".outcome")).to_contain_text("Predicted shop.town")
    assert shown_command(page)[1]["target"] == "shop.town"
    page.get_by_label("Colour by").select_option(label="dimension 1")
    expect(legend).to_contain_text(["≥ 0.99"])

    before = picture(page)
    page.get_by_label("Outliers").check()
    expect(page.locator(".outliers button").first).to_have_text("7")
    page.locator(".outliers button").first.click()
    expect(page.locator(".outcome")).to_contain_text("around point 7")
    assert picture(page) != before


@refusals("422")
def test_the_user_says_what_whole_numbers_are_if_the_server_cannot(page, visit, client, new_name):
    name = client.create(new_name(), 2)["name"]
    client.write(name, np.random.default_rng(0).normal(size=(300, 2)), labels=np.arange(300) % 50)
    visit(name)
    expect(page.locator("figcaption")).to_contain_text("Say under “Values are”")
    page.get_by_label("Values are").select_option(label="quantities")
    expect_drawn(page, regions="5 uniform")
    click_plot(page, 0.5, 0.5)
    assert shown_command(page)[0].endswith("/regress")
    page.get_by_role("link", name="Evaluate").click()
    page.get_by_role("button", name="Run evaluation").click()
    expect(page.locator("#problem")).to_contain_text("give “Values are: classes” or “Values are: quantities”")


def test_a_tap_on_a_phone_brings_the_whole_answer_into_view(page, visit, client, new_name):
    name = client.create(new_name(), 2, k=9)["name"]
    ids = [f"customer-{row}-0123456789-abcdefghijklmnop" for row in range(9)]
    labels = [f"a rather long name of class {row}" for row in range(9)]
    client.write(name, np.random.default_rng(0).normal(size=(9, 2)), ids=ids, labels=labels)
    page.set_viewport_size(PHONE)
    visit(name)
    expect_drawn(page, regions="9 uniform")
    page.locator("canvas").tap()
    expect(page.locator(".verdict")).to_be_in_viewport(ratio=1)
    expect(page.locator(".votes tr")).to_have_count(9)
    assert not is_cut(page.locator("html, .answer td, .answer .scroll"))


def test_two_fingers_zoom(page, visit, client, new_name):
    name = client.create(new_name(), 2)["name"]
    client.write(name, [[-1, -1], [1, 1]])
    visit(name)
    expect_drawn(page, points=2)

    def width():
        return place_at(page, 0.8, 0.5)[0] - place_at(page, 0.2, 0.5)[0]

    before, device = width(), page.context.new_cdp_session(page)
    for kind, gap in [("touchStart", 50), ("touchMove", 75), ("touchMove", 100), ("touchEnd", 0)]:
        fingers = [{"x": 600 + side * gap, "y": 450} for side in (-1, 1) if gap]
        device.send("Input.dispatchTouchEvent", {"type": kind, "touchPoints": fingers})
    assert width() == pytest.approx(before / 2, rel=0.05)


def test_a_spare_column_is_an_axis_only_once_a_category_takes_it(page, visit, client, new_name):
    name = client.create(new_name(), 2, features=["x", "town"], categorical=["town"])["name"]
    for towns in ("abcdefgh", "i"):
        client.write(name, records=[{"x": 0.5, "town": town} for town in towns])
    dimension = client.describe(name)["dimension"]
    visit(name)
    axes = page.locator("[name=across] option")
    expect(axes).to_have_text(["PCA projection", "x", *(f"town = {town}" for town in "abcdefghi")])
    client.write(name, records=[{"x": 0.5, "town": "j"}])
    assert client.describe(name)["dimension"] == dimension
    expect(axes.last).to_have_text("town = j")
