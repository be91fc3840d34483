"""One module for each suite: a docstring that says what it measures, and `run(options: Options)`."""
