"""What all work shares: threads, the memory budget, and a way to stop."""
