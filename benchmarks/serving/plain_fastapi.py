"""What one would write in an afternoon: a FastAPI route over scipy's KDTree. Takes a .npy file and a port.

It is in its fastest plain form: `async`, and with no response model.
"""

import sys

import numpy as np
import orjson
import uvicorn
from fastapi import FastAPI, Response
from pydantic import BaseModel
from scipy.spatial import KDTree


class Query(BaseModel):
    vector: list[float]
    k: int = 10


def main() -> None:
    app, tree = FastAPI(), KDTree(np.load(sys.argv[1]))

    @app.post("/query")
    async def query(body: Query) -> Response:
        distances, rows = tree.query(body.vector, body.k)
        pairs = zip(rows.tolist(), distances.tolist(), strict=True)
        neighbors = [{"id": row, "distance": distance} for row, distance in pairs]
        return Response(orjson.dumps({"neighbors": neighbors}), media_type="application/json")

    uvicorn.run(app, host="127.0.0.1", port=int(sys.argv[2]), log_level="warning", access_log=False)


if __name__ == "__main__":
    main()
