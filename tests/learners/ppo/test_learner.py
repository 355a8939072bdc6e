import inspect
import pickle

import pytest
import stable_baselines3
import torch

from reward_kernels import SB3, Annealed, Choice, InputError, Range
from reward_kernels.core.serialization import decode, encode
from reward_kernels.core.values import centre
from reward_kernels.learners.ppo.learner import PPO
from reward_kernels.learners.ppo.policy_options import PolicyOptions

SPACE = PPO(
    steps=1000,
    batch_size=Range(16.0, 64),
    learning_rate=Annealed(Range(1e-4, 1e-3)),
    target_kl=Choice([0.1, None]),
    policy_kwargs={"net_arch": [Range(8, 32), 4.0], "activation_fn": Choice(["relu", "tanh"])},
)


def test_every_argument_of_sb3_is_accepted_with_its_default():
    theirs = inspect.signature(stable_baselines3.PPO).parameters
    defaults = {name: theirs[name].default for name in theirs.keys() - {"policy", "env", "seed"}}
    del defaults["_init_setup_model"]
    assert PPO(steps=1, policy="MlpPolicy", **defaults) == PPO(steps=1)


def test_a_search_space_is_saved_and_resolves_to_whole_numbers():
    assert decode(encode(SPACE)) == SPACE == pickle.loads(pickle.dumps(SPACE))
    learner = SPACE.resolve(centre)
    options = PolicyOptions.of(learner.policy_kwargs)
    assert repr((learner.batch_size, options.pi, options.activation)) == "(40, (20, 4), 'relu')"


def test_to_sb3_keeps_the_hyperparameters_and_the_names_of_ranges():
    assert SPACE.to_sb3().parameters().keys() == SPACE.parameters().keys()
    assert SPACE.to_sb3().resolve(centre) == SPACE.resolve(centre).to_sb3()
    shared = {"steps": 9, "copies": 2, "gamma": 0.9, "max_length": 5, "ent_coef": 0.1}
    assert PPO(**shared, policy_kwargs={"activation_fn": "ReLU"}).to_sb3() == SB3(
        "PPO", **shared, policy_kwargs={"activation_fn": torch.nn.ReLU}
    )


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"use_sde": True}, "use_sde=True.*SB3"),
        ({"policy": "CnnPolicy"}, "CnnPolicy.*SB3"),
        ({"policy_kwargs": {"activation_fn": torch.nn.ELU}}, "ELU.*SB3"),
        ({"policy_kwargs": {"optimizer_class": torch.optim.SGD}}, "SGD.*SB3"),
        (
            {"policy_kwargs": Choice([None, {"optimizer_kwargs": {"amsgrad": True}}])},
            "amsgrad.*SB3",
        ),
        ({"policy_kwargs": {"net_arch": [64, 0]}}, "width in net_arch must be at least 1"),
        ({"policy_kwargs": {"net_arch": {"qf": [64]}}}, "under 'pi' and 'vf'"),
        ({"learning_rat": 0.1}, "Did you mean 'learning_rate'"),
        ({"seed": 0}, "pass the seed to train"),
        ({"n_steps": 1.5}, "n_steps must be a whole number"),
        ({"batch_size": Range(1, 8)}, "batch of one step"),
        ({"n_steps": 1}, "batch of one step"),
        ({"clip_range_vf": 0}, "clip_range_vf must be above 0"),
    ],
)
def test_bad_arguments_are_named(arguments, message):
    with pytest.raises(InputError, match=message):
        PPO(steps=1, **arguments)
