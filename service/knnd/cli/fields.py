"""The commands' options, written by scripts/generate.py from `knnd.model` and `ServerConfig`."""

# ruff: noqa: E501
# fmt: off
from pathlib import Path
from typing import Annotated, Any, Literal, Required, TypedDict

from knnd.cli.options import (
    integer,
    items,
    json_value,
    name_or_number,
    name_or_numbers,
    number,
    one_or_several,
    option,
    ranges,
)


class ServerConfig(TypedDict, total=False):
    """The options of `knnd serve`, which owns its socket and its process."""

    data_dir: Annotated[Path, option('Where indexes are stored. By default knnd-data. [KNND_DATA_DIR]')]
    database: Annotated[str, option('Store them in PostgreSQL instead, which servers can share: postgresql://USER@HOST/NAME. [KNND_DATABASE]')]
    stale_reads: Annotated[float, option('Seconds that reads go on while that database cannot be reached. [KNND_STALE_READS]', number)]
    threads: Annotated[int, option('For searches and builds; all usable cores if unset. [KNND_THREADS]', integer)]
    api_key: Annotated[str, option('The key for every call. Prefer the variable to the flag. [KNND_API_KEY]')]
    read_only_key: Annotated[str, option('A key for callers that may only read. [KNND_READ_ONLY_KEY]')]
    no_auth: Annotated[bool, option('Listen beyond loopback without a key. [KNND_NO_AUTH]')]
    allow_origin: Annotated[list[str], option('Let pages from this origin call, such as https://app.example.com (repeatable). [KNND_ALLOW_ORIGIN]')]
    root_path: Annotated[str, option('The prefix under which a proxy serves it, such as /knn. [KNND_ROOT_PATH]')]
    memory_limit: Annotated[str, option('What indexes may hold, e.g. 4GiB; under half of the container or machine if unset. [KNND_MEMORY_LIMIT]')]
    cluster: Annotated[str, option('A Ray cluster for indexes with shards: HOST:PORT, or auto. [KNND_CLUSTER]')]
    shard_wait: Annotated[float, option('Seconds that calls wait for a lost shard before they get a 503. By default 10. [KNND_SHARD_WAIT]', number)]
    queue_limit: Annotated[int, option('Small requests that may wait; a sixteenth as many long ones. By default 1024. [KNND_QUEUE_LIMIT]', integer)]
    log_level: Annotated[Literal["debug", "info", "warning", "error"], option('The least that is logged. By default info. [KNND_LOG_LEVEL]')]
    access_log: Annotated[bool, option('Log every request. [KNND_ACCESS_LOG]')]
    host: Annotated[str, option('The address to listen on. Any but loopback needs a key. By default 127.0.0.1. [KNND_HOST]')]
    port: Annotated[int, option('0 picks a free one. By default 8000. [KNND_PORT]', integer)]
    workers: Annotated[int, option('Processes on the one port; more than one needs --database. By default 1. [KNND_WORKERS]', integer)]
    short_cut: Annotated[bool, option('Answer small searches and writes below FastAPI, for speed. On by default. [KNND_SHORT_CUT]', negative="--no-short-cut")]
    stall_timeout: Annotated[float, option('Seconds that a client may stall while sending or receiving. By default 30. [KNND_STALL_TIMEOUT]', number)]
    shutdown_timeout: Annotated[float, option('Seconds from SIGTERM to exit, at most. By default 25. [KNND_SHUTDOWN_TIMEOUT]', number)]
    log_format: Annotated[Literal["plain", "json"], option('How log lines are written. By default plain. [KNND_LOG_FORMAT]')]


class NewIndex(TypedDict, total=False):
    """Create an index."""

    algorithm: Annotated[Literal["auto", "brute", "kd_tree", "ball_tree", "hnsw"], option('How to search; `auto` picks the fastest by measuring.')]
    recall: Annotated[float, option('The mean share of true neighbours to find. By default 1, which is exact.', number)]
    scale: Annotated[Any, option('Divide each dimension: none, standard, minmax, or a list of divisors. Write a list as 1,10,5.', name_or_numbers, metavar="TEXT", accepts_keys=False)]
    features: Annotated[list[str], option('A name for each feature, as records have it. Repeat it for each.')]
    categorical: Annotated[list[str], option('The features that are categories, not numbers. Repeat it for each.')]
    missing: Annotated[Literal["error", "impute"], option('`impute` fills a gap with the median, or makes it a category.')]
    k: Annotated[int, option('Neighbours that classify and regress use by default.', integer, alias="-k")]
    weights: Annotated[Literal["uniform", "distance"], option('Their default weighting.')]
    class_weight: Annotated[Literal["none", "balanced"], option('`balanced` makes rare classes count for more in a vote.')]
    leaf_size: Annotated[int, option("Points in a tree's leaf.", integer)]
    split: Annotated[Literal["variance", "cyclic"], option('How a kd-tree picks the axis to split.')]
    m: Annotated[int, option('Links of an HNSW node.', integer)]
    ef_construction: Annotated[int, option('Beam width while HNSW is built.', integer)]
    ttl: Annotated[Any, option('Seconds that a point lasts from its write, or none. For later writes.', name_or_number, metavar="TEXT", accepts_keys=False)]
    shards: Annotated[int, option('Parts to spread the index over, on a cluster.', integer)]
    metric: Annotated[Literal["euclidean", "manhattan", "chebyshev", "minkowski", "cosine", "dot", "haversine"], option('What distance means; euclidean by default.')]
    p: Annotated[float, option('The exponent of minkowski.', number)]
    dtype: Annotated[Literal["float32", "float64"], option('How vectors are stored.')]
    dimension: Required[Annotated[int, option('The length of each vector, or the number of features.', integer, alias="-d")]]


class IndexChanges(TypedDict, total=False):
    """The settings that can change during an index's life."""

    algorithm: Annotated[Literal["auto", "brute", "kd_tree", "ball_tree", "hnsw"], option('How to search; `auto` picks the fastest by measuring.')]
    recall: Annotated[float, option('The mean share of true neighbours to find. By default 1, which is exact.', number)]
    scale: Annotated[Any, option('Divide each dimension: none, standard, minmax, or a list of divisors. Write a list as 1,10,5.', name_or_numbers, metavar="TEXT", accepts_keys=False)]
    features: Annotated[list[str], option('A name for each feature, as records have it. Repeat it for each.')]
    categorical: Annotated[list[str], option('The features that are categories, not numbers. Repeat it for each.')]
    missing: Annotated[Literal["error", "impute"], option('`impute` fills a gap with the median, or makes it a category.')]
    k: Annotated[int, option('Neighbours that classify and regress use by default.', integer, alias="-k")]
    weights: Annotated[Literal["uniform", "distance"], option('Their default weighting.')]
    class_weight: Annotated[Literal["none", "balanced"], option('`balanced` makes rare classes count for more in a vote.')]
    leaf_size: Annotated[int, option("Points in a tree's leaf.", integer)]
    split: Annotated[Literal["variance", "cyclic"], option('How a kd-tree picks the axis to split.')]
    m: Annotated[int, option('Links of an HNSW node.', integer)]
    ef_construction: Annotated[int, option('Beam width while HNSW is built.', integer)]
    ttl: Annotated[Any, option('Seconds that a point lasts from its write, or none. For later writes.', name_or_number, metavar="TEXT", accepts_keys=False)]
    shards: Annotated[int, option('Parts to spread the index over, on a cluster.', integer)]


class Import(TypedDict, total=False):
    """Store a file's rows. Settings apply to the index, whether it is new or not; `features` picks columns."""

    algorithm: Annotated[Literal["auto", "brute", "kd_tree", "ball_tree", "hnsw"], option('How to search; `auto` picks the fastest by measuring.')]
    recall: Annotated[float, option('The mean share of true neighbours to find. By default 1, which is exact.', number)]
    scale: Annotated[Any, option('Divide each number by its deviation, by its range, or by divisors such as `1,10`. Write a list as 1,10,5.', name_or_numbers, metavar="TEXT", accepts_keys=False)]
    features: Annotated[list[str], option('The columns that make the vector. By default the numeric ones. Repeat it for each.')]
    categorical: Annotated[list[str], option('Columns that are features, and whose values are categories. Repeat it for each.')]
    missing: Annotated[Literal["error", "skip", "impute"], option('What to do with a row that lacks a feature. By default `error`, unless the index imputes.')]
    k: Annotated[int, option('Neighbours that classify and regress use by default.', integer, alias="-k")]
    weights: Annotated[Literal["uniform", "distance"], option('Their default weighting.')]
    class_weight: Annotated[Literal["none", "balanced"], option('`balanced` makes rare classes count for more in a vote.')]
    leaf_size: Annotated[int, option("Points in a tree's leaf.", integer)]
    split: Annotated[Literal["variance", "cyclic"], option('How a kd-tree picks the axis to split.')]
    m: Annotated[int, option('Links of an HNSW node.', integer)]
    ef_construction: Annotated[int, option('Beam width while HNSW is built.', integer)]
    ttl: Annotated[Any, option('Seconds that a point lasts from its write, or none. For later writes.', name_or_number, metavar="TEXT", accepts_keys=False)]
    shards: Annotated[int, option('Parts to spread the index over, on a cluster.', integer)]
    metric: Annotated[Literal["euclidean", "manhattan", "chebyshev", "minkowski", "cosine", "dot", "haversine"], option('What distance means; euclidean by default.')]
    p: Annotated[float, option('The exponent of minkowski.', number)]
    dtype: Annotated[Literal["float32", "float64"], option('How vectors are stored.')]
    format: Annotated[Literal["csv", "parquet", "jsonl", "json", "npy", "xlsx"], option('`csv` reads any delimited text.')]
    sheet: Annotated[str, option("A workbook's sheet, by name or position. By default the first.")]
    label: Annotated[str, option("A column's name, or its position counted from 0, with -1 the last. By default the index's label column, or one named `label`.")]
    id: Annotated[str, option("A column's name, or its position counted from 0, with -1 the last. By default the index's id column, or else the points are numbered.")]
    exclude: Annotated[list[str], option('Columns that are kept as metadata although they are numeric. Repeat it for each.')]
    drop: Annotated[list[str], option('Columns that are not stored at all. Repeat it for each.')]
    parse_json: Annotated[list[str], option('Columns of delimited text whose cells are JSON values. Repeat it for each.')]
    na: Annotated[list[str], option('What marks a missing value, in place of NA N/A n/a #N/A NaN nan NULL null ?. Repeat it for each.')]
    delimiter: Annotated[str, option('One character, `tab`, or `whitespace` for any run of spaces and tabs.')]
    quote: Annotated[Literal["double", "none"], option('`none` reads quotation marks as plain text.')]
    encoding: Annotated[str, option('By default UTF-8.')]
    decimal: Annotated[Literal[".", ","], option('The decimal mark. Giving it allows thousands separators.')]
    header: Annotated[str, option("Whether the table's first row names the columns. Write true or false.")]
    skip_lines: Annotated[int, option('Lines to ignore at the top of the file.', integer)]
    mode: Annotated[Literal["append", "replace", "recreate"], option("Needed if the index has points and the file's ids are not used. `recreate` allows other columns.")]
    preview: Annotated[bool, option('Store nothing; report the columns, their roles and the first rows.')]


class ReadOptions(TypedDict, total=False):
    """How a file is to be read."""

    format: Annotated[Literal["csv", "parquet", "jsonl", "json", "npy", "xlsx"], option('`csv` reads any delimited text.')]
    sheet: Annotated[str, option("A workbook's sheet, by name or position. By default the first.")]
    label: Annotated[str, option("A column's name, or its position counted from 0, with -1 the last. By default the index's label column, or one named `label`.")]
    features: Annotated[list[str], option('The columns that make the vector. By default the numeric ones. Repeat it for each.')]
    exclude: Annotated[list[str], option('Columns that are kept as metadata although they are numeric. Repeat it for each.')]
    drop: Annotated[list[str], option('Columns that are not stored at all. Repeat it for each.')]
    parse_json: Annotated[list[str], option('Columns of delimited text whose cells are JSON values. Repeat it for each.')]
    na: Annotated[list[str], option('What marks a missing value, in place of NA N/A n/a #N/A NaN nan NULL null ?. Repeat it for each.')]
    delimiter: Annotated[str, option('One character, `tab`, or `whitespace` for any run of spaces and tabs.')]
    quote: Annotated[Literal["double", "none"], option('`none` reads quotation marks as plain text.')]
    encoding: Annotated[str, option('By default UTF-8.')]
    decimal: Annotated[Literal[".", ","], option('The decimal mark. Giving it allows thousands separators.')]
    header: Annotated[str, option("Whether the table's first row names the columns. Write true or false.")]
    skip_lines: Annotated[int, option('Lines to ignore at the top of the file.', integer)]


class Query(TypedDict, total=False):
    """Find the neighbours of one query."""

    k: Annotated[int, option('How many neighbours.', integer, alias="-k")]
    filter: Annotated[Any, option('Only points that match this Mongo-style filter, such as {"year": {"$gte": 2020}}. Write it as JSON.', json_value, metavar="TEXT", accepts_keys=False)]
    exact: Annotated[bool, option('Force an exact answer from an approximate index.')]
    radius: Annotated[float, option('Inclusive. Without k: every point within it, exactly.', number)]
    ef: Annotated[int, option('Overrides the HNSW beam that `recall` chose.', integer)]
    include: Annotated[list[Literal["vector", "metadata", "label"]], option('More about each neighbour. Separate several with commas.', items)]
    group_by: Annotated[str, option('A metadata field. Gives the nearest k groups by it, one after the other.')]
    group_size: Annotated[int, option('Points of each group; 1 by default.', integer)]
    diversity: Annotated[float, option('Maximal marginal relevance: 0 is the plain answer, 1 the most varied.', number)]
    candidates: Annotated[int, option('How many `diversity` chooses from; 5k by default, at least 20.', integer)]


class Classify(TypedDict, total=False):
    """Predict the label of one query."""

    k: Annotated[int, option('How many neighbours.', integer, alias="-k")]
    filter: Annotated[Any, option('Only points that match this Mongo-style filter, such as {"year": {"$gte": 2020}}. Write it as JSON.', json_value, metavar="TEXT", accepts_keys=False)]
    exact: Annotated[bool, option('Force an exact answer from an approximate index.')]
    radius: Annotated[float, option('Inclusive. Without k: every point within it, exactly.', number)]
    target: Annotated[str, option('The metadata field to predict; `label` by default.')]
    weights: Annotated[Literal["uniform", "distance"], option("`distance` weighs by 1/d. By default the index's setting.")]
    class_weight: Annotated[Literal["none", "balanced"], option("`balanced` divides a class's votes by its size. By default the index's setting.")]
    include: Annotated[list[Literal["vector", "metadata", "label"]], option('More about each neighbour. Separate several with commas.', items)]


class Regress(TypedDict, total=False):
    """Predict numbers for one query."""

    k: Annotated[int, option('How many neighbours.', integer, alias="-k")]
    filter: Annotated[Any, option('Only points that match this Mongo-style filter, such as {"year": {"$gte": 2020}}. Write it as JSON.', json_value, metavar="TEXT", accepts_keys=False)]
    exact: Annotated[bool, option('Force an exact answer from an approximate index.')]
    radius: Annotated[float, option('Inclusive. Without k: every point within it, exactly.', number)]
    target: Annotated[list[str] | str, option('The metadata field to predict, `label` by default, or a list of fields. Repeat it for each.', one_or_several)]
    weights: Annotated[Literal["uniform", "distance"], option("`distance` weighs by 1/d. By default the index's setting.")]
    include: Annotated[list[Literal["vector", "metadata", "label"]], option('More about each neighbour. Separate several with commas.', items)]


class Evaluate(TypedDict, total=False):
    """Score settings on an index's own labels."""

    task: Annotated[Literal["classify", "regress"], option("By default what the target's values suit, if that is clear.")]
    target: Annotated[list[str] | str, option('The metadata field to predict, `label` by default, or a list of fields. Repeat it for each.', one_or_several)]
    scoring: Annotated[Literal["accuracy", "balanced_accuracy", "f1", "roc_auc", "r2", "mae", "rmse"], option('What the best is best at; by default `accuracy` or `r2`.')]
    filter: Annotated[Any, option('Only points that match this Mongo-style filter, such as {"year": {"$gte": 2020}}. Write it as JSON.', json_value, metavar="TEXT", accepts_keys=False)]
    k: Annotated[list[int], option('By default 1 to 30. Write 1,3,5 or 1-30.', ranges, alias="-k")]
    weights: Annotated[list[Literal["uniform", "distance"]], option('By default both. Separate several with commas.', items)]
    scale: Annotated[list[Literal["none", "standard", "minmax"]], option('By default all that apply. Separate several with commas.', items)]
    class_weight: Annotated[list[Literal["none", "balanced"]], option("By default the index's setting. Separate several with commas.", items)]
    folds: Annotated[int, option('Cross-validate in place of leave-one-out.', integer)]
    stratified: Annotated[bool, option("Keep the classes' shares in each fold; 5 folds by default.")]
    group: Annotated[str, option('A metadata field. Points of one group never predict each other.')]
    seed: Annotated[int, option('Of the folds and the sample; 0 by default.', integer)]
    sample: Annotated[int, option('Points to score at most; 100,000 by default.', integer)]
    apply: Annotated[bool, option("Save the best combination as the index's settings.")]


class Count(TypedDict, total=False):
    """Count the points within a radius of each query."""

    filter: Annotated[Any, option('Only points that match this Mongo-style filter, such as {"year": {"$gte": 2020}}. Write it as JSON.', json_value, metavar="TEXT", accepts_keys=False)]


class Pairs(TypedDict, total=False):
    """List the pairs of points that lie within a radius of each other."""

    radius: Required[Annotated[float, option('Inclusive. With 0, the pairs are the duplicates.', number)]]
    filter: Annotated[Any, option('Only points that match this Mongo-style filter, such as {"year": {"$gte": 2020}}. Write it as JSON.', json_value, metavar="TEXT", accepts_keys=False)]


class Outliers(TypedDict, total=False):
    """Score points by their local outlier factor: about 1 for an ordinary point, and more for an isolated one."""

    k: Annotated[int, option('The neighbours to compare with: 20 by default.', integer, alias="-k")]
    filter: Annotated[Any, option('Only points that match this Mongo-style filter, such as {"year": {"$gte": 2020}}. Write it as JSON.', json_value, metavar="TEXT", accepts_keys=False)]
    limit: Annotated[int, option('How many of the highest scores to give: 100 by default.', integer)]


class Listing(TypedDict, total=False):
    """List points."""

    filter: Annotated[Any, option('Only points that match this Mongo-style filter, such as {"year": {"$gte": 2020}}. Write it as JSON.', json_value, metavar="TEXT", accepts_keys=False)]


class Restore(TypedDict, total=False):
    """Make an index from a snapshot."""

    replace: Annotated[bool, option('Swap out an index of this name, atomically.')]
    shards: Annotated[int, option('Parts to spread the index over, on a cluster.', integer)]
