"""Composable reward shaping for Gymnasium and PettingZoo, searched with Optuna."""

import pkgutil
from typing import TYPE_CHECKING, Any

from reward_kernels import envs, kernels, suggesting, wrappers
from reward_kernels.core.errors import InputError, TermError, require_sb3
from reward_kernels.core.parameters import Choice, Range
from reward_kernels.core.values import Value
from reward_kernels.envs.making import Env
from reward_kernels.learners.evaluation import Evaluation
from reward_kernels.learners.fixed_opponents import FixedOpponents
from reward_kernels.learners.policy_files import load_policy
from reward_kernels.learners.ppo.learner import PPO
from reward_kernels.learners.run import Run
from reward_kernels.learners.sb3.annealed import Annealed
from reward_kernels.learners.sb3.bridge import to_sb3
from reward_kernels.learners.sb3.learner import SB3
from reward_kernels.learners.tabular.q_learning import QLearning
from reward_kernels.learners.trainer.learner import Trainer
from reward_kernels.learners.training import Learner, evaluate, train
from reward_kernels.rewards.control import ActionRate, Tolerance
from reward_kernels.rewards.exploration import Exploration
from reward_kernels.rewards.fading import Bonus, Novelty
from reward_kernels.rewards.feature import Difference, Feature, FirstActive
from reward_kernels.rewards.milestones import Once, Stages
from reward_kernels.rewards.potential import Potential
from reward_kernels.rewards.readers import Constant, Event, Info, batched
from reward_kernels.rewards.reward import Reward
from reward_kernels.rewards.schedule import Scheduled
from reward_kernels.rewards.social import Inequity, TeamReward
from reward_kernels.rewards.steps import State, Transition
from reward_kernels.rewards.term import Term
from reward_kernels.search.limits import Limit
from reward_kernels.search.objectives import Metric, Objective
from reward_kernels.wrappers import set_weights, shape

if TYPE_CHECKING:
    from reward_kernels.auditing.auditor import audit
    from reward_kernels.auditing.findings import Audit
    from reward_kernels.search.result import Candidate, Result
    from reward_kernels.search.schedulers.growing.schedule import Growing
    from reward_kernels.search.schedulers.hyperband.rounds import Hyperband
    from reward_kernels.suggesting.candidates import suggest
    from reward_kernels.suggesting.progress import fit_potential
    from reward_kernels.tuning.proposal import tune_env
    from reward_kernels.tuning.study_run import tune

# These load Optuna, SciPy, Numba or torch, so they are imported on first use.
_LAZY = {
    "Audit": "auditing.findings",
    "Candidate": "search.result",
    "Growing": "search.schedulers.growing.schedule",
    "Hyperband": "search.schedulers.hyperband.rounds",
    "Result": "search.result",
    "ShapingCallback": "learners.sb3.callback",
    "SkipIdle": "learners.sb3.idle",
    "fit_potential": "suggesting.progress",
    "audit": "auditing.auditor",
    "suggest": "suggesting.candidates",
    "tune": "tuning.study_run",
    "tune_env": "tuning.proposal",
}

__all__ = [
    "PPO",
    "SB3",
    "ActionRate",
    "Annealed",
    "Audit",
    "Bonus",
    "Candidate",
    "Choice",
    "Constant",
    "Difference",
    "Env",
    "Evaluation",
    "Event",
    "Exploration",
    "Feature",
    "FirstActive",
    "FixedOpponents",
    "Growing",
    "Hyperband",
    "Inequity",
    "Info",
    "InputError",
    "Learner",
    "Limit",
    "Metric",
    "Novelty",
    "Objective",
    "Once",
    "Potential",
    "QLearning",
    "Range",
    "Result",
    "Reward",
    "Run",
    "Scheduled",
    "Stages",
    "State",
    "TeamReward",
    "Term",
    "TermError",
    "Tolerance",
    "Trainer",
    "Transition",
    "Value",
    "audit",
    "batched",
    "envs",
    "evaluate",
    "fit_potential",
    "kernels",
    "load_policy",
    "set_weights",
    "shape",
    "suggest",
    "suggesting",
    "to_sb3",
    "train",
    "tune",
    "tune_env",
    "wrappers",
]


def __getattr__(name: str) -> Any:
    if name not in _LAZY:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    if ".sb3." in _LAZY[name]:
        require_sb3(name)
    return pkgutil.resolve_name(f"{__name__}.{_LAZY[name]}:{name}")
