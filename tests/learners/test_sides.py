"""Which agents oppose each other, on games whose answer is known."""

from functools import partial

import gymnasium as gym
import numpy as np
import pytest
from pettingzoo import AECEnv, ParallelEnv
from pettingzoo.utils import BaseWrapper

import reward_kernels as rk
from reward_kernels.interaction.sides import check_one_side, sides_of
from reward_kernels.interaction.task import Task


class Game(ParallelEnv):
    """Rounds of a game whose `payoffs` map the joint action to a reward for each agent."""

    metadata = {}  # noqa: RUF012

    def __init__(self, payoffs, counts=(2, 2), rounds=1, names=None):
        self.possible_agents = names or list(range(len(counts)))
        self.payoffs, self.rounds = payoffs, rounds
        self.counts = dict(zip(self.possible_agents, counts, strict=True))

    def action_space(self, agent):
        return gym.spaces.Discrete(self.counts[agent])

    def reset(self, seed=None, options=None):
        self.agents, self.left = list(self.possible_agents), self.rounds
        return dict.fromkeys(self.agents, 0), {agent: {} for agent in self.agents}

    def step(self, actions):
        self.left -= 1
        received = dict(zip(actions, map(float, self.payoffs(*actions.values())), strict=True))
        obs, ended, cut, infos = (dict.fromkeys(received, x) for x in (0, not self.left, False, {}))
        self.agents = self.agents if self.left else []
        return obs, received, ended, cut, infos


class Fold(AECEnv):
    """The first player may only fold, so the second wins a chip and never acts."""

    metadata = {}  # noqa: RUF012
    possible_agents = ("small", "big")

    def action_space(self, agent):
        return gym.spaces.Discrete(3)

    def observe(self, agent):
        return {"observation": 0, "action_mask": np.array([0, 0, 1])}

    def reset(self, seed=None, options=None):
        self.agents, self.agent_selection = list(self.possible_agents), "small"
        self.rewards, self._cumulative_rewards, self.terminations, self.truncations = (
            dict.fromkeys(self.agents, 0) for _ in range(4)
        )
        self.infos = {agent: {} for agent in self.agents}

    def step(self, action):
        if self.terminations[self.agent_selection]:
            return self._was_dead_step(action)
        assert action == 2
        self.rewards, self.terminations = {"small": -1, "big": 1}, {"small": True, "big": True}
        return self._accumulate_rewards()


class Costly(BaseWrapper):
    """Tic-tac-toe in which a move costs its player `cost(action)`."""

    def __init__(self, cost):
        super().__init__(rk.Env("classic/tictactoe_v3")().unwrapped)
        self.cost = cost

    def step(self, action):
        mover, self.env._cumulative_rewards[self.agent_selection] = self.agent_selection, 0
        self.env.step(action)
        if action is not None:
            self.env._cumulative_rewards[mover] -= self.cost(action)


class ListPennies(gym.Env):
    observation_space = action_space = gym.spaces.Tuple([gym.spaces.Discrete(2)] * 2)

    def reset(self, *, seed=None, options=None):
        return (0, 0), {}

    def step(self, actions):
        won = float(actions[0] == actions[1])
        return (0, 0), [won, 1 - won], True, False, {}


def hunt(first, second, prey):
    caught = 10 * (prey and (first or second))
    return caught, caught, -caught


def matrix(table):
    return lambda row, column: (table[row][column], table[column][row])


def congestion(*routes):
    return [-routes.count(route) for route in routes]


HUNT = partial(Game, hunt, (2, 2, 2), names=["hunter_0", "hunter_1", "prey"])


@pytest.mark.parametrize(
    ("env", "expected"),
    [
        (HUNT, [["hunter_0", "hunter_1"], ["prey"]]),
        (partial(Game, matrix([[0, 1], [-1, 0]]), rounds=10**6), [[0], [1]]),
        (partial(Game, matrix([[-0.05, 1], [-1.02, 0]])), [[0], [1]]),
        (partial(Game, lambda *a: np.eye(3)[sum(a) % 3], (3, 3, 3)), [[0], [1], [2]]),
        (
            partial(Game, lambda *a: np.array([1, -1, 1, -1]) * (sum(a) - 2), (2,) * 4),
            [[0, 2], [1, 3]],
        ),
        (partial(Costly, lambda square: 0.3), [["player_1"], ["player_2"]]),
        (partial(Costly, lambda square: 2), [["player_1"], ["player_2"]]),
        (partial(Costly, lambda square: square / 15), [["player_1"], ["player_2"]]),
        (Fold, [["small"], ["big"]]),
        (ListPennies, [[0], [1]]),
        ("classic/tictactoe_v3", [["player_1"], ["player_2"]]),
        ("mpe2:simple_tag_v4", [["adversary_0", "adversary_1", "adversary_2"], ["agent_0"]]),
        ("mpe2:simple_adversary_v3", [["adversary_0"], ["agent_0", "agent_1"]]),
    ],
)
def test_opposed_sides_are_found(env, expected):
    assert sides_of(Task(env)) == expected


@pytest.mark.parametrize(
    "env",
    [
        partial(Game, matrix([[3, 0], [5, 1]])),
        partial(Game, matrix([[3, 0], [5, 1]]), rounds=20),
        partial(Game, matrix([[2, -1], [3, 0]])),
        partial(Game, matrix([[0, -1], [1, -10]])),
        partial(Game, matrix([[0, 0], [0, 0]])),
        partial(Game, lambda *a: (1, 2)),
        partial(Game, congestion, (2, 2, 3, 3)),
        partial(Game, lambda bus, car: (-1 - car % 2, -5 + 3 * (car % 2)), (2, 4)),
        "reward_kernels/Dilemma-v0",
        "reward_kernels/Traffic-v0",
        "reward_kernels/Transport-v0",
        "reward_kernels/DecentralisedDelivery-v0",
        "mpe2:simple_spread_v4",
        "lbforaging:Foraging-5x5-2p-1f-v3",
    ],
)
def test_teams_dilemmas_and_congestion_are_one_side(env):
    task = Task(env)
    assert sides_of(task) == [task.agents]
    check_one_side(task)


def test_one_agent_needs_no_play():
    task = Task("FrozenLake-v1")
    task.make = None
    assert sides_of(task) == [[None]]


def test_the_error_shows_patterns_that_select_each_side():
    with pytest.raises(rk.InputError) as raised:
        check_one_side(Task(HUNT))
    assert "hunter_0, hunter_1: agents=['hunter_*']\n  prey: agents=['prey']" in str(raised.value)
    hunters = Task(HUNT, ["hunter_*"])
    check_one_side(hunters)
    assert hunters.scored == {"hunter_0", "hunter_1"}


@pytest.mark.parametrize(("win", "loss", "draw"), [(1, 0, 0), (3, 0, 1), (1, -2, 0), (10, -1, 0)])
def test_a_game_with_a_winner_has_two_sides_whatever_its_rewards(win, loss, draw):
    def payoffs(one, other):
        return [(draw, draw), (win, loss), (loss, win)][(one - other) % 3]

    assert sides_of(Task(partial(Game, payoffs, (3, 3)))) == [[0], [1]]
