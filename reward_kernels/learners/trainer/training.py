"""A training run of the `Trainer` learner, which can be stopped but cannot pause."""

import contextlib
import math
import multiprocessing
import os
import tempfile
import uuid
import warnings
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Any

from reward_kernels.core.errors import InputError
from reward_kernels.core.scratch import scratch_folder
from reward_kernels.core.values import thawed
from reward_kernels.interaction.task import Task
from reward_kernels.learners.generators import GlobalGenerators
from reward_kernels.learners.run import EpisodeLog, Run
from reward_kernels.learners.trainer.adapters import Adapters
from reward_kernels.learners.trainer.env_logs import EnvLog, read_env_logs
from reward_kernels.learners.trainer.factory import BUILT, STOPPED, EnvMaker
from reward_kernels.learners.trainer.policy import as_policy
from reward_kernels.learners.trainer.timeline import timeline
from reward_kernels.rewards.reward import Reward

# An `until` below this only asks whether the run starts.
_ONLY_STARTING = 1e-3
# What `AsyncVectorEnv` says when its envs are stopped. The traceback of a real error still shows.
_STOPPING = r"(?s).*(error from Worker-|Raising the last exception|TrainingStopped)"
_SB3_FOLDER = "SB3_LOGDIR"


class FunctionTraining:
    """Calls a training function, and makes a `Run` of what its envs saw."""

    def __init__(
        self,
        fn: Callable[..., Any],
        keywords: Mapping[str, Any],
        task: Task,
        reward: Reward,
        seed: int,
    ) -> None:
        self._fn, self._keywords, self._task, self._reward = fn, keywords, task, reward
        self._seed = seed % 2**32  # NumPy's global generator takes only 32-bit seeds.
        self._run: Run | None = None
        self._cleanup = contextlib.ExitStack()

    def advance(self, until: float = 1.0, max_steps: int | None = None) -> Run:
        """Train to the end, or stop after `max_steps` steps.

        The function's budget is unknown until it returns. So `until` cannot stop it, unless it is
        nearly 0, and a stopped run counts as half done. Such a run has no policy, and to go
        further the function is called again from the start.
        """
        limit = math.inf if max_steps is None else max(max_steps, 1)
        limit = 1 if until < _ONLY_STARTING else limit
        if self._run is None or (self._run.progress < 1 and self._run.steps < limit):
            self.close()
            self._run = self._train(limit)
        return self._run

    def close(self) -> None:
        """Close the envs that the function left open, and end their processes."""
        self._cleanup.close()

    def _train(self, limit: float) -> Run:
        with scratch_folder() as folder, _no_empty_sb3_folder():
            gamma = self._keywords["gamma"]
            maker = EnvMaker(self._task, self._reward, gamma, self._seed, folder, limit)
            returned, others = None, set(multiprocessing.active_children())
            try:
                with GlobalGenerators(self._seed).swapped_in(), _as_in_a_script():
                    returned = self._fn(maker, self._seed, **thawed(self._keywords))
            except Exception:
                # A vector env whose processes were stopped raises an error of its own.
                if not Path(folder, STOPPED).exists():
                    raise
            finally:
                env_logs = read_env_logs(folder)
                started = set(multiprocessing.active_children()) - others
                self._cleanup.callback(_release, maker, started)
            if not env_logs:
                raise self._not_trained(built=Path(folder, BUILT).exists())
            stop = int(limit) if Path(folder, STOPPED).exists() else None
        return self._recorded(env_logs, maker, returned, stop)

    def _recorded(
        self, env_logs: list[EnvLog], maker: EnvMaker, returned: Any, stop: int | None
    ) -> Run:
        log, seen = EpisodeLog(self._task.scored, self._task.metrics), timeline(env_logs)
        steps = stop or seen.steps
        for one in seen.episodes:
            if one.end <= steps:
                log.finish(
                    one.statistics, length=one.length, terminated=one.terminated, end=one.end
                )
        why = "the training function steps the env itself"
        if left_out := len(env_logs) - len(seen.logs):
            why += f"; {left_out} of its {len(env_logs)} envs counted as evaluation or probing"
        first = seen.logs[0]
        adapters = Adapters(first.wrappers, maker.wrappers.get(first.first_time, ()))
        return log.run(
            self._reward,
            steps=steps,
            step_budget=2 * steps if stop else steps,
            progress=0.5 if stop else 1.0,
            policy=None if stop else as_policy(returned, self._task, adapters),
            why=why,
            budget_unit="steps",
        )

    def _not_trained(self, *, built: bool) -> InputError:
        fault = "never stepped an env from make_env" if built else "never called make_env"
        return InputError(
            f"The training function {getattr(self._fn, '__name__', self._fn)} {fault}. Build every "
            "training env with make_env(), its first argument, in place of gym.make or the like: "
            "only those envs have the shaped reward and are recorded."
        )


@contextlib.contextmanager
def _as_in_a_script() -> Iterator[None]:
    """Let the function start processes as a script does, and keep quiet about stopping them."""
    method = multiprocessing.get_start_method(allow_none=True)
    # A spawned process takes over this setting, and does not know the workers' "loky".
    if method not in multiprocessing.get_all_start_methods():
        multiprocessing.set_start_method(None, force=True)
    try:
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", _STOPPING)
            yield
    finally:
        multiprocessing.set_start_method(method, force=True)


@contextlib.contextmanager
def _no_empty_sb3_folder() -> Iterator[None]:
    """SB3 makes a temporary folder for each model's logs. Keep it only if it has logged there."""
    if _SB3_FOLDER in os.environ:
        yield
        return
    folder = Path(tempfile.gettempdir(), f"SB3-{uuid.uuid4()}")
    os.environ[_SB3_FOLDER] = str(folder)
    try:
        yield
    finally:
        os.environ.pop(_SB3_FOLDER, None)
        with contextlib.suppress(OSError):
            folder.rmdir()


def _release(maker: EnvMaker, processes: set[Any]) -> None:
    for env in list(maker.envs.values()):
        env.close()
    for process in processes:
        if process.daemon:
            process.kill()
            process.join()
