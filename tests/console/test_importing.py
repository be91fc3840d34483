"""Importing in the console."""

import os

import pytest
from playwright.sync_api import expect

from tests.console.pages import MARKUP, choose_file, expect_drawn, expect_roles, hold, press, refusals

FIRST = "code,grade,x,y,remark\na,1,0.5,1.5,fine\nb,2,2.5,3.5,odd\nc,1,4.5,0.5,fine\n"
SECOND = "code,grade,x,y,remark\nc,2,4.5,0.5,odd\nd,2,7.5,1.5,fine\n"


@pytest.fixture
def start(page, server, new_name):
    """Chooses a file for a new index, and returns the index's name."""

    def start(text):
        name = new_name()
        page.goto(f"{server.url}/#import")
        choose_file(page, text, f"{name}.csv")
        return name

    return start


@pytest.fixture
def graded(client, new_name, tmp_path):
    name, file = new_name(), tmp_path / "first.csv"
    file.write_text(FIRST)
    client.import_file(name, file, label="grade", id="code")
    return name


def set_role(page, column, role):
    page.get_by_label(f"Role of {column}", exact=True).select_option(role)
    expect_roles(page, **{column: role})


def finish(page):
    press(page, "Import")
    expect(page.locator(".report")).to_be_visible()


@pytest.mark.parametrize("way", ["its page", "its name"])
def test_a_second_file_takes_the_columns_of_the_index(page, visit, start, client, graded, way):
    if way == "its page":
        visit(graded, "add")
        choose_file(page, SECOND)
    else:
        start(SECOND)
        expect_roles(page, remark="label")
        page.get_by_label("Index name").fill(graded)
        page.get_by_label("What to do").select_option(label="Add the rows")
    expect_roles(page, code="id", grade="label", x="feature", remark="metadata")
    finish(page)
    expect(page.locator(".report")).to_contain_text("Imported 2 rows: 1 added, 1 replaced.")
    expect(page.locator(".report .legend li")).to_have_text(["2 2"])
    assert [client.get(graded, code)["label"] for code in "acd"] == [1, 2, 2]


@refusals("422")
def test_choices_outlast_reading_options_and_import_waits_for_the_preview(page, start, client):
    name = start(FIRST)
    page.get_by_label("Label", exact=False).first.select_option("grade")
    set_role(page, "remark", "category")
    page.get_by_text("How the file is read").click()
    page.get_by_label("Header").select_option("false")
    expect(page.get_by_label("Role of grade")).to_have_count(0)
    page.get_by_label("Header").select_option("true")
    expect_roles(page, grade="label", remark="category")

    release, imports = hold(page, "**/import?*"), []
    page.on("request", lambda sent: "/import?" in sent.url and "preview" not in sent.url and imports.append(sent))
    page.get_by_label("Encoding").fill("cp1252")
    page.get_by_label("Encoding").press("Enter")
    expect(page.get_by_text("Working…")).to_be_visible()
    expect(page.get_by_role("button", name="Import")).to_be_disabled()
    release()
    expect(page.get_by_role("button", name="Import")).to_be_enabled()
    assert not imports
    finish(page)
    index = client.describe(name)
    assert (index["label_column"], index["categorical"]) == ("grade", ["remark"])


@refusals("422")
def test_a_file_that_was_mended_on_disk_is_asked_for_again(page, server, client, new_name, tmp_path):
    name, file = new_name(), tmp_path / "broken.csv"
    file.write_text(FIRST + "d,2,7.5:,1.5,fine\n")
    page.goto(f"{server.url}/#import")
    page.locator("[type=file]").set_input_files(file)
    page.get_by_label("Index name").fill(name)
    set_role(page, "grade", "label")
    press(page, "Import")
    expect(page.locator("main form .problem")).to_contain_text("Line 5")
    file.write_text(FIRST + "d,2,7.5,1.5,fine\n")
    os.utime(file, (1e9, 1e9))
    press(page, "Import")
    expect(page.locator("main form .problem")).to_contain_text("Choose it again")
    page.locator("[type=file]").set_input_files(file)
    finish(page)
    assert (client.describe(name)["count"], client.describe(name)["label_column"]) == (4, "grade")


@refusals("422")
def test_points_can_be_replaced_by_other_columns(page, visit, client, graded):
    visit(graded, "add")
    choose_file(page, "a,b,c,kind\n1.5,2,3,p\n4,5.5,6,q\n")
    expect(page.locator("main form .problem")).to_contain_text("“Replace its points” takes other columns")
    page.get_by_label("What to do").select_option(label="Replace its points")
    expect_roles(page, a="feature", kind="label")
    finish(page)
    expect_drawn(page, points=2)
    assert client.describe(graded)["features"] == ["a", "b", "c"]


@refusals("422")
@pytest.mark.parametrize(
    ("text", "advice"),
    [
        ("😀,y\n1.5,2\n,3\n2.5,1\n", "“A missing feature: Skips the row” leaves such rows out"),
        ("x,y,kind\n1.5,2,caf\xe9\n".encode("cp1252"), "such as “Encoding: cp1252”"),
        ("x,y\n1.5,2\n2.5,1\n3.5,4\noops,3\n", "the role “category” reads the column as categories"),
    ],
)
def test_errors_name_the_controls(page, start, text, advice):
    start(text)
    press(page, "Import")
    expect(page.locator("main form .problem")).to_contain_text(advice)
    expect(page.locator("main form .problem")).not_to_contain_text("=")


def test_notes_name_the_controls(page, start):
    rows = "".join(f"{row},{row % 3}.5,{row * 7 % 12 * 1000},{row},true,w{row % 2},{MARKUP}\n" for row in range(12))
    start("shop_id,x,price,serial,open,`drop`,kind\n" + rows)
    finish(page)
    endings = [f"use the role “{role}”." for role in ("feature", "feature", "category", "metadata")]
    expect(page.locator(".report .notes li")).to_contain_text([*endings, "An evaluation finds the “scale”"])
    expect(page.locator(".report .notes li").nth(2)).to_contain_text('"`drop`"')
    expect(page.locator(".report .legend")).to_have_text(f"{MARKUP} 12")


def test_every_role_can_be_given_past_the_sixtieth_column(page, start, client):
    names = [*(f"c{at}" for at in range(68)), "shop_id", "last"]
    name = start("\n".join([",".join(names), *(",".join([f"{row * 3 + 2}"] * 70) for row in range(3))]))
    page.get_by_label("Columns shown").select_option(label="61 to 70")
    roles = {"c61": "label", "c62": "id", "c63": "metadata", "c64": "ignored", "c65": "category", "shop_id": "feature"}
    for column, role in roles.items():
        set_role(page, column, role)
    finish(page)
    index = client.describe(name)
    assert set(names) - set(index["features"]) == {"c61", "c62", "c63", "c64"} and index["categorical"] == ["c65"]
    assert client.get(name, 5)["metadata"] == {"label": 5, "c63": 5}


@refusals("422")
def test_a_table_of_text_alone_shows_its_columns_to_choose_from(page, start, client):
    name = start("cap,smell,edible\nflat,none,yes\nbell,foul,no\n")
    set_role(page, "cap", "category")
    expect_roles(page, edible="label")
    finish(page)
    assert client.describe(name)["features"] == ["cap"]
