"""The contract that every term must meet for all wrappers and learners to agree on it."""

import pickle
from collections.abc import Callable
from typing import Any

import cloudpickle
import gymnasium as gym
import numpy as np

from reward_kernels.core.errors import describe
from reward_kernels.envs.making import Env, EnvFactory, make
from reward_kernels.learners.tabular.q_learning import QLearning
from reward_kernels.learners.training import train
from reward_kernels.rewards.reward import Reward
from reward_kernels.rewards.term import Term
from reward_kernels.wrappers.shaping import shape

_LAKE = Env("FrozenLake-v1", {"is_slippery": False, "max_episode_steps": 12})
_GAMMA, _STEPS, _COPIES = 0.9, 120, 3


def check_term(term: Term, env: EnvFactory = _LAKE, *, seed: int = 0) -> None:
    """Checks that a term gives the same rewards wherever it runs.

    - A new wrapper gives the same rewards again, so no memory is kept outside the term's own.
    - A pickled copy, as a worker gets, gives the same rewards.
    - A vector env gives what its copies give when each is shaped alone.
    - Q-learning gets the same rewards from the env's table, if it has one, as from the live env.

    Args:
        term: The term, with no ranges.
        env: An env id, or a function of no arguments that builds a single-agent Gymnasium env. By
            default a small deterministic FrozenLake.
        seed: The seed of the episodes.

    Raises:
        AssertionError: If the term breaks the contract. The message lists every failed check.
        InputError: If the term cannot run on this env at all.

    Examples:
        >>> from reward_kernels import Bonus, Constant
        >>> check_term(Bonus(Constant(), decay=0.5))
    """
    reward, failures = Reward({"term": term}), []

    def played(shaped: Reward, each_copy: bool) -> np.ndarray:
        def build() -> Any:
            return shape(make(env), shaped, gamma=_GAMMA) if each_copy else make(env)

        envs: Any = gym.vector.SyncVectorEnv([build] * _COPIES)
        envs = envs if each_copy else shape(envs, shaped, gamma=_GAMMA)
        envs.reset(seed=seed)
        envs.action_space.seed(seed)
        rewards = np.array([envs.step(envs.action_space.sample())[1] for _ in range(_STEPS)])
        envs.close()
        return rewards

    def trained() -> tuple[np.ndarray, ...]:
        if not _is_deterministic_table(env):
            return ()
        learner, factories = QLearning(gamma=_GAMMA, episodes=20), (env, lambda: _Live(make(env)))
        return tuple(train(one, reward, learner, seed).terms["term"] for one in factories)

    expected = played(reward, each_copy=True)
    checks: dict[str, Callable[[], tuple[np.ndarray, ...]]] = {
        "a second wrapper": lambda: (played(reward, True), expected),
        "a pickled copy": lambda: (played(pickle.loads(cloudpickle.dumps(reward)), True), expected),
        "a vector env": lambda: (played(reward, False), expected),
        "a table": trained,
    }
    for name, check in checks.items():
        try:
            if (both := check()) and not np.allclose(both[0], both[1], rtol=1e-6):
                gap = np.abs(both[0] - both[1]).max()
                failures.append(f"- On {name}, its rewards differ by up to {gap:.3g}.")
        except Exception as error:
            failures.append(f"- On {name}, it raised {describe(error)}")
    if failures:
        raise AssertionError("\n".join([f"{term!r} does not meet the term contract:", *failures]))


class _Live(gym.Wrapper):
    """A wrapper that declares no state, so that learners step the env itself."""


def _is_deterministic_table(env: EnvFactory) -> bool:
    """Whether unshaped training is the same on the env's table as on the live env."""
    try:
        runs = [train(one, None, QLearning(episodes=5)) for one in (env, lambda: _Live(make(env)))]
    except ValueError:
        return False
    return np.array_equal(runs[0].lengths, runs[1].lengths)
