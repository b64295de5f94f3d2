"""Writes docs/reference.md from the docstrings. `make reference` runs it."""

import inspect
import re
import textwrap
from functools import cached_property
from pathlib import Path

import hf_agents
import hf_envs
from hf_agents._agents.showing.state_values import Values
from hf_agents._display.table import Table
from hf_agents._evaluation.exact import Solution
from hf_agents._experiments.results import Standing

PAGE = Path(__file__).parents[2] / "docs" / "reference.md"
MODULES = [hf_agents, hf_agents.assumptions, hf_agents.average_reward, hf_envs]
LIBRARIES = {"gymnasium": "Gymnasium", "pettingzoo": "PettingZoo"}
RETURNED = [Solution, Standing, Table, Values]
NOT_MADE_BY_USERS = {
    "Batch",
    "Certificate",
    "Comparison",
    "Exploration",
    "Moment",
    "Report",
    "Task",
}


def sections():
    """Each heading, with the names and the objects under it."""
    for module in MODULES:
        named = {name: getattr(module, name) for name in module.__all__}
        yield f"`{module.__name__}`", {n: v for n, v in named.items() if not inspect.ismodule(v)}
    yield "Returned by the above", {cls.__name__: cls for cls in RETURNED}


def members(cls):
    """The public methods and properties that this project defines for it, base classes last."""
    found = {}
    for base in (base for base in cls.__mro__ if base.__module__.startswith("hf_")):
        for name, member in vars(base).items():
            is_member = callable(member) or isinstance(
                member, property | cached_property | classmethod
            )
            if is_member and not name.startswith("_") and name not in inspect.get_annotations(base):
                found.setdefault(name, getattr(cls, name))
    return {name: member for name, member in found.items() if not foreign_owner(cls, name)}


def foreign_owner(cls, name):
    """The library whose interface this method is, and whose docs describe it."""
    owners = (base.__module__.partition(".")[0] for base in cls.__mro__ if name in vars(base))
    return next((owner for owner in owners if owner in LIBRARIES), None)


def described(value):
    """Its own docstring, or a base class's from this project."""
    return re.sub(r"^\w+\(.*\)$", "", inspect.getdoc(value) or "")  # Tuples make one up.


def signature(name, value):
    if not callable(value) or name in NOT_MADE_BY_USERS or value in RETURNED:
        return name
    if inspect.isclass(value) and issubclass(value, BaseException):
        return name
    listed = inspect.signature(value).parameters.values()
    bare = [p.replace(annotation=p.empty) for p in listed if p.name != "self" and p.name[0] != "_"]
    return f"{name}{inspect.Signature(bare)}"


def fields(cls, text):
    """Unless `text` has listed them all."""
    names = [n for base in cls.__mro__ for n in inspect.get_annotations(base) if is_ours(base, n)]
    quoted = [f"`{name}`" for name in dict.fromkeys(names)]
    return "" if all(name in text for name in quoted) else f"Attributes: {', '.join(quoted)}."


def is_ours(base, name):
    return base.__module__.startswith("hf_") and not name.startswith("_")


def markdown(text):
    """Entries under `Args:` and the like become a list."""
    lines, listing = [], False
    for line in text.splitlines():
        if heading := re.fullmatch(r"(Args|Attributes|Returns|Raises):", line):
            line = "" if heading[1] in ("Args", "Attributes") else f"{line}\n"
        elif listing and (entry := re.match(r" {4}(\S.*?): (.*)", line)):
            line = f"- {', '.join(f'`{name}`' for name in entry[1].split(', '))}: {entry[2]}"
        elif listing:
            line = line[6:] if line.startswith(" " * 8) else line
        listing = bool(heading) or (listing and line[:1] in "- ")
        lines.append(line)
    return re.sub(r"\n{3,}", "\n\n", "\n".join(lines))


def entry(name, value, shown):
    """`shown` holds what was described before, under which name, so that nothing is said twice."""
    text = markdown(described(value))
    shared = text.partition("\n- ")[2]
    if shared and (first := shown.setdefault(shared, name)) != name:
        text = f"{text.partition(chr(10) + '- ')[0]}\nIts arguments are those of `{first}`."
    call = textwrap.fill(signature(name, value), 100, subsequent_indent="    ")
    yield from (f"### {name}", f"```\n{call}\n```" * (call != name), text)
    if not inspect.isclass(value):
        return
    if library := foreign_owner(value, "step"):
        yield f"It has the methods of a {LIBRARIES[library]} environment."
    yield fields(value, text)
    inherited = {}
    for own, member in members(value).items():
        first = shown.setdefault((own, getattr(member, "__func__", member)), name)
        if first == name:
            yield f"#### `{name}.{signature(own, member)}`\n\n{markdown(described(member))}"
        else:
            inherited.setdefault(first, []).append(f"`{own}`")
    yield from (f"As in `{first}`: {', '.join(names)}." for first, names in inherited.items())


def page():
    parts, shown = ["# Reference", "`make reference` writes this page from the docstrings."], {}
    for heading, named in sections():
        parts += [f"## {heading}", " · ".join(f"`{name}`" for name in named)]
        parts += [part for name, value in named.items() for part in entry(name, value, shown)]
    return "\n\n".join(filter(None, (part.strip() for part in parts))) + "\n"


if __name__ == "__main__":
    PAGE.write_text(page(), "utf-8")
