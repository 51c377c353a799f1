import gzip
import json
from pathlib import Path

import numpy as np

LAYOUTS = {
    "lines": lambda rows: "".join(json.dumps(row) + "\n" for row in rows),
    "Windows": lambda rows: (
        "\ufeff" + "\r\n \r\n".join(json.dumps(r, ensure_ascii=False) for r in rows)
    ),
    "array": json.dumps,
    "indented array": lambda rows: "\ufeff\n" + json.dumps(rows, indent=2) + "\n",
    "indented objects": lambda rows: "\n".join(json.dumps(row, indent=1) for row in rows),
}


def write(name, rows, layout="lines"):
    text = rows if isinstance(rows, bytes) else LAYOUTS[layout](rows).encode()
    Path(name).write_bytes(gzip.compress(text) if name.endswith(".gz") else text)
    return name


def plain(value):
    if isinstance(value, dict):
        return {key: plain(part) for key, part in value.items()}
    if isinstance(value, np.ndarray | np.generic):
        value = value.tolist()
    return list(map(plain, value)) if isinstance(value, list) else value


def varied(count):
    """Each key changes its type now and then."""
    return [
        {
            "id": n,
            "text": 'a "word", é]\n' * (n % 40),
            "score": n / 2 if n % 7 else n,
            "url": None if n < count // 2 else f"u{n}",
            "ids": list(range(n % 4)),
            "meta": {"lang": "en", "tags": ["x"] * (n % 2)},
            "messages": [{"role": "user", "content": f"q{n}"}],
        }
        | ({"rare": True} if n % 50 == 11 else {})
        for n in range(count)
    ]
