"""The compiled loop: whole training runs over a table. It knows no env and no reward."""

from typing import Any, NamedTuple

import numpy as np

from reward_kernels.core.jit import jit
from reward_kernels.learners.tabular import rule
from reward_kernels.mdp.table import UNFILLED

NOWHERE = -1
EPISODE, LENGTH, STEPS, STATE = range(4)


class LoopState(NamedTuple):
    """Everything that the loop changes, so that it can pause and go on.

    Attributes:
        q: All agents' Q tables, stacked.
        best, greedy: The `survey` of each row of `q`.
        left, filled_in: For each place and machine, the fraction left, and in which episode.
        sums: For each episode, the sums of `TableRewards.recorded`.
        last_flags: For each episode, the last of the model's `flag_values` that were reported.
        position: The `EPISODE`, its `LENGTH` so far, the `STEPS` in all, and the `STATE`.
        rng: The learners' stream and the env's.
        epsilon: The one current probability of exploring.
        machine_states: The state of each machine.
    """

    q: np.ndarray
    best: np.ndarray
    greedy: np.ndarray
    left: np.ndarray
    filled_in: np.ndarray
    sums: np.ndarray
    last_flags: np.ndarray
    lengths: np.ndarray
    terminated: np.ndarray
    position: np.ndarray
    rng: np.ndarray
    epsilon: np.ndarray
    machine_states: np.ndarray


def unrolled(*counts: int) -> tuple[tuple[int, ...], ...]:
    """Small counts as the lengths of tuples, which Numba knows when it compiles; others as ()."""
    return tuple((0,) * count if count <= 16 else () for count in counts)


@jit()
def surveyed(q: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The `survey` of every row."""
    best, greedy = np.empty(len(q)), np.empty(len(q), np.int32)
    for row in range(len(q)):
        best[row], greedy[row] = rule.survey(q, row, q.shape[1])
    return best, greedy


@jit(nogil=True, error_model="numpy")
def run_episodes(
    table: Any,
    shaped: np.ndarray,
    recorded: np.ndarray,
    last_step: int,
    machines: Any,
    flag_values: Any,
    memory: Any,
    starts: np.ndarray,
    max_steps: int,
    time_limit: int,
    max_length: int,
    rates: tuple[float, float, float],
    sizes: Any,
) -> int:
    """Train until each of `starts` has had its episode, or `max_steps` are used.

    Args:
        sizes: `unrolled` counts of agents, actions, recorded columns and outcomes.

    Returns:
        The state whose transitions the table lacks, or `NOWHERE` when it is done.
    """
    first, below, target, terminal, seen, actions, ending = table[:7]
    q, best, greedy, _, _, sums, last_flags = memory[:7]
    lengths, terminated, position, rngs, epsilon, machine_states = memory[7:]
    alpha, gamma, epsilon_decay = rates
    episode, length, steps = position[EPISODE], position[LENGTH], position[STEPS]
    state = np.uint64(position[STATE])
    rng, env_rng = rngs[0], rngs[1]
    agents, width = len(sizes[0]) or len(actions), len(sizes[1]) or q.shape[1]
    columns, outcomes = len(sizes[2]) or recorded.shape[1], len(sizes[3]) or table.outcomes
    chosen = np.empty(agents, np.uint64)
    missing = NOWHERE
    while episode < len(starts) and (length > 0 or steps < max_steps) and missing == NOWHERE:
        if length == 0:
            state = np.uint64(starts[episode])
            if machines is not None:
                for one in range(len(machine_states)):
                    machine_states[one] = machines.initial[state, one]
        explore = rule.odds(epsilon[0])
        ended = False
        while not ended and length < max_length:
            joint, drawn = np.uint64(0), rng
            for agent in range(agents):
                row, count = seen[state, agent], actions[agent]
                drawn, action = rule.choose(q, row, count, best[row], greedy[row], explore, drawn)
                chosen[agent] = action
                joint = joint * count + action
            if first[state, joint] == UNFILLED:
                missing = int(np.int64(state))
                break
            rng, step = drawn, np.uint64(first[state, joint])
            if outcomes > 1:
                env_rng, bits = rule.draw(env_rng)
                for _ in range(outcomes - 1):
                    step += np.uint64(bits >> np.uint64(32) >= below[step])
            reached = np.uint64(target[step])
            ended = terminal[reached]
            length += 1
            entry = np.uint64(ending[step] + length) if ended and ending[step] else step
            entry += np.uint64(last_step if length == time_limit else 0)
            discount = 0.0 if ended else gamma
            for column in range(columns):
                sums[episode, column] += recorded[entry, column]
            if flag_values is not None:
                for column in range(flag_values.shape[1]):
                    if not np.isnan(flag_values[step, column]):
                        last_flags[episode, column] = flag_values[step, column]
            for agent in range(agents):
                reward = shaped[entry, agent]
                if machines is not None:
                    case = int(last_step > 0 and length == time_limit)
                    reward = _with_machines(reward, agent, machines, step, case, memory, episode)
                row, action = seen[state, agent], chosen[agent]
                future = best[seen[reached, agent]]
                q[row, action] = rule.updated(q[row, action], reward, discount, future, alpha)
                best[row], greedy[row] = rule.survey(q, row, width)
            state = reached
        if missing == NOWHERE:
            lengths[episode], terminated[episode] = length, ended
            episode, steps, length = episode + 1, steps + length, 0
            epsilon[0] *= epsilon_decay
    position[EPISODE], position[LENGTH], position[STEPS] = episode, length, steps
    position[STATE] = state
    rngs[0], rngs[1] = rng, env_rng
    return missing


@jit(inline="always")
def _with_machines(
    reward: float, agent: int, machines: Any, step: Any, case: int, memory: Any, episode: int
) -> float:
    """`reward` plus those of the agent's machines, which are recorded, and move on or fade."""
    states, left, filled_in, sums = (
        memory.machine_states,
        memory.left,
        memory.filled_in,
        memory.sums,
    )
    for one in range(len(machines.agents)):
        if machines.agents[one] == agent:
            amount = machines.amounts[case, step, states[one]]
            states[one] = machines.following[step, states[one]]
            if machines.decays[one] != 1:
                place = machines.places[step, one]
                if machines.per_episode[one] and filled_in[place, one] != episode:
                    left[place, one], filled_in[place, one] = 1.0, episode
                amount *= left[place, one]
                left[place, one] *= machines.decays[one]
            reward += amount
            if machines.columns[one] >= 0:
                sums[episode, 0] += abs(amount)
                sums[episode, machines.columns[one]] += amount
    return reward
