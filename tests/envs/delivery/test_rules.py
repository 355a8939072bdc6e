import numpy as np
import pytest

from benchmarks.delivery_rules import random_rate
from reward_kernels import InputError
from reward_kernels.envs import delivery
from reward_kernels.envs.delivery import Setting, shortest_delivery
from reward_kernels.envs.delivery.solving import simple_route

UP, RIGHT, DOWN, LEFT = range(4)


def play(actions, **options):
    env = delivery.gym_env(**options)
    env.reset(seed=0)
    return [env.step(action) for action in actions]


@pytest.mark.parametrize(
    ("size", "order", "steps"), [(5, "alternating", 18), (5, "relay", 10), (10, "relay", 22)]
)
def test_shortest_deliveries_are_the_published_ones(size, order, steps):
    actions = shortest_delivery(Setting(size=size, order=order).rules)
    rewards = [step[1] for step in play(actions, size=size, order=order)]
    assert rewards == [0.0] * (steps - 1) + [2.5]


def test_a_random_policy_delivers_at_the_published_rate():
    assert 100 * random_rate(Setting(order="relay")) == pytest.approx(0.587, abs=5e-4)
    assert 100 * random_rate(Setting()) == pytest.approx(0.119, abs=5e-4)


def test_the_first_grid():
    obs, info = delivery.gym_env().reset()
    assert obs.tolist() == [
        [1, 0, 0, 0, 0],
        [0, 0, 0, 0, 0],
        [3, 0, 0, 0, 2],
        [0, 0, 0, 0, 0],
        [0, 0, 0, 0, 4],
        [1, 0, 0, 0, 0],
    ]
    assert info["fuel_1"] == 7


def test_a_bump_uses_the_step_and_no_fuel():
    off_grid, blocked = play([UP, RIGHT], order="relay", blockers=[(0, 1)])
    assert [(step[4]["agent_1"], step[4]["fuel_1"]) for step in (off_grid, blocked)] == [
        ((0, 0), 7)
    ] * 2
    into_other = play([DOWN, DOWN, RIGHT, RIGHT, RIGHT, RIGHT], order="relay")[-1][4]
    assert (into_other["agent_1"], into_other["fuel_1"]) == ((2, 3), 2)
    into_goal = play([UP, DOWN, UP, DOWN])[-1]
    assert (into_goal[4]["agent_2"], into_goal[2]) == ((3, 4), False)


def test_an_agent_leaves_on_its_first_turn_without_fuel_and_drops_the_package():
    *_, dry, gone = play([DOWN] * 4 + [RIGHT] * 3 + [UP], order="relay")
    assert (dry[0][4, 3], dry[4]["holder"], dry[4]["turn"]) == (1, 1, 1)
    assert (gone[0][4, 3], gone[4]["holder"], gone[0][5, 0]) == (3, 0, 2)
    assert 1 not in gone[0]


def test_one_bump_strands_the_package_in_a_relay_and_the_cut_is_a_truncation():
    steps = play([UP] + [DOWN] * 4 + [RIGHT] * 3 + [DOWN, LEFT] + [DOWN] * 23, order="relay")
    assert [step[3] for step in steps] == [False] * 32 + [True]
    assert not any(step[2] for step in steps)
    assert steps[-1][4]["holder"] == 1


@pytest.mark.parametrize(("size", "fuel"), [(3, 5), (5, 9)])
def test_the_drone_starts_on_a_blocked_floor(size, fuel):
    env = delivery.gym_env(world="drone", size=size, order="relay")
    obs, info = env.reset()
    assert (obs.shape, env.action_space.n, info["fuel_1"]) == ((size + 1, size, size), 6, fuel)
    h, n = size // 2, size - 1
    assert [obs[0, 0, 0], obs[0, h, n], obs[0, h, 0], obs[n, n, n]] == [1, 2, 3, 4]
    assert (obs[0] == 5).sum() == (obs == 5).sum() == size**2 - 3


@pytest.mark.parametrize("world", ["road", "drone"])
def test_rotation_gives_four_layouts_and_keeps_the_floor_down(world):
    env = delivery.gym_env(world=world, size=3, rotate=True)
    plain = delivery.gym_env(world=world, size=3).reset()[0][:-1]
    seen = {env.reset(seed=seed)[0][:-1].tobytes() for seed in range(40)}
    assert seen == {np.rot90(plain, turns, axes=(-2, -1)).tobytes() for turns in range(4)}


@pytest.mark.parametrize("order", ["alternating", "relay"])
@pytest.mark.parametrize("handover_only", [False, True])
@pytest.mark.parametrize("blockers", [2, 6])
def test_every_draw_is_seeded_has_its_blockers_and_can_be_solved(order, handover_only, blockers):
    options = {"order": order, "handover_only": handover_only, "blockers": blockers}
    env = delivery.gym_env(size=4, rotate=True, **options)
    grids = []
    for seed in range(8):
        grids.append(env.reset(seed=seed)[0])
        assert (grids[-1] == 5).sum() == blockers
        assert shortest_delivery(env.game.rules)
    assert np.array_equal(env.reset(seed=0)[0], grids[0])
    assert len({grid.tobytes() for grid in grids}) > 2


def test_a_simple_route_is_found_only_where_the_full_search_finds_one():
    rng, verdicts = np.random.default_rng(0), []
    for order in ("alternating", "relay"):
        rules = Setting(size=4, order=order, handover_only=True).rules
        taken = {*rules.layout.starts, rules.layout.package, rules.layout.goal}
        free = [cell for cell in rules.cells() if cell not in taken]
        for _ in range(40):
            blocked = rules.with_blockers(frozenset(free[i] for i in rng.choice(len(free), 5)))
            verdicts.append((bool(simple_route(blocked)), bool(shortest_delivery(blocked))))
    assert {(True, True), (False, False)} <= set(verdicts)
    assert (True, False) not in verdicts


@pytest.mark.parametrize("order", ["alternating", "relay"])
def test_with_handover_only_both_agents_carry_in_every_delivery(order):
    def carriers_of_deliveries(rules):
        frontier, found = {(rules.start(), frozenset())}, set()
        for _ in range(rules.time_limit):
            after = [(rules.step(s, a), held) for s, held in frontier for a in range(4)]
            frontier = {(s, held | {s.holder} - {0}) for s, held in after}
            found |= {held for s, held in frontier if rules.delivered(s)}
            frontier = {(s, held) for s, held in frontier if not rules.delivered(s)}
        return found

    both = frozenset({1, 2})
    assert carriers_of_deliveries(Setting(size=3, order=order).rules) == {both, frozenset({2})}
    assert carriers_of_deliveries(Setting(size=3, order=order, handover_only=True).rules) == {both}


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"blockers": [(3, 4), (4, 3)]}, "cannot be solved"),
        ({"fuel": 1}, "cannot be solved"),
        ({"blockers": 20}, "cannot be solved with blockers=20"),
        ({"blockers": [(2, 0)]}, "must be an empty cell"),
        ({"blockers": [1, 2]}, "list of cells"),
        ({"handover_only": True, "fuel": 8}, "can deliver alone"),
        ({"size": 2}, "size must be at least 3"),
        ({"size": 10**6}, "the limit"),
        ({"order": "realy"}, "Did you mean 'relay'"),
        ({"blocker": 1}, "Did you mean 'blockers'"),
        ({"render_mode": "film"}, "render_mode"),
    ],
)
def test_bad_options_are_refused_when_the_env_is_built(options, cause):
    with pytest.raises(InputError, match=cause):
        delivery.gym_env(**options)
