"""A delivery as text or as a picture. A drone's layers lie side by side, from the floor up."""

import numpy as np

from reward_kernels.core.errors import unknown
from reward_kernels.envs.delivery.game import METADATA, PACKAGE, DeliveryGame

_SYMBOLS = ".12PG# "
_GAP = _SYMBOLS.index(" ")
_COLOURS = np.array(
    [
        (238, 238, 238),
        (0, 114, 178),
        (204, 121, 167),
        (230, 159, 0),
        (0, 158, 115),
        (64, 64, 64),
        (255, 255, 255),
    ],
    np.uint8,
)


def checked_mode(render_mode: str | None) -> str | None:
    """Returns `render_mode`, or raises `InputError` if it is not supported."""
    if render_mode not in (None, *METADATA["render_modes"]):
        raise unknown("render_mode", render_mode, METADATA["render_modes"])
    return render_mode


def draw(game: DeliveryGame, render_mode: str | None) -> str | np.ndarray | None:
    """The grid. An agent with the package is a letter (A for 1, B for 2), or has a dot on it."""
    if render_mode is None:
        return None
    n, state = game.rules.size, game.state
    layers = game.grid(0)[:-1].reshape(-1, n, n)
    cells = np.hstack(list(np.pad(layers, ((0, 0), (0, 0), (0, 1)), constant_values=_GAP)))[:, :-1]
    if render_mode == "ansi":
        text = "".join("".join(_SYMBOLS[cell] for cell in row) + "\n" for row in cells)
        return text.replace(str(state.holder), " AB"[state.holder])
    side = max(4, min(32, 2048 // cells.shape[1]))
    picture = _COLOURS[cells].repeat(side, axis=0).repeat(side, axis=1)
    picture[::side] = picture[:, ::side] = _COLOURS[_GAP]
    if state.holder:
        top, left = np.argwhere(cells == state.holder)[0] * side + side // 4
        picture[top : top + side // 2, left : left + side // 2] = _COLOURS[PACKAGE]
    return picture
