"""A table goes from file to a served model in three commands, and predicts as a scikit-learn pipeline does."""

import numpy as np
import pytest

import knnd
from knnd.cli import run
from tests.learning.tables import PROBLEMS, SCALERS
from tests.servers import Server


def untied(pipeline, features):
    """The rows whose last neighbour and whose winning class are both clear."""
    vectors, model = pipeline[:-1].transform(features), pipeline[-1]
    last, next_one = model.kneighbors(vectors, model.n_neighbors + 1)[0][:, -2:].T
    clear = next_one - last > 1e-9
    if hasattr(model, "predict_proba"):
        second, first = np.sort(model.predict_proba(vectors))[:, -2:].T
        clear &= first - second > 1e-9
    return clear


@pytest.mark.parametrize("name", PROBLEMS)
def test_three_commands(tmp_path, name):
    problem = PROBLEMS[name]()
    (known, held_out), file, place = problem.split(0), tmp_path / "table.csv", ["--data-dir", str(tmp_path / "data")]
    known.to_csv(file, index=False)
    scoring = ["--scoring", problem.scoring] if name == "payments" else []
    assert run(["import", "table", str(file), *problem.import_options(), *place]) == 0
    assert run(["evaluate", "table", "-k", "3,9", "--folds", "3", *scoring, "--apply", *place]) == 0
    with Server(tmp_path) as server, knnd.Client(server.url) as client:
        score = problem.score(held_out, problem.predict(client, "table", held_out))
        peer = problem.grid_search(known, [3, 9], folds=3)
        assert score == pytest.approx(peer.score(problem.features(held_out), held_out[problem.label]), abs=0.01)
        held = client.evaluate(
            "table", records=problem.records(held_out), labels=held_out[problem.label], scoring=problem.scoring
        )
        tuned = {name: client.describe("table")[name] for name in ("k", "weights", "scale")}
        assert {**tuned, "score": pytest.approx(score)} in held["results"]

        asked = held_out.copy()
        asked.loc[asked.index[:10], problem.categorical[0]] = "never seen"
        for scale in SCALERS:
            client.configure("table", scale=scale)
            for weights in ("uniform", "distance"):
                pipeline = problem.pipeline(7, weights, scale).fit(problem.features(known), known[problem.label])
                clear, expected = untied(pipeline, problem.features(asked)), pipeline.predict(problem.features(asked))
                assert clear.mean() > 0.8
                found = problem.predict(client, "table", asked, k=7, weights=weights)
                assert found[clear].tolist() == pytest.approx(expected[clear].tolist()), (scale, weights)
