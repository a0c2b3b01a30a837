"""Writes the same tasks in each of pyarrow's codecs, encodings and page versions, and checks their exports.

rows.py write | rows.py check
"""

import datetime
import decimal
import io
import itertools
import sys
import tarfile
from pathlib import Path

import pyarrow
import pyarrow.parquet as parquet

ROWS = range(60)


def task(n: int) -> bytes:
    packed = io.BytesIO()
    files = {"task.toml": '[environment]\ndocker_image = "acme/task:1"\n', "instruction.md": f"Count to {n}.\n", "tests/test.sh": "exit 0\n"}
    with tarfile.open(fileobj=packed, mode="w:gz" if n % 2 else "w") as archive:
        for name, text in files.items():
            info = tarfile.TarInfo(name)
            info.size = len(text)
            archive.addfile(info, io.BytesIO(text.encode()))
    return packed.getvalue()


def write() -> None:
    table = pyarrow.table({
        "source": [f"set-{n % 3}" for n in ROWS],
        "path": [f"count/{n}.tar.gz" for n in ROWS],
        "task_binary": [task(n) for n in ROWS],
        "tags": [None if n % 5 == 0 else ["x"] * (n % 3) for n in ROWS],
        "about": [{"score": n / 2, "hard": n % 2 == 0, "steps": [{"n": n}]} if n % 4 else None for n in ROWS],
        "counts": pyarrow.array([[("a", n)] for n in ROWS], pyarrow.map_(pyarrow.string(), pyarrow.int16())),
        "made": [datetime.datetime(2026, 1, 1, 0, n) for n in ROWS],
        "price": [decimal.Decimal(n) / 4 for n in ROWS],
        "nothing": [None for _ in ROWS],
    })
    codecs = ["none", "snappy", "gzip", "brotli", "zstd", "lz4"]
    encodings = ["DICTIONARY", "PLAIN", "DELTA_LENGTH_BYTE_ARRAY", "DELTA_BYTE_ARRAY"]
    for codec, encoding, version in itertools.product(codecs, encodings, ["1.0", "2.0"]):
        how = {"use_dictionary": False, "column_encoding": {"path": encoding, "task_binary": encoding}}
        parquet.write_table(table, f"{codec}-{encoding}-{version}.parquet", compression=codec, data_page_version=version,
                            row_group_size=45, write_batch_size=8, data_page_size=1000, **({} if encoding == "DICTIONARY" else how))


def check() -> None:
    exports = list(Path().glob("*.clean.parquet"))
    assert exports
    for path in exports:
        source, export = parquet.read_table(path.name.replace(".clean", "")), parquet.read_table(path)
        assert export.column_names == source.column_names, path
        assert export.to_pylist() == [row for n, row in enumerate(source.to_pylist()) if n % 10 != 7], path


{"write": write, "check": check}[sys.argv[1]]()
