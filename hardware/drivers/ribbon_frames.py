"""Writes a ribbon camera's RGB frames to standard output: ribbon_frames.py WIDTH HEIGHT FRAMES_PER_S

The system's own Python runs this. picamera2 comes from apt, built for apt's NumPy, so no virtual
environment can be relied on to import it.
"""

import math
import sys


def stream(width_px: int, height_px: int, frames_per_s: int) -> None:
    from picamera2 import Picamera2

    camera = Picamera2()
    # picamera2 names formats by the bits of a little-endian word, so its BGR888 is R, G, B in memory.
    main = {"size": (width_px, height_px), "format": "BGR888"}
    # Left to itself it picks a fast sensor mode that crops the view.
    whole = min(camera.sensor_modes, key=lambda mode: (-math.prod(mode["crop_limits"][2:]), -mode["fps"]))
    controls = {"FrameRate": min(frames_per_s, whole["fps"])}
    camera.configure(camera.create_video_configuration(main, raw={"size": whole["size"]}, controls=controls))
    camera.start()
    while True:
        frame = camera.capture_array()
        if frame.shape != (height_px, width_px, 3):
            sys.exit(f"it cannot give frames of {width_px} x {height_px}; choose another width_px")
        sys.stdout.buffer.write(frame.tobytes())
        sys.stdout.buffer.flush()


if __name__ == "__main__":
    stream(*map(int, sys.argv[1:]))
