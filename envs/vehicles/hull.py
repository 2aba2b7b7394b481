"""A boat's hull and thrusters, as its vehicle file gives them."""

from typing import Annotated, Self

from pydantic import Field, NonNegativeFloat, PositiveFloat, model_validator

from tiller.envs.core.spec import Spec

MIN_THRUSTERS, MAX_THRUSTERS = 2, 8


class Axis(Spec):
    """Surge, sway or yaw of a hull. For yaw, read kg m2 for kg, N m for N and rad for m."""

    mass_kg: PositiveFloat  # added mass included
    drag_ns_per_m: PositiveFloat
    drag_ns2_per_m2: NonNegativeFloat


class Thruster(Spec):
    x_m: float
    y_m: float
    yaw_deg: float


class Hull(Spec):
    """A boat's nominal dynamics, and the gains of the controller that tracks (v, w) on it."""

    mass_kg: PositiveFloat
    yaw_inertia_kgm2: PositiveFloat
    surge: Axis
    sway: Axis
    yaw: Axis
    thrusters: tuple[Thruster, ...] = ()  # a boat under an autopilot needs none
    max_thrust_n: NonNegativeFloat = 0.0  # of each thruster, at full ahead
    astern_share: Annotated[float, Field(ge=0.1, le=1)] = 1.0  # of that, at full astern
    thruster_lag_s: PositiveFloat = 0.2
    front_area_m2: NonNegativeFloat = 0.0  # that the wind meets; for both, 0 is a guess from the footprint
    side_area_m2: NonNegativeFloat = 0.0
    reference_lag_s: PositiveFloat = 0.4  # smooths commands, so that they have a derivative
    feedback_per_s: PositiveFloat = 1.0
    adaptation_per_s2: NonNegativeFloat = 0.3

    @model_validator(mode="after")
    def _check_thrusters(self) -> Self:
        if self.thrusters and not MIN_THRUSTERS <= len(self.thrusters) <= MAX_THRUSTERS:
            raise ValueError(f"give {MIN_THRUSTERS} to {MAX_THRUSTERS} thrusters, not {len(self.thrusters)}")
        if self.thrusters and not self.max_thrust_n:
            raise ValueError("thrusters need max_thrust_n")
        return self

    @property
    def thruster_count(self) -> int:
        """As it is simulated: a hull that lists none has a pair."""
        return len(self.thrusters) or MIN_THRUSTERS
