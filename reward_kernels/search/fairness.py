"""How evenly the agents' returns are spread. Each column is an episode; NaN is an absent agent."""

import numpy as np

from reward_kernels.rewards.peers import ahead


def worst_returns(returns: np.ndarray) -> np.ndarray:
    """The lowest return in each episode. It is 0 where no agent took part, as the mean return is.

    >>> worst_returns(np.array([[3.0, np.nan], [1.0, 2.0]])).tolist()
    [1.0, 2.0]
    """
    return np.nan_to_num(np.fmin.reduce(returns, axis=0))


def equalities(returns: np.ndarray) -> np.ndarray:
    """1 − Gini in each episode: ``1 − Σᵢ Σⱼ |Rᵢ − Rⱼ| / (2 n Σᵢ |Rᵢ|)``.

    Dividing by absolute returns keeps it between 1/n and 1 where some are negative, and changes
    nothing where none is. Equal returns give 1, also if they are all 0.

    >>> equalities(np.array([[4.0, -1.0, 0.0], [0.0, -3.0, 0.0]])).tolist()
    [0.5, 0.75, 1.0]
    """
    return np.array([1 - _gini(episode[~np.isnan(episode)]) for episode in returns.T])


def _gini(returns: np.ndarray) -> float:
    count, size = len(returns), np.abs(returns).sum()
    return ahead(returns).sum() * (count - 1) / (count * size) if size else 0.0
