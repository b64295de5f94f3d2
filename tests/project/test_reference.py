import inspect
import pydoc

import pytest

from hf_envs import TabularGame, TabularMDP
from tests.project import reference


def test_the_reference_is_up_to_date():
    assert reference.PAGE.read_text("utf-8") == reference.page(), "Run `make reference`."


def test_every_public_name_is_described():
    named = {name: value for _, section in reference.sections() for name, value in section.items()}
    for name, cls in list(named.items()):
        if inspect.isclass(cls):
            named |= {f"{name}.{own}": member for own, member in reference.members(cls).items()}
    assert len(named) > 150
    assert [name for name, value in named.items() if not reference.described(value)] == []


@pytest.mark.parametrize("cls", [TabularMDP, TabularGame])
def test_help_explains_each_argument_of_a_model(cls):
    text = pydoc.render_doc(cls, renderer=pydoc.plaintext)
    assert all(f" {name}: " in cls.__doc__ for name in inspect.signature(cls).parameters)
    assert "The start state" in text
