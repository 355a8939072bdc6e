import pickle

import optuna
import pytest
from optuna.trial import FixedTrial

import reward_kernels as rk

ONE = rk.Constant()


def test_parameters_are_named_by_path():
    same = rk.Range(0, 1)
    space = rk.Reward(
        {
            "a": rk.Potential(ONE, weight=same, offset=same),
            "b": rk.FirstActive({"c": rk.Feature(ONE, same, optional=True)}, otherwise=same),
        },
        env_weight=rk.Choice([0, 1]),
        per_agent={"red": rk.Reward({"a": rk.Feature(ONE, same)})},
    )
    assert set(space.parameters()) == {
        *("a.weight", "a.offset", "b.c.used", "b.c.weight", "b.otherwise"),
        *("env_weight", "red.a.weight"),
    }


def test_two_parameters_never_share_a_name():
    inner = rk.Reward({"b": rk.Feature(ONE, rk.Range(0, 1))})
    space = rk.Reward({"a.b": rk.Feature(ONE, rk.Range(0, 1))}, per_agent={"a": inner})
    with pytest.raises(rk.InputError, match=r"both named 'a\.b\.weight'"):
        space.parameters()


def test_a_term_that_is_switched_off_drops_out_and_its_weight_is_not_asked():
    space = rk.Reward({"a": rk.Feature(ONE, rk.Range(0, 1), optional=True)})
    assert space.sample(FixedTrial({"a.used": False})) == rk.Reward()


def test_a_choice_of_terms_asks_only_for_the_chosen_one():
    options = {"flat": rk.Feature(ONE, rk.Range(0, 1)), "phi": rk.Potential(ONE, rk.Range(2, 3))}
    drawn = rk.Reward({"a": rk.Choice(options)}).sample(FixedTrial({"a": "phi", "a.phi.weight": 2}))
    assert drawn == rk.Reward({"a": rk.Potential(ONE, 2)})


def test_a_space_works_in_a_users_own_study():
    space = rk.Reward({"a": rk.Feature(ONE, rk.Range(-1, 1))})
    study = optuna.create_study(sampler=optuna.samplers.TPESampler(seed=0))
    study.optimize(lambda trial: abs(space.sample(trial).terms["a"].weight - 0.3), n_trials=40)
    assert space.sample(study.best_trial).terms["a"].weight == pytest.approx(0.3, abs=0.1)


def test_a_reward_is_an_immutable_value():
    terms = {"a": rk.Feature(ONE, 2.0)}
    reward = rk.Reward(terms)
    terms.clear()
    assert pickle.loads(pickle.dumps(reward)) == reward == rk.Reward({"a": rk.Feature(ONE, 2.0)})
    assert len({reward, reward.replace()}) == 1
    with pytest.raises(TypeError, match="immutable"):
        reward.terms["b"] = rk.Feature(ONE)
    with pytest.raises(AttributeError):
        reward.env_weight = 0


def test_the_repr_builds_the_reward_again():
    space = rk.Reward({"a": rk.Potential(ONE, rk.Range(1, 2, log=True), optional=True)}, 0.5)
    assert eval(repr(space), vars(rk)) == space


def test_groups_of_agents_get_their_own_reward():
    hunters = rk.Reward(env_weight=2)
    reward = rk.Reward(per_agent={"adversary_*|leader": hunters})
    received = [
        reward.for_agent(agent).env_weight for agent in ("adversary_3", "leader", "agent_0")
    ]
    assert received == [2, 2, 1]


@pytest.mark.parametrize(
    ("build", "cause"),
    [
        (lambda: rk.Reward({"env": rk.Feature(ONE)}), "reserved"),
        (lambda: rk.Reward({"a": ONE}), r"terms\['a'\] must be a Feature"),
        (lambda: rk.Reward([rk.Feature(ONE)]), "dict by name"),
        (lambda: rk.Feature(3), "must be a function"),
        (lambda: rk.Feature(ONE, float("nan")), "weight must be a finite number"),
        (lambda: rk.Bonus(ONE, decay=rk.Range(0, 2)), "decay must be at most 1"),
        (lambda: rk.FirstActive({"a": rk.Potential(ONE)}), "names to Features"),
        (lambda: rk.QLearning(episodes=rk.Range(1, 9)), "never searched"),
        (lambda: rk.QLearning(alpha=0), "alpha must be above 0"),
    ],
)
def test_a_constructor_names_what_is_wrong(build, cause):
    with pytest.raises(rk.InputError, match=cause):
        build()
