import json

import numpy as np
import pytest
from gymnasium import spaces
from gymnasium.utils.env_checker import data_equivalence

from hf_envs._masks import legal_ranks
from hf_envs._spaces import Codec, build_space, describe_space

SPACES = [
    spaces.Discrete(5, start=-2),
    spaces.MultiDiscrete([[2, 3], [4, 2]], start=[[1, 0], [-3, 5]]),
    spaces.MultiBinary([2, 2]),
    spaces.Box(-3, 3, (2,), np.int16),
    spaces.Box(0, 1, (30, 30), bool),
    spaces.Tuple([spaces.Discrete(3), spaces.Dict(b=spaces.MultiBinary(2), a=spaces.Discrete(2))]),
]


@pytest.mark.parametrize("space", SPACES, ids=str)
def test_keys_ranks_batches_and_descriptions_round_trip(space):
    space.seed(0)
    codec, elements = Codec(space), [space.sample() for _ in range(20)]
    rebuilt = Codec(build_space(json.loads(json.dumps(describe_space(space)))))
    for element, again in zip(elements, codec.unbatch(codec.batch(elements)), strict=True):
        key = codec.key(element)
        assert key == codec.key(again) == rebuilt.key(element) == codec.key(codec.element(key))
        assert key == codec.key(codec.unrank(codec.rank(element)))
        assert codec.element(key) in space
        assert codec.unbatch(element) is None
    assert not data_equivalence(codec.unrank(0), codec.unrank(codec.size - 1))


def test_sizes_do_not_overflow():
    assert Codec(spaces.MultiDiscrete([4] * 32)).size == 2**64


def test_the_order_of_dict_keys_does_not_matter():
    parts = [("x", spaces.Discrete(2)), ("a", spaces.Discrete(3))]
    first, second = (Codec(spaces.Dict(order)) for order in (parts, parts[::-1]))
    assert first.key({"x": 1, "a": 2}) == second.key({"a": np.int8(2), "x": 1.0})


@pytest.mark.parametrize("element", [[0, 2], [0], [0.5, 1], "ab", None])
def test_elements_outside_the_space_are_refused(element):
    with pytest.raises(ValueError, match="outside the observation space"):
        Codec(spaces.MultiBinary(2)).check(element)


def test_masks_of_components_multiply():
    actions = Codec(spaces.MultiDiscrete([2, 3]), "action")
    for mask in ((np.array([0, 1]), np.array([1, 0, 1])), [0, 1, 1, 0, 1], [0, 0, 0, 1, 0, 1]):
        assert list(legal_ranks(mask, actions)) == [3, 5]


def test_the_size_of_a_space_of_images_is_exact():
    image = spaces.Box(0, 255, (280, 480, 3), np.uint8)
    assert Codec(spaces.Tuple([image, spaces.Discrete(3)])).size == 3 << (8 * 280 * 480 * 3)


@pytest.mark.parametrize(
    "space",
    [
        spaces.MultiBinary(3),
        spaces.MultiBinary((2, 3)),
        spaces.MultiDiscrete([2, 3], np.int16, start=[-1, 4]),
        spaces.Dict(board=spaces.MultiDiscrete([[2, 3], [4, 5]]), turn=spaces.Discrete(2)),
    ],
)
def test_a_described_space_comes_back_equal(space):
    assert build_space(json.loads(json.dumps(describe_space(space)))) == space
