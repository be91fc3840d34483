"""The short cut of `knnd serve`: small searches are answered below FastAPI, and share their work."""
