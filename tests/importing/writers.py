"""Files made in memory."""

import io

import pyarrow as pa
import pyarrow.parquet as pq


def parquet(columns, **options):
    content = io.BytesIO()
    pq.write_table(pa.table(columns), content, **options)
    return content.getvalue()
