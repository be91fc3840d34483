"""The data directory: a catalog and journals made of files and SQLite logs."""
