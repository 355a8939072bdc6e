"""Drivers who choose a whole route at once (Grunitzki 2018, section 5.2.3.2)."""

from typing import Any, ClassVar

import numpy as np

from reward_kernels.core.parameters import check_count, check_number
from reward_kernels.envs.population import Columns, Step
from reward_kernels.envs.traffic.drivers import REPORTED, Drivers
from reward_kernels.envs.traffic.network import Network

_MOST_ROUTES = 1000
_KEPT_STEPS = 32


class RouteDrivers(Drivers):
    """Drivers who choose one of the shortest routes of their trip. Rewards use the final flows.

    A driver observes how many routes it has to choose from, and 0 once it has arrived.

    Args:
        network: The road network.
        routes: The number of shortest routes for each origin and destination, up to 1,000.
        trips_per_learner: The number of trips that one agent stands for.

    Raises:
        InputError: If an argument is invalid, or the agents would not fit in memory.

    Examples:
        >>> from reward_kernels.envs import traffic
        >>> RouteDrivers(traffic.load("OW")).route(agent=0, action=0)
        ['A', 'C', 'G', 'J', 'I', 'L']
    """

    time_limit = 1
    metadata: ClassVar[dict[str, Any]] = {"name": "traffic", "metrics": ["average_travel_time"]}

    def __init__(self, network: Network, routes: int = 10, trips_per_learner: float = 1) -> None:
        from reward_kernels.envs.traffic.moves import take_routes
        from reward_kernels.envs.traffic.routes import shortest_routes

        check_count("routes", routes)
        check_number("routes", routes, high=_MOST_ROUTES)
        super().__init__(network, trips_per_learner, np.array([routes]), margin=routes)
        self._routes = shortest_routes(network, int(routes))
        offered = np.diff(self._routes.first).astype(np.int32)
        choices = np.zeros(offered.max() + 1, np.int64)
        choices[offered] = offered
        self._offer(choices)
        self._starts = offered[self.pairs]
        self._take = take_routes
        bounds = np.searchsorted(self.pairs, np.arange(len(offered) + 1))
        most = min(self.size, int(offered.sum()))
        rows, counts = np.empty(self.size, np.int32), np.empty(most, np.int32)
        results = rows, counts, np.empty((len(REPORTED) + 1, most))
        scratch = np.empty(5 * offered.sum(), np.int32)
        self._arrays: Any = (bounds, self._loads, *self._routes, *self._costing, scratch, *results)
        self._steps: dict[int, Step] = {}

    def route(self, agent: int, action: int) -> list[Any]:
        """Looks up the route that an action stands for.

        Args:
            agent: The agent's number.
            action: The action.

        Returns:
            The names of the nodes along the route.
        """
        first, starts, links = self._routes
        network, pair = self.network, self.pairs[agent]
        route = range(first[pair], first[pair + 1])[action]
        heads = network.heads[links[starts[route] : starts[route + 1]]]
        return [network.nodes[node] for node in (network.origins[pair], *heads)]

    def reset(self, seed: int | None = None) -> tuple[np.ndarray, Columns]:
        return self._starts, {}

    def step(self, agents: np.ndarray, actions: np.ndarray) -> Step:
        count, average = self._take(actions, *self._arrays)
        step: Any = self._steps.get(count) or self._step_over(count)
        step.info["global_reward"], step.info["average_travel_time"] = -average, average
        return step

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "_steps": {}}  # A copy of a view would not follow its array.

    def _step_over(self, count: int) -> Step:
        """A step of `count` outcomes, as a view on the arrays that every episode fills again."""
        rows, counts, table = self._arrays[-3:]
        *columns, rewards = table[:, :count]
        info = dict(zip(REPORTED, columns, strict=True))
        step = Step(np.zeros(count, np.int32), rewards, True, False, info, rows, counts[:count])
        if len(self._steps) == _KEPT_STEPS:
            self._steps.clear()
        return self._steps.setdefault(count, step)
