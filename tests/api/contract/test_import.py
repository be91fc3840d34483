from tests.api.answers import ok, refused

FILE = b"name;x;y;kind\r\nann;1,5;2;red\r\nbob;3;?;red\r\ncy;5;6;blue\r\n"


def test_from_a_file_to_a_prediction(http, new_name, index_defaults, contents):
    index = f"/indexes/{new_name()}"
    params = {"label": "-1", "id": "name", "k": 1, "scale": "minmax", **index_defaults}
    refused(http.post(f"{index}/import", params=params, content=FILE), mentions='line 3, column "y"')
    refused(http.get(index), 404)
    result = ok(http.post(f"{index}/import", params=params | {"missing": "skip"}, content=FILE))
    roles = zip(["name", "x", "y", "kind"], ["id", "feature", "feature", "label"], strict=True)
    columns = [{"name": name, "role": role} for name, role in roles]
    classes = [{"label": "red", "count": 1}, {"label": "blue", "count": 1}]
    details = {"added": 2, "replaced": 0, "classes": classes, "notes": []}
    assert result == {"imported": 2, "skipped": 1, "count": 2, "dimension": 2, "columns": columns, **details}
    assert contents(index)["vectors"] == [[1.5, 2], [5, 6]]
    assert ok(http.get(index))["divisors"] == [3.5, 4]
    assert ok(http.post(f"{index}/classify", json={"vector": [4, 5]}))["label"] == "blue"


def test_a_preview_stores_nothing(http, new_name):
    index = f"/indexes/{new_name()}"
    result = ok(http.post(f"{index}/import?preview=true&exclude=x&drop=name&drop=kind", content=FILE))
    assert [column["role"] for column in result["columns"]] == ["ignored", "metadata", "feature", "ignored"]
    assert (result["imported"], result["rows"][1]) == (0, ["bob", "3", "?", "red"])
    refused(http.get(index), 404)


def test_an_index_with_points_needs_a_mode(http, six):
    refused(http.post(f"{six}/import", content=b"1,2\n"), 409, "mode=append")
    assert ok(http.post(f"{six}/import?mode=append", content=b"1,2\n"))["count"] == 7
    assert ok(http.post(f"{six}/import?mode=replace", content=b"1,2\n"))["count"] == 1


def test_bad_parameters(http, new_name):
    for query in ("lable=x", "format=xlsx", "delimiter=ab", "encoding=hex", "encoding=%00", "k=0", "p=nan", "na=%00'"):
        refused(http.post(f"/indexes/{new_name()}/import?{query}", content=FILE))
    refused(http.post("/indexes/-/import", content=b"1,2\n"), mentions="name")
