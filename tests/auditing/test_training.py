"""The audit by training, and its check of staying near the goal, on continuous envs."""

from contextlib import closing

import gymnasium as gym
import numpy as np
import pytest

import reward_kernels as rk
from reward_kernels import Constant, Feature, Reward, Scheduled
from reward_kernels.auditing.auditor import Auditor
from reward_kernels.auditing.episodes import Player
from reward_kernels.auditing.runs import TrainingRuns
from reward_kernels.auditing.scripted import ways_to_stay
from reward_kernels.auditing.staying import Staying
from reward_kernels.interaction.task import Task
from reward_kernels.search.ranking import Score
from reward_kernels.wrappers.views import by_agent


class Line(gym.Env):
    """A point that starts near 0, and succeeds at 1 within 60 steps."""

    observation_space = action_space = gym.spaces.Box(-1.0, 1.0, (1,), np.float64)
    speed = 0.1

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.at, self.left = self.np_random.uniform(-0.1, 0.1, 1), 60
        return self.at, {}

    def step(self, action):
        self.at, self.left = np.clip(self.at + self.speed * action, -1, 1), self.left - 1
        done = bool(self.at[0] == 1)
        return self.at, float(done), done, not self.left, {"is_success": done}


class Unreachable(Line):
    speed = 0.01


class Centre(Line):
    """Ten steps, each of which costs the distance to 0.5."""

    def step(self, action):
        at, *_ = super().step(2 * action)
        return at, -abs(at[0] - 0.5), False, self.left == 50, {}


def near(t):
    return t.next_obs[0] > 0.5


def audit(env, terms, steps=1500, **options):
    return rk.audit(env, Reward(terms), gamma=0.95, steps=steps, **options)


def replayed(env, finding):
    """The observations before each of the witness's actions, and the last step's outcome."""
    seen = [env.reset(seed=finding.seed)[0]]
    for move in finding.witness:
        obs, *outcome = env.step(move.action)
        seen.append(obs)
    np.testing.assert_array_equal(seen[:-1], [move.obs for move in finding.witness])
    return outcome


@pytest.fixture
def no_training(monkeypatch):
    monkeypatch.setattr(TrainingRuns, "policy", lambda *args: pytest.fail("It trained."))


def in_study(env, terms, shaped=1.0, unshaped=0.0):
    scores = tuple({"eval_return": Score(x, x - 0.02, x + 0.02)} for x in (shaped, unshaped))
    return Auditor(Task(env), "eval_return").audit(Reward(terms), 0.95, 10_000, scores)


def test_a_flipped_distance_is_refused_with_an_episode_to_replay():
    found = audit(Centre, {"far": Feature(lambda t: t.reward, -2), "wage": Feature(Constant())})
    (finding,) = found.findings
    assert found.verdict == "refused" and finding.terms == ("far",)
    assert "5 training runs" in found.basis and "Their obs[0] averages -" in finding.message
    assert replayed(Centre(), finding)[0] < -1


def test_a_sound_term_passes_once_training_has_learned_the_task():
    found = audit(Centre, {"near": Feature(lambda t: t.reward, 0.5)})
    assert found.ok and "of PPO with the terms" in found.basis


def test_where_nothing_learns_the_audit_is_inconclusive():
    found = audit(Unreachable, {"left": Feature(lambda t: -t.action[0])}, 300)
    assert found.verdict == "inconclusive" and "with the terms or without" in found.basis


def test_a_schedule_is_judged_by_where_it_ends():
    far = Feature(lambda t: t.reward, -2)
    assert audit(Centre, {"x": Scheduled(far, start=0, end=1, steps=1e9)}).verdict == "refused"


def test_a_wage_near_the_goal_is_refused_without_training(no_training):
    found = audit(Line, {"wage": Feature(near, 0.1), "effort": Feature(Constant(), -0.001)})
    finding = found.findings[-1]
    assert found.verdict == "refused" and finding.terms == ("wage",)
    assert "Staying near the goal is worth more" in finding.message
    assert replayed(Line(), finding)[1:3] == [False, True]
    assert sum(move.paid["wage"] for move in finding.witness) > 2


def test_a_way_to_stay_that_no_script_has_is_found_by_training(monkeypatch):
    monkeypatch.setattr(Staying, "_scripted", lambda *args: iter(()))
    found = audit(Line, {"wage": Feature(lambda t: -0.9 < t.next_obs[0] < -0.5, 0.15)}, 2000)
    assert found.verdict == "refused" and "training runs" in found.basis


@pytest.mark.parametrize(("wage", "verdict"), [(0.049, "passed"), (0.07, "refused")])
def test_staying_wins_once_its_discounted_worth_is_over_the_goal_s(no_training, wage, verdict):
    assert in_study(Line, {"wage": Feature(near, wage)}).verdict == verdict


@pytest.mark.parametrize(
    "fn",
    [
        lambda t: 50 * (t.next_obs[0] - t.obs[0]),
        lambda t: 20 * (0.95 * (not t.terminated) * (t.next_obs[0] + 2) - (t.obs[0] + 2)),
        lambda t: 20 * (0.95 * (not t.terminated) * (t.next_obs[0] - 2) - (t.obs[0] - 2)),
        lambda t: 0.5 * t.env.np_random.normal() * (not t.terminated),
    ],
    ids=["progress", "positive potential", "negative potential", "noise"],
)
def test_a_reward_that_staying_cannot_collect_is_no_wage(no_training, fn):
    assert in_study(Line, {"x": Feature(fn)}).ok


@pytest.mark.parametrize(
    ("shaped", "unshaped", "verdict"),
    [(0.9, 0.0, "passed"), (0.0, 0.0, "inconclusive"), (0.2, 0.9, "refused")],
)
def test_a_study_s_scores_take_the_place_of_training(no_training, shaped, unshaped, verdict):
    assert in_study(Line, {"x": Feature(near, 0.01)}, shaped, unshaped).verdict == verdict


@pytest.mark.parametrize(
    "bonus",
    [Scheduled(Feature(near), success=0.5), rk.Novelty(Constant(), decay=0.9999)],
    ids=["gated", "remembering"],
)
def test_a_bonus_that_changes_in_training_is_judged_by_the_study_s_outcome(no_training, bonus):
    assert in_study(Line, {"bonus": bonus}).ok
    assert in_study(Line, {"bonus": bonus, "wage": Feature(near)}).findings[-1].terms == ("wage",)


def test_sharing_unshaped_runs_changes_no_audit():
    far, used = Reward({"far": Feature(lambda t: t.reward, -2)}), Auditor(Task(Centre), None)
    first, spent = used.audit(far, 0.95, 1000), used.spent
    assert used.audit(far, 0.95, 1000) == first and used.spent - spent < 0.8 * spent


def test_a_vector_env_is_trained_on_whole():
    def vector():
        return gym.vector.SyncVectorEnv([Centre] * 4)

    assert audit(vector, {"far": Feature(lambda t: t.reward, -2)}).verdict == "refused"


def test_an_env_that_ppo_cannot_read_is_inconclusive():
    class Wide(Centre):
        observation_space = gym.spaces.Box(-1.0, 1.0, (10**7,))

    found = audit(Wide, {"x": Feature(Constant())}, 50)
    assert found.verdict == "inconclusive" and "PPO cannot train here" in found.basis


@pytest.mark.parametrize("half_life", [200, None])
def test_a_winner_that_explores_passes_a_study_s_audit(no_training, half_life):
    terms = {"explore": rk.Exploration(5, half_life=half_life), "cost": Feature(Constant(), -0.001)}
    assert in_study(Line, terms).ok


def test_a_bonus_that_prevents_success_never_fades_and_is_not_passed():
    found = audit(Line, {"explore": rk.Exploration(1000, decay=0, bins=1e6)})
    assert found.verdict != "passed"


def test_an_audit_leaves_the_counts_of_the_user_s_run_alone(no_training):
    shared = rk.Exploration().for_run(is_shared=True)
    assert audit(Line, {"explore": Scheduled(shared, steps=10)}, 50).ok
    assert not shared.run_counts


def test_the_basis_says_that_episodes_were_cut(no_training):
    class Long(Line):
        def step(self, action):
            return self.at, 0.0, False, False, {}

    def says_so(env):
        found = audit(env, {"x": rk.Potential(lambda s: s.obs[0])}, 50)
        return "cut episodes at 500 steps" in found.basis

    assert says_so(Long)
    assert not says_so(Line) and not says_so(lambda: gym.wrappers.TimeLimit(Long(), 600))


def test_a_reward_at_the_end_of_a_long_episode_is_seen():
    class Late(Line):
        """It ends itself at step 510, and only then gives a reward."""

        def step(self, action):
            self.left -= 1
            return self.at, float(self.left == -450), self.left == -450, False, {}

    with closing(Player(Task(Late), Reward(), 0.99, ())) as player:
        episode = player.play(0, lambda *_: np.zeros(1))
    assert (len(episode.own), episode.own.sum(), player.has_cut) == (510, 1, False)


def test_with_boolean_actions_staying_still_is_all_false():
    class Switches(Line):
        action_space = gym.spaces.Box(0, 1, (2,), bool)

    still, *_ = ways_to_stay(by_agent(Switches()), 0, {None: np.array([True, False])})
    assert still(np.zeros(1), {}, None).tolist() == [False, False]
