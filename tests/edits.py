"""Every small edit of a saved file, as (what was done, the members of the new file)."""

import io
import json
import zipfile

import numpy as np

GONE = object()
VALUES = [GONE, None, -1, 0, 7, 10**30, 0.5, float("nan"), "text", True, [], {}, [[1]]]
ARRAY_EDITS = {
    "emptied": lambda a: a[:0],
    "shortened": lambda a: a[:-1],
    "narrowed": lambda a: a[..., :-1],
    "doubled": lambda a: np.concatenate([a, a]),
    "nested": lambda a: a[..., None],
    "one number": lambda a: a.flat[0],
    "reversed": lambda a: a[::-1],
    "zeroed": np.zeros_like,
    "raised": lambda a: a + a.dtype.type(99),
    "huge": lambda a: np.full_like(a, np.iinfo(a.dtype).max if a.dtype.kind == "i" else 1e308),
    "negative": lambda a: -2 - a,
    "fractional": lambda a: a + 0.5,
    "not numbers": lambda a: a * np.nan,
    "retyped": lambda a: a.astype(np.int8),
    "text": lambda a: a.astype(str),
}


def members_of(path):
    with zipfile.ZipFile(path) as file:
        return {name: file.read(name) for name in file.namelist()}


def write(path, members):
    with zipfile.ZipFile(path, "w") as file:
        for name, data in members.items():
            file.writestr(name, data)


def _places(node, place=()):
    children = node.items() if isinstance(node, dict) else enumerate(node[:2])
    for key, child in children:
        yield (*place, key), child
        if isinstance(child, dict | list):
            yield from _places(child, (*place, key))


def edits(members):
    text = members["manifest.json"]
    for place, old in _places(json.loads(text)):
        if place[-1] == "$array":
            for name, edit in ARRAY_EDITS.items():
                try:
                    np.save(data := io.BytesIO(), edit(np.load(io.BytesIO(members[old]))))
                except (TypeError, IndexError, OverflowError):  # It does not suit this array.
                    continue
                if data.getvalue() != members[old]:
                    yield (*place[:-1], name), {**members, old: data.getvalue()}
            continue
        for value in (value for value in VALUES if repr(value) != repr(old)):
            parent = manifest = json.loads(text)
            for key in place[:-1]:
                parent = parent[key]
            if value is GONE:
                del parent[place[-1]]
            else:
                parent[place[-1]] = value
            what = "gone" if value is GONE else repr(value)
            yield (*place, what), {**members, "manifest.json": json.dumps(manifest)}
