"""Real frames from a user's photos or video."""

from collections.abc import Iterator
from pathlib import Path

import cv2
import numpy as np
from PIL import Image, ImageOps

from tiller.common.errors import UserError
from tiller.envs.core.arrays import Array
from tiller.envs.render.projection import Size

SUFFIXES = (".jpg", ".jpeg", ".png", ".bmp", ".webp")


def photo_paths(folder: Path) -> list[Path]:
    paths = sorted(it for it in folder.iterdir() if it.suffix.lower() in SUFFIXES and it.name[0] != ".")
    if not paths:
        raise UserError(f"{folder} holds no JPEG or PNG file")
    return paths


def read_photo(path: Path, size: Size) -> Array:
    """Upright, in RGB."""
    try:
        with Image.open(path) as photo:
            upright = ImageOps.exif_transpose(photo).convert("RGB")
    except (OSError, Image.DecompressionBombError) as error:
        raise UserError(f"{path} is not a readable image: {error}") from None
    return np.asarray(upright.resize(size, Image.Resampling.BOX))


def video_frames(path: Path, period_s: float) -> Iterator[Array]:
    """The latest RGB frame at each tick of that period."""
    video = cv2.VideoCapture(str(path.resolve(strict=True)))
    frame_s, read, ticks = 1 / (video.get(cv2.CAP_PROP_FPS) or 1 / period_s), 0, 0
    while (frame := video.read()[1]) is not None:
        read += 1
        while (ticks + 0.01) * period_s < read * frame_s:
            ticks += 1
            yield cv2.cvtColor(frame, cv2.COLOR_BGR2RGB)
    video.release()
    if not read:
        raise UserError(f"{path} is neither a photo nor a video that can be read")
