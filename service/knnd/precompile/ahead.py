"""The process that compiles the commonest kernels into the cache for a server. It ends when its input is closed."""

import os
import threading

import knnd


def _end_with_the_server() -> None:
    os.read(0, 1)
    os._exit(1)


def main() -> None:
    threading.Thread(target=_end_with_the_server, daemon=True).start()
    from knnd.precompile import examples  # Slow, so only now.

    with knnd.open(threads=1) as db:
        examples.commonest(db)


if __name__ == "__main__":
    main()
