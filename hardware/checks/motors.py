"""`--wheels-up`: which way does each motor turn, and where is the steering's centre?"""

import math

from tiller.common.errors import UserError
from tiller.envs.vehicles import Vehicle
from tiller.hardware.checks.dialogue import Bench
from tiller.hardware.drivers.devices import Stop
from tiller.hardware.drivers.parts import OutputBase
from tiller.hardware.drivers.stm32_protocol import MAX_TRIM_US, NEUTRAL_US

JOG_S, JOG_LEVEL = 1.0, 0.3
SETTLE_S = 0.15
CENTRE_STEP_US = 10
PUSHES = ("ahead", "ahead-left", "left", "astern-left", "astern", "astern-right", "right", "ahead-right")
# The question, the answers for a level too high and too low, and the cure for a centre too far off.
CENTRING = {
    "steering": (
        "Are the wheels straight? y: yes. l: they point left. r: they point right.",
        "l",
        "r",
        "reseat its horn",
    ),
    "motor": (
        "Does the motor stand still? y: yes. f: it runs forward. b: it runs backward.",
        "f",
        "b",
        "calibrate its controller",
    ),
}
STOPPED = "the operator stopped the check"


def check_motors(bench: Bench) -> None:
    """Jogs one output at a time, each on the operator's word, and prints the table that puts them right."""
    base, robot = _base(bench), bench.mission.robot
    bench.require(bench.mission.check)
    if bench.ask("Lift the vehicle, or hold the boat, and keep clear of what turns. Type arm.") != "arm":
        raise UserError("the check was not started")
    declared = base.tables()
    for channel, name in enumerate(robot.channels()):
        if name in base.outputs and name != "steering" and robot.base.kind != "stm32":
            _centre(bench, channel, name)  # only the board has a clock that is known to be right
        if _runs_in_reverse(bench, channel, name):
            base.reverse(name)
        if name == "steering":
            _centre(bench, channel, name)
    if base.tables() == declared:
        bench.console.say("The outputs agree with the robot file.")
        return
    bench.console.say("Put these lines in the robot file, in place of those for the same outputs:")
    for section, table in base.tables().items():
        if table != declared[section]:
            bench.console.say(f"\n[{section}]")
            for name, output in table.items():
                keys = ", ".join(f"{key} = {value}" for key, value in output if value is not None)
                bench.console.say(f"{name} = {{ {keys} }}")
    raise UserError("the outputs do not agree with the robot file")


def _base(bench: Bench) -> OutputBase:
    if not isinstance(base := bench.mission.base, OutputBase):
        raise UserError(f"a {base.settings.kind} base drives its own motors; try them with its own tools")
    return base


def _runs_in_reverse(bench: Bench, channel: int, name: str) -> bool:
    effect, answer = _effect(bench.mission.robot.vehicle, channel, name), ""
    while not answer.startswith(("y", "r")):
        if bench.ask(f"Press Enter to run {name} for a second. It should {effect}."):
            raise UserError(STOPPED)
        if _jog(bench, channel, 1.0 if name == "steering" else JOG_LEVEL, JOG_S) is not None:
            raise UserError(STOPPED)
        answer = bench.ask("y: it did. r: the reverse. n: nothing, or another one. Enter: again.")
        if answer.startswith("n"):
            raise UserError(f"check the wiring of {name}, output {channel + 1}, and its span_us or min_duty")
    return answer.startswith("r")


def _effect(vehicle: Vehicle, channel: int, name: str) -> str:
    if vehicle.drive == "thrusters" and vehicle.hull:
        heading_deg = vehicle.hull.thrusters[channel].yaw_deg
        return "push the boat " + PUSHES[round(heading_deg / 360 * len(PUSHES)) % len(PUSHES)]
    return "turn the wheels left" if name == "steering" else "drive forward"


def _centre(bench: Bench, channel: int, name: str) -> None:
    """A disarmed servo goes back to neutral, so each centre is held until the operator has judged it."""
    outputs = _base(bench).outputs
    question, high, low, cure = CENTRING["steering" if name == "steering" else "motor"]
    step_us = int(math.copysign(CENTRE_STEP_US, outputs[name].span_us))
    while True:
        bench.console.say(question)
        answer = _jog(bench, channel, 0.0, math.inf) or ""
        if answer.startswith("y"):
            return
        if not answer.startswith((high, low)):
            raise UserError(STOPPED)
        centre_us = outputs[name].centre_us + (step_us if answer.startswith(low) else -step_us)
        if abs(centre_us - NEUTRAL_US) > MAX_TRIM_US:
            raise UserError(f"the centre of {name} is over {MAX_TRIM_US} us from neutral; {cure}")
        outputs[name] = outputs[name].model_copy(update={"centre_us": centre_us})


def _jog(bench: Bench, channel: int, level: float, duration_s: float) -> str | None:
    """Hold one output at a level. A typed line ends that at once, and is returned."""
    base = _base(bench)
    for _ in bench.ticks(SETTLE_S):  # until the base has reported the last stop
        pass
    base.arm(bench.clock.now())
    try:
        for now_s in bench.ticks(duration_s):
            bench.mission.check(now_s)
            if lines := bench.console.lines(now_s):
                return lines[0]
            base.jog(channel, level)
    except Stop as cause:
        raise UserError(str(cause)) from None
    finally:
        base.stop()
    return None
