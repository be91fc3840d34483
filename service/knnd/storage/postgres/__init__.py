"""The journal and catalog in PostgreSQL, which any number of servers share."""
