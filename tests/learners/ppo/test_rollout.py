import copy
import pickle

import numpy as np
import pytest
from gymnasium import spaces

from reward_kernels import InputError
from reward_kernels.core.errors import NotFiniteError
from reward_kernels.learners.ppo.learner import PPO
from reward_kernels.learners.ppo.model import ActorCritic, DivergenceError, assign
from reward_kernels.learners.ppo.policy import Actor
from reward_kernels.learners.ppo.policy_options import PolicyOptions
from reward_kernels.learners.ppo.rollout import Rollout
from reward_kernels.learners.ppo.update import Optimizer

TWO = spaces.Discrete(2)


def build(space=TWO, slots=1, width=1, seed=0, net_arch=(), model=None, **hyperparameters):
    learner = PPO(steps=1, **{"n_steps": 2, "gamma": 0.5, "gae_lambda": 0.5} | hyperparameters)
    rng = np.random.default_rng(seed)
    model = ActorCritic(PolicyOptions.of({"net_arch": net_arch}), width, space, rng, **model or {})
    return model, Rollout(learner, model, slots, rng), Optimizer(learner, model, rng)


def valuing_its_input(**keywords):
    model, rollout, _ = build(**keywords)
    model.parameters()["value_net.weight"][:] = 1
    return rollout


def play_bandit(rollout, optimizer, rollouts):
    """The rewarded action is the one that the observation names."""
    cues = np.arange(32) % 2
    for _ in range(rollouts):
        rewards = rollout.act(np.eye(2)[cues]) == cues
        rollout.reward(rewards)
        rollout.terminate()
        optimizer.update(rollout.finish(np.eye(2)[cues]), 1.0)
        rollout.clear()
    return rewards.mean()


def test_players_who_take_turns_keep_an_unanswered_move_for_the_next_rollout():
    rollout = valuing_its_input(slots=2)
    rollout.act([[1]], [0])
    rollout.act([[10]], [1])
    rollout.reward([3], [0])
    rollout.act([[2]], [0])
    rollout.reward([5], [1])
    batch = rollout.finish([[20]], [1])
    assert batch.rows.tolist() == [0, 1]
    assert batch.advantages[batch.rows].tolist() == [3 + 2 / 2 - 1, 5 + 20 / 2 - 10]
    log_prob = batch.decisions.log_probs[2]

    rollout.clear()
    rollout.act([[20]], [1])
    rollout.reward([1, -1])
    rollout.terminate()
    batch = rollout.finish(np.zeros((0, 1)), [])
    assert batch.advantages[batch.rows].tolist() == [1 - 2, -1 - 20]
    assert batch.decisions.log_probs[0] == log_prob


def test_a_slot_that_skips_a_reset_step_leaves_no_trace_of_it():
    rollout = valuing_its_input(slots=2)
    rollout.act([[1], [2]])
    rollout.reward([1, 1])
    rollout.truncate([[8]], np.array([True, False]))
    rollout.act([[4]], [1])
    rollout.reward([np.nan, 6])
    batch = rollout.finish([[100], [6]])
    last = 6 + 6 / 2 - 4
    assert batch.advantages[batch.rows].tolist() == [1 + 8 / 2 - 1, 1 + 4 / 2 - 2 + last / 4, last]


def test_the_critic_reads_and_learns_from_states_of_its_own_width():
    model, rollout, optimizer = build(model={"state_width": 3}, learning_rate=0.01, n_epochs=1)
    weight = model.parameters()["value_net.weight"]
    weight[:] = 1
    rollout.act([[7]], states=[[1, 0, 2]])
    rollout.reward([1])
    batch = rollout.finish([[9]], states=[[4, 4, 4]])
    assert batch.advantages[batch.rows].tolist() == [1 + 12 / 2 - 3]
    optimizer.update(batch, 1.0)
    np.testing.assert_allclose(weight, [[1.01, 1, 1.01]], rtol=1e-5)


def test_only_the_chosen_columns_are_normalised():
    _, rollout, _ = build(slots=2, width=2, model={"normalize": [True, False]})
    rollout.act([[10, 10], [30, 30]])
    table = rollout.finish([[0, 0], [0, 0]]).decisions
    np.testing.assert_allclose(table.observations.rows[:2], [[-1, 10], [1, 30]], rtol=1e-3)


def test_tanh_is_accurate_to_float32():
    inputs = np.float32(np.concatenate([np.linspace(-12, 12, 9999), np.geomspace(1e-20, 1e30, 99)]))
    model, rollout, _ = build(slots=len(inputs), net_arch=[1])
    for name, view in model.parameters().items():
        view[:] = name.endswith("weight")
    values = rollout.finish(inputs[:, None]).values
    np.testing.assert_allclose(values, np.tanh(np.float64(inputs)), rtol=4e-7)
    assert np.abs(values).max() <= 1


@pytest.mark.parametrize(
    ("space", "biases", "mask", "mean", "std"),
    [
        (spaces.Discrete(3, start=-1), np.log([1, 9, 3]), [1, 0, 1], 0.5, 0.75**0.5),
        (spaces.Discrete(2), [5, 0], [0, 0], 0.5, 0.5),
        (spaces.MultiDiscrete([[2], [2]], start=[[0], [4]]), [0] * 4, None, [[0.5], [4.5]], 0.5),
        (spaces.MultiBinary(1), np.log([4]), None, 0.8, 0.4),
        (spaces.Box(-9, 9, (1, 2)), [1, -2], None, [[1, -2]], 1),
    ],
)
def test_samples_follow_the_distribution(space, biases, mask, mean, std):
    model, _, _ = build(space, model={"masked": mask is not None})
    model.parameters()["action_net.bias"][:] = biases
    masks = mask and np.tile(mask, (20_000, 1))
    actions = Actor(model, np.random.default_rng(0)).predict(np.zeros((20_000, 1)), masks)
    assert actions.shape[1:] == space.shape and actions.dtype == space.dtype
    np.testing.assert_allclose(actions.mean(0), mean, atol=0.03)
    np.testing.assert_allclose(actions.std(0), std, atol=0.03)


def test_training_learns_repeats_from_its_seed_and_survives_pickling():
    first, again, other = (
        build(slots=32, width=2, net_arch=[16], learning_rate=0.01, seed=seed) for seed in (0, 0, 1)
    )
    assert play_bandit(*first[1:], 20) > 0.9
    play_bandit(*other[1:], 20)
    play_bandit(*again[1:], 5)
    again = pickle.loads(pickle.dumps(again))
    play_bandit(*again[1:], 15)
    assert np.array_equal(first[0].weights, again[0].weights)
    assert not np.array_equal(first[0].weights, other[0].weights)


def test_a_models_arrays_restore_it_and_damaged_ones_change_nothing():
    model, rollout, optimizer = build(slots=32, width=2, model={"normalize": True})
    play_bandit(rollout, optimizer, 1)
    restored = build(width=2, seed=1, model={"normalize": True})[0]
    untouched, arrays = copy.deepcopy(restored), model.arrays()
    for damage in ({"value_net.bias": [np.nan]}, {"value_net.bias": [0, 0]}, {"extra": [0]}):
        with pytest.raises(InputError, match=next(iter(damage))):
            assign(restored.arrays(), arrays | damage)
    assert np.array_equal(restored.weights, untouched.weights)
    assign(restored.arrays(), arrays)
    assert np.array_equal(restored.weights, model.weights)
    np.testing.assert_allclose(restored.moments.mean, 0.5, rtol=1e-4)


@pytest.mark.parametrize("bad", [np.nan, np.inf, -np.inf])
def test_numbers_that_are_not_finite_are_named(bad):
    model, rollout, _ = build(width=2, model={"normalize": True})
    with pytest.raises(NotFiniteError, match=f"entry 1 of the flattened observation is {bad}"):
        rollout.act([[0, bad]])
    assert not model.moments.mean.any()
    rollout.act([[0, 0]])
    with pytest.raises(NotFiniteError, match="reward"):
        rollout.reward([bad])
    rollout.truncate([[bad, 0]])
    with pytest.raises(NotFiniteError, match="entry 0"):
        rollout.finish([[0, 0]])


def test_divergence_is_named():
    model, rollout, optimizer = build()
    rollout.act([[1]])
    rollout.reward([1e30])
    with pytest.raises(DivergenceError, match="loss"):
        optimizer.update(rollout.finish([[1]]), 1.0)
    model.parameters()["action_net.weight"][:] = 1e30
    with pytest.raises(DivergenceError, match="output"):
        rollout.act([[1e30]])


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"width": 210 * 160 * 3}, "100,800 entries.*SB3"),
        ({"space": spaces.Tuple([TWO])}, "Discrete, MultiDiscrete, MultiBinary or Box"),
        ({"space": spaces.Box(0, 1), "model": {"masked": True}}, "masks need discrete actions"),
    ],
)
def test_spaces_that_cannot_be_learned_are_refused(arguments, message):
    with pytest.raises(InputError, match=message):
        build(**arguments)


def test_arrays_of_the_wrong_shape_are_refused():
    _, rollout, _ = build(model={"masked": True})
    with pytest.raises(InputError, match=r"observations of shape \(1, 1\), got \(1, 2\)"):
        rollout.act([[1, 2]])
    with pytest.raises(InputError, match="action masks of shape"):
        rollout.act([[1]], masks=[[1, 1, 1]])
    with pytest.raises(IndexError):
        rollout.act([[1]], [1])
