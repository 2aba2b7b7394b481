"""The real C core, on the host and under sanitizers."""

import math
import struct
import zlib
from contextlib import ExitStack

import numpy as np
import pytest

from tiller.common.errors import UserError
from tiller.envs.physics.tracking import TRACKER, track, tracking_gains
from tiller.envs.vehicles import load_vehicle
from tiller.hardware.drivers import stm32_protocol
from tiller.hardware.drivers.stm32_protocol import Kind, State, fingerprint
from tiller.hardware.install.firmware_build import vehicle_source
from tiller.hardware.rig.board import ICM_20602, MPU_6000, Board
from tiller.hardware.runtime.robot import load_robot

NEUTRAL = (1500,) * 6
SAMPLE_MS = 18


class Host:
    """Writes frames by hand, so that it can write wrong ones."""

    def __init__(self, board, vehicle):
        self.board, self.vehicle, self.sequence = board, vehicle, 0
        self.parser = stm32_protocol.TelemetryParser()
        self.send(b"")

    def send(self, data, duration_ms=SAMPLE_MS):
        for self.report in self.parser.feed(self.board.step(duration_ms, data)):  # noqa: B020
            pass
        return self.board.pulses_us

    def frame(self, kind, payload=b""):
        self.sequence += 1
        return stm32_protocol.encode(kind, self.sequence, payload)

    def arming(self, trims=(1500, 500, 0) * 6, vehicle_id=None):
        return stm32_protocol.ARM.pack(self.report.time_ms, vehicle_id or fingerprint(self.vehicle), *trims)

    def order(self, v, turn, estimate=(0, 0, 0), life_ms=200):
        return stm32_protocol.COMMAND.pack(self.report.time_ms, life_ms, v, turn, *estimate)

    def arm(self, **changes):
        self.send(self.frame(Kind.ARM, self.arming(**changes)))
        return self.report.state == State.ARMED

    def command(self, *args, **changes):
        return self.send(self.frame(Kind.COMMAND, self.order(*args, **changes)))


@pytest.fixture
def host_of(needs):
    needs("cc", "make")
    with ExitStack() as stack:

        def host_of(name):
            vehicle = load_vehicle(name) if name == "blueboat" else load_robot(name).vehicle
            return Host(stack.enter_context(Board(vehicle, "native")), vehicle)

        yield host_of


@pytest.fixture
def car(host_of):
    return host_of("picar")


def test_commands_do_nothing_until_it_is_armed(car):
    assert car.command(0.6, 0.1) == NEUTRAL
    assert car.report.state == State.POWERED_UP
    assert car.arm()
    assert car.board.pulses_us == NEUTRAL
    assert car.command(0.6, 0)[0] == 1750


def test_steered_pulses_follow_the_trims(car):
    car.arm(trims=(1500, 200, 25, 1460, -300, 0) + (1500, 0, 0) * 4)
    assert car.command(0.6, math.radians(15))[:2] == (1625, 1310)
    assert car.command(0, math.radians(-30))[:2] == (1500, 1760)


def test_a_saturated_wheel_keeps_the_turn(host_of):
    car = host_of("duckiebot")  # 0.6 m/s, on a track of 0.16 m
    car.arm()
    assert car.command(0.3, 1.5)[:2] == (1650, 1850)
    assert car.command(0.6, 1.5)[:2] == (1800, 2000)
    assert car.command(0, -7.5)[:2] == (2000, 1000)


@pytest.mark.parametrize("name", ["usv", "blueboat"])
def test_a_boat_matches_the_simulator_s_controller(host_of, name):
    boat, random = host_of(name), np.random.default_rng(0)
    top = np.array([boat.vehicle.max_speed_mps] * 2 + [boat.vehicle.max_turn_radps])
    gains, tracker = (
        tracking_gains(boat.vehicle).view(np.recarray)[0],
        np.zeros(1, TRACKER).view(np.recarray)[0],
    )
    boat.arm()
    saturated = 0
    for step in range(1500):
        if step % 100 == 0:
            v, w = top[0] * random.uniform(0, 1), top[2] * random.uniform(-1, 1)
            offset = random.normal(0, 2.5 if step % 500 == 400 else 0.2, 3)
        estimate = (tracker.reference + top * (offset + random.normal(0, 0.1, 3))).clip(-4 * top, 4 * top)
        track(tracker, gains, v, w, tuple(estimate), SAMPLE_MS / 1000)
        assert boat.command(v, w, estimate) == pytest.approx(1500 + 500 * tracker.duty[:6], abs=0.6)
        saturated += tracker.saturated
    assert 0 < saturated < 750
    assert np.count_nonzero(tracker.learned[[0, 2]]) == 6


def test_boards_flashed_by_release_0_2_0_still_arm():
    numbers = {"usv": 0x351BCB91, "picar": 0xB4E37A41, "duckiebot": 0x43E57BC5}
    assert {name: fingerprint(load_robot(name).vehicle) for name in numbers} == numbers


def test_the_fingerprint_follows_what_is_compiled_in_and_no_more():
    twin = load_vehicle("blueboat")

    def number(**changes):
        return fingerprint(twin.model_copy(update={"hull": twin.hull.model_copy(update=changes)}))

    assert number(side_area_m2=1.0) == number() != number(astern_share=0.6)
    assert fingerprint(twin.model_copy(update={"max_accel_mps2": 0.5})) != number()


@pytest.mark.parametrize("count", [0, 8])
def test_it_is_built_only_for_thrusters_that_it_has_outputs_for(count):
    twin = load_vehicle("blueboat")
    hull = twin.hull.model_copy(update={"thrusters": twin.hull.thrusters * (count // 2)})
    with pytest.raises(UserError, match=f"2 to 6 thrusters, and blueboat lists {count}"):
        vehicle_source(twin.model_copy(update={"hull": hull}))


def test_silence_disarms_it_and_a_link_that_comes_back_does_not_arm_it(car):
    car.arm()
    stamp_ms = car.report.time_ms
    car.command(0.6, 0)
    while car.send(b"", 1) != NEUTRAL:
        assert car.board.time_ms < stamp_ms + 200
    assert car.board.time_ms == stamp_ms + 200
    car.send(b"")
    assert car.command(0.6, 0) == NEUTRAL
    assert car.report.state == State.EXPIRED


@pytest.mark.parametrize(("life_ms", "lasts_ms"), [(50, 50), (60_000, 200)])
def test_a_command_lasts_as_long_as_its_decision_and_no_longer_than_the_watchdog(car, life_ms, lasts_ms):
    car.arm()
    car.command(0.6, 0, life_ms=life_ms)
    assert car.send(b"", lasts_ms - SAMPLE_MS - 1) != NEUTRAL
    assert car.send(b"", 1) == NEUTRAL


def test_repeated_and_late_frames_are_ignored(car):
    arm = car.frame(Kind.ARM, car.arming())
    car.send(arm)
    fast = car.frame(Kind.COMMAND, car.order(1.2, 0))
    car.send(fast)
    car.command(0.12, 0)
    assert car.send(fast)[0] == 1550
    car.send(car.frame(Kind.STOP))
    assert car.send(arm + car.frame(Kind.COMMAND, car.order(1.2, 0))) == NEUTRAL
    assert car.report.state == State.STOPPED
    late = car.frame(Kind.ARM, car.arming())
    car.send(b"", 200)
    car.send(late)
    assert car.report.state == State.STOPPED
    assert car.arm()


def test_sequence_numbers_wrap(car):
    car.sequence = 65533
    car.arm()
    assert [car.command(0.12 * k, 0)[0] for k in range(1, 5)] == [1550, 1600, 1650, 1700]


def test_values_out_of_range_are_clamped_or_ignored(car):
    car.arm()
    assert car.command(1e30, -1e30)[:2] == (2000, 1000)
    assert car.command(-5, 0) == NEUTRAL  # this car has no reverse
    for wrong in (math.nan, math.inf):
        assert car.command(wrong, 0) == car.command(1, 0, (0, wrong, 0)) == NEUTRAL
    assert car.send(car.frame(Kind.JOG, stm32_protocol.JOG.pack(car.report.time_ms, 6, 1))) == NEUTRAL
    assert car.send(car.frame(Kind.JOG, stm32_protocol.JOG.pack(car.report.time_ms, 0, 1)))[0] == 1650
    assert car.report.ignored_frames == 5


def test_it_arms_only_for_its_own_vehicle_version_and_sound_trims(car):
    assert not car.arm(vehicle_id=fingerprint(load_robot("usv").vehicle))
    for motor in ((1600, 100, 0), (1500, 600, 0), (1500, 100, 300)):
        assert not car.arm(trims=motor + (1500, 0, 0) * 5)
    body = struct.pack("<BBH", stm32_protocol.VERSION + 1, Kind.ARM, 1) + car.arming()
    car.send(escaped(body + struct.pack("<I", zlib.crc32(body))))
    assert car.report.state == State.POWERED_UP
    assert car.arm()


@pytest.mark.parametrize("model", [MPU_6000, ICM_20602])
def test_an_imu_is_reset_and_set_to_spi_and_again_when_it_comes_back(car, model):
    car.board.imu_model, car.board.yaw_radps = model, math.radians(-125)
    car.send(b"", 600)
    assert car.report.gyro == (0, 0, -16384)
    car.board.yaw_radps = None
    car.send(b"")
    assert car.report.gyro is None
    car.board.yaw_radps = math.radians(125)
    car.send(b"", 300)
    assert car.report.gyro == (0, 0, 16384)


def test_the_rangers_spikes_never_reach_a_reading(car):
    car.board.rangers = 520, 1700
    for _ in range(100):  # long enough for the spike to drift through every phase
        car.send(b"")
        assert car.report.rangers == (520, 1700)


def escaped(body):
    return b"\xc0" + body.replace(b"\xdb", b"\xdb\xdd").replace(b"\xc0", b"\xdb\xdc") + b"\xc0"


def damaged(frame, count, random):
    """Copies of a frame: with a byte changed, with several changed, cut short, or replaced by noise."""
    rows = np.tile(np.frombuffer(frame, np.uint8), (count, 1))
    inner, kinds, each = rows[:, 1:-1], random.integers(0, 4, count), np.arange(count)
    places = random.integers(0, inner.shape[1], count)
    noise = random.integers(0, 256, inner.shape, np.uint8)
    kept = inner[each, places].copy()
    np.copyto(inner, noise, where=(kinds[:, None] == 3) | ((kinds[:, None] == 1) & (noise[:, ::-1] < 40)))
    inner[each, places] = kept ^ random.integers(1, 256, count, np.uint8)
    inner[(kinds[:, None] == 2) & (np.arange(inner.shape[1]) >= places[:, None])] = 0xC0
    rows[random.random(count) < 0.1, 0] = 0x55  # noise ahead of a frame, too
    return rows.tobytes()


def test_a_million_damaged_frames_move_nothing_and_the_link_recovers(car):
    """Each would have armed the car, or driven it flat out, had it been taken."""
    random = np.random.default_rng(0)
    for _ in range(500):
        assert car.send(damaged(car.frame(Kind.ARM, car.arming()), 1000, random), 5) == NEUTRAL
        assert car.report.state == State.POWERED_UP
    assert car.arm()
    for _ in range(500):
        rest = car.frame(Kind.COMMAND, car.order(0, 0))
        assert (
            car.send(rest + damaged(car.frame(Kind.COMMAND, car.order(1.2, 0.5)), 1000, random), 5) == NEUTRAL
        )
    assert car.command(0.6, 0)[0] == 1750


@pytest.mark.parametrize("name", ["usv", "picar", "duckiebot"])
def test_sound_frames_with_random_contents_keep_the_pulses_in_range(host_of, name):
    host, random = host_of(name), np.random.default_rng(1)
    host.arm()
    for _ in range(2000):
        kind, size = [(Kind.COMMAND, 22), (Kind.JOG, 5), (random.integers(3, 256), random.integers(80))][
            random.integers(3)
        ]
        rest = host.frame(Kind.COMMAND, host.order(0, 0))
        frame = host.frame(kind, struct.pack("<I", host.report.time_ms) + random.bytes(size))
        assert all(1000 <= pulse <= 2000 for pulse in host.send(rest + frame))
