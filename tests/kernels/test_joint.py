import itertools

import numpy as np
import pytest

import reward_kernels as rk
from reward_kernels import kernels
from reward_kernels.envs import dilemma


def joint(actions):
    return rk.Transition(0, 0, 0.0, 0, False, False, {}, actions=actions)


def test_the_flattened_joint_action_counts_through_every_joint_action():
    every = [dict(enumerate(each)) for each in itertools.product(range(3), repeat=3)]
    assert [kernels.Flattened(3)(joint(one)) for one in every] == [i / 26 for i in range(27)]


def test_agents_are_flattened_in_the_order_of_their_names():
    assert kernels.Flattened()(joint({"a_10": 0, "a_2": 1})) == 2 / 3
    assert kernels.Flattened()(joint({i: int(i == 0) for i in range(5000)})) == 0.5


def test_a_user_says_how_to_read_the_joint_action():
    kernel = kernels.JointLinear(kernels.Cooperators(2, of=rk.Info("votes")))
    assert kernel(rk.Transition(0, 0, 0.0, 0, False, False, {"votes": np.array([2, 0])})) == 0.5


@pytest.mark.parametrize(
    "kernel", [kernels.JointLinear(), kernels.JointPeriodic(period=0.7, peak=0.2)]
)
def test_a_kernel_is_positive_or_has_zero_mean(kernel):
    u = (np.arange(2000) + 0.5) / 2000
    centred = kernel.replace(zero_mean=True)
    assert kernel.over(u).min() >= 0
    assert centred.over(u).mean() == pytest.approx(0, abs=1e-6)
    assert centred.bounds == pytest.approx((centred.over(u).min(), centred.over(u).max()), abs=1e-3)


def test_a_feature_rewards_those_in_its_stage():
    kernel = kernels.JointLinear(stage=kernels.Played(1))
    env = rk.shape(dilemma.parallel_env(agents=4), rk.Reward({"k": rk.Feature(kernel, 2)}))
    env.reset()
    infos = env.step(dict(zip(env.agents, [1, 1, 1, 0], strict=True)))[4]
    assert [info["reward_terms"]["k"] for info in infos.values()] == [1.5, 1.5, 1.5, 0]


def test_each_reader_sees_each_steps_own_joint_action():
    readers = {"0": kernels.Cooperators(0), "1": kernels.Cooperators(1), "i": kernels.Flattened()}
    reward = rk.Reward({name: rk.Feature(reader) for name, reader in readers.items()})
    env = rk.shape(dilemma.parallel_env(agents=4), reward)
    env.reset()
    actions = dict.fromkeys(env.agents, 0)
    for count, agent in enumerate(list(actions), 1):
        actions[agent] = 1
        for info in env.step(actions)[4].values():
            received = [info["reward_terms"][name] for name in readers]
            assert received == [1 - count / 4, count / 4, (16 - 2 ** (4 - count)) / 15]


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda: kernels.JointLinear()(rk.State(0, {})), "use it in a Feature"),
        (lambda: kernels.JointLinear(lambda t: [0, 1])(joint({})), "one number from 0 to 1"),
        (lambda: kernels.Flattened()(joint({0: 2})), "actions 0 to 1"),
        (lambda: kernels.Cooperators()(joint(None)), "every agent's action"),
        (lambda: kernels.JointPeriodic(period=0), "period must be above 0"),
    ],
)
def test_bad_input_names_its_cause(call, cause):
    with pytest.raises(rk.InputError, match=cause):
        call()
