"""The control loop of every robot.

It has one thread, and that thread feeds the base's watchdog. So whatever holds it up, a hung policy
included, also stops the vehicle.
"""

import math
from pathlib import Path

from tiller.common.errors import UserError
from tiller.hardware.console import Console
from tiller.hardware.drivers.devices import Clock, Stop
from tiller.hardware.runtime.drive_log import DriveLog
from tiller.hardware.runtime.mission import Mission

MAX_LATE_S = 0.1
MAX_ARMING_S = 1.0  # an older order to arm is no longer what the operator expects
DECISION_GRACE_S = 0.15  # a decision outlives its period by this much, and then the base stops
CLEAR_S = 1.0
SAME_TIME_S = 1e-6


class Loop:
    def __init__(self, mission: Mission, clock: Clock, console: Console, logs: Path, dry_run: bool) -> None:
        self._mission, self._clock, self._console = mission, clock, console
        self._logs, self._dry_run = logs, dry_run
        self._log: DriveLog | None = None  # a drive is under way while there is one
        self._next_tick_s = self._next_decision_s = self._expires_s = clock.now()
        self._told, self._held_s = "", math.inf

    def run(self) -> None:
        """Until the operator quits."""
        cause = "the program was ended"
        try:
            while self._tick():
                self._clock.sleep_until(self._due_s())
            cause = "the operator quit"
        except Exception as error:
            cause = f"the program failed: {error!r}"
            raise
        finally:
            self._stop(cause)

    def _due_s(self) -> float:
        return min(self._next_tick_s, self._next_decision_s) if self._log else self._next_tick_s

    def _tick(self) -> bool:
        mission, now_s, due_s = self._mission, self._clock.now(), self._due_s()
        if now_s >= self._next_tick_s - SAME_TIME_S:
            self._next_tick_s = max(self._next_tick_s + mission.tick_s, now_s + mission.tick_s / 2)
        orders = self._console.lines(now_s)
        if "quit" in orders:
            return False
        mission.sense(now_s)
        # Whatever else is typed stops the vehicle, so that a hand on the keyboard is enough.
        stopping, arming = any(it != "arm" for it in orders), set(orders) == {"arm"}
        if orders:
            self._told = ""
        try:
            if self._log:
                self._check_deadline(due_s, MAX_LATE_S)
                if stopping:
                    raise Stop("the operator stopped it")
                self._console.check(now_s)
            mission.check(now_s)
            mission.check_surroundings()
            if self._log:
                self._drive(self._log, now_s, due_s)
            elif arming:
                self._arm(now_s, due_s)
            else:
                self._tell("ready: type arm to go")
        except (Stop, UserError) as cause:
            if self._log:
                self._stop(str(cause))
            else:
                self._tell(f"{'not armed' if arming else 'not ready'}: {cause}")
        return True

    def _arm(self, now_s: float, due_s: float) -> None:
        # A rehearsal refuses readings that do not fit the policy, and takes the cost of its first call.
        mission = self._mission
        mission.begin(now_s)
        mission.rehearse(now_s)
        mission.begin(now_s)
        self._log = DriveLog(self._logs, mission.robot, self._dry_run)
        self._check_deadline(due_s, MAX_ARMING_S)
        now_s = self._clock.now()
        mission.sense(now_s)  # a base arms only on a fresh stamp
        if not self._dry_run:
            mission.base.arm(now_s)
        self._next_tick_s = self._next_decision_s = now_s
        self._held_s = math.inf
        self._tell(f"{'dry run' if self._dry_run else 'armed'}: Enter stops. Logging to {self._log.folder}")

    def _drive(self, log: DriveLog, now_s: float, due_s: float) -> None:
        mission, decision = self._mission, {}
        if now_s >= self._next_decision_s - SAME_TIME_S:
            decision = mission.decide(now_s)
            self._next_decision_s += mission.period_s
            self._expires_s = now_s + mission.period_s + DECISION_GRACE_S
        command = mission.command(now_s)
        self._check_deadline(due_s, MAX_LATE_S)
        if not self._dry_run:
            mission.base.command(*command, mission.speeds, self._expires_s)
        sent = {"time_s": now_s, "command": command, "busy_s": self._clock.busy_s()}
        state = {"guarding": mission.guarding, "pose": mission.pose, "speeds": mission.speeds}
        self._tell_reason(mission.reason, now_s)
        for device in mission.devices:
            device.after_command(now_s)
        log.write(sent | state | mission.raw(now_s) | decision)

    def _tell_reason(self, reason: str | None, now_s: float) -> None:
        """A reason that comes and goes from tick to tick is told once."""
        if reason:
            self._held_s = now_s
            self._tell(reason)
        elif now_s - self._held_s > CLEAR_S:
            self._held_s = math.inf
            self._tell("driving on")

    def _check_deadline(self, due_s: float, allowed_s: float) -> None:
        if (late_s := self._clock.now() - due_s) > allowed_s:
            raise Stop(f"deadline: the loop is {late_s:.2f} s late")

    def _stop(self, cause: str) -> None:
        self._mission.stop(self._clock.now())
        if log := self._log:
            self._log = None
            log.close(cause)
            self._tell(f"stopped: {cause}")

    def _tell(self, news: str) -> None:
        """Say each thing once. A changing number in a cause does not make it news."""
        gist = "".join(filter(str.isalpha, news))
        if gist != self._told:
            self._told = gist
            self._console.say(news)
