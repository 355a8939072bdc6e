"""Every family over states, and the search space that holds them all."""

from collections.abc import Iterator
from dataclasses import field
from typing import Any, Self

from reward_kernels.core.errors import InputError, unknown
from reward_kernels.core.parameters import Choice, Tunable
from reward_kernels.core.values import FUNCTION
from reward_kernels.kernels import gradients, radial, surfaces
from reward_kernels.kernels.function import Role
from reward_kernels.kernels.kernel import Kernel
from reward_kernels.kernels.position import Position
from reward_kernels.kernels.spatial import Spatial

GROUPS: dict[str, tuple[type[Spatial], ...]] = {
    "gradients": (gradients.Linear, gradients.Irregular, gradients.Split),
    "radial": (
        radial.SquaredExponential,
        radial.RationalQuadratic,
        radial.InverseRadial,
        radial.Periodic,
        radial.LocallyPeriodic,
    ),
    "surfaces": (
        surfaces.Ellipsoid,
        surfaces.Hyperboloid,
        surfaces.EllipticParaboloid,
        surfaces.HyperbolicParaboloid,
        surfaces.Torus,
        surfaces.GenusTwo,
        surfaces.Diagonal,
    ),
}
FAMILIES = {family.__name__: family for group in GROUPS.values() for family in group}


class AnyKernel(Kernel, stored_as="kernels.Any"):
    """A search space over kernel families and their parameters. A sample is a plain kernel.

    Args:
        position: The function that reads the position, and its box.
        anchor: A fixed point or a function of the state. By default it is searched over the box.
        families: Names of families or of groups ("gradients", "radial", "surfaces"). Those that do
            not fit the position's dimension are left out.
        stage: A function of the step. Where it is false, the kernel is 0.
        family: The choice among the families' spaces. It is built from the other arguments.

    Raises:
        InputError: If a family is unknown, or none fits the position's dimensions.

    Examples:
        >>> space = AnyKernel(Position.grid(8, 8), [7, 7], ["Linear", "InverseRadial"])
        >>> list(space.parameters())
        ['family', 'family.InverseRadial.length_scale', 'family.InverseRadial.norm']
    """

    position: Position
    anchor: Tunable = field(default=None, metadata=FUNCTION)
    families: tuple[str, ...] = ("gradients", "radial")
    family: Tunable = field(default=None, kw_only=True)

    def check(self) -> None:
        super().check()
        gradients.Linear(self.position, self.anchor)
        if self.family is None:
            spaces = {
                cls.__name__: cls(self.position, self.anchor).space() for cls in self._fitting()
            }
            object.__setattr__(self, "family", Choice(spaces))

    def _fitting(self) -> list[type[Spatial]]:
        named: list[type[Spatial]] = []
        for name in (self.families,) if isinstance(self.families, str) else self.families:
            if name not in GROUPS and name not in FAMILIES:
                raise unknown("kernel family", name, [*GROUPS, *FAMILIES])
            named += GROUPS.get(name) or [FAMILIES[name]]
        if not named:
            raise InputError(f"families is empty: name some of {', '.join([*GROUPS, *FAMILIES])}.")
        # If none fits, building the first raises an error that says why.
        return [cls for cls in named if cls.fits(self.position.dims)] or named

    def readers(self) -> Iterator[tuple[Role, Any, Any]]:
        yield "position", self.position.fn, self

    def space(self, *names: str) -> Self:
        return self

    def replace(self, **changes: Any) -> Any:
        if isinstance(chosen := changes.get("family"), Kernel):
            return chosen.replace(stage=changes.get("stage", self.stage))
        return super().replace(**{"family": None, **changes})

    def __repr__(self) -> str:
        given = {name: item for name, item in self.arguments().items() if name != "family"}
        shown = [f"{name}={item!r}" for name, item in given.items() if item is not None]
        return f"AnyKernel({', '.join(shown)})"
