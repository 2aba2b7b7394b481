import os
import shutil
from contextlib import ExitStack

import pytest

from tiller.hardware.install import firmware_build
from tiller.hardware.rig.rig import Rig, World
from tiller.hardware.runtime import startup
from tiller.hardware.runtime.robot import Robot, load_robot

# Classical drivers, so that these tests do not change with a shipped policy.
DRIVERS = {
    "usv": {"policy": "apf"},
    "picar": {"policy": "random"},
    "duckiebot": {"policy": "random", "task": "lane"},
    "rover": {"policy": "apf"},
    "racecar": {"policy": "random"},
    "blueboat": {"policy": "apf"},
}
# Two workers must not compile into one folder.
firmware_build.BUILDS = firmware_build.BUILDS.with_name(
    "firmware" + os.environ.get("PYTEST_XDIST_WORKER", "")
)
# Examples with other devices: the example, and the sections that differ.
VARIANTS = {
    "pool-blueboat": ("blueboat", {"lidar": {"kind": "ld19", "port": "lidar"}}),  # its scans are never empty
    "donkey": ("picar", {"base": {"kind": "pca9685", "motor": 0, "steering": 1}}),
    "hat-rover": (
        "rover",
        {
            "base": {"kind": "pca9685", "left": {"forward": 10, "backward": 9, "pwm": 8}, "right": 0},
            "lidar": {"kind": "rplidar", "port": "lidar"},
        },
    ),
}


@pytest.fixture(scope="session")
def needs():
    def needs(*programs):
        path = os.environ["PATH"] + ":/usr/sbin"
        if missing := [name for name in programs if not shutil.which(name, path=path)]:
            give_up = pytest.fail if os.environ.get("TILLER_REQUIRE_TOOLS") else pytest.skip
            give_up(f"needs {' and '.join(missing)}; see docs/hardware.md")

    return needs


@pytest.fixture
def robot():
    def robot(name, **changes):
        name, sections = VARIANTS.get(name, (name, {}))
        return Robot.model_validate(load_robot(name).model_dump() | sections).model_copy(
            update=DRIVERS[name] | changes
        )

    return robot


@pytest.fixture
def rig_for(needs, robot, tmp_path):
    """A robot in a still world, on the sanitized core. `rig.play(script, **flags)` runs its deploy loop."""
    needs("cc", "make")
    with ExitStack() as stack:

        def rig_for(name, world=None, **changes):
            rig = stack.enter_context(Rig(robot(name, **changes), world or World(), "native", tmp_path))
            rig.play = lambda script, console=None, **flags: rig.run(startup.Args(**flags), script, console)
            return rig

        yield rig_for
