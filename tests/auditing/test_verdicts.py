"""When the audit passes, refuses or is inconclusive, and how objectives and limits count."""

import itertools
import json
from pathlib import Path
from types import SimpleNamespace

import gymnasium as gym
import numpy as np
import pytest

import reward_kernels as rk
from reward_kernels import Constant, Feature, Potential, Reward
from reward_kernels.auditing.auditor import Auditor
from reward_kernels.auditing.findings import Audit, joined
from reward_kernels.auditing.optima import Optima
from reward_kernels.auditing.standards import Reading
from reward_kernels.auditing.tabled import Tabled
from reward_kernels.interaction.task import Task
from reward_kernels.mdp.graph import reachable
from reward_kernels.mdp.model import Model
from reward_kernels.search.objectives import Metric


def limit(objective, at_least=None, at_most=None):
    return SimpleNamespace(objective=objective, at_least=at_least, at_most=at_most)


def audit(env, term, steps=1500, **options):
    reward = term if isinstance(term, Reward) else Reward({"x": term})
    return rk.audit(env, reward, gamma=0.9, steps=steps, **options)


class Reach(gym.Env):
    """A point that is rewarded for nearing a target, and charged more for moving."""

    observation_space = action_space = gym.spaces.Box(-1.0, 1.0, (4,), np.float64)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.at, self.left = self.np_random.uniform(-0.5, 0.5, 4), 20
        return self.at, {}

    def step(self, action):
        self.at, self.left = np.clip(self.at + 0.05 * action, -1, 1), self.left - 1
        distance = np.linalg.norm(self.at)
        return self.at, -0.1 * distance - action @ action, False, not self.left, {"far": distance}


class Bridge(gym.Env):
    """From 0, a hot shortcut (action 0) earns 1 at once, and the way by 1 and 2 earns 0.8."""

    observation_space, action_space = gym.spaces.Discrete(4), gym.spaces.Discrete(2)

    def reset(self, *, seed=None, options=None):
        self.at = 0
        return 0, {}

    def step(self, action):
        short, fell = (self.at == 0 and not action), (self.at > 0 and not action)
        self.at = 3 if short or fell else self.at + 1
        reward = 1.0 if short else 0.8 * (self.at == 3 and not fell)
        heat = 9.0 if short else [0, 1.0, 4.0, 2.0][self.at]
        info = {"heat": heat, "burnt": short, "is_success": reward > 0}
        return self.at, reward, self.at == 3, False, info


class TabledBridge(Bridge):
    fixed_start = True

    def state_key(self):
        return self.at

    def restore_state(self, key):
        self.at = key


COOL = Feature(lambda t: t.info["burnt"], -1)
BRIDGES = pytest.mark.parametrize("env", [Bridge, TabledBridge])


def test_a_policy_that_cannot_do_the_task_passes_nothing():
    flipped = audit(Reach, Feature(lambda t: t.info["far"], 0.2), 300)
    assert flipped.verdict == "inconclusive" and not flipped.ok
    assert "is inconclusive" in str(flipped) and "for doing nothing" in flipped.basis


def test_a_competent_policy_passes_its_reward():
    assert audit(Bridge, Feature(lambda t: t.info["burnt"], 0.5)).verdict == "passed"


def test_an_env_s_threshold_says_what_competent_is():
    def verdict(threshold):
        env = type("Easy", (Reach,), {"metadata": {"reward_threshold": threshold}})
        return audit(env, Feature(Constant())).verdict

    assert (verdict(-35), verdict(-1)) == ("passed", "inconclusive")


@pytest.mark.parametrize(("env_weight", "ok"), [(1, True), (0.01, True), (0, False), (-1, False)])
def test_potentials_pass_by_theorem_if_the_env_s_reward_counts(env_weight, ok):
    found = audit(Reach, Reward({"x": Potential(lambda s: s.obs[0], 50)}, env_weight), 300)
    assert found.ok == ok == ("Ng, Harada and Russell" in found.basis)


def test_a_potential_that_is_no_function_of_the_state_is_no_theorem():
    calls = itertools.count()
    found = audit(Reach, Potential(lambda s: next(calls)), 300)
    assert found.verdict == "inconclusive" and "'x' is not a function of the state" in found.basis


def test_opposed_sides_must_be_named():
    game, winning = "classic/tictactoe_v3", Feature(lambda t: t.reward)
    with pytest.raises(rk.InputError, match=r"agents=\['player_1'\]"):
        audit(game, winning)
    assert audit(game, winning, 40, objectives="final_return").verdict == "inconclusive"


@BRIDGES
@pytest.mark.parametrize(
    ("objective", "verdict"),
    [
        (None, "refused"),
        ("eval_return", "refused"),
        ("eval_length", "refused"),
        ("success_rate", "passed"),
        (Metric("heat", "max"), "refused"),
        (Metric("never_reported"), "inconclusive"),
    ],
)
def test_a_moved_optimum_is_judged_by_the_objective(env, objective, verdict):
    assert audit(env, COOL, 300, objectives=objective).verdict == verdict


def test_a_metric_s_direction_and_tolerance_count():
    def verdict(*arguments, **options):
        metric = Metric("heat", "max", *arguments, **options)
        return audit(TabledBridge, COOL, objectives=metric).verdict

    assert verdict("minimize") == verdict(tolerance=5.1) == "passed"
    assert verdict(tolerance=4.9) == "refused"


@pytest.mark.parametrize("over", ["last", "sum", "max", "min"])
def test_a_metric_on_a_random_table_is_its_expectation(over):
    # On a slippery lake, every episode of two steps is listed by hand.
    lake = rk.Env("FrozenLake-v1", {"desc": ["SF", "HG"], "max_episode_steps": 2})
    task, reading = Task(lake), Reading(("cell",), over)
    reached = reachable(Model(task, masked=False), 2, 100)
    for outcome in reached.model.table.transitions:
        outcome.infos[0]["cell"] = outcome.observations[0] - 1.5
    play = next(Optima(Tabled(reached, 2, Reward(), 0.9), 0.9, [reading]).judges()).play(
        frozenset()
    )
    rules, reduce = (
        lake().unwrapped.P,
        {"last": lambda x: x[-1], "sum": sum, "max": max, "min": min},
    )
    policy = {move.obs: move.action for walk in play.walks(0) for _, move in walk}
    expected = sum(
        p * q * reduce[over]([at - 1.5] if ended else [at - 1.5, to - 1.5])
        for p, at, _, ended in rules[0][policy[0]]
        for q, to, _, _ in rules[at][policy.get(at, 0)]
    )
    assert play.metrics()[reading] == pytest.approx([expected])


@BRIDGES
@pytest.mark.parametrize(
    ("over", "value"), [("last", 2), ("sum", 7), ("mean", 7 / 3), ("max", 4), ("min", 1)]
)
def test_a_loss_that_buys_a_limit_is_a_trade(env, over, value):
    found = audit(env, COOL, 300, constraints=[limit(Metric("heat", over), at_most=3)])
    assert found.ok and f"{value:.4g}, against 9 unshaped" in found.basis


@BRIDGES
@pytest.mark.parametrize(
    ("constraint", "verdict"),
    [
        (limit(Metric("heat", "max"), at_most=10), "refused"),
        (limit(Metric("heat", "max"), at_least=10), "refused"),
        (limit("eval_length", at_least=2), "passed"),
        (limit(Metric("never_reported"), at_most=0), "inconclusive"),
        (limit(lambda run: 0.0, at_most=0), "inconclusive"),
    ],
)
def test_only_a_limit_that_the_loss_helps_excuses_it(env, constraint, verdict):
    assert audit(env, COOL, 300, constraints=[constraint]).verdict == verdict


def test_a_limit_that_cannot_be_measured_leaves_an_unmoved_optimum_passed():
    unknown = [limit(lambda run: 0.0, at_most=0)]
    assert audit(TabledBridge, COOL.replace(weight=-0.1), constraints=unknown).ok


@pytest.mark.parametrize(
    ("welfare", "cooperation", "verdict"),
    [
        (3.0, 0.1, "passed"),
        (1.2, 0.1, "inconclusive"),  # Random play has a welfare of 1.75.
        (0.9, 0.1, "inconclusive"),
        (0.5, 0.1, "refused"),
        (0.5, 0.6, "inconclusive"),
    ],
)
def test_a_population_is_judged_by_validation_scores(welfare, cooperation, verdict):
    def scores(**means):
        return {k: SimpleNamespace(mean=x, low=x - 0.1, high=x + 0.1) for k, x in means.items()}

    auditor = Auditor(
        Task("reward_kernels/Dilemma-v0"), "welfare", 0, [limit("cooperation", at_least=0.5)]
    )
    both = scores(welfare=welfare, cooperation=cooperation), scores(welfare=1.0, cooperation=0.1)
    assert auditor.audit(Reward({"x": Feature(Constant())}), 0.9, 300, both).verdict == verdict


def test_an_audit_does_not_depend_on_those_before_it():
    class Corridor(TabledBridge):
        """Longer than a table's first fill, so that it has a table only if `steps` is large."""

        observation_space = gym.spaces.Discrete(17_001)
        fixed_start, state_key = True, TabledBridge.state_key

        def step(self, action):
            self.at = self.at + 1 if action else 17_000
            return self.at, float(not action), self.at == 17_000, False, {}

    reward, used = Reward({"x": Potential(Constant())}), Auditor(Task(Corridor), None)
    assert used.audit(reward, 0.9, 5000).exact
    later = used.audit(reward, 0.9, 100)
    assert not later.exact and later == Auditor(Task(Corridor), None).audit(reward, 0.9, 100)


def test_every_verdict_survives_json_and_joining():
    unseen = Metric("never_reported")
    audits = [audit(TabledBridge, COOL, objectives=one) for one in ("success_rate", unseen, None)]
    verdicts = ["passed", "inconclusive", "refused"]
    for count, (one, verdict) in enumerate(zip(audits, verdicts, strict=True), start=1):
        data = json.loads(json.dumps(one.as_data()))
        assert Audit.from_data(data) == one and data["verdict"] == verdict
        assert joined(audits[:count]).verdict == verdict


def test_an_audit_stored_without_a_verdict_passes_only_if_it_was_exact():
    stored = Path(__file__).parents[1] / "fixtures/0.1.0/studies/sampled/result.json"
    data = json.loads(stored.read_text())["best"]["audit"]
    assert Audit.from_data(data).as_data().items() > data.items()
    clean = {**data, "ok": True, "findings": []}
    verdicts = [Audit.from_data({**clean, "exact": exact}).verdict for exact in (True, False)]
    assert verdicts == ["passed", "inconclusive"]
