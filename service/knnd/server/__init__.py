"""The HTTP door: a FastAPI application over the engine, and the process that `knnd serve` runs it in."""
