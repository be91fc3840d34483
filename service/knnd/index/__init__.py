"""One named index, and the catalog of them."""
