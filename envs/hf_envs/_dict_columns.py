"""Matches the columns of a table to the keys of a dict, by name: `state_row` fills `row`."""

import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np

_PREFIX = re.compile(r"\s*(state|observation|obs|action|act|s|a)s?[\W_]+", re.IGNORECASE)


def plain(name: Any) -> str:
    """A name without its letter case, spaces and punctuation."""
    return re.sub(r"[^\w']|_", "", str(name).casefold())


def stem(column: str) -> str:
    """A column's plain name, without a prefix such as `state_`."""
    return plain(column[prefix.end() :] if (prefix := _PREFIX.match(column)) else column)


def columns_named(names: Sequence[str], columns: Sequence[Any]) -> list[Any]:
    """Return the column for each of the names. A lone column serves a lone name, whatever it is."""
    if len(names) == len(columns) == 1:
        return list(columns)
    found = []
    for name in names:
        exact = [column for column in columns if str(column) == name]
        like = exact or [column for column in columns if plain(column) == plain(name)]
        if len(like) != 1:
            raise ValueError(
                f"The state is in the columns {list(names)}, and the table has {list(columns)!r:.400}. "
                f"Give it one column {name!r}."
            )
        found += like
    return found


def entries_of(nested: Mapping[Any, Any], path: str = "") -> Iterator[tuple[str, Any]]:
    """The innermost values of a dict or a `Dict` space, in sorted order, each with its joined keys."""
    for key in sorted(nested):
        if isinstance(nested[key], Mapping):
            yield from entries_of(nested[key], path + plain(key))
        else:
            yield path + plain(key), nested[key]


def entry_numbers(columns: Sequence[str], nested: Mapping[Any, Any]) -> list[int]:
    """For each column, the number of the entry that it fills. Several may fill one, in their order."""
    keys, numbers = [key for key, _ in entries_of(nested)], []
    for column in columns:
        forms = plain(column), stem(column)
        fits = [
            (form == key, len(key), number)
            for number, key in enumerate(keys)
            for form in forms
            if form.startswith(key)
        ]
        numbers.append(max(fits)[-1] if fits else -1)
    if set(numbers) != set(range(len(keys))):
        raise ValueError(
            f"The columns {list(columns)} cannot be matched to the keys {sorted(nested)}. Name each "
            "column after the key that it fills."
        )
    return numbers


def as_cells(columns: Sequence[str], value: Mapping[Any, Any]) -> tuple[Any, ...]:
    """A dict, as the cells of a row with these columns."""
    numbers = entry_numbers(columns, value)
    cells = [
        [part] if numbers.count(number) == 1 else list(np.ravel(np.array(part, object)))
        for number, (_, part) in enumerate(entries_of(value))
    ]
    if sum(map(len, cells)) != len(columns):
        raise ValueError(f"{value!r} does not have one part for each of the columns {columns}.")
    return tuple(cells[number].pop(0) for number in numbers)
