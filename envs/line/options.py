"""FollowLine's settings."""

from dataclasses import dataclass
from typing import Annotated, Any, ClassVar, Literal

import numpy as np
from pydantic import Field, PositiveFloat

from tiller.common.flags import Fraction
from tiller.envs.core.arrays import Array
from tiller.envs.core.randomization import scaled_ranges
from tiller.envs.interface import Channel, Input, Options
from tiller.envs.line.scales import LAST_ROW, scales_of
from tiller.envs.line.tape import Colour
from tiller.envs.vehicles import Vehicle

ROWS = (3, 15, 30, 45, 50, 70, 100, 120, 150, 190)
PROXIMITY_ROWS = (70, 100, 150)
BINS = 16  # across the image; one more at each end is for a line lost on that side
RECENT_SIZE = 5
# Randomization, as shares of the vehicle's own figures: its speed and turn rate, and its delay and lags.
GAINS, SLOWNESS = (0.85, 1.15), (0.5, 1.5)

# For the original car, in m/s and rad/s.
ACTION_SETS = {
    "three": ((6, 0), (2, 1), (2, -1)),
    "nine": ((7, 0), (4, 1.5), (4, -1.5), (3, 1), (3, -1), (2, 1), (2, -1), (1, 0.5), (1, -0.5)),
}
SLOWEST_MPS = 1.0
SUCCESS_MPS = {"three": 2.0, "nine": 3.0, "continuous": 3.0}


@dataclass(frozen=True)
class LineOptions(Options):
    task: ClassVar[str] = "line"
    remembered: ClassVar[tuple[str, ...]] = ("actions", "state", "row", "turn_limit")
    judged_on: ClassVar[dict[str, Any]] = {"world": "simple", "randomization": "none"}

    world: str = "random"
    """random, simple, many-curves, or a CSV file of a circuit's centre line."""
    vehicle: str = "f1"
    """f1, picar, or a TOML file with a camera."""
    scale: PositiveFloat = 1.0
    """Metres for each unit of a circuit file. Built-in worlds fit the vehicle, and ignore it."""
    perception: Literal["geometry", "camera"] = "geometry"
    """Compute where the line crosses each row, or render frames and read them as a vehicle does."""
    tape: Colour = "red"
    """The line's colour. A policy drives on any, since it reads only where the line is."""
    actions: Literal["three", "nine", "continuous"] = "continuous"
    """The write-up's action sets: for Q-learning, for DQN, and for DDPG and PPO."""
    turn_limit: PositiveFloat | None = None
    """The largest w, in rad/s, if under the vehicle's own. The write-up's PPO has 1.5."""
    state: Literal["rows", "binned"] = "rows"
    """The line's offset in ten image rows, or its bin in one."""
    row: Annotated[int, Field(ge=1, le=LAST_ROW)] = 30
    """The row, down from the horizon, for the binned state and the stepped reward. The write-up has 10."""
    reward: Literal["progress", "stepped", "proximity"] = "progress"
    """Ours, the write-up's for Q-learning, or the write-up's for the other three."""
    progress_reward: float = 1.0
    """progress: for a step along the line at top speed."""
    deviation_penalty: float = 1.0
    """progress: the share of that reward which is lost at the greatest deviation allowed."""
    steering_penalty: float = 0.05
    """progress: for a change in w as large as its limit."""
    off_course_penalty: float = 10.0
    """progress: for leaving the line."""
    centre_reward: float = 100.0
    """stepped: for an offset up to 0.2."""
    near_reward: float = 50.0
    """stepped: for an offset up to 0.4."""
    far_reward: float = 10.0
    """stepped: for an offset up to 0.9."""
    proximity_share: Fraction = 0.7
    """proximity: beta, the share that does not depend on speed. The write-up's PPO has 0.5."""
    zigzag_penalty: float = 1.0
    """proximity: the share of the reward which is lost at the largest w."""

    @property
    def stepped(self) -> bool:
        return self.reward == "stepped"

    @property
    def proximity(self) -> bool:
        return self.reward == "proximity"

    def observed_rows(self) -> tuple[int, ...]:
        return ROWS if self.state == "rows" else (self.row,)

    def rewarded_rows(self) -> tuple[int, ...]:
        return {"progress": (), "stepped": (self.row,), "proximity": PROXIMITY_ROWS}[self.reward]

    def success_speed_mps(self, vehicle: Vehicle) -> float:
        return SUCCESS_MPS[self.actions] * scales_of(vehicle).speed

    def inputs(self, vehicle: Vehicle) -> dict[str, Input]:
        if self.state == "binned":
            meaning = "one-hot: lost to the right, the image's bins from right to left, lost to the left"
            return {"bin": Input(shape=(BINS + 2,), low=0, meaning=meaning)}
        offsets = "the line in each row from far to near: -1 at the right edge, 1 at the left, 0 if unseen"
        recent = "the last v and w, the w before, the speed that the commands imply, the line's last side"
        return {
            "offsets": Input(shape=(len(ROWS),), meaning=offsets),
            "seen": Input(shape=(len(ROWS),), low=0, meaning="1 where the row shows the line"),
            "shifts": Input(shape=(len(ROWS),), meaning="how fast each offset is changing"),
            "recent": Input(shape=(RECENT_SIZE,), meaning=recent),
        }

    def channels(self, vehicle: Vehicle) -> tuple[Channel, ...]:
        turn = min(self.turn_limit or vehicle.max_turn_radps, vehicle.max_turn_radps)
        slowest = SLOWEST_MPS * scales_of(vehicle).speed
        return (
            Channel(name="v", unit="m/s", low=slowest, high=vehicle.max_speed_mps),
            Channel(name="w", unit="rad/s", low=-turn, high=turn),
        )

    def mirrored(self, name: str, values: Array) -> Array:
        if name == "bin":
            return values[::-1]
        signs = {"offsets": -1, "seen": 1, "shifts": -1, "recent": (1, -1, -1, 1, -1), "action": (1, -1)}
        return np.asarray(values * np.array(signs[name]))

    def tightest_turn_m(self, vehicle: Vehicle) -> float:
        """The radius of the smallest circle that these actions can drive."""
        v, w = self.channels(vehicle)
        commands = self.choices(vehicle) or ((v.low, w.high),)
        return max(min(speed / abs(turn) for speed, turn in commands if turn), vehicle.turning_radius_m)

    def ranges(self, vehicle: Vehicle) -> dict[str, tuple[float, float]]:
        shares = {"speed_gain": GAINS, "turn_gain": GAINS, "delay_s": SLOWNESS, "lag_s": SLOWNESS}
        return scaled_ranges(vehicle, shares) if self.randomization == "full" else {}

    def choices(self, vehicle: Vehicle) -> tuple[tuple[float, ...], ...] | None:
        if self.actions == "continuous":
            return None
        scales = scales_of(vehicle)
        return tuple(
            (v * scales.speed, w * scales.speed / scales.length) for v, w in ACTION_SETS[self.actions]
        )
