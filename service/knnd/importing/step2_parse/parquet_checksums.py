"""The checksums of Parquet pages. DuckDB ignores them, so Arrow reads the columns that have them."""

import re
from collections.abc import Collection
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

from knnd.errors import InvalidInputError
from knnd.importing.allowance import Allowance

# A page's header is Thrift. It opens with three integers, and a fourth is the checksum.
_HEADER_WITH_CHECKSUM = re.compile(rb"(?:\x15[\x80-\xff]*[\x00-\x7f]){3}\x15")
_BYTES_PER_VALUE = 24


def verify(path: Path, unread: Collection[str], allowance: Allowance) -> None:
    """Refuse a file with a damaged page, except in the columns named in `unread`."""
    with path.open("rb") as file:
        try:
            metadata = pq.read_metadata(path)
        except (OSError, pa.ArrowException):
            return  # DuckDB has accepted the file, and reads some that Arrow cannot.
        paths = [metadata.schema.column(leaf).path for leaf in range(metadata.num_columns)]
        # As a dictionary, a text that is repeated is held once.
        with pq.ParquetFile(path, metadata=metadata, read_dictionary=paths, page_checksum_verification=True) as pages:
            for group in range(metadata.num_row_groups):
                for leaf, name in enumerate(paths):
                    chunk = metadata.row_group(group).column(leaf)
                    file.seek(max(0, chunk.dictionary_page_offset or chunk.data_page_offset))
                    is_read = name not in unread and name.partition(".")[0] not in unread
                    if is_read and _HEADER_WITH_CHECKSUM.match(file.read(32)):
                        allowance.hold(3 * chunk.total_uncompressed_size + _BYTES_PER_VALUE * chunk.num_values)
                        _read(pages, group, leaf, name)


def _read(pages: pq.ParquetFile, group: int, leaf: int, name: str) -> None:
    try:
        pages.reader.read_row_group(group, column_indices=[leaf], use_threads=False)
    except (OSError, pa.ArrowException) as error:
        if "checksum" in str(error):
            problem = f'the file is damaged: a page of column "{name[:60]}" fails its checksum'
            raise InvalidInputError(problem, "invalid_file") from None
