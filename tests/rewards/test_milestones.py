"""`Once` and `Stages`, against sums by hand and value iteration."""

import gymnasium as gym
import numpy as np
import pytest

import reward_kernels as rk

LAKE = rk.Env("FrozenLake-v1", {"is_slippery": False})
LEFT, DOWN, RIGHT = 0, 1, 2


def in_column_two(s):
    return s.obs % 4 == 2


def below_the_top(s):
    return s.obs > 3


def column(s):
    return s.obs % 4 / 2


def rewards(term, actions, gamma=0.5):
    env = rk.shape(LAKE(), rk.Reward({"term": term}, env_weight=0), gamma=gamma)
    episodes = []
    for _ in range(2):
        env.reset(seed=0)
        episodes.append([env.step(action)[1] for action in actions])
    assert episodes[0] == episodes[1], "each episode starts afresh"
    return episodes[0]


def test_once_rewards_only_the_first_time_in_each_episode():
    assert rewards(rk.Once(in_column_two, 3), [RIGHT, RIGHT, LEFT, RIGHT]) == [0, 3, 0, 0]


def test_stages_count_only_in_order_and_are_kept():
    task = rk.Stages({"right": in_column_two, "down": below_the_top}, 2, {"right": column})
    actions = [DOWN, 3, RIGHT, RIGHT, LEFT, RIGHT, DOWN, RIGHT]
    potentials = 2 * np.array([0, 0, 0, 0.5, 1, 1, 1, 2, 0])  # The last move ends in a hole.
    assert rewards(task, actions) == (0.5 * potentials[1:] - potentials[:-1]).tolist()


def test_several_stages_are_reached_in_one_step_and_progress_is_clipped():
    always = {name: rk.Constant() for name in "ab"}
    task = rk.Stages({**always, "c": below_the_top}, progress={"c": lambda s: 3 * s.obs - 4})
    assert rewards(task, [RIGHT, RIGHT], gamma=1) == [0, 1]
    assert rewards(task, [LEFT], gamma=0.5) == [-1]


class RandomMDP(gym.Env):
    """Its last state is terminal. A test sets `target`, the state that the next step reaches."""

    def __init__(self, rng, states=5, actions=3):
        self.observation_space = gym.spaces.Discrete(states)
        self.action_space = gym.spaces.Discrete(actions)
        self.probabilities = rng.dirichlet(np.full(states, 0.5), (states, actions))
        self.rewards = rng.normal(size=(states, actions, states))

    def reset(self, *, seed=None, options=None):
        self.at = 0
        return 0, {}

    def step(self, action):
        reward, self.at = self.rewards[self.at, action, self.target], self.target
        return self.at, float(reward), self.at == self.observation_space.n - 1, False, {}


def optimal_actions(probabilities, rewards, following, gamma):
    """Value iteration over nodes, where the node -1 is terminal."""
    values = np.zeros(len(rewards) + 1)
    for _ in range(400):
        q = (probabilities * (rewards + gamma * values[following])).sum(axis=2)
        values[:-1] = q.max(axis=1)
    return q.argmax(axis=1)


def shaped_process(mdp, term, order, gamma):
    """The shaped rewards, from the wrapper, between pairs of a state and the stages reached."""
    env, size = rk.shape(mdp, rk.Reward({"term": term}), gamma=gamma), mdp.observation_space.n
    paths, rewards, following = {(0, 0): []}, [], []
    while len(rewards) < len(paths):
        (_, stage), path = list(paths.items())[len(rewards)]
        rewards.append(np.zeros((mdp.action_space.n, size)))
        following.append(np.full((mdp.action_space.n, size), -1))
        for action, target in np.ndindex(rewards[-1].shape):
            env.reset()
            for mdp.target in [*path, target]:
                reward = env.step(action)[1]
            rewards[-1][action, target] = reward
            if target < size - 1:
                node = target, stage + (order[stage : stage + 1] == [target])
                paths.setdefault(node, [*path, target])
                following[-1][action, target] = list(paths).index(node)
    return [state for state, _ in paths], np.array(rewards), np.array(following)


def test_stages_keep_the_optimal_policy_of_random_mdps_and_once_does_not():
    gamma, changed = 0.9, {"stages": 0, "once": 0}
    for seed in range(30):
        rng = np.random.default_rng(seed)
        mdp, order, leads = RandomMDP(rng), rng.permutation([1, 2, 3]).tolist(), rng.random(5)
        stages = {f"at {goal}": lambda s, goal=goal: s.obs == goal for goal in order}
        progress = dict.fromkeys(stages, lambda s, leads=leads: leads[s.obs])
        following = np.broadcast_to([0, 1, 2, 3, -1], mdp.rewards.shape)
        unshaped = optimal_actions(mdp.probabilities, mdp.rewards, following, gamma)
        terms = {
            "stages": rk.Stages(stages, 10, progress),
            "once": rk.Once(stages[f"at {order[0]}"], 10),
        }
        for name, term in terms.items():
            states, *process = shaped_process(mdp, term, order, gamma)
            shaped = optimal_actions(mdp.probabilities[states], *process, gamma)
            changed[name] += (shaped != unshaped[states]).any()
    assert changed["stages"] == 0 and changed["once"] > 10


def turned(t):
    return t.previous_action is not None and t.action != t.previous_action


def cut_off(t):
    return t.truncated


TASK = rk.Stages({"right": in_column_two, "down": below_the_top}, 0.3, {"right": column})
REMEMBERING = {
    "turn": rk.Feature(turned, -0.01),
    "late": rk.Feature(cut_off, -0.1),
    "task": TASK,
    "bonus": rk.Bonus(rk.Constant(), 0.01, 0.5),
    "once": rk.Once(below_the_top, 0.2),
    "smooth": rk.Feature(rk.ActionRate(), -0.003),
}


@pytest.mark.parametrize("names", [["task"], ["once"], ["turn"], list(REMEMBERING)])
def test_terms_with_finite_memory_stay_compiled_and_equal_the_live_run(names):
    reward = rk.Reward({name: REMEMBERING[name] for name in names})
    lake, learner = LAKE.replace(options={**LAKE.options, "max_episode_steps": 9}), rk.QLearning()
    fast, live = (rk.train(env, reward, learner) for env in (lake, lambda: gym.Wrapper(lake())))
    assert (fast.path, live.path) == ("compiled", "live")
    assert fast.lengths.tolist() == live.lengths.tolist()
    for name in names:
        assert np.abs(live.terms[name]).sum() > 0
        np.testing.assert_allclose(fast.terms[name], live.terms[name], atol=1e-12)


def test_each_agent_has_its_own_previous_action_on_a_table_and_a_population():
    from pettingzoo.utils import BaseParallelWrapper

    terms = {"turn": rk.Feature(turned, -0.1), "far": rk.Once(lambda s: np.sum(s.obs) % 2)}
    small = rk.Env("reward_kernels/Transport-v0", {"map": "1...2\n..O..\n..H..", "time_limit": 20})
    for env, path in (small, "compiled"), (rk.Env("reward_kernels/Dilemma-v0"), "arrays"):
        factories = env, lambda env=env: BaseParallelWrapper(env())
        fast, live = (rk.train(f, rk.Reward(terms), rk.QLearning(episodes=5)) for f in factories)
        assert (fast.path, live.path) == (path, "live") and live.terms["turn"].sum() < 0
        for name in terms:
            np.testing.assert_allclose(fast.terms[name], live.terms[name])


def test_a_term_that_reads_the_step_trains_live():
    run = rk.train(LAKE, rk.Reward({"age": rk.Feature(lambda t: t.step)}), rk.QLearning(episodes=9))
    assert run.why == "the term 'age' reads the step"
    assert run.terms["age"].tolist() == (run.lengths * (run.lengths + 1) / 2).tolist()


@pytest.mark.parametrize(
    ("term", "verdict"),
    [
        (rk.Stages({"hole": lambda s: s.obs == 1}, 100), "passed"),
        (rk.Once(lambda s: s.obs == 14, 0.5), "passed"),
        (rk.Once(lambda s: s.obs == 5, 2), "refused"),
        (rk.Feature(rk.ActionRate(), -1e-4), "passed"),
        (rk.Feature(turned, 0.1), "refused"),
    ],
)
def test_the_audit_solves_terms_with_finite_memory_exactly(term, verdict):
    found = rk.audit(LAKE, rk.Reward({"term": term}), gamma=0.99)
    assert (found.verdict, found.exact) == (verdict, True)


def test_the_new_terms_are_saved_and_read_from_a_study_file(tmp_path):
    from reward_kernels.search.study_file import read_study

    upright = rk.Tolerance(rk.Info("height"), (1.0, np.inf), 0.5)
    terms = {
        "task": rk.Stages({"b": rk.Info("b"), "a": rk.Info("a")}, 2, {"a": upright}),
        "smooth": rk.Feature(rk.ActionRate(), rk.Range(-1, -1e-4, log=True)),
        "first": rk.Scheduled(rk.Once(rk.Event("home")), fraction=0.5, curve="cosine", success=0.8),
    }
    rk.Reward(terms).save(tmp_path / "reward.json")
    assert rk.Reward.load(tmp_path / "reward.json") == rk.Reward(terms)
    (tmp_path / "study.toml").write_text("""
        env = "FrozenLake-v1"
        [reward.terms.task]
        type = "Stages"
        weight = 2
        stages = { b = { type = "Info", key = "b" }, a = { type = "Info", key = "a" } }
        [reward.terms.task.progress.a]
        type = "Tolerance"
        fn = { type = "Info", key = "height" }
        bounds = [1.0, inf]
        margin = 0.5
    """)
    assert read_study(tmp_path / "study.toml").reward.terms["task"] == terms["task"]


@pytest.mark.parametrize(
    ("make", "cause"),
    [
        (lambda: rk.Stages({}), "at least one stage"),
        (lambda: rk.Stages([column]), "as a dict from names to functions"),
        (lambda: rk.Stages({"grasp": column}, progress={"grap": column}), "Did you mean 'grasp'"),
        (lambda: rk.Stages({"grasp": 1}), "The stage 'grasp' must be a function"),
        (lambda: rk.Tolerance(column, (2, 1), 1), "are reversed"),
        (lambda: rk.Tolerance(column, (1, 2), -1), "margin must be at least 0"),
        (lambda: rk.Tolerance(column, 1), "must be a pair"),
        (lambda: rk.Range(-1, 1, log=True), "includes 0"),
        (lambda: rk.Range(-1, 0, log=True), "includes 0"),
    ],
)
def test_bad_input_names_the_cause(make, cause):
    with pytest.raises(rk.InputError, match=cause):
        make()
