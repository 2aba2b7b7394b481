"""RGB frames into a file or a window."""

import os
import sys
from collections.abc import Iterable
from itertools import chain
from pathlib import Path

import cv2
import numpy as np
from numpy.typing import NDArray
from PIL import Image

from tiller.common.errors import UserError
from tiller.common.files import atomic

Frame = NDArray[np.uint8]

VIDEO_SUFFIXES = (".gif", ".mp4")


def check_video_path(path: Path) -> None:
    if path.suffix.lower() not in VIDEO_SUFFIXES:
        raise UserError(f"{path}: a video's name ends in .gif or .mp4")


def save_video(frames: Iterable[Frame], path: Path, fps: float) -> None:
    check_video_path(path)
    rest = iter(frames)
    first = next(rest)
    with atomic(path) as scratch:
        if path.suffix.lower() == ".gif":
            pictures = (
                Image.fromarray(frame).quantize(method=Image.Quantize.FASTOCTREE)
                for frame in chain([first], rest)
            )
            next(pictures).save(scratch, save_all=True, append_images=pictures, duration=1000 / fps, loop=0)
        else:
            writer = cv2.VideoWriter(str(scratch), cv2.VideoWriter.fourcc(*"mp4v"), fps, first.shape[1::-1])
            for frame in chain([first], rest):
                writer.write(cv2.cvtColor(frame, cv2.COLOR_RGB2BGR))
            writer.release()


def has_display() -> bool:
    names = ("DISPLAY", "WAYLAND_DISPLAY", "SDL_VIDEODRIVER")
    return sys.platform != "linux" or any(os.environ.get(name) for name in names)


class Window:
    """A pygame window that shows frames until the user closes it."""

    def __init__(self, title: str) -> None:
        if not has_display():
            raise UserError("there is no display to open a window on")
        os.environ.setdefault("PYGAME_HIDE_SUPPORT_PROMPT", "1")
        import pygame

        self._pygame = pygame
        self._clock = pygame.time.Clock()
        self.open = True
        try:
            pygame.display.init()
        except pygame.error as error:
            raise UserError(f"no window can be opened: {error}") from None
        pygame.display.set_caption(title)

    def show(self, frame: Frame, fps: float = 0) -> None:
        """Draw the frame, then wait as long as keeps to `fps`; 0 does not wait."""
        pygame = self._pygame
        if not self.open:
            return
        screen = pygame.display.get_surface() or pygame.display.set_mode(frame.shape[1::-1])
        pygame.surfarray.blit_array(screen, frame.swapaxes(0, 1))
        pygame.display.flip()
        self._clock.tick(fps)
        if any(event.type == pygame.QUIT for event in pygame.event.get()):
            self.close()

    def close(self) -> None:
        self.open = False
        self._pygame.display.quit()
