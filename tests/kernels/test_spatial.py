import itertools
import math
import pickle

import numpy as np
import pytest

from reward_kernels import Choice, Info, InputError, Range, State, kernels
from reward_kernels.core import serialization
from reward_kernels.kernels import Position
from reward_kernels.kernels.catalogue import FAMILIES

FITTING = [(cls, dims) for cls in FAMILIES.values() for dims in (1, 2, 3, 4, 9) if cls.fits(dims)]


def box(dims, side=4):
    return Position(Info("at"), [side] * dims)


def at(point, **info):
    return State(None, {"at": point, **info})


def drawn(space, rng):
    def pick(path, parameter):
        if isinstance(parameter, Choice):
            return parameter.labels[rng.integers(len(parameter.labels))]
        return parameter.at(rng.random())

    return space.resolve(pick)


@pytest.mark.parametrize(
    ("cls", "shape", "expected"),
    [
        (kernels.SquaredExponential, {}, math.exp(-25 / 8)),
        (kernels.SquaredExponential, {"norm": 1}, math.exp(-49 / 8)),
        (kernels.RationalQuadratic, {"alpha": 3}, (1 + 25 / 24) ** -3),
        (kernels.InverseRadial, {}, 2 / 7),
        (kernels.Periodic, {"period": 20}, math.exp(-1 / 4)),
        (kernels.LocallyPeriodic, {"period": 20}, math.exp(-1 / 4 - 25 / 8)),
    ],
)
def test_the_textbook_forms_at_distance_five(cls, shape, expected):
    kernel = cls(box(2, 9), [1, 1], length_scale=2, sigma=3, normalise=False, **shape)
    assert kernel(at((4, 5))) == pytest.approx(9 * expected)


@pytest.mark.parametrize(("cls", "dims"), [pair for pair in FITTING if pair[1] in (1, 3, 9)])
def test_a_continuous_position_rounds_as_it_does_in_a_batch(cls, dims):
    rng = np.random.default_rng(dims)
    points = rng.uniform(-1, 5, (200, dims)).astype(np.float32)
    shapes = [drawn(cls(box(dims)).space(), rng) for _ in range(3)]
    shapes += [cls(box(dims), norm=3, sigma=0.3)] if hasattr(cls, "norm") else []
    for kernel in shapes:
        assert [kernel(at(tuple(point))) for point in points] == kernel.over(points).tolist()


def test_a_subclass_that_changes_the_formula_is_evaluated_by_it():
    class Flat(kernels.Linear):
        def formula(self, offset):
            return np.full(len(offset), 0.25)

    assert Flat(box(2), normalise=False)(at((0.5, 1.5))) == 0.25


@pytest.mark.parametrize(("cls", "dims"), FITTING)
def test_every_family_spans_0_to_1_and_a_row_equals_its_batch(cls, dims):
    rng = np.random.default_rng(dims)
    points = rng.integers(5, size=(20, dims))
    plain = cls(box(dims))
    for kernel in plain, drawn(plain.space().space("noise"), rng):
        values = kernel.over(points)
        low, high = kernel.bounds
        assert low <= values.min() < values.max() <= high
        assert [kernel(at(point)) for point in points] == values.tolist()
        assert [kernel(at(tuple(point))) for point in points.tolist()] == values.tolist()
        assert (
            serialization.decode(serialization.encode(kernel))
            == pickle.loads(pickle.dumps(kernel))
            == kernel
        )
    assert plain.bounds == (0, 1)
    if dims <= 3:
        dense = plain.over(list(itertools.product(np.linspace(0, 4, 17), repeat=dims)))
        assert (dense.min(), dense.max()) == pytest.approx((0, 1), abs=0.02)


@pytest.mark.parametrize(
    ("cls", "on_it"),
    [
        (kernels.Ellipsoid, lambda a, b: (np.sin(a), np.cos(a) * np.cos(b), np.cos(a) * np.sin(b))),
        (
            kernels.Hyperboloid,
            lambda a, b: (np.sinh(a), np.cosh(a) * np.cos(b), np.cosh(a) * np.sin(b)),
        ),
        (kernels.EllipticParaboloid, lambda a, b: (a**2 + b**2, a, b)),
        (kernels.HyperbolicParaboloid, lambda a, b: (a**2 - b**2, a, b)),
        (
            kernels.Torus,
            lambda a, b: (
                np.sin(a) / 4,
                (1 + np.cos(a) / 4) * np.cos(b),
                (1 + np.cos(a) / 4) * np.sin(b),
            ),
        ),
        (kernels.GenusTwo, lambda a, b: (0 * a + 0.25, np.sin(a), np.sin(2 * a))),
        (kernels.Diagonal, lambda a, b: (a, b, b)),
    ],
)
def test_a_surface_is_highest_on_its_parametric_form(cls, on_it):
    points = 2 + 3 * np.transpose(on_it(*np.random.default_rng(0).uniform(-1, 1, (2, 30))))
    kernel = cls(box(3), size=3, normalise=False)
    assert kernel.over(points) == pytest.approx(1)
    assert kernel.over(points + np.array([0.4, 0.9, 0])).mean() < 0.99


def test_axis_and_rotation_turn_a_surface():
    points = np.random.default_rng(0).uniform(0, 4, (30, 3))
    along_second = kernels.EllipticParaboloid(box(3), axis=1).over(points)
    turned = kernels.EllipticParaboloid(box(3), rotation=math.pi / 2).over(points)
    swapped = kernels.EllipticParaboloid(box(3)).over(points[:, [1, 0, 2]])
    assert along_second == pytest.approx(turned)
    assert along_second == pytest.approx(swapped)


def test_an_anchor_follows_the_state_and_a_stage_switches_the_kernel():
    chase = kernels.Linear(box(2), Info("prey"), stage=Info("hungry"))
    assert chase(at((0, 0), prey=(1, 1), hungry=True)) == 0.75
    assert chase(at((0, 0), prey=(4, 2), hungry=True)) == 0.25
    assert chase(at((0, 0), prey=(1, 1), hungry=False)) == 0


def test_noise_is_uniform_and_fixed_for_each_position_by_the_seed():
    points = list(itertools.product(range(40), repeat=2))
    one, other = (kernels.Linear(box(2), sigma=0, noise=2, seed=s).over(points) for s in (0, 1))
    assert np.histogram(one, bins=4, range=(0, 2))[0] == pytest.approx(400, abs=60)
    assert abs(np.corrcoef(one, other)[0, 1]) < 0.1
    assert abs(np.corrcoef(one[1:], one[:-1])[0, 1]) < 0.1
    again = kernels.Linear(box(2), sigma=0, noise=2).over(points[::-1])
    assert np.array_equal(again[::-1], one)


def test_a_space_searches_what_was_left_out():
    space = kernels.SquaredExponential(box(2, 8), norm=1).space()
    assert space.parameters() == {
        "anchor.0": Range(0, 8),
        "anchor.1": Range(0, 8),
        "length_scale": Range(1, 16, log=True),
    }


def test_any_kernel_draws_each_family_that_fits():
    space = kernels.AnyKernel(box(2), Info("prey"), ["gradients", "surfaces"], stage=Info("hungry"))
    assert serialization.decode(serialization.encode(space)) == space
    rng = np.random.default_rng(0)
    samples = [drawn(space, rng) for _ in range(60)]
    assert {type(kernel).__name__ for kernel in samples} == {
        *("Linear", "Irregular", "Split"),
        *("Ellipsoid", "Hyperboloid", "EllipticParaboloid", "Torus"),
    }
    assert all(kernel.stage == Info("hungry") and not kernel.parameters() for kernel in samples)


@pytest.mark.parametrize(
    ("build", "cause"),
    [
        (lambda: kernels.Linear(box(2), [1, 2, 3]), "3 dimensions, but the position has 2"),
        (lambda: kernels.Linear(box(2), Choice([(1, 2), (1,)])), "1 dimensions"),
        (lambda: kernels.Linear(box(2))(at((1, 2, 3))), "returned 3 coordinates"),
        (lambda: kernels.Linear(box(2), Info("to"))(at((1, 2), to=3)), "returned 1 coordinates"),
        (lambda: kernels.Linear(box(2))(at((1, math.nan))), "finite coordinates"),
        (lambda: kernels.GenusTwo(box(2)), "exactly 3 dimensions"),
        (lambda: kernels.Periodic(box(2), length_scale=0), "length_scale must be above 0"),
        (lambda: kernels.Periodic(box(2), length_scale=Range(-1, 1)), "length_scale must be above"),
        (lambda: kernels.Torus(box(3), axis=3), "axis must be at most 2"),
        (lambda: kernels.Split(box(2), direction=[0, 0]), "direction"),
        (lambda: kernels.Linear(lambda s: s.obs), "Position"),
        (lambda: Position(Info("at"), high=[1, 0]), "high must be above 0"),
        (lambda: kernels.AnyKernel(box(2), families=["radail"]), "Did you mean 'radial'"),
        (lambda: kernels.Linear(box(2)).space()(at((0, 0))), "search space"),
        (lambda: kernels.Linear(Position.grid(2, 2))(State(4, {})), "not a cell"),
        (lambda: kernels.Linear(Position.grid(2, 2))(State(np.eye(2), {})), "one cell number"),
        (lambda: kernels.AnyKernel(box(2), families=[]), "families is empty"),
        (lambda: kernels.AnyKernel(box(2))(at((0, 0))), "search space"),
    ],
)
def test_bad_input_names_its_cause(build, cause):
    with pytest.raises(InputError, match=cause):
        build()
