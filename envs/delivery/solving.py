"""Whether a layout can be solved, and how."""

from collections.abc import Iterator
from operator import add

from reward_kernels.core.errors import InputError
from reward_kernels.envs.delivery.rules import Cell, DeliveryState, Rules

# By cell: its distance from the source, and the cell before it on the way.
Tree = dict[Cell, tuple[int, Cell]]


def shortest_delivery(rules: Rules, most_states: int = 200_000) -> list[int] | None:
    """Finds a shortest delivery by breadth-first search over all states.

    Args:
        rules: The task, such as ``Setting().rules``.
        most_states: The maximum number of states to visit.

    Returns:
        The actions in the order that they are played, or None if the task cannot be solved.

    Raises:
        InputError: If the search visits more than `most_states` states.

    Examples:
        >>> from reward_kernels.envs.delivery import Setting
        >>> len(shortest_delivery(Setting(size=3, order="relay").rules))
        7
    """
    to_goal = distances(rules, rules.layout.goal)
    ways: dict[DeliveryState, tuple[DeliveryState, int] | None] = {rules.start(): None}
    frontier = list(ways)
    for step in range(1, rules.time_limit + 1):
        turns = rules.turns(1, step), rules.turns(2, step)
        reached = []
        for state in frontier:
            for action in range(len(rules.moves)):
                after = rules.step(state, action)
                moves = sum(max(min(pair), 0) for pair in zip(after.fuel, turns, strict=True))
                if after in ways or to_goal.get(after.package, (moves + 1,))[0] > moves:
                    continue
                ways[after] = state, action
                if rules.delivered(after):
                    return _actions(ways, after)
                reached.append(after)
        if len(ways) > most_states:
            raise InputError(f"No way to deliver was found among the first {most_states:,} states.")
        frontier = reached
    return None


def simple_route(rules: Rules) -> set[Cell] | None:
    """The cells of a delivery in which one agent moves at a time, if there is one.

    The other waits at its start, where it can bump into the grid's edge. This takes a few passes
    over the grid, so it can check a draw of blockers at each reset.
    """
    return min(_simple_routes(rules), key=len, default=None)


def moves_alone(rules: Rules, agent: int) -> int:
    """The fewest moves in which `agent` could deliver, with no other agent and no limit on fuel."""
    from_package = distances(rules, rules.layout.package)
    return from_package[rules.layout.starts[agent - 1]][0] + from_package[rules.layout.goal][0]


def distances(rules: Rules, source: Cell, avoid: Cell | None = None) -> Tree:
    """Shortest ways from `source`. None leads through the goal, where a way must end."""
    tree = {source: (0, source)}
    queue = [source]
    for cell in queue:
        if cell == rules.layout.goal != source:
            continue
        for move in rules.moves:
            near = tuple(map(add, cell, move))
            if near not in tree and near != avoid and rules.is_open(near):
                tree[near] = tree[cell][0] + 1, cell
                queue.append(near)
    return tree


def _simple_routes(rules: Rules) -> Iterator[set[Cell]]:
    starts, package, goal, _ = rules.layout
    trees = [distances(rules, package, avoid=waiting) for waiting in reversed(starts)]
    for agent, (start, tree) in enumerate(zip(starts, trees, strict=True), 1):
        moves = min(rules.fuel[agent - 1], rules.turns(agent))
        if start in tree and goal in tree and tree[start][0] + tree[goal][0] <= moves:
            yield _way(tree, start) | _way(tree, goal)

    # Agent 1 spends its last fuel on the cell where it hands over. It can waste moves in pairs.
    carried, fuel = trees[0], rules.fuel[0]
    if starts[0] not in carried:
        return
    spare = fuel - carried[starts[0]][0]
    fetch, finish = distances(rules, starts[1]), distances(rules, goal)
    moves = min(rules.fuel[1], rules.turns(2, after=fuel + 1 if rules.relay else 2 * fuel + 1))
    drops = [
        (fetch[cell][0] + finish[cell][0], far, cell)
        for cell, (far, _) in carried.items()
        if far <= spare and (spare - far) % 2 == 0 and cell != goal
        if cell in fetch and cell in finish
    ]
    if drops and min(drops)[0] <= moves:
        cell = min(drops)[2]
        yield (
            _way(carried, starts[0]) | _way(carried, cell) | _way(fetch, cell) | _way(finish, cell)
        )


def _way(tree: Tree, cell: Cell) -> set[Cell]:
    way = {cell}
    while tree[cell][0]:
        cell = tree[cell][1]
        way.add(cell)
    return way


def _actions(
    ways: dict[DeliveryState, tuple[DeliveryState, int] | None], state: DeliveryState
) -> list[int]:
    actions = []
    while way := ways[state]:
        state, action = way
        actions.append(action)
    return actions[::-1]
