"""What a supervisor and its workers tell each other. Each worker has one connection for orders and one for news."""

from enum import Enum, auto


class Order(Enum):
    """From the supervisor, after the worker's options."""

    LISTEN = auto()
    REPORT = auto()  # Answered with the worker's metrics.


class News(Enum):
    """From a worker. One that cannot start sends the error's text."""

    LOADED = auto()
    LISTENING = auto()
    SCRAPED = auto()  # Answered with the metrics of all workers.
