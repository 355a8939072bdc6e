"""Users' declared envs: the table gives the live env's runs, or an error, or gives way."""

import gymnasium as gym
import numpy as np
import pytest
from minigrid.wrappers import FullyObsWrapper
from pettingzoo import ParallelEnv

import reward_kernels as rk
from reward_kernels.envs.minigrid import MiniGridState
from reward_kernels.interaction.task import Task
from reward_kernels.mdp import table

LEARNER = rk.QLearning(alpha=0.5, epsilon_decay=0.95, episodes=60)


class Corridor(gym.Env):
    """Fetch the key from the right end, and bring it to the left."""

    def __init__(self, length=6, random_start=False, slip=None, slippery=None):
        self.length, self.random_start, self.slip = length, random_start, slip
        self.slippery = slippery or range(length)
        self.observation_space = gym.spaces.Discrete(length)
        self.action_space = gym.spaces.Discrete(2)
        self.steps = 0

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.at = int(self.np_random.integers(1, self.length - 1)) if self.random_start else 1
        self.has_key = False
        return self.at, {}

    def step(self, action):
        self.steps += 1
        if self.slip is not None and self.at in self.slippery:
            action ^= self.np_random.random() < self.slip
        self.at = min(max(self.at + 2 * action - 1, 0), self.length - 1)
        self.has_key |= self.at == self.length - 1
        done = self.has_key and self.at == 0
        return self.at, float(done), done, False, {}

    def state_key(self):
        return self.at, self.has_key

    def restore_state(self, key):
        self.at, self.has_key = key


class Meeting(ParallelEnv):
    """Two agents on a ring are paid for meeting, less the later they do. It has its own clock."""

    metadata = {}  # noqa: RUF012
    possible_agents = ("a", "b")
    time_limit = 12

    def action_space(self, agent):
        return gym.spaces.Discrete(2)

    def reset(self, seed=None, options=None):
        self.restore_state((0, int(np.random.default_rng(seed).integers(2, 6))))
        return dict.fromkeys(self.agents, self.places), {"a": {}, "b": {}}

    def step(self, actions):
        self.clock += 1
        self.places = (self.places[0] + actions["a"]) % 7, (self.places[1] - actions["b"]) % 7
        met, cut = self.places[0] == self.places[1], self.clock == self.time_limit
        self.agents = [] if met or cut else self.agents
        parts = self.places, met / self.clock, met, cut, {}
        return tuple(dict.fromkeys(self.possible_agents, part) for part in parts)

    def state_key(self):
        return self.places

    def restore_state(self, key):
        self.places, self.clock, self.agents = key, 0, list(self.possible_agents)

    def ending_reward(self, reward, steps):
        return reward / steps


def variant(base, **members):
    """A subclass that declares its state again."""
    return type("Variant", (base,), {"state_key": base.state_key, **members})


def limited(kind=Corridor, steps=40, **options):
    return lambda: gym.wrappers.TimeLimit(kind(**options), steps)


def number(s):
    obs = s.obs["direction"] if isinstance(s.obs, dict) else s.obs
    return float(np.sum(obs)) / 10


REWARD = rk.Reward(
    {
        "phi": rk.Potential(number),
        "late": rk.Feature(lambda t: t.truncated, -0.3),
        "new": rk.Bonus(rk.Constant(), 0.01, 0.5),
    }
)


def assert_paths_agree(factory, learner=LEARNER, path="compiled"):
    """A term that reads the env, and adds no reward, sends the same run to the live env."""
    forcing = REWARD.replace(terms={**REWARD.terms, "env!": rk.Feature(lambda t: t.env is None)})
    ours, lives = (rk.evaluate(factory, one, learner, [0, 1]) for one in (REWARD, forcing))
    for run, live in zip(ours, lives, strict=True):
        assert (run.path, live.path) == (path, "live"), run.why
        assert run.lengths.tolist() == live.lengths.tolist()
        assert run.returns.tolist() == live.returns.tolist()
        assert run.terminated.tolist() == live.terminated.tolist()
        for name, received in run.terms.items():
            np.testing.assert_allclose(received, live.terms[name], atol=1e-12)
    assert ours[0].terms["new"].tolist() != ours[1].terms["new"].tolist()
    return ours[0]


def registered():
    spec = gym.envs.registration.EnvSpec("Corridor-v0", Corridor, max_episode_steps=15)
    return gym.make(spec)


@pytest.mark.parametrize(
    "factory",
    [
        limited(),
        limited(random_start=True),
        limited(slip=0.0),
        limited(variant(Corridor, fixed_start=True)),
        limited(limited(steps=30), steps=20),
        registered,
        Meeting,
    ],
)
def test_a_declared_env_gives_the_live_runs(factory):
    assert_paths_agree(factory)


def test_an_env_with_no_time_limit_is_cut_alike():
    assert_paths_agree(Corridor, LEARNER.replace(max_length=50))


def test_a_wrapper_can_declare_for_the_env_that_it_wraps():
    class Declaring(gym.Wrapper):
        def state_key(self):
            return self.unwrapped.s

        def restore_state(self, key):
            self.unwrapped.s = key

    assert_paths_agree(lambda: Declaring(gym.make("FrozenLake-v1", is_slippery=False)))
    with pytest.raises(rk.InputError, match="Declaring's declaration of its state is false"):
        rk.train(lambda: Declaring(gym.make("FrozenLake-v1")), None, LEARNER)


def test_the_table_is_kept_between_training_runs():
    built = []

    def factory():
        built.append(Corridor())
        return gym.wrappers.TimeLimit(built[-1], 40)

    def steps(seeds):
        built.clear()
        rk.evaluate(factory, None, LEARNER, range(seeds))
        return sum(env.steps for env in built)

    assert steps(1) == steps(20)


def test_a_table_of_many_dead_ends_grows_few_times(monkeypatch):
    class Tree(gym.Env):
        observation_space, action_space = gym.spaces.Discrete(2**11), gym.spaces.Discrete(2)

        def reset(self, *, seed=None, options=None):
            self.at = 1
            return 1, {}

        def step(self, action):
            self.at = 2 * self.at + action
            return self.at, 0.0, self.at >= 2**10, False, {}

        def state_key(self):
            return self.at

        def restore_state(self, key):
            self.at = key

    fills, fill = [], table.Table.fill
    monkeypatch.setattr(table, "_FIRST_FILL", 256)
    monkeypatch.setattr(table.Table, "fill", lambda *args: fills.append(fill(*args)))
    assert rk.train(Tree, None, rk.QLearning(epsilon_decay=1)).path == "compiled"
    assert 2 < len(fills) < 10


def test_a_search_resets_from_a_pool_and_a_test_score_from_fresh_seeds():
    seeds = []

    def reset(self, *, seed=None, options=None):
        seeds.append(seed)
        return Corridor.reset(self, seed=seed)

    task = Task(limited(variant(Corridor, reset=reset), random_start=True))
    LEARNER.start(task, rk.Reward(), 0)
    used = {}
    for task.searching in (True, False):
        seeds.clear()
        for seed in range(10):
            LEARNER.replace(episodes=1000).start(task, rk.Reward(), seed).advance()
        used[task.searching] = seeds[:]
    assert 3000 < len(used[True]) == len(set(used[True])) <= 4096
    assert len(used[False]) > 9990 and not set(used[True]) & set(used[False])


def forgets_the_key(self, key):
    self.at, self.has_key = key, False


def counts_steps(self, action):
    return *Corridor.step(self, action)[:4], {"steps": self.steps}


def cuts_early(self, actions):
    self.clock += 1
    parts = self.places, 0.0, False, self.clock == 3, {}
    return tuple(dict.fromkeys(self.possible_agents, part) for part in parts)


FALSE = {
    "a key that omits something": (
        limited(variant(Corridor, state_key=lambda e: e.at, restore_state=forgets_the_key)),
        "in play",
    ),
    "the same, far from the start": (
        limited(
            variant(Corridor, state_key=lambda e: e.at, restore_state=forgets_the_key),
            steps=300,
            length=60,
        ),
        "in play",
    ),
    "a restore that does nothing": (
        limited(variant(Corridor, restore_state=lambda e, key: None)),
        "gave",
    ),
    "a key coarser than the observation": (
        limited(variant(Corridor, state_key=lambda e: (1, e.has_key))),
        "two different observations",
    ),
    "chance": (limited(slip=0.2), "gave"),
    "a rare chance": (limited(slip=0.01), "gave"),
    "chance in one far state": (limited(steps=999, length=400, slip=0.3, slippery=[390]), "gave"),
    "an info that tells the time": (limited(variant(Corridor, step=counts_steps)), "infos"),
    "a start that is not fixed": (
        limited(variant(Corridor, fixed_start=True), random_start=True),
        "start is not fixed",
    ),
    "a wrong ending reward": (variant(Meeting, ending_reward=lambda e, r, n: r), "rewards"),
    "a time limit that is not shown": (
        variant(Meeting, step=cuts_early, time_limit=None, ending_reward=lambda e, r, n: r),
        "truncated at step 3",
    ),
    "an unhashable key": (
        limited(variant(Corridor, state_key=lambda e: [e.at, e.has_key])),
        "hash",
    ),
    "no way to restore": (
        lambda: type("Half", (gym.Wrapper,), {"state_key": lambda e: 0})(Corridor()),
        "no restore_state",
    ),
}


@pytest.mark.parametrize("name", FALSE)
def test_a_false_declaration_is_an_error(name):
    factory, evidence = FALSE[name]
    with pytest.raises(rk.InputError, match=f"is false: .*{evidence}.* remove state_key"):
        rk.train(factory, None, LEARNER)


@pytest.mark.parametrize(
    ("factory", "why"),
    [
        (limited(type("Heir", (Corridor,), {})), "Heir does not declare its state"),
        (lambda: gym.wrappers.ClipReward(Corridor(), 0, 0.5), "ClipReward does not declare"),
    ],
)
def test_what_the_declaration_does_not_cover_runs_live(factory, why):
    run = rk.train(factory, None, LEARNER)
    assert run.path == "live" and why in run.why


@pytest.mark.parametrize(
    ("factory", "why"),
    [
        (lambda: gym.make_vec("FrozenLake-v1", 2), "the env is a vector env"),
        ("mpe2:simple_spread_v4", "the env does not declare its state"),
    ],
)
def test_the_reason_names_no_adapter_that_the_user_did_not_add(factory, why):
    assert (
        why
        in rk.audit(
            factory, rk.Reward({"one": rk.Potential(rk.Constant())}), gamma=0.9, steps=50
        ).basis
    )


def test_a_table_past_its_memory_limit_gives_way(monkeypatch):
    monkeypatch.setattr(table, "MAX_BYTES", 2**20)
    assert_paths_agree(limited(length=100))

    def bulky(self, action):
        return *Corridor.step(self, action)[:4], {"picture": np.zeros(1000)}

    for factory in (limited(length=3000), limited(variant(Corridor, step=bulky), length=100)):
        learner = LEARNER.replace(episodes=5)
        run = rk.train(factory, REWARD, learner)
        assert (run.path, run.why) == ("live", "the table outgrew its limit of 1 MiB")


def test_a_table_that_gives_way_in_training_leaves_the_run_as_it_was(monkeypatch):
    monkeypatch.setattr(table, "_FIRST_FILL", 8)
    monkeypatch.setattr(table, "MAX_BYTES", 30_000)
    factory = limited(variant(Corridor, fixed_start=True), steps=200, length=14)
    assert LEARNER.start(Task(factory), REWARD, 0).advance(until=0).path == "compiled"
    assert "outgrew" in assert_paths_agree(factory, path="live").why


def test_a_study_says_that_its_table_gave_way(monkeypatch, capsys):
    def summary(limit):
        monkeypatch.setattr(table, "MAX_BYTES", limit)
        # Only a shaped learner strays far to the right, and the pilot is unshaped.
        space = rk.Reward({"right": rk.Feature(lambda t: t.action - 0.5, rk.Range(1, 2))})
        factory = limited(variant(Corridor, fixed_start=True), steps=200, length=500)
        seeds = {"search": 1, "race": 2, "report": 2}
        learner = LEARNER.replace(episodes=40, epsilon_decay=0.9)
        objectives = ["final_return", "incentive"]
        rk.tune(factory, space, learner, trials=2, seeds=seeds, workers=0, objectives=objectives)
        return capsys.readouterr().out

    monkeypatch.setattr(table, "_FIRST_FILL", 8)
    assert "Backend: live, since the table outgrew its limit" in summary(2000)
    late = summary(400_000)
    assert "Backend: compiled" in late
    assert "Some training runs used the live env, since the table outgrew its limit" in late


@pytest.mark.parametrize(("name", "episodes"), [("DoorKey-5x5", 8), ("LavaGapS5", 60)])
def test_minigrid_gives_the_live_runs(name, episodes):
    env = rk.Env(f"minigrid:MiniGrid-{name}-v0", {"max_steps": 400, "max_episode_steps": 300})
    run = assert_paths_agree(env, rk.QLearning(epsilon_decay=1, episodes=episodes))
    assert run.returns.any()


def test_minigrid_can_be_declared_around_a_stateless_wrapper():
    def seen():
        return FullyObsWrapper(gym.make("MiniGrid-Empty-5x5-v0"))

    assert_paths_agree(lambda: MiniGridState(seen()), LEARNER.replace(episodes=12))
    assert rk.train(seen, None, LEARNER.replace(episodes=1)).path == "live"


def test_a_minigrid_env_with_rules_of_its_own_runs_live():
    name = "MiniGrid-Dynamic-Obstacles-5x5-v0"
    assert rk.train(name, None, LEARNER.replace(episodes=1)).path == "live"
    with pytest.raises(rk.InputError, match="Declare its state yourself"):
        MiniGridState(gym.make(name))


@pytest.mark.filterwarnings("ignore:.*out of date")
def test_every_minigrid_env_that_is_declared_restores_what_decides_a_step():
    rng, checked = np.random.default_rng(0), set()
    for name, spec in gym.registry.items():
        if not name.startswith("MiniGrid") or "WFC" in name or spec.entry_point in checked:
            continue
        if not MiniGridState.knows(gym.make(name).unwrapped):
            continue
        checked.add(spec.entry_point)
        played, restored = (MiniGridState(gym.make(name)) for _ in range(2))
        played.reset(seed=0), restored.reset(seed=1)
        for action in rng.choice([0, 1, 2, 2, 2, 3, 4, 5], 80):
            restored.restore_state(played.state_key())
            (obs, _, ended, *_), (again, _, also, *_) = played.step(action), restored.step(action)
            assert (played.state_key(), ended) == (restored.state_key(), also), name
            assert np.array_equal(obs["image"], again["image"]), name
            if ended:
                played.reset()
    assert len(checked) > 5


def test_starts_that_never_repeat_give_way_early(monkeypatch):
    class Mazes(Corridor):
        def reset(self, *, seed=None, options=None):
            self.maze = seed
            return super().reset(seed=seed)

        def state_key(self):
            return self.maze, self.at, self.has_key

        def restore_state(self, key):
            self.maze, self.at, self.has_key = key

    monkeypatch.setattr(table, "MAX_BYTES", 2**24)
    assert "its starts vary too much" in assert_paths_agree(limited(Mazes), path="live").why
