"""What one would write in an afternoon: a FastAPI `def` route over scipy's KDTree. Takes a .npy file and a port."""

import sys

import numpy as np
import uvicorn
from fastapi import FastAPI
from pydantic import BaseModel
from scipy.spatial import KDTree


class Query(BaseModel):
    vector: list[float]
    k: int = 10


class Neighbor(BaseModel):
    id: int
    distance: float


class Answer(BaseModel):
    neighbors: list[Neighbor]


def main() -> None:
    app, tree = FastAPI(), KDTree(np.load(sys.argv[1]))

    @app.post("/query", response_model=Answer)
    def query(body: Query) -> dict:
        distances, rows = tree.query(body.vector, body.k)
        pairs = zip(rows.tolist(), distances.tolist(), strict=True)
        return {"neighbors": [{"id": row, "distance": distance} for row, distance in pairs]}

    uvicorn.run(app, host="127.0.0.1", port=int(sys.argv[2]), log_level="warning", access_log=False)


if __name__ == "__main__":
    main()
