import matplotlib
import numpy as np
import pytest
from matplotlib import pyplot as plt

from reward_kernels import Info, InputError, Range, State, kernels
from reward_kernels.kernels import Kernel, Position

matplotlib.use("Agg")

LINE = Position.grid(5)
RISING, FALLING = kernels.Linear(LINE), kernels.Linear(LINE, [0])
CELLS = np.arange(5)


@pytest.fixture(autouse=True)
def closed_figures():
    yield
    plt.close("all")


def test_arithmetic_is_that_of_the_values():
    u = CELLS / 4
    kernel = (RISING + 1) * FALLING * -2 + sum([RISING, RISING])
    expected = (u + 1) * (1 - u) * -2 + 2 * u
    assert kernel.over(CELLS) == pytest.approx(expected)
    assert [kernel(State(cell, {})) for cell in CELLS] == pytest.approx(expected)
    assert kernel.bounds == (-4, 2)
    assert kernel.normalised().over(CELLS) == pytest.approx((expected + 4) / 6)


def test_a_composition_prints_as_it_is_written():
    a, b = kernels.JointLinear(), kernels.JointPeriodic(period=2)
    assert repr((a + b) * a * 2) == "(JointLinear() + JointPeriodic(period=2)) * JointLinear() * 2"
    staged = (a + a).when(kernels.Played(1)) + a
    assert repr(staged) == "(JointLinear() + JointLinear()).when(Played(1)) + JointLinear()"


def test_a_weight_in_a_composition_can_be_searched():
    assert (Range(0, 1) * RISING + FALLING).parameters() == {"parts.0.parts.0": Range(0, 1)}


def test_two_stages_must_both_hold():
    kernel = RISING.when(Info("a")).when(Info("b"))
    assert [kernel(State(4, {"a": a, "b": b})) for a, b in [(1, 1), (1, 0), (0, 1)]] == [1, 0, 0]


def test_each_agent_has_its_own_kernel_also_under_one_policy():
    kernel = kernels.PerAgent({"1": RISING, "2": FALLING}, who=Info("turn"))
    assert [kernel(State(1, {"turn": turn})) for turn in (1, 2, 3)] == [0.25, 0.75, 0]
    assert kernel.over([1], agent=2).tolist() == [0.75]
    with pytest.raises(InputError, match="needs who="):
        kernel.replace(who=None)(State(1, {}))


def test_a_kernel_saves_to_json_and_a_lambda_is_bound_again(tmp_path):
    def cell(state):
        return state.obs

    own = kernels.Periodic(Position(cell, 4), noise=0.1, seed=3)
    kernel = kernels.PerAgent({"a": (own + 2 * RISING).normalised()}, stage=Info("on"))
    kernel.save(tmp_path / "kernel.json")
    with pytest.raises(InputError, match="no import path"):
        Kernel.load(tmp_path / "kernel.json")
    rebound = {"a.kernel.parts.0.position": cell}
    assert Kernel.load(tmp_path / "kernel.json", functions=rebound) == kernel


def test_states_and_joint_actions_do_not_mix():
    with pytest.raises(InputError, match="cannot be joined"):
        RISING + kernels.JointLinear()


def test_a_heat_map_shows_each_cell():
    figure = kernels.Linear(Position.grid(3, 4), Info("goal")).plot(held={Info("goal"): (0, 3)})
    shown = figure.axes[0].collections[0].get_array()
    assert 5 * shown.data == pytest.approx(np.array([[2, 3, 4, 5], [1, 2, 3, 4], [0, 1, 2, 3]]))


def test_a_volume_is_drawn_in_slices():
    *panels, _colour_bar = kernels.Linear(Position.grid(3, 3, 3)).plot().axes
    corners = [axes.collections[0].get_array()[0, 0] for axes in panels]
    assert corners == pytest.approx([0, 1 / 6, 2 / 6])


def test_a_joint_action_kernel_is_drawn_as_a_curve():
    u, values = (kernels.JointLinear() * kernels.JointLinear()).plot().axes[0].lines[0].get_data()
    assert values == pytest.approx(u**2)
