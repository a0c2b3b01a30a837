"""Writes the files in this folder with pyarrow. table_test.go knows their rows."""

from pathlib import Path

import pyarrow
import pyarrow.parquet as parquet

HERE = Path(__file__).parent
ROWS = range(200)
paths = [f"group/task-{n}" for n in ROWS]
tasks = [None if n % 11 == 3 else f"{n % 50};".encode() * (n % 7 + 1) for n in ROWS]
small = {"data_page_size": 200, "write_batch_size": 20, "row_group_size": 150, "store_schema": False}

for codec, encoding, version in [
    ("none", "PLAIN", "1.0"),
    ("snappy", "DICTIONARY", "1.0"),
    ("zstd", "DICTIONARY", "2.0"),
    ("gzip", "DELTA_BYTE_ARRAY", "1.0"),
    ("brotli", "DELTA_LENGTH_BYTE_ARRAY", "2.0"),
    ("lz4", "PLAIN", "2.0"),
]:
    if encoding == "DICTIONARY":  # which gives way to PLAIN once it is full
        how = {"dictionary_pagesize_limit": 500}
    else:
        how = {"use_dictionary": False, "column_encoding": encoding}
    parquet.write_table(pyarrow.table({"path": paths, "task_binary": tasks}), HERE / f"{codec}-{encoding.lower()}.parquet",
                        compression=codec, data_page_version=version, write_page_checksum=codec == "none", **how, **small)

parquet.write_table(pyarrow.table({
    "tags": [None if n % 5 == 0 else [f"t{i}" for i in range(n % 3)] for n in ROWS],
    "path": paths,
    "about": [{"path": "nested", "score": n / 2} for n in ROWS],
    "task_binary": tasks,
    "solution_binary": [None] * len(ROWS),
    "number": list(ROWS),
}), HERE / "other-columns.parquet", use_dictionary=False, **small)
