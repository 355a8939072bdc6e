"""The contract suite for terms, and a new term with memory that needs no edit elsewhere."""

import random

import gymnasium as gym
import numpy as np
import pytest

import reward_kernels as rk
from reward_kernels.kernels import Linear, Position
from reward_kernels.rewards.term import Memory, Payer, Term
from reward_kernels.testing import check_term


def progress(s):
    return s.obs / 15


def moved(t):
    return t.obs != t.next_obs


class Streak(Term):
    """Rewards each move by the number of moves in a row."""

    memory = Memory()
    weight: float = 1.0

    def formula(self, inputs):
        inputs.memory = (inputs.memory + 1) * inputs.read(moved)
        return self.weight * inputs.memory


class RepeatPayer(Payer):
    def begin(self, state):
        self.last = None

    def pay(self, transition, reached, terminated):
        repeated, self.last = transition.action == self.last, transition.action
        return float(repeated)


class Repeat(Term):
    payer = RepeatPayer


HILL = Linear(Position.grid(4, 4), anchor=[3, 3])
TERMS = [
    rk.Feature(moved, -0.5),
    rk.FirstActive(
        {"end": rk.Feature(lambda t: t.terminated, 3), "moved": rk.Feature(moved)},
        -1,
        rk.Constant(),
    ),
    rk.Difference(moved, lambda t: t.action, 2),
    rk.Potential(progress, 2, -0.5),
    rk.Potential(HILL + HILL * HILL),
    rk.Bonus(HILL, decay=0.5),
    rk.Novelty(rk.Constant(), decay=0.9),
    rk.Scheduled(rk.Potential(progress), steps=50),
    rk.Scheduled(rk.Bonus(progress), episodes=5),
    rk.Scheduled(Repeat(), steps=50),
    rk.Once(lambda s: s.obs > 3, 2),
    rk.Stages({"a": lambda s: s.obs % 4 > 0, "b": lambda s: s.obs > 3}, progress={"b": progress}),
    rk.Feature(rk.ActionRate(), -1),
    rk.Feature(rk.Tolerance(progress, (0.5, 0.6), 0.3)),
    rk.Feature(HILL),
    rk.Scheduled(rk.Once(progress), episodes=3, delay=2, curve="cosine"),
    Streak(),
    Repeat(),
]


@pytest.mark.parametrize("term", TERMS, ids=repr)
def test_a_term_meets_the_contract(term):
    check_term(term)


def test_a_new_term_with_memory_gives_the_rewards_worked_out_by_hand():
    env = rk.shape(gym.make("FrozenLake-v1", is_slippery=False), rk.Reward({"streak": Streak(2)}))
    for _ in range(2):
        env.reset(seed=0)
        assert [env.step(action)[1] for action in (2, 2, 3, 0, 0)] == [2, 4, 0, 2, 4]


def test_a_new_term_is_searched_and_runs_on_a_population():
    space = rk.Reward({"streak": Streak(rk.Range(0, 1))})
    options = {"trials": 2, "seeds": {"search": 1, "race": 2, "report": 2}, "workers": 0}
    result = rk.tune("FrozenLake-v1", space, rk.QLearning(episodes=5), quiet=True, **options)
    assert [list(trial.params) for trial in result.study.trials] == [["streak.weight"]] * 2
    run = rk.train(
        "reward_kernels/Dilemma-v0", rk.Reward({"a": Streak()}), rk.QLearning(episodes=2)
    )
    assert run.path == "arrays"


class Noisy(Term):
    def formula(self, inputs):
        return random.random()


class TwoFaced(Linear):
    """A kernel whose batch form is wrong, in the one class that states both."""

    def __call__(self, step):
        return super().__call__(step)

    def combine(self, read):
        return np.roll(super().combine(read), 1)


@pytest.mark.parametrize(
    ("term", "where"),
    [(Noisy(), "a second wrapper"), (rk.Potential(TwoFaced(Position.grid(4, 4))), "a table")],
)
def test_a_term_that_breaks_the_contract_fails(term, where):
    with pytest.raises(AssertionError, match=f"On {where}, its rewards differ"):
        check_term(term)
