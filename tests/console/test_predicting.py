"""The predict and evaluate views."""

import json
import subprocess

import numpy as np
import pytest
from playwright.sync_api import expect

from tests.console.pages import MARKUP, expect_drawn, is_cut, press, refusals, shown_command

AWKWARD = "it's $(echo no) `echo no` \\ \" !"


def test_a_form_of_numbers_categories_and_blanks(page, visit, client, new_name):
    name = new_name()
    client.create(name, 3, features=["mass", MARKUP, "k"], categorical=[MARKUP], missing="impute", k=1)
    rows = [(1, AWKWARD, 1, "one"), (1, "plain", 1, "two"), (9, 4, 2, "three")]
    client.write(name, records=[dict(zip(["mass", MARKUP, "k", "label"], row, strict=True)) for row in rows])
    visit(name, "predict")
    page.get_by_label("mass").fill("1.25")
    page.get_by_label(MARKUP).select_option(label=AWKWARD)
    press(page, "Predict")
    expect(page.locator(".verdict")).to_have_text("one")
    expect(page.locator(".neighbors td")).to_have_text(["0", "one", "0.25"])
    script = 'curl() { printf %s "$3"; }\n' + page.locator("pre").inner_text()
    passed = subprocess.run(["sh", "-c", script], capture_output=True, check=True).stdout
    assert json.loads(passed) == {"record": {"mass": 1.25, MARKUP: AWKWARD, "k": None}, "k": 1}
    page.get_by_label("mass").fill("9")
    expect(page.locator(".verdict")).to_have_count(0)


@refusals("422")
def test_a_long_vector_is_pasted(page, visit, client, new_name):
    name = client.create(new_name(), 20, k=1)["name"]
    client.write(name, np.eye(20), labels=np.arange(20) + 0.5)
    visit(name, "predict")
    page.get_by_label("The vector").fill("1 2")
    press(page, "Predict")
    expect(page.locator("#problem")).to_contain_text("This query has 2 values")
    page.get_by_label("The vector").fill(str(np.eye(20)[3].tolist()))
    press(page, "Predict")
    expect(page.locator(".verdict")).to_have_text("3.5")
    expect(page.locator("#problem")).to_be_hidden()
    assert shown_command(page)[0].endswith("/regress")


def test_an_evaluation_of_classes_is_legible_and_can_be_left(page, visit, client, new_name):
    name, kinds = client.create(new_name(), 2)["name"], ["Iris-setosa", "Iris-versicolor", "Iris-virginica"]
    client.write(name, [[row // 10 * 50, row] for row in range(30)], labels=np.repeat(kinds, 10).tolist())
    visit(name, "evaluate")
    press(page, "Run evaluation")
    expect(page.locator(".best")).to_contain_text("Best for predicting label, as classes")
    expect(page.locator(".best")).to_contain_text("Baseline 33.3%")
    expect(page.locator(".scores td")).to_have_text([cell for k in kinds for cell in (k, "10", "100.0%", "100.0%")])
    assert not is_cut(page.locator(".results .scroll, .confusion th"))
    client.write(name, [[0, 0]], labels=kinds[:1])
    expect(page.locator(".best")).to_contain_text("The index has changed")
    page.get_by_role("link", name="Explore").click()
    expect_drawn(page, points=31)


def test_the_advice_on_a_rare_class_can_be_followed_and_applied(page, visit, client, new_name):
    name, vectors = client.create(new_name(), 2)["name"], np.random.default_rng(0).normal(size=(400, 2))
    vectors[:16] += 1
    client.write(name, vectors, labels=["rare"] * 16 + ["usual"] * 384)
    visit(name, "evaluate")
    press(page, "Run evaluation")
    expect(page.locator(".best")).to_contain_text("Try “Scoring: Balanced accuracy”")
    page.get_by_label("Scoring").select_option(label="Balanced accuracy")
    page.get_by_label("Class weights").select_option(label="try both")
    press(page, "Run evaluation")
    expect(page.locator(".chart polyline")).to_have_count(12)
    press(page, "Apply the best")
    expect(page.get_by_text("Applied")).to_be_visible()
    assert client.describe(name)["class_weight"] == "balanced"
    expect(page.locator(".best")).not_to_contain_text("has changed")


def test_errors_of_two_quantities(page, visit, client, new_name):
    name, vectors = client.create(new_name(), 2)["name"], np.random.default_rng(0).normal(size=(80, 2))
    client.write(name, vectors, metadata=[{"rent": 100 * x, "size": y} for x, y in vectors.tolist()])
    visit(name, "evaluate")
    page.get_by_label("Together with").select_option("size")
    page.get_by_label("Scoring").select_option("mae")
    press(page, "Run evaluation")
    expect(page.locator(".scores td:first-child")).to_have_text(["rent", "size"])
    lowest = min(each["score"] for each in client.evaluate(name, target=["rent", "size"], scoring="mae")["results"])
    assert float(page.locator(".best p b").inner_text()) == pytest.approx(lowest, rel=1e-3)
