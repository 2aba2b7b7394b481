import pytest

from tiller.benchmarks import evaluate
from tiller.benchmarks.suite import TESTS, Args, score, table
from tiller.common.errors import UserError
from tiller.envs.vehicles import PRESETS


def test_a_policy_beats_the_floor_in_a_suite_that_the_floor_fails():
    scores = score(Args(("usv-lidar", "blind"), tests=("clutter", "crowd", "delay", "physics"), episodes=10))
    assert scores["blind"]["success_rate"] < 0.3 < 0.5 < scores["usv-lidar"]["success_rate"]
    clutter = scores["blind"]["tests"]["clutter"]
    cells = f"{100 * clutter['success_rate']:.1f}", f"({100 * clutter['collision_rate']:.1f})"
    assert table(scores).splitlines()[-1].split()[:4] == ["blind", "usv", *cells]


def test_the_delay_is_the_time_to_cover_a_radius(tmp_path):
    late = tmp_path / "late.toml"
    late.write_text("delay_s = 1.35\n" + (PRESETS / "usv.toml").read_text())  # 0.135 m at 0.1 m/s
    flags = evaluate.Args("usv-lidar", vehicle=str(late), episodes=4)
    expected = evaluate.measure(flags, obstacles=TESTS["delay"]["obstacles"])["worlds"]["field"]
    found = score(Args(("usv-lidar",), tests=("delay",), episodes=4))["usv-lidar"]["tests"]["delay"]
    assert found == pytest.approx(expected, rel=1e-4)


def test_a_classical_controller_drives_the_learned_policys_vehicle():
    scores = score(Args(("blind", "turtlebot3"), tests=("clutter",), episodes=1))
    assert [it["vehicle"] for it in scores.values()] == ["turtlebot3"] * 2


@pytest.mark.parametrize(
    ("args", "cause"),
    [(Args(("line",)), "not for navigate"), (Args(("blind",), tests=("maze",)), "some of clutter, mazes")],
)
def test_mistakes_name_their_cause(args, cause):
    with pytest.raises(UserError, match=cause):
        score(args)
