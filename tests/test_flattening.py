import numpy as np
import pytest
from gymnasium import spaces

from reward_kernels.core.rows import flatten, flatten_batch
from reward_kernels.core.spaces import is_numeric, width

NESTED = spaces.Dict(
    [
        ("z", spaces.Tuple([spaces.Discrete(3, start=2), spaces.MultiBinary(2)])),
        ("mission", spaces.Text(5)),
        ("image", spaces.Box(0, 255, (2, 3), np.uint8)),
    ]
)


def test_a_row_lists_a_dict_by_sorted_key_and_a_text_as_its_checksum():
    row = flatten({"z": (4, [1, 0]), "mission": "a", "image": np.arange(4).reshape(2, 2)})
    assert row.dtype == np.float32
    assert row.tolist() == [0, 1, 2, 3, 0xB7BE43, 4, 1, 0]


@pytest.mark.parametrize(
    ("space", "size", "numeric"),
    [(NESTED, 10, False), (NESTED["z"], 3, True), (spaces.Box(0, 1, ()), 1, True)],
)
def test_a_batch_holds_the_row_of_each_observation(space, size, numeric):
    space.seed(0)
    batch = [space.sample() for _ in range(4)]
    assert (width(space), is_numeric(space)) == (size, numeric)
    assert flatten_batch(batch).shape == (4, size)
    assert flatten_batch(batch).tolist() == [flatten(obs).tolist() for obs in batch]
