"""The base of both kinds of driver: the trips of each learner, and the info of a step."""

import math

import numpy as np

from reward_kernels.core.parameters import check_number
from reward_kernels.envs.memory import check_fits
from reward_kernels.envs.population import Population
from reward_kernels.envs.traffic.network import Network

# The first lines of the table that a step fills; the env's reward comes after them.
REPORTED = ("travel_time", "free_flow_time", "distance", "flow", "counterfactual_reward")


class Drivers(Population):
    """Learners that divide up a network's trips, numbered pair by pair.

    A pair has the whole number of learners nearest to its trips over `trips_per_learner`, and at
    least one. They stand for equal parts of its trips.

    Attributes:
        pairs: Each learner's pair, as a place in the network's `origins` and `destinations`.
        flows: The trips on each link, as of the latest step.
    """

    def __init__(
        self, network: Network, trips_per_learner: float, guess: np.ndarray, margin: int
    ) -> None:
        """Finding the true `choices` can take minutes, so the memory is first checked on a `guess`.

        Its advice allows for tables that turn out `margin` times as large.
        """
        check_number("trips_per_learner", trips_per_learner, above=0)
        self.network = network
        counts = self._counts(trips_per_learner)
        check_fits(counts.sum(), guess, lambda fitting: self._advice(fitting, margin))
        self.size = int(counts.sum())
        self.pairs = np.arange(len(counts), dtype=np.int32).repeat(counts.astype(np.int64))
        self.flows = np.zeros(len(network.tails))
        self._loads = network.trips / counts
        roads = np.column_stack([network.curves, network.lengths])
        by_link = np.empty((len(roads), len(REPORTED)))
        self._costing = roads, float(trips_per_learner), network.total_trips, self.flows, by_link

    def _offer(self, choices: np.ndarray) -> None:
        check_fits(self.size, choices, self._advice)
        self.choices = choices

    def _counts(self, trips_per_learner: float) -> np.ndarray:
        return np.maximum(np.floor(self.network.trips / trips_per_learner + 0.5), 1)

    def _advice(self, fitting: int, margin: int = 1) -> str:
        if fitting < len(self.network.trips):
            return "Even one learner for each pair is too many: use mode='route' with few routes."
        fitting = max(fitting // margin, len(self.network.trips))
        trips = math.ceil(self.network.trips.sum() / fitting)
        while self._counts(trips).sum() > fitting:
            trips = math.ceil(trips * 1.05)
        return f"Set trips_per_learner={trips} or more."
