"""Search structures behind one protocol, and the choice between them."""
