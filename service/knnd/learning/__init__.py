"""Classification, regression and evaluation over neighbour lists."""
