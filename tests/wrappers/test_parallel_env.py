import numpy as np
import pytest
from pettingzoo.test import parallel_api_test, parallel_seed_test

import reward_kernels as rk
from reward_kernels.wrappers import FeatureReward
from tests.wrappers.interfaces import ALL, spread
from tests.wrappers.playing import GAMMA, REWARD
from tests.wrappers.stubs import Visitors

CLOCK = rk.Reward({"clock": rk.Potential(lambda s: s.obs[0])}, env_weight=0)


def episode(env):
    env.reset(seed=0)
    steps = []
    while env.agents:
        steps.append(env.step(dict.fromkeys(env.agents, len(steps) % 2)))
    return steps


def rewards_of(env, agent):
    return [rewards.get(agent) for _, rewards, *_ in episode(env)]


def test_each_stay_of_an_agent_is_an_episode_of_its_own():
    env = rk.shape(Visitors(), CLOCK, gamma=1)
    assert rewards_of(env, "stays") == [1, 1, 1, 1, 1, 1]
    assert rewards_of(env, "returns") == [1, -2, 0, 1, -5, None]
    assert rewards_of(env, "late") == [0, 1, 1, 1, None, None]


def test_an_agent_still_reported_after_its_end_gets_no_reward():
    class Lingering(Visitors):
        def step(self, actions):
            results = super().step(actions)
            for column, filler in zip(results, (np.ones(1), 0.0, True, False, {}), strict=True):
                if self.t > 4:
                    column["late"] = filler
            return results

    assert rewards_of(rk.shape(Lingering(), CLOCK, gamma=1), "late") == [0, 1, 1, 1, 0, 0]


def test_actions_hold_each_agents_latest():
    seen = []
    episode(FeatureReward(Visitors(), lambda t: seen.append(t.actions) or 0))
    assert seen[0] == {"stays": 0, "returns": 0}
    assert seen[-1] == {"stays": 1, "returns": 0, "late": 1}


def test_groups_get_their_own_rewards():
    extra = rk.Reward({"extra": rk.Feature(rk.Constant(), 2)})
    env = rk.shape(Visitors(), rk.Reward(per_agent={"ret*|late": extra}))
    assert episode(env)[1][1] == {"stays": 1, "returns": 3, "late": 3}


def test_the_info_that_mpe_reuses_is_not_written_to():
    bare = spread()
    steps = episode(rk.shape(bare, REWARD, gamma=GAMMA))
    assert len({infos["agent_0"]["reward_terms"]["height"] for *_, infos in steps}) == 5
    assert not any(bare.step({})[4].values()) and not any(bare.reset()[1].values())


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("name", ["simple_spread", "speaker and listener", "generated agents"])
def test_pettingzoos_checks_pass(name):
    parallel_api_test(rk.shape(ALL[name](), REWARD, gamma=GAMMA), 30)
    parallel_seed_test(lambda: rk.shape(ALL[name](), REWARD, gamma=GAMMA), 30)


def test_a_difference_reward_from_the_users_counterfactual():
    def covered(env, without=None):
        world = env.unwrapped.world
        agents = [agent.state.p_pos for agent in world.agents if agent.name != without]
        gaps = [[np.linalg.norm(p - mark.state.p_pos) for p in agents] for mark in world.landmarks]
        return -np.min(gaps, axis=1).sum()

    term = rk.Difference(lambda t: covered(t.env), lambda t: covered(t.env, t.agent), weight=2)
    env = rk.shape(spread(local_ratio=0.0), rk.Reward({"mine": term}, env_weight=0))
    _, rewards, _, _, infos = episode(env)[-1]
    for agent, reward in rewards.items():
        assert reward == pytest.approx(2 * (infos[agent]["env_reward"] - covered(env, agent)))
    assert min(rewards.values()) >= 0 < max(rewards.values())


def test_a_difference_reward_from_the_envs_counterfactual():
    class Supplying(Visitors):
        def step(self, actions):
            *results, infos = super().step(actions)
            for agent, info in infos.items():
                info.update(global_reward=10, counterfactual_reward=len(agent))
            return *results, infos

    reward = rk.Reward({"mine": rk.Difference()}, env_weight=0)
    assert episode(rk.shape(Supplying(), reward))[1][1] == {"stays": 5, "returns": 3, "late": 6}
    with pytest.raises(rk.TermError, match="Unknown info key 'global_reward'"):
        episode(rk.shape(Visitors(), reward))
