"""How far a training run has come: whether it is learning, and whether it has levelled off."""

from reward_kernels.learners.run import Run

UNLEARNED, STARTING, LEARNING, LEARNED = range(4)

# A run has levelled off if it has made less than this fraction of its gain since a window, and
# is only starting if it has made more than the second.
_LEVEL, _STEEP = 0.08, 0.35
_WINDOW, _ALIKE_WINDOW = (0.4, 0.6), (0.6, 0.75)
# Episodes are alike if their standard deviation is less than this fraction of the gain.
_ALIKE = 0.15
_FIRST_EPISODES = 16


def learning_stage(run: Run) -> float:
    """From `UNLEARNED` to `LEARNED`, by the env's own return in training."""
    done = run.ends / run.steps
    last = run.returns[done > 0.75]
    if len(last) < 2:
        return UNLEARNED
    first = run.returns[: min(_FIRST_EPISODES, len(run.returns) // 4 + 1)]
    if (gain := last.mean() - first.mean()) <= last.std():
        return UNLEARNED
    # Where its episodes still differ, a run must have been level for longer.
    since, until = _ALIKE_WINDOW if last.std() < _ALIKE * gain else _WINDOW
    before = run.returns[(done > since) & (done <= until)]
    recent = (last.mean() - before.mean()) / gain if len(before) else 1.0
    return LEARNED if recent < _LEVEL else LEARNING if recent < _STEEP else STARTING
