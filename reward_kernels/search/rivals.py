"""A study's pool of rivals, in the form in which it reaches workers and the study's folder."""

from collections.abc import Iterator
from functools import cached_property
from typing import Any

from reward_kernels.learners.evaluation import Evaluation
from reward_kernels.learners.run import acting
from reward_kernels.search.packed_policy import PackedPolicy

POOL_SIZE = 4
FOLDER = "rivals"


class Rival:
    """A policy of the pool. It is sent as bytes, and unpacked when it first plays."""

    def __init__(self, packed: PackedPolicy) -> None:
        self.packed = packed

    @cached_property
    def policy(self) -> Any:
        """The policy itself."""
        return self.packed.unpacked()

    @cached_property
    def _act(self) -> Any:
        return acting(self.policy, None)

    def __call__(self, obs: Any, info: Any = None, agent: Any = None) -> Any:
        return self._act(obs, info, agent)

    def reset(self) -> None:
        """Begin an episode."""
        getattr(self.policy, "reset", lambda: None)()

    def __reduce__(self) -> tuple[Any, ...]:
        return Rival, (self.packed,)


def pool_of(evaluation: Evaluation | None) -> list[Rival]:
    """The study's own rivals in an evaluation: `POOL_SIZE` for each env in turn, or none."""
    opponents = evaluation and evaluation.opponents
    return [one for one in opponents if isinstance(one, Rival)] if type(opponents) is tuple else []


def on_env(evaluation: Evaluation | None, env: int) -> Evaluation | None:
    """A study's evaluation with only the rivals that were trained on one of its envs."""
    if not (evaluation and (pool := pool_of(evaluation))):
        return evaluation
    return evaluation.replace(opponents=pool[env * POOL_SIZE :][:POOL_SIZE])


def file_names(envs: int) -> Iterator[str]:
    """Where the folder keeps each policy of the pool, in the pool's order."""
    for env in range(envs):
        yield from (f"{FOLDER}/{f'env{env}/' * bool(env)}{n}.zip" for n in range(POOL_SIZE))
