"""The keys by which saved files identify observations, and logged episodes."""

from typing import NamedTuple

import numpy as np

from hf_envs._labels import AnyLabel, label_from_bytes
from hf_envs._spaces import Codec, Key


class Fingerprints(NamedTuple):
    """For each episode of one log, its id and a hash of its transitions."""

    ids: np.ndarray
    contents: np.ndarray
    total: int  # A hash of all the log's rows that ignores their order.
    numbered: bool  # Whether the log gave the ids. Otherwise they are positions.


def pack_keys(table: dict[Key, int]) -> dict[str, np.ndarray]:
    """Turn a dict from observations' keys to state numbers into arrays."""
    states = np.array(list(table.values()), np.int64)
    raw = [key for key in table if isinstance(key, bytes)]
    if not raw:
        return {"states": states, "numbers": np.array(list(table), np.int64)}
    ends = np.cumsum([len(key) for key in raw])
    return {"states": states, "bytes": np.frombuffer(b"".join(raw), np.uint8), "ends": ends}


def unpack_keys(packed: dict[str, np.ndarray], codec: Codec, suffix: int = 0) -> dict[Key, int]:
    """The inverse of `pack_keys`. The last `suffix` bytes of a key are kept from the codec."""
    if "numbers" in packed:
        keys = packed["numbers"].tolist()
    else:
        raw = np.split(packed["bytes"], packed["ends"][:-1])
        keys = [
            codec.recompressed(k[: len(k) - suffix].tobytes()) + k[len(k) - suffix :].tobytes()
            for k in raw
        ]
    if isinstance(codec.space, AnyLabel):  # A file lists only the spellings that are not labels.
        for label in (label_from_bytes(key[: len(key) - suffix]) for key in keys):
            codec.space.keep(label, label)
    return dict(zip(keys, packed["states"].tolist(), strict=True))
