from types import SimpleNamespace

import numpy as np
import pytest

import reward_kernels as rk
from reward_kernels import kernels
from reward_kernels.search.schedulers.hyperband.breeding import Breeder
from reward_kernels.search.schedulers.hyperband.superposing import Superposable

LINE, CELLS = kernels.Position.grid(9), np.arange(9)
HILL = kernels.SquaredExponential(LINE, [rk.Range(0, 8)], 1)


def hill(anchor):
    return HILL.replace(anchor=[anchor]).over(CELLS)


def brood(space, parents, mutation, count=60):
    trials = [SimpleNamespace(number=i, params=params) for i, params in enumerate(parents)]
    breeder = Breeder(space, trials, mutation, np.random.default_rng(0))
    return [breeder.draw() for _ in range(count)]


def test_a_superposed_child_has_the_mean_of_its_parents_kernels_and_has_the_terms_of_both():
    terms = {"k": rk.Potential(HILL), "step": rk.Feature(rk.Constant(), optional=True)}
    space = Superposable(rk.Reward(terms), rk.QLearning())
    parents = [{"k.fn.anchor.0": 1, "step.used": False}, {"k.fn.anchor.0": 6, "step.used": True}]
    children = [one for one in brood(space, parents, mutation=0) if one.origin == "superposed"]
    assert {child.parents for child in children} == {(0, 1), (1, 0)}
    for child in children:
        reward, _ = space.at(child.params)
        assert reward.terms["k"].fn.over(CELLS) == pytest.approx((hill(1) + hill(6)) / 2)
        assert "step" in reward.terms


def test_each_layer_takes_its_fraction_of_all_below_it_also_in_a_group_of_agents():
    space = Superposable(
        rk.Reward(per_agent={"a": rk.Reward({"k": rk.Bonus(HILL)})}), rk.QLearning()
    )
    params = {"a.k.fn.anchor.0": 0, "superposed.1.share": 0.5, "superposed.2.share": 0.2}
    params |= {"superposed.1.a.k.fn.anchor.0": 4, "superposed.2.a.k.fn.anchor.0": 8}
    kernel = space.at(params)[0].per_agent["a"].terms["k"].fn
    assert kernel.over(CELLS) == pytest.approx(0.4 * hill(0) + 0.4 * hill(4) + 0.2 * hill(8))


def test_every_generation_stays_in_the_space():
    anything = kernels.AnyKernel(kernels.Position.grid(4, 4), families=["radial", "surfaces"])
    either = rk.Choice([rk.Potential(anything, rk.Range(0.1, 1, log=True)), rk.Bonus(anything)])
    reward = rk.Reward({"a": either, "b": rk.Potential(anything, optional=True)})
    space = Superposable(reward, rk.QLearning(alpha=rk.Range(0.1, 1)))
    parents, layers = [], set()
    for _ in range(5):
        children = brood(space, parents, mutation=0.5, count=16)
        for child in children:
            for path, value in child.params.items():
                parameter = space.parameters[path]
                if isinstance(parameter, rk.Range):
                    assert parameter.low <= value <= parameter.high
                else:
                    assert value in parameter.labels
            for term in space.at(child.params)[0].terms.values():
                assert term.fn.bounds == pytest.approx((0, 1))
            layers.add(sum(path.endswith(".share") for path in child.params))
        parents = sorted((child.params for child in children), key=len)[-4:]
    assert layers == {0, 1, 2}
