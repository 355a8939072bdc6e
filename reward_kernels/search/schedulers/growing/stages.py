"""How far a training run has come: whether it is learning, and whether it has levelled off."""

from reward_kernels.learners.run import Run

UNLEARNED, LEARNING, LEARNED = range(3)

# A run has levelled off if it has made less than this fraction of its gain since its middle.
_LEVEL = 0.08
_FIRST_EPISODES = 16


def learning_stage(run: Run) -> float:
    """`UNLEARNED`, `LEARNING` or `LEARNED`, by the env's own return in training."""
    done = run.ends / run.steps
    middle, last = run.returns[(done > 0.4) & (done <= 0.6)], run.returns[done > 0.75]
    if len(last) < 2:
        return UNLEARNED
    first = run.returns[: min(_FIRST_EPISODES, len(run.returns) // 4 + 1)]
    if (gain := last.mean() - first.mean()) <= last.std():
        return UNLEARNED
    is_level = len(middle) and last.mean() - middle.mean() < _LEVEL * gain
    return LEARNED if is_level else LEARNING
