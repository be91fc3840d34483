"""Locust scenarios that check every answer. Run `python -m load_tests`."""
