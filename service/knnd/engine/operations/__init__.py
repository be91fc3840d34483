"""What each operation does, by topic. `engine.planner` lists them."""
