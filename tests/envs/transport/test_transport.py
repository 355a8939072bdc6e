import itertools

import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env
from pettingzoo.test import api_test, parallel_api_test

import reward_kernels as rk
from reward_kernels.envs import transport

LEFT, RIGHT, UP, DOWN, STAY = range(5)
OPEN = "1...2\n..O..\n.....\n..H.."
GRASP = [(RIGHT, LEFT), (DOWN, DOWN)]


def play(moves, **options):
    env = transport.parallel_env(**options)
    env.reset()
    for actions in moves:
        stepped = env.step(dict(zip(env.agents, actions, strict=True)))
    return stepped


@pytest.mark.parametrize(
    ("moves", "events"),
    [
        ([(STAY, UP)], ["stayed", "hit_wall"]),
        ([(RIGHT, LEFT)], ["moved", "moved"]),
        ([(RIGHT, LEFT), (RIGHT, LEFT)], ["same_cell", "same_cell"]),
        ([(RIGHT, LEFT), (RIGHT, STAY), (DOWN, LEFT)], ["hit_object", "hit_agent"]),
        (GRASP, ["grasped", "grasped"]),
        ([(RIGHT, LEFT), (DOWN, STAY), (DOWN, STAY)], ["pulled_alone", "stayed"]),
        ([*GRASP, (DOWN, UP)], ["uncoordinated", "uncoordinated"]),
        ([*GRASP, (DOWN, STAY)], ["uncoordinated", "stayed"]),
        ([*GRASP, (LEFT, LEFT), (LEFT, LEFT)], ["hit_wall", "hit_wall"]),
        ([*GRASP, (DOWN, DOWN), (DOWN, DOWN)], ["home", "home"]),
    ],
)
def test_each_agent_has_the_thesis_event_and_the_expert_reward(moves, events):
    _, rewards, terminated, _, infos = play(moves, map=OPEN)
    assert [info["event"] for info in infos.values()] == events
    assert list(rewards.values()) == [{"home": 1, "grasped": 0.1}.get(e, 0) for e in events]
    assert all(terminated.values()) == (events[0] == "home")


@pytest.mark.parametrize(("agents", "states", "shortest"), [(2, 1148, 12), (1, 70, 8)])
def test_the_default_map_has_the_thesis_optimum(agents, states, shortest):
    env = transport.parallel_env(agents=agents)
    depths, homes = {env.state_key(): 0}, []
    for key in (queue := list(depths)):
        for actions in itertools.product(range(5), repeat=agents):
            env.restore_state(key)
            terminated = env.step(dict(zip(env.agents, actions, strict=True)))[2]
            if terminated["agent_0"]:
                homes.append(depths[key] + 1)
            elif env.state_key() not in depths:
                depths[env.state_key()] = depths[key] + 1
                queue.append(env.state_key())
    assert (len(depths), min(homes)) == (states, shortest)


def test_the_time_limit_truncates():
    _, _, terminated, truncated, _ = play([(STAY, STAY)] * 3, time_limit=3)
    assert all(truncated.values()) and not any(terminated.values())


@pytest.mark.filterwarnings("ignore")
def test_it_follows_all_three_apis():
    parallel_api_test(transport.parallel_env(time_limit=50), num_cycles=100)
    api_test(transport.env(time_limit=50), num_cycles=100)
    check_env(transport.gym_env())


def test_it_renders_as_text_and_as_a_picture():
    assert transport.parallel_env(render_mode="ansi").render() == transport.DEFAULT_MAP
    picture = transport.parallel_env(render_mode="rgb_array").render()
    assert picture.shape == (6 * 32, 7 * 32, 3)
    assert len(np.unique(picture.reshape(-1, 3), axis=0)) == 6


@pytest.mark.parametrize(
    "text",
    [
        "\ufeff" + OPEN.replace("\n", "\r\n"),
        OPEN.lower(),
        "\n\n" + OPEN.replace("\n", "  \n\n"),
        "My first map, 2027\n" + OPEN,
        "# hall\n" + OPEN,
        *("\n".join(map(mark.join, OPEN.split())) + "\n" + mark * 4 for mark in ",;\t "),
    ],
)
def test_a_map_is_read_as_people_save_it(text, tmp_path):
    path = tmp_path / "carte d'été.txt"
    path.write_text(text, encoding="utf-8", newline="")
    assert transport.parallel_env(map=path, render_mode="ansi").render() == OPEN + "\n"


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (OPEN.replace("O", "."), "needs one object"),
        (OPEN.replace("2", "1"), "needs one agent '1', and has 2"),
        (OPEN.replace("H", "."), "no home"),
        (OPEN.replace("H", "X"), "line 4 holds 'X'"),
        (OPEN + ".", "line 4 has 6 cells"),
        (OPEN.replace(".O.", "#O."), "cannot reach"),
        (OPEN.replace(".....", "##.##"), "wide enough"),
        (("." * 200 + "\n") * 200, "the limit is 10000"),
        ("missing.txt", "Cannot read missing.txt"),
    ],
    ids=range(9),
)
def test_a_malformed_map_names_the_cause(text, cause):
    with pytest.raises(rk.InputError, match=cause):
        transport.parallel_env(map=text)


@pytest.mark.parametrize(
    ("reward", "fitness", "effort"),
    [
        (None, 16.33, 39.72),
        (transport.event_reward({"grasped": 0.73}, otherwise=-0.1), 13.02, 40.87),
    ],
)
def test_fixed_rewards_learn_as_under_an_independent_implementation(reward, fitness, effort):
    runs = rk.evaluate(transport.parallel_env, reward, rk.QLearning(alpha=0.8), range(200))
    assert np.mean([run.lengths[-1] for run in runs]) == pytest.approx(fitness, abs=0.4)
    assert np.mean([run.lengths for run in runs]) == pytest.approx(effort, abs=0.9)
