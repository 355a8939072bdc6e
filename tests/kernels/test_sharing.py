import copy
import pickle
from dataclasses import dataclass

import numpy as np
import pytest

from reward_kernels import Info, InputError, State, Transition, kernels
from reward_kernels.kernels import Position
from reward_kernels.kernels.catalogue import FAMILIES
from reward_kernels.kernels.per_agent import IsAgent


class States(State):
    is_batch = True


class Transitions(Transition):
    is_batch = True


class CountingInfo(dict):
    def __init__(self, **entries):
        super().__init__(entries)
        self.keys_read = []

    def __getitem__(self, key):
        self.keys_read.append(key)
        return super().__getitem__(key)


def box():
    return Position(Info("at"), [4, 4])


def nested():
    chase = kernels.Linear(box(), Info("goal"), stage=Info("on"))
    hill = kernels.Periodic(box(), Info("goal"), noise=0.1)
    own = kernels.PerAgent({"a": kernels.Torus(box()).when(Info("on"))})
    return (chase + 2 * hill * kernels.Split(box())).normalised() + own


def test_equal_readers_are_read_once_on_a_step():
    info = CountingInfo(at=(1.5, 2.0), goal=(3, 3), on=True)
    nested()(State(None, info, "a"))
    assert sorted(info.keys_read) == ["at", "goal", "on"]


def test_equal_readers_are_read_once_in_a_batch():
    info = CountingInfo(at=np.ones((3, 2)), goal=np.zeros((3, 2)), on=np.ones(3))
    batch = States(None, info, np.array(["a", "b", "a"]))
    nested().combine(lambda reader: reader(batch))
    assert sorted(info.keys_read) == ["at", "goal", "on"]


def test_a_part_whose_stage_is_false_reads_nothing_else():
    kernel = kernels.Linear(box()) + kernels.Linear(box(), Info("goal"), stage=Info("on"))
    assert kernel(State(None, {"at": (2, 2), "on": False})) == 0.5


def test_a_reader_need_not_be_hashable():
    @dataclass
    class Scaled:
        factor: float

        def __call__(self, state):
            return self.factor * state.obs

    slow, fast = (kernels.Linear(Position(Scaled(factor), 8)) for factor in (1, 2))
    assert (slow + fast)(State(2, {})) == 0.75


def test_a_part_that_overrides_its_call_is_called_at_every_step():
    class Boosted(kernels.Linear):
        def __call__(self, state):
            return super().__call__(state) * state.info["boost"]

    kernel = Boosted(box()) + kernels.Linear(box())
    assert [kernel(State(None, {"at": (2, 2), "boost": b})) for b in (1, 3)] == [1, 2]


def test_a_sum_of_every_family_rounds_alike_on_steps_and_batches():
    rng = np.random.default_rng(0)
    position = Position(kernels.Entries([3, 0, 1]), [1, 2, 3], low=-1)
    parts = [cls(position, rng.random(3), sigma=0.7, noise=0.1) for cls in FAMILIES.values()]
    kernel, obs = sum(parts), rng.uniform(-1, 2, (100, 4)).astype(np.float32)
    values = kernel.combine(lambda reader: reader(States(obs, {}))).tolist()
    assert values == [kernel(State(row, {})) for row in obs]
    assert values == pytest.approx(sum(part.over(obs[:, [3, 0, 1]]) for part in parts))
    assert pickle.loads(pickle.dumps(kernel)) == copy.copy(kernel) == kernel


@pytest.mark.parametrize(
    ("reader", "obs", "expected"),
    [
        (kernels.Cell([3, 4]), np.array([0, 7, 11]), [[0, 0], [1, 3], [2, 3]]),
        (kernels.Cell([3, 4]), np.array([[5], [2]]), [[1, 1], [0, 2]]),
        (kernels.Entries([-1, 0]), np.array([[1, 2, 3], [4, 5, 6]]), [[3, 1], [6, 4]]),
        (kernels.Entries([1], "arm"), {"arm": np.array([[1, 2], [3, 4]])}, [[2], [4]]),
        (kernels.Entries([1, 0]), (np.array([1, 2]), np.array([3, 4])), [[3, 1], [4, 2]]),
    ],
)
def test_a_position_reader_gives_a_row_for_each_state(reader, obs, expected):
    assert reader.batched
    assert reader(States(obs, {})).tolist() == expected


@pytest.mark.parametrize(
    ("action", "actions"),
    [
        (np.array([[1, 0], [1, 1], [0, 0]]), None),
        ((np.array([1, 1, 0]), np.array([0, 1, 0])), None),
        (None, {"a": np.array([1, 1, 0]), "b": np.array([0, 1, 0])}),
    ],
)
def test_cooperators_are_counted_in_each_row(action, actions):
    batch = Transitions(0, action, 0, 0, False, False, {}, actions=actions)
    assert kernels.Cooperators()(batch).tolist() == [0.5, 1, 0]


@pytest.mark.parametrize(
    ("reader", "batch", "cause"),
    [
        (kernels.Cell([2, 2]), States(np.array([1, 4]), {}), "Observation 4 is not a cell"),
        (kernels.Cell([2, 2]), States(np.array([-1, 0]), {}), "Observation -1 is not a cell"),
        (kernels.Cell([2, 2]), States(np.eye(2), {}), "one cell number"),
        (IsAgent("a"), States(0, {}, np.array([None])), "needs who="),
        (kernels.Cooperators(), Transitions(0, np.ones(2), 0, 0, 0, 0, {}), "every agent's action"),
    ],
)
def test_a_bad_batch_names_its_cause(reader, batch, cause):
    with pytest.raises(InputError, match=cause):
        reader(batch)


def test_a_kernel_says_whether_it_reads_states_or_transitions():
    assert nested().reads is State
    assert kernels.AnyKernel(Position.grid(3, 3)).reads is State
    assert (2 * kernels.JointLinear()).reads is Transition
    assert kernels.Linear(Position(lambda t: t.next_obs, 4)).reads is Transition
