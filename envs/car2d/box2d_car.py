"""The car that judges: a Box2D hull on four wheels, each held to the floor by its own tyre."""

import math
from types import SimpleNamespace
from typing import Any

import numpy as np

from tiller.common.errors import UserError
from tiller.envs.core.arrays import Array, Record
from tiller.envs.core.jit import kernel
from tiller.envs.physics.drive import settled_share
from tiller.envs.physics.geometry import norm, rotate
from tiller.envs.vehicles import Vehicle

NOMINAL_MASS_KG = 1.2  # forces are in proportion, so only an episode's share of it matters
WHEEL_MASS_SHARE = 0.03
WHEEL_SIZE_SHARE = 0.1  # its radius, of the car's length
SERVO_TORQUE_NM = 100.0  # ample: the servo's lag is what limits it
VELOCITY_ITERATIONS, POSITION_ITERATIONS = 12, 4
WHEELS = ((1, 1), (1, -1), (-1, 1), (-1, -1))  # forward and left; the front pair comes first
SNAPSHOT = (1 + len(WHEELS), 6)  # each body's x, y and angle, then their rates


def import_box2d() -> Any:
    try:
        import Box2D
    except ImportError:
        raise UserError(
            "the car's full physics needs Box2D, which must be built: see docs/install.md#box2d"
        ) from None
    return Box2D


@kernel
def _tyre_force(
    vx: float,
    vy: float,
    angle: float,
    push_n: float,
    fading_n_s_per_m: float,
    resisting_n: float,
    slip: float,
    grip_mps2: float,
    load_kg: float,
    step_s: float,
) -> tuple[float, float, float]:
    """Along x and y, and the wheel's rolling speed. A motor's push fades with that speed."""
    cos, sin = math.cos(angle), math.sin(angle)
    rolling, sliding = cos * vx + sin * vy, cos * vy - sin * vx
    # Friction can stop a wheel within the step, but never reverse it.
    friction_n = math.copysign(min(resisting_n, load_kg * abs(rolling) / step_s), rolling)
    along_n = push_n - fading_n_s_per_m * rolling - friction_n
    across_n = -load_kg * sliding / max(slip * abs(rolling), step_s)
    held = min(load_kg * grip_mps2 / max(norm(along_n, across_n), 1e-12), 1.0)
    x_n, y_n = rotate(held * along_n, held * across_n, cos, sin)
    return x_n, y_n, rolling


class Box2DCar:
    """Front-wheel Ackermann steering and rear-wheel drive, or a differential drive on twin wheels."""

    def __init__(self, vehicle: Vehicle, env: Record) -> None:
        box2d, self._vehicle = import_box2d(), vehicle
        self._car = SimpleNamespace(**dict(zip(env["car"].dtype.names, env["car"].tolist(), strict=True)))
        self._mass_kg = NOMINAL_MASS_KG * self._car.mass
        self._half_base_m = vehicle.wheelbase_m / 2 if vehicle.steered else 0.0
        self._half_track_m = (vehicle.wheel_track_m or vehicle.width_m) / 2
        self._world = box2d.b2World(gravity=(0, 0), doSleep=False)
        self._world.warmStarting = False  # so that the bodies hold the whole state, and a resume is exact
        hull_share = 1 - len(WHEELS) * WHEEL_MASS_SHARE
        self._hull = self._body((0, 0), vehicle.length_m / 2, vehicle.width_m / 2, hull_share)
        self._wheels, self._servos = [], []
        radius_m = WHEEL_SIZE_SHARE * vehicle.length_m
        for forward, left in WHEELS:
            place = forward * self._half_base_m, left * self._half_track_m
            wheel = self._body(place, radius_m, radius_m / 2, WHEEL_MASS_SHARE)
            self._wheels.append(wheel)
            joined = {"bodyA": self._hull, "bodyB": wheel, "anchor": place}
            if forward > 0 and vehicle.steered:
                motor = {"enableMotor": True, "maxMotorTorque": SERVO_TORQUE_NM}
                self._servos.append(self._world.CreateRevoluteJoint(**joined, **motor))
            else:
                self._world.CreateWeldJoint(**joined)
        self._bodies = [self._hull, *self._wheels]
        facing, centre = complex(env["cos"], env["sin"]), complex(env["x"], env["y"])
        places = [centre + facing * complex(*body.position) for body in self._bodies]
        velocity = facing * env["speed"]
        self.restore(
            np.array([(it.real, it.imag, env["heading"], velocity.real, velocity.imag, 0) for it in places])
        )

    def snapshot(self) -> Array:
        return np.array(
            [(*it.position, it.angle, *it.linearVelocity, it.angularVelocity) for it in self._bodies]
        )

    def restore(self, snapshot: Array) -> None:
        for body, (x, y, angle, vx, vy, spin) in zip(self._bodies, snapshot.tolist(), strict=True):
            body.transform = (x, y), angle
            body.linearVelocity, body.angularVelocity = (vx, vy), spin

    def step(self, steer: float, throttle: float, brake: float, step_s: float) -> tuple[float, ...]:
        """Returns x, y, the heading and the speed of the driven wheels."""
        car, hull = self._car, self._hull
        turning_n = self._steer(steer, settled_share(car.lag_s, step_s) / step_s)
        load_kg, speed = self._mass_kg / len(WHEELS), 0.0
        resisting_n = load_kg * car.rolling_mps2 + brake * NOMINAL_MASS_KG * car.brake_mps2 / len(WHEELS)
        motor_n = throttle * NOMINAL_MASS_KG * car.motor_mps2 / 2
        starting_n = motor_n + throttle * self._mass_kg * car.rolling_mps2 / 2
        axles = {1: (0.0, 0.0, car.front_slip), -1: (starting_n, motor_n / car.top_mps, car.rear_slip)}
        for wheel, (forward, left) in zip(self._wheels, WHEELS, strict=True):
            velocity, (push_n, fading, slip) = wheel.linearVelocity, axles[forward]
            x_n, y_n, rolling = _tyre_force(
                velocity.x,
                velocity.y,
                wheel.angle,
                push_n - left * turning_n,
                fading,
                resisting_n,
                slip,
                car.grip_mps2,
                load_kg,
                step_s,
            )
            wheel.ApplyForceToCenter((x_n, y_n), True)
            if forward < 0:
                speed += rolling / 2
        self._world.Step(step_s, VELOCITY_ITERATIONS, POSITION_ITERATIONS)
        position = hull.position
        return position.x, position.y, hull.angle, speed

    def _steer(self, steer: float, easing_per_s: float) -> float:
        """Drive the servos. Returns the force by which a differential drive's right wheels lead."""
        if not self._servos:
            shortfall = steer * self._vehicle.max_turn_radps - self._hull.angularVelocity
            torque_nm = self._hull.inertia * shortfall * easing_per_s
            return float(torque_nm / (len(WHEELS) * self._half_track_m))
        slope = math.tan(steer * self._vehicle.steering_lock_rad)
        for servo, (_, left) in zip(self._servos, WHEELS, strict=False):
            angle = math.atan2(slope, 1 - left * slope * self._half_track_m / (2 * self._half_base_m))
            servo.motorSpeed = (angle - servo.angle) * easing_per_s
        return 0.0

    def _body(self, place: tuple[float, float], half_x: float, half_y: float, mass_share: float) -> Any:
        body = self._world.CreateDynamicBody(position=place)
        density = mass_share * self._mass_kg / (4 * half_x * half_y)
        body.CreatePolygonFixture(box=(half_x, half_y), density=density, groupIndex=-1)
        return body
