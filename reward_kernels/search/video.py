"""A GIF of trained policies that play side by side, from the same start."""

import contextlib
import inspect
import io
import os
import time
from collections.abc import Hashable, Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np
from gymnasium.vector import VectorEnv
from PIL import Image, ImageDraw, ImageOps

from reward_kernels.core.errors import InputError
from reward_kernels.envs.making import Env, EnvFactory, make
from reward_kernels.envs.masks import MaskMethod, with_mask
from reward_kernels.interaction.playing import Game
from reward_kernels.interaction.task import Task
from reward_kernels.interaction.vector import FirstCopy
from reward_kernels.learners.evaluation import Evaluation, lineup_of
from reward_kernels.learners.generators import GlobalGenerators
from reward_kernels.learners.opponents import Opponents
from reward_kernels.learners.run import acting
from reward_kernels.rewards.reward import Reward
from reward_kernels.search.packed_policy import PackedPolicy
from reward_kernels.wrappers.layering import layers
from reward_kernels.wrappers.shaping import shape
from reward_kernels.wrappers.views import by_agent

RENDER_MODE = "rgb_array"

_MOST_FRAMES, _MOST_FPS, _DEFAULT_FPS = 100, 12, 10
_SIDE, _MARGIN, _CAPTION = 280, 24, 26
_LAST_FRAME_MS = 1500


class Video(NamedTuple):
    """What to film.

    Attributes:
        policies: Each policy, by its caption.
        evaluation: How they act. They play the first of its opponents, if it has any.
        seconds: An episode is cut once it has been filmed for this long.
        scored: The agents that are scored; None for all.
    """

    env: EnvFactory
    policies: Mapping[str, PackedPolicy]
    evaluation: Evaluation
    seed: int
    seconds: float
    scored: frozenset[Hashable] | None = None

    def gif(self) -> bytes:
        """One episode of each policy. One that ends sooner stays on its last frame."""
        # Only a worker films. Pygame would otherwise look for a display, and complain of none.
        os.environ.setdefault("SDL_VIDEODRIVER", "dummy")
        clips = {}
        for caption, packed in self.policies.items():
            policy, generators = packed.unpacked(), GlobalGenerators(self.seed)
            with generators.swapped_in(), contextlib.closing(_single(_rendering(self.env))) as env:
                fps = env.metadata.get("render_fps") or _DEFAULT_FPS
                stride = max(round(fps / _MOST_FPS), 1)
                clips[caption] = list(self._frames(env, policy, stride))
        count = max(map(len, clips.values()))
        first, *rest = (_side_by_side(clips, index) for index in range(count))
        durations = [1000 * stride / fps] * len(rest) + [_LAST_FRAME_MS]
        options = {"append_images": rest, "duration": durations if rest else 0, "loop": 0}
        first.save(file := io.BytesIO(), "GIF", save_all=True, **options)
        return file.getvalue()

    def _frames(self, env: Any, policy: Any, stride: int) -> Iterator[tuple[int, Image.Image]]:
        """The picture after every `stride` steps and at the end, each with its step."""
        played, actions = by_agent(shape(env, Reward())), dict[Hashable, Any]()
        act, masks = acting(policy, self.evaluation.deterministic), MaskMethod.of(layers(played))
        opponents = self._opponents(played)
        getattr(policy, "reset", lambda: None)()
        game, shown = Game(played, self.seed, actions, _MOST_FRAMES * stride), 0
        yield 0, _picture(env)
        deadline = time.monotonic() + self.seconds
        for turns in game:
            if game.length >= shown + stride:
                yield (shown := game.length), _picture(env)
            if time.monotonic() > deadline:
                break
            for agent, obs, info, _, over in turns:
                if not over:
                    player = opponents if opponents and agent in opponents else act
                    actions[agent] = player(obs, with_mask(obs, info, masks, agent), agent)
        if game.length > shown:
            yield game.length, _picture(env)

    def _opponents(self, env: Any) -> Opponents | None:
        has_any = self.evaluation.opponents is not None
        if not (lineup := has_any and lineup_of(Task(self.env, self.scored), self.evaluation)):
            return None
        (opponents := Opponents(lineup, env)).begin(0, self.seed)
        return opponents


def _single(env: Any) -> Any:
    return FirstCopy(env) if isinstance(env, VectorEnv) else env


def _rendering(factory: EnvFactory) -> Any:
    """The env, built with the render mode if its factory takes one, and else switched to it."""
    factory = Env(factory) if isinstance(factory, str) else factory
    if isinstance(factory, Env):
        with contextlib.suppress(InputError):
            return make(factory.replace(options={**factory.options, "render_mode": RENDER_MODE}))
    elif "render_mode" in inspect.signature(factory).parameters:
        return factory(render_mode=RENDER_MODE)  # type: ignore[call-arg]
    env = make(factory)
    env.unwrapped.render_mode = RENDER_MODE
    return env


def _picture(env: Any) -> Image.Image:
    frame = env.render()
    if not (isinstance(frame, np.ndarray) and frame.ndim == 3 and frame.shape[2] in (3, 4)):
        found = f"an array of shape {frame.shape}" if isinstance(frame, np.ndarray) else repr(frame)
        raise InputError(
            f"Its render() gave {found[:60]}, not an RGB array. If a function builds the env, let "
            "it take render_mode and pass that on."
        )
    image = Image.fromarray(frame[..., :3].astype(np.uint8))
    method = Image.Resampling.NEAREST if max(image.size) < _SIDE else Image.Resampling.BILINEAR
    return ImageOps.contain(image, (_SIDE, _SIDE), method)


def _side_by_side(clips: Mapping[str, list[tuple[int, Image.Image]]], index: int) -> Image.Image:
    height = max(clip[0][1].height for clip in clips.values())
    size = len(clips) * (_SIDE + _MARGIN) - _MARGIN, _CAPTION + height
    draw = ImageDraw.Draw(page := Image.new("RGB", size, "white"))
    for place, (caption, clip) in enumerate(clips.items()):
        (step, picture), left = clip[min(index, len(clip) - 1)], place * (_SIDE + _MARGIN)
        page.paste(picture, (left, _CAPTION))
        draw.rectangle((left, _CAPTION, left + picture.width - 1, size[1] - 1), outline="#9aa5b1")
        draw.text((left, 4), f"{caption}, step {step}", fill="#1f2933", font_size=15)
    return page.quantize(128, Image.Quantize.FASTOCTREE, dither=Image.Dither.NONE)
