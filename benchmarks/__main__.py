"""Run benchmark suites and print their tables as Markdown. Needs the `bench` extra."""

import argparse
import importlib
import pkgutil

from benchmarks import suites
from benchmarks.harness import Options, describe_machine
from knnd.resources import threads


def main() -> None:
    names = [module.name for module in pkgutil.iter_modules(suites.__path__)]
    parser = argparse.ArgumentParser("python -m benchmarks", description=__doc__)
    parser.add_argument("suites", nargs="*", metavar="suite", help=f"any of {', '.join(names)}; all by default")
    parser.add_argument("--threads", type=int, nargs="+", default=sorted({1, threads.thread_count()}))
    parser.add_argument("--only", nargs="+", default=[], help="run only cases whose name contains one of these")
    parser.add_argument("--repeats", type=int, default=3, help="the best of this many runs counts")
    arguments = parser.parse_args()
    if unknown := set(arguments.suites) - set(names):
        parser.error(f"no suite is called {', '.join(unknown)}; there are {', '.join(names)}")
    print(describe_machine())
    for name in arguments.suites or names:
        suite = importlib.import_module(f"{suites.__name__}.{name}")
        suite.run(Options(tuple(arguments.threads), tuple(arguments.only), arguments.repeats))


if __name__ == "__main__":
    main()
