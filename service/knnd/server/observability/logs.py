"""Log lines on standard error, for people or as JSON."""

import json
import logging
from datetime import UTC, datetime

from knnd.server.config import ServerConfig


class JsonFormatter(logging.Formatter):
    """Writes each log record as one JSON object."""

    def format(self, record: logging.LogRecord) -> str:
        line = {
            "time": datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds"),
            "level": record.levelname.lower(),
            "logger": record.name,
            "message": record.getMessage(),
            **getattr(record, "fields", {}),
        }
        if record.exc_info:
            line["exception"] = self.formatException(record.exc_info)
        return json.dumps(line)


def configure(config: ServerConfig) -> None:
    handler = logging.StreamHandler()
    plain = logging.Formatter("%(asctime)s %(levelname)s %(message)s")
    handler.setFormatter(JsonFormatter() if config.log_format == "json" else plain)
    logging.basicConfig(handlers=[handler], level=logging.WARNING, force=True)
    logging.captureWarnings(True)
    logging.getLogger("knnd").setLevel(config.log_level.upper())
    logging.getLogger("knnd.access").setLevel(logging.INFO if config.access_log else logging.WARNING)
