"""Writes a template's rows of seeded values, and checks what was rendered from them.

values.py write TEMPLATE | values.py check TEMPLATE RENDERED
"""

import json
import random
import struct
import sys
from pathlib import Path

chance = random.Random(1)
PIECES = ["a", " ", "é", "\x7f", "😀", "\\n", "\\r", "\\b", "\\/", "\\\\", '\\"', "\\u0000", "\\u001F", "\\u2028", "\\uffff", "\\ud83d\\ude00"]
HALVES = ["\\ud800", "\\udfff"]


def digits() -> str:
    return str(chance.randrange(10 ** chance.randrange(1, 25)))


def text(pieces: list[str]) -> str:
    return '"' + "".join(chance.choices(pieces, k=chance.randrange(4))) + '"'


def value(depth: int) -> str:
    sign = chance.choice(["", "-"])
    match chance.randrange(8 if depth < 3 else 6):
        case 0:
            return json.dumps(struct.unpack("d", chance.randbytes(8))[0])
        case 1:
            return sign + digits()
        case 2:
            return f"{sign}{digits()}.{'0' * chance.randrange(6)}{digits()}"
        case 3:
            return f"{sign}{chance.randrange(20)}{chance.choice('eE')}{chance.randrange(-330, 330) // chance.choice([1, 15])}"
        case 4:
            return chance.choice(["null", "true", "false", "NaN", "-Infinity", "-0", "-0.0"])
        case 5:
            return text(PIECES + HALVES if depth else PIECES)
        case 6:
            return "[" + " ,".join(value(depth + 1) for _ in range(chance.randrange(12))) + "]"
    return "{" + ",".join(f"{text(PIECES + HALVES)}:\t{value(depth + 1)}" for _ in range(chance.randrange(12))) + "}"


rows = Path(sys.argv[2]) / "tasks.jsonl"
if sys.argv[1] == "write":
    rows.write_text("".join(f'{{"task_id": "t{n}", "v": {value(0)}}}\n' for n in range(1000)), "utf-8")
else:
    for line in rows.read_text("utf-8").splitlines():
        fields = json.loads(line)
        task = Path(sys.argv[3]) / fields.pop("task_id")
        filled = fields["v"] if isinstance(fields["v"], str) else json.dumps(fields["v"])
        assert (task / "tests/value").read_bytes() == filled.encode(), line
        assert (task / "task_data.json").read_text() == json.dumps(fields, sort_keys=True) + "\n", line
