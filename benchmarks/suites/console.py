"""The console in headless Chromium, on the cities. Needs the `dev` extra and a Chromium."""

import statistics

from playwright.sync_api import Browser, sync_playwright

from benchmarks.data.low_dimensional import cities
from benchmarks.harness import Options, Table
from knnd import Client
from tests.browser import launch
from tests.servers import temporary_server

KS = (1, 3, 15, 50)
# Resolves to the page's clock one frame after the canvas reports that it shows `value`.
_SHOWN = """async ([field, value]) => {
  while (document.querySelector("canvas")?.dataset[field] !== value) await new Promise(requestAnimationFrame);
  return performance.now();
}"""
_SET_K = """k => {
  const slider = document.querySelector("[name=k]"), began = performance.now();
  slider.value = k;
  slider.dispatchEvent(new Event("input", {bubbles: true}));
  return began;
}"""


def run(options: Options) -> None:
    data = cities()
    with temporary_server() as server, Client(server.url) as client:
        client.create("cities", 2, metric="haversine")
        client.write("cities", data.vectors, labels=data.labels)
        client.wait_until_built("cities")
        with sync_playwright() as playwright, launch(playwright) as browser:
            visits = [_visit(browser, server.url) for _ in range(options.repeats)]
    table = Table("The console on 234,908 cities (ms)", "Step", "Median", "Worst")
    for step in visits[0]:
        times = [visit[step] for visit in visits]
        table.add(step, round(statistics.median(times)), round(max(times)))


def _visit(browser: Browser, url: str) -> dict[str, float]:
    """With an empty cache."""
    with browser.new_context(viewport={"width": 1440, "height": 900}) as context:
        page = context.new_page()
        page.goto(f"{url}/#/cities", wait_until="commit")
        times = {
            "load, until the points are drawn": page.evaluate(_SHOWN, ["points", "10000"]),
            "load, until the regions are drawn": page.evaluate(_SHOWN, ["regions", "5 uniform"]),
        }
        for k in KS:
            page.wait_for_timeout(800)  # The picture before is sharpened meanwhile.
            began = page.evaluate(_SET_K, k)
            times[f"regions after moving to k = {k}"] = page.evaluate(_SHOWN, ["regions", f"{k} uniform"]) - began
        return times
