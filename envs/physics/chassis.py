"""The wheeled vehicle that judges: a MuJoCo chassis, built from its vehicle file, on an empty floor.

The drive model sets the wheels' speeds and angles, as a motor controller would. What the body then does,
its sliding included, comes from the tyres alone. Contact with obstacles is for the caller to judge.
"""

import math
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from tiller.common.errors import UserError, needs
from tiller.envs.core.arrays import Array
from tiller.envs.physics.drive import Velocity, curvature, drive_of, respond, within
from tiller.envs.vehicles import Vehicle

LONGEST_STEP_S = 0.004
SETTLING_STEPS = 100
GRAVITY_MPS2 = 9.81
# Proportions of a Jackal, for what a vehicle file does not say.
KG_PER_M2 = 90.0
WHEEL_RADIUS_LENGTHS, TRACK_WIDTHS = 0.214, 0.9
WHEEL_MASS_SHARE = 0.03
SKID_FRICTION, TYRE_FRICTION = 0.5, 1.0
TRACTION_RESERVE = 1.2  # tyres grip at least this much better than the file's acceleration needs
SERVO_LAG_S = 0.005
CASTER_LIFT_M = 0.0005  # leaves the weight on the driven wheels
HEADING, PHYSICS = 2, slice(3, None)  # of a row of `states`, after the drive model's v and w


class Wheel(NamedTuple):
    ahead_m: float
    left_m: float
    steers: bool = False


class Chassis:
    """A batch of one vehicle, whose whole state is `states`.

    It has four wheels if it is steered or skids (`slip_s` above 0), or else two and a pair of casters.
    """

    def __init__(self, vehicle: Vehicle, count: int, period_s: float) -> None:
        if vehicle.drive == "thrusters":
            raise UserError(f"MuJoCo drives on wheels, and the vehicle {vehicle.name} has none")
        with needs("mujoco"):
            import mujoco
        self.substeps = math.ceil(period_s / LONGEST_STEP_S - 1e-6)
        self.step_s = period_s / self.substeps
        self._vehicle, self._drive = vehicle, replace(drive_of(vehicle), slip_s=0.0, grip_mps2=math.inf)
        self._skids = vehicle.slip_s > 0 and not vehicle.steered
        self._radius_m = WHEEL_RADIUS_LENGTHS * min(vehicle.length_m, 1.1 * vehicle.width_m)
        self._wheels = self._lay_wheels()
        self._model = mujoco.MjModel.from_xml_string(self._describe())
        data = mujoco.MjData(self._model)
        mujoco.mj_step(self._model, data, SETTLING_STEPS)
        self._height_m, self._positions = float(data.qpos[2]), self._model.nq
        self.states = np.zeros((count, PHYSICS.start + 1 + self._model.nq + self._model.nv))

    def place(self, rows: Array, x: Array, y: Array, heading: Array) -> None:
        """Stand these vehicles at rest."""
        states = np.zeros((len(x), self.states.shape[1]))
        positions = states[:, PHYSICS][:, 1:]  # after MuJoCo's clock
        positions[:, 0], positions[:, 1], positions[:, 2] = x, y, self._height_m
        positions[:, 3], positions[:, 6], states[:, HEADING] = (
            np.cos(heading / 2),
            np.sin(heading / 2),
            heading,
        )
        self.states[rows] = states

    def drive(self, rows: Array, commands: Array) -> Array:
        """One period of these vehicles. `commands` is rows x substeps x (v, w), each past its delay.

        Returns rows x substeps x (x, y, heading, v, w), at the end of each substep.
        """
        import mujoco
        from mujoco import rollout

        states = self.states[rows]
        if not len(states):
            return np.zeros((0, self.substeps, 5))
        setpoints = np.empty((2, len(states), self.substeps))
        velocity: Velocity = states[:, 0], states[:, 1], 0.0
        for step in range(self.substeps):
            _, velocity = respond(
                self._drive, velocity, commands[:, step, 0], commands[:, step, 1], self.step_s
            )
            setpoints[:, :, step] = velocity[:2]
        controls = self._controls(setpoints[0], setpoints[1])
        stepped, _ = rollout.rollout(self._model, mujoco.MjData(self._model), states[:, PHYSICS], controls)
        x, y, _, qw, qx, qy, qz = np.moveaxis(stepped[..., 1:8], 2, 0)
        vx, vy, _, _, _, w = np.moveaxis(stepped[..., 1 + self._positions : 7 + self._positions], 2, 0)
        heading = np.arctan2(2 * (qw * qz + qx * qy), 1 - 2 * (qy * qy + qz * qz))
        heading = np.unwrap(np.column_stack([states[:, HEADING], heading]))[:, 1:]
        self.states[rows] = np.column_stack([*velocity[:2], heading[:, -1], stepped[:, -1]])
        return np.stack([x, y, heading, vx * np.cos(heading) + vy * np.sin(heading), w], axis=2)

    def _lay_wheels(self) -> list[Wheel]:
        vehicle, pivot_m = self._vehicle, self._vehicle.pivot_m
        half_track_m = (vehicle.wheel_track_m or TRACK_WIDTHS * vehicle.width_m) / 2
        axles = [(pivot_m, False)]
        if vehicle.steered:
            axles.append((pivot_m + vehicle.wheelbase_m, True))
        elif self._skids:
            wheelbase_m = vehicle.wheelbase_m or min(vehicle.length_m - 2 * self._radius_m, 2 * half_track_m)
            axles = [(pivot_m + end * wheelbase_m / 2, False) for end in (-1, 1)]
        return [Wheel(ahead_m, side * half_track_m, steers) for ahead_m, steers in axles for side in (1, -1)]

    def _controls(self, v: Array, w: Array) -> Array:
        """Each wheel's rate, then each steered wheel's angle."""
        rates, angles = [], []
        for wheel in self._wheels:
            lever_m, left_m = wheel.ahead_m - self._vehicle.pivot_m, wheel.left_m
            if self._skids:
                # Wheels off the pivot drag sideways, so a controller turns as if the track were wider.
                left_m += lever_m**2 / left_m
            speed = v - w * left_m
            if wheel.steers:
                bend = within(curvature(v, w), 1 / self._vehicle.turning_radius_m)
                angles.append(np.arctan2(bend * lever_m, 1 - bend * left_m))
                speed = v * np.hypot(bend * lever_m, 1 - bend * left_m)
            rates.append(speed / self._radius_m)
        return np.stack(rates + angles, axis=2)

    def _describe(self) -> str:
        """In MuJoCo's XML. The body's origin is the footprint's centre, at the height of the axles."""
        vehicle, radius_m = self._vehicle, self._radius_m
        mass_kg = KG_PER_M2 * vehicle.length_m * vehicle.width_m
        friction = vehicle.max_lateral_accel_mps2 / GRAVITY_MPS2 or (
            SKID_FRICTION if self._skids else TYRE_FRICTION
        )
        friction = max(friction, TRACTION_RESERVE * vehicle.max_accel_mps2 / GRAVITY_MPS2)
        inertia = mass_kg * radius_m**2 / len(self._wheels)  # each wheel's share of the body's
        touch = 'contype="0" conaffinity="1" priority="1"'
        parts, motors, servos = [], [], []
        for number, wheel in enumerate(self._wheels):
            knuckle = _tag("joint", name=f"knuckle{number}", axis=(0, 0, 1), armature=inertia) * wheel.steers
            axle = _tag("joint", name=f"axle{number}", axis=(0, 1, 0), armature=inertia)
            tyre = _tag("geom", touch, size=radius_m, mass=WHEEL_MASS_SHARE * mass_kg, friction=friction)
            parts.append(f'<body pos="{wheel.ahead_m} {wheel.left_m} 0">{knuckle}{axle}{tyre}</body>')
            motors.append(_tag("velocity", joint=f"axle{number}", kv=2 * inertia / SERVO_LAG_S))
            if wheel.steers:
                gains = {"kp": inertia / (2 * SERVO_LAG_S) ** 2, "kv": inertia / SERVO_LAG_S}
                servos.append(_tag("position", joint=f"knuckle{number}", **gains))
        middle_m = sum(wheel.ahead_m for wheel in self._wheels) / len(self._wheels)
        if len(self._wheels) == 2:
            for end in (-1, 1):
                place = middle_m + end * vehicle.length_m / 2, 0, CASTER_LIFT_M - radius_m / 2
                parts.append(_tag("geom", touch, size=radius_m / 2, pos=place, mass=0, condim=1))
        size = vehicle.length_m / 2, vehicle.width_m / 2, radius_m / 2
        body = _tag(
            "geom", 'type="box" contype="0" conaffinity="0"', size=size, pos=(middle_m, 0, 0), mass=mass_kg
        )
        return f"""
            <mujoco>
              <size memory="256K"/>
              <option timestep="{self.step_s}" integrator="implicitfast" cone="elliptic"/>
              <worldbody>
                <geom type="plane" size="0 0 1"/>
                <body pos="0 0 {radius_m}"><freejoint/>{body}{"".join(parts)}</body>
              </worldbody>
              <actuator>{"".join(motors + servos)}</actuator>
            </mujoco>"""


def _tag(kind: str, fixed: str = "", /, **values: Any) -> str:
    attributes = (f'{key}="{" ".join(map(str, np.ravel(value)))}"' for key, value in values.items())
    return f"<{kind} {fixed} {' '.join(attributes)}/>"
