"""Finding and starting Chromium. Benchmarks use it too. As a program, it fails if there is none."""

import os
import shutil
import sys
from pathlib import Path

from playwright.sync_api import sync_playwright

# Chromium would otherwise call home.
FLAGS = [
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--disable-quic",
    "--disable-gpu",
    "--no-first-run",
]


def find_chromium(playwright):
    """The one named in KNND_CHROMIUM, else one on PATH, else Playwright's own, else None."""
    if named := os.environ.get("KNND_CHROMIUM"):
        return shutil.which(named)
    own = playwright.chromium.executable_path
    return shutil.which("chromium") or shutil.which("google-chrome") or (own if Path(own).exists() else None)


def launch(playwright):
    return playwright.chromium.launch(executable_path=find_chromium(playwright), args=FLAGS)


if __name__ == "__main__":
    with sync_playwright() as playwright:
        found = find_chromium(playwright)
    sys.exit(found is None)
