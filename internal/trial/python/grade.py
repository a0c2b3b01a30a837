"""Usage: grade.py VERIFIER

Calls the verify() of a task's verifier.py, and writes what it returns as the
reward. An error leaves no reward. It needs Python 3.8, and no package.
"""

import asyncio
import inspect
import json
import math
import sys
import types
from pathlib import Path

HERE = Path(__file__).parent
LOGS = Path("/logs/verifier")


def load(path):
    sys.path[:1] = [str(path.parent), str(HERE.parent)]
    module = types.ModuleType("task_verifier")
    module.__file__ = str(path)
    sys.modules[module.__name__] = module
    exec(compile(path.read_bytes(), str(path), "exec"), vars(module))
    if not callable(getattr(module, "verify", None)):
        sys.exit(f"{path} has no function called verify")
    return module.verify


def call(verify, offered):
    by_place, by_name = [], {}
    parameters = inspect.signature(verify).parameters
    for name, parameter in parameters.items():
        value = offered.get(name, parameter.default)
        if parameter.kind == parameter.VAR_KEYWORD:
            by_name.update({key: offered[key] for key in offered if key not in parameters})
        elif parameter.kind == parameter.VAR_POSITIONAL:
            pass
        elif value is parameter.empty:
            sys.exit(f"verify() takes {name}, but Gym passes only {', '.join(offered)}")
        elif parameter.kind == parameter.POSITIONAL_ONLY:
            by_place.append(value)
        else:
            by_name[name] = value
    returned = verify(*by_place, **by_name)
    return asyncio.run(returned) if inspect.iscoroutine(returned) else returned


def is_number(value):
    return isinstance(value, (int, float)) and math.isfinite(value)


def is_table(value):
    return (
        isinstance(value, dict)
        and ("reward" in value or len(value) == 1)
        and all(isinstance(key, str) and is_number(value[key]) for key in value)
    )


def main(path):
    workspace = Path.cwd()
    offered = {
        "workspace": workspace,
        "task_data": json.loads((HERE / "task_data.json").read_bytes()),
        "response": json.loads((HERE / "response.json").read_bytes()),
        "state": {"workspace": workspace},
    }
    returned = call(load(Path(path)), offered)
    if is_number(returned):
        (LOGS / "reward.txt").write_text(repr(float(returned)))
    elif is_table(returned):
        (LOGS / "reward.json").write_text(json.dumps({key: float(returned[key]) for key in returned}))
    else:
        sys.exit(f'verify() returned {returned!r}: not a number, nor a dict of numbers with "reward" or just one key')


main(sys.argv[1])
