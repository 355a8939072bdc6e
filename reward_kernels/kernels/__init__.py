"""Governance kernels: shapes over positions or joint actions, to use as a term's function."""

from reward_kernels.kernels.catalogue import AnyKernel
from reward_kernels.kernels.gradients import Irregular, Linear, Split
from reward_kernels.kernels.joint import Cooperators, Flattened, JointLinear, JointPeriodic, Played
from reward_kernels.kernels.kernel import Kernel, Normalised, Product, Sum
from reward_kernels.kernels.per_agent import PerAgent
from reward_kernels.kernels.position import Cell, Entries, Position
from reward_kernels.kernels.radial import (
    InverseRadial,
    LocallyPeriodic,
    Periodic,
    RationalQuadratic,
    SquaredExponential,
)
from reward_kernels.kernels.spatial import Spatial
from reward_kernels.kernels.surfaces import (
    Diagonal,
    Ellipsoid,
    EllipticParaboloid,
    GenusTwo,
    HyperbolicParaboloid,
    Hyperboloid,
    Torus,
)

__all__ = [
    "AnyKernel",
    "Cell",
    "Cooperators",
    "Diagonal",
    "Ellipsoid",
    "EllipticParaboloid",
    "Entries",
    "Flattened",
    "GenusTwo",
    "HyperbolicParaboloid",
    "Hyperboloid",
    "InverseRadial",
    "Irregular",
    "JointLinear",
    "JointPeriodic",
    "Kernel",
    "Linear",
    "LocallyPeriodic",
    "Normalised",
    "PerAgent",
    "Periodic",
    "Played",
    "Position",
    "Product",
    "RationalQuadratic",
    "Spatial",
    "Split",
    "SquaredExponential",
    "Sum",
    "Torus",
]
