"""The `make_env` that a training function receives, which works in any process."""

import os
import pickle
from pathlib import Path
from typing import Any
from weakref import WeakValueDictionary

import cloudpickle
import numpy as np

from reward_kernels.envs.making import Registrations, make
from reward_kernels.interaction.task import Task
from reward_kernels.learners.trainer.env_logs import read_env_logs
from reward_kernels.learners.trainer.recorder import Recorder
from reward_kernels.learners.trainer.timeline import timeline
from reward_kernels.learners.trainer.watching import watched
from reward_kernels.rewards.reward import Reward
from reward_kernels.wrappers.shaping import shape

# The names of files that say what has happened in some process.
BUILT, STOPPED = "built", "stopped"
# Some envs take only signed 32-bit seeds, and evaluations use the upper half of those.
_SEEDS = 2**30

_IN_THIS_PROCESS: WeakValueDictionary[str, "EnvMaker"] = WeakValueDictionary()


class TrainingStopped(SystemExit, Exception):
    """Raised by an env's `step` to end the function.

    As an exit it ends an env's process quietly, and as an exception it comes back through a pool.
    """


class EnvMaker:
    """Builds the shaped envs of one training run.

    Args:
        task: The env and the scored agents.
        reward: The reward to train on.
        gamma: The discount factor.
        seed: The seed for whatever the training function leaves unseeded.
        folder: The folder in which the envs write their logs.
        max_steps: The training steps after which the envs raise `TrainingStopped`.

    Attributes:
        envs: The envs that were built in this process and are still open, by id.
        wrappers: The adapting wrappers of each env of this process, by its log's `first_time`.
    """

    def __init__(
        self, task: Task, reward: Reward, gamma: float, seed: int, folder: str, max_steps: float
    ) -> None:
        self.env_factory, self.reward, self.gamma = task.env_factory, reward.for_run(), gamma
        self.agents, self.scored, self.metrics = task.agents, task.scored, task.metrics
        self.folder, self._max_steps = folder, max_steps
        self.envs: dict[int, Any] = {}
        self.wrappers: dict[int, list[Any]] = {}
        self._home, self._rng = os.getpid(), np.random.default_rng(seed)
        self._steps, self._next_check = 0, 1
        _IN_THIS_PROCESS[folder] = self

    def __call__(self, *, training: bool | None = None) -> Any:
        """Builds an env with the candidate's reward.

        Args:
            training: False gives an unshaped env that is not recorded. If some envs are built with
                True, only those are recorded. By default, the way an env is used decides.
        """
        env = make(self.env_factory)
        if training is False:
            return env
        Path(self.folder, BUILT).touch()
        env = watched(shape(env, self.reward, gamma=self.gamma), Recorder(self, bool(training)))
        # Under a script's frame skip, the outermost shaped env sums its infos over the frames.
        # This one adds no reward, and leaves single steps to the recorder.
        return shape(env, None)

    def draw_seed(self) -> int | None:
        """A seed for what the script leaves unseeded. Other processes would race for theirs."""
        return int(self._rng.integers(_SEEDS)) if os.getpid() == self._home else None

    def before_step(self) -> None:
        """Stop the function if it has trained for long enough. The logs are read only rarely."""
        self._steps += 1
        if self._steps <= self._next_check or self._max_steps == np.inf:
            return
        logs = read_env_logs(self.folder)
        if (left := self._max_steps - timeline(logs).steps) <= 0:
            Path(self.folder, STOPPED).touch()
            raise TrainingStopped
        ours = left // max(len({log.process for log in logs}), 1)
        self._next_check = self._steps + int(np.clip(ours, self._steps // 50, self._steps)) - 1

    def __reduce__(self) -> tuple[Any, ...]:
        local = {"envs": {}, "wrappers": {}, "_steps": 0, "_next_check": 1}
        state = cloudpickle.dumps(vars(self) | local)
        return _restored, (self.folder, Registrations(), state)


def _restored(folder: str, registrations: Registrations, state: bytes) -> EnvMaker:
    """The one maker that a process has for a training run, however often it was copied."""
    if (maker := _IN_THIS_PROCESS.get(folder)) is None:
        maker = _IN_THIS_PROCESS[folder] = object.__new__(EnvMaker)
        vars(maker).update(pickle.loads(state))
        if maker._home != os.getpid():
            registrations.restore()
    return maker
