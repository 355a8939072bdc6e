"""The road's shortest deliveries and its random-policy rates, both exact."""

import numpy as np

from benchmarks.harness.tables import print_header
from reward_kernels.envs.delivery import Setting, shortest_delivery

ROADS = [(5, "alternating"), (5, "relay"), (10, "relay")]


def random_rate(setting):
    """The probability that a uniform random policy delivers, summed over every state."""
    rules = setting.rules
    assert not rules.scarce, "agent 2's fuel is left out of the state"
    states, targets = [rules.start()], []
    numbers = {states[0]: 0}
    for state in states:
        for action in range(len(rules.moves)):
            after = state if rules.delivered(state) else rules.step(state, action)
            after = after._replace(fuel=(after.fuel[0], rules.fuel[1]))
            if after not in numbers:
                numbers[after] = len(states)
                states.append(after)
            targets.append(numbers[after])
    targets = np.reshape(targets, (len(states), -1))
    probability = np.array([rules.delivered(state) for state in states], dtype=float)
    for _ in range(rules.time_limit):
        probability = probability[targets].mean(axis=1)
    return probability[0]


def main(options):
    print_header("Road | Shortest delivery | A random policy delivers")
    for size, order in ROADS[:1] if options.quick else ROADS:
        setting = Setting(size=size, order=order)
        steps, rate = len(shortest_delivery(setting.rules)), 100 * random_rate(setting)
        print(f"| {size}×{size} {order} | {steps} steps | {rate:.3g}% |")
