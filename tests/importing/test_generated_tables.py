"""Random tables, written by several libraries in many dialects, import as exactly that table or are refused."""

import csv
import gzip
import os
import random
import re

import duckdb
import pandas as pd
import pytest

from knnd.errors import InvalidInputError

WORDS = ["cat", "dog", "Zoë", "東京", "two words", "a,b", "a;b", "a|b", "a\tb", 'say "hi"', '"open', '12"', "it's"]
WORDS += ["two\nlines", "a,1\n2,b", "x;1\n2;y", "#note", "back\\slash", "1,5 kg", "3 of 4", "[a, b]", "10.03.2004"]
NAMES = ["x", "height cm", "größe", "a,b", "a;b", 'the "x"', "x|y", "rate (%)", "t0", "two\nlines"]
CAUSES = re.compile(r"\b(header|delimiter|decimal|quote)=|name the right delimiter")
TABLES_PER_SEED = 25


def random_table(rng):
    rows = rng.choice([2, 3, 8, 60, 1_500])
    kinds = [
        lambda: rng.randint(2, 5_000),
        lambda: round(rng.gauss(0, 50), rng.choice([1, 2, 3])),
        lambda: rng.gauss(0, 1) * 10.0 ** rng.randint(-12, 12),
        lambda: round(rng.uniform(1, 9), 3),
    ]
    numbers = {name: rng.choice(kinds) for name in rng.sample(NAMES, rng.randint(1, 5))}
    columns = {name: [kind() for _ in range(rows)] for name, kind in numbers.items()}
    for name in rng.sample(["label", "note", "place"], rng.randint(0, 3)):
        words = rng.sample(WORDS, rng.randint(1, 4))
        columns[name] = [rng.choice(words), *(rng.choice([*words, *words, None]) for _ in range(rows - 1))]
    order = rng.sample(list(columns), len(columns))
    return pd.DataFrame({name: pd.Series(columns[name], dtype=None if name in numbers else object) for name in order})


def with_pandas(rng, table, path, dialect):
    # One column of 8,778 without a header has the same bytes as two columns of whole numbers.
    dialect["decimal"] = rng.choice(".,") if dialect["header"] or table.shape[1] > 1 else "."
    table.to_csv(
        path,
        sep=dialect["delimiter"],
        decimal=dialect["decimal"],
        header=dialect["header"],
        index=False,
        quoting=csv.QUOTE_MINIMAL if dialect["decimal"] == "," else rng.choice([csv.QUOTE_ALL, csv.QUOTE_NONNUMERIC]),
        na_rep=rng.choice(["", "NA"]),
        lineterminator=rng.choice(["\n", "\r\n"]),
        encoding=rng.choice(["utf-8", "utf-8-sig"]),
    )


def with_csv(rng, table, path, dialect):
    with path.open("w", newline="", encoding="utf-8") as file:
        quoting = rng.choice([csv.QUOTE_MINIMAL, csv.QUOTE_ALL, csv.QUOTE_NONNUMERIC])
        writer = csv.writer(file, delimiter=dialect["delimiter"], quoting=quoting)
        writer.writerows([list(table)] * dialect["header"] + list(table.itertuples(index=False)))


def with_duckdb(rng, table, path, dialect):
    with duckdb.connect() as connection:
        missing = rng.choice(["", "NULL"])
        connection.from_df(table).write_csv(
            str(path), sep=dialect["delimiter"], header=dialect["header"], na_rep=missing
        )


def expected(table, header):
    numbers = table.select_dtypes("number")
    names = {name: name if header else f"column{at}" for at, name in enumerate(table) if name not in numbers}
    metadata = [{names[name]: table[name][row] for name in names} for row in range(len(table))]
    return numbers.to_numpy(float).tolist(), metadata


@pytest.mark.parametrize("seed", range(int(os.environ.get("KNND_TABLE_SEEDS", "2"))))
@pytest.mark.parametrize("write", [with_pandas, with_csv, with_duckdb])
def test_exactly_the_table_or_a_named_cause(load, tmp_path, write, seed):
    rng, unaided = random.Random(f"{write.__name__} {seed}"), 0
    for _ in range(TABLES_PER_SEED):
        table, path = random_table(rng), tmp_path / "written.csv"
        dialect = {"delimiter": rng.choice(",;\t|"), "header": rng.random() < 0.8, "decimal": ".", "quote": "double"}
        write(rng, table, path, dialect)
        content = gzip.compress(path.read_bytes()) if rng.random() < 0.1 else path.read_bytes()
        shown = f"{dialect} {path.read_bytes()[:400]}"
        try:
            stored = load(content)
            unaided += 1
        except InvalidInputError as error:
            assert CAUSES.search(error.detail), f"{error.detail}: {shown}"
            stored = load(content, **dialect)
        assert (stored.vectors, stored.metadata) == expected(table, dialect["header"]), shown
        load.catalog.drop(load.name)
    assert unaided > 0.7 * TABLES_PER_SEED
