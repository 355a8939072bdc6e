"""A staged reward for a robot arm: reach the object, then push it to the goal, smoothly.

It needs MuJoCo: pip install "gymnasium[mujoco]". With --quick, it only shows that it runs.
"""

import sys

import numpy as np

import reward_kernels as rk

TIP, OBJECT, GOAL = slice(14, 16), slice(17, 19), slice(20, 22)  # x and y in Pusher's observation


@rk.batched
def to_object(s: rk.State):
    return np.linalg.norm(s.obs[..., TIP] - s.obs[..., OBJECT], axis=-1)


@rk.batched
def to_goal(s: rk.State):
    return np.linalg.norm(s.obs[..., OBJECT] - s.obs[..., GOAL], axis=-1)


reached, placed = rk.Tolerance(to_object, (0, 0.1)), rk.Tolerance(to_goal, (0, 0.07))
progress = {
    "reach": rk.Tolerance(to_object, (0, 0.1), margin=0.8),
    "place": rk.Tolerance(to_goal, (0, 0.07), margin=0.3),
}
smooth = rk.Feature(rk.ActionRate(), weight=-0.002)
reward = rk.Reward(
    {
        "task": rk.Stages({"reach": reached, "place": placed}, weight=5, progress=progress),
        "placed": rk.Once(placed, weight=5),
        # Smoothness comes in once the arm has had time to explore.
        "smooth": rk.Scheduled(smooth, start=0, end=1, delay=0.2, fraction=0.5, curve="cosine"),
    }
)

if __name__ == "__main__":
    steps = 800 if "--quick" in sys.argv else 1_000_000
    learner = rk.PPO(steps=steps, copies=8, n_steps=100, batch_size=200, normalize=True)
    run = rk.train("Pusher-v5", reward, learner, evaluation=rk.Evaluation(5))
    print(f"The env's own return, after {run.steps:,} steps: {run.evaluation.returns.mean():.1f}")
    print({name: round(float(totals[-8:].mean()), 2) for name, totals in run.terms.items()})
