import tomllib

import pytest

from tests.hardware.recordings.drives import Bag, Truth, excitation
from tiller.common.errors import UserError
from tiller.envs.vehicles import load_vehicle, preset_files, vehicle_from_table
from tiller.hardware import fit
from tiller.hardware.fitting.result import Fit
from tiller.hardware.fitting.vehicle_file import vehicle_text


def test_a_bag_becomes_a_vehicle_file_and_a_plot(tmp_path, capsys):
    bag = Bag().drive(excitation("turtlebot3"), Truth(delay_s=0.4)).write(tmp_path)
    fit.main(fit.Args(bag, out := tmp_path / "mine.toml", "turtlebot3"))
    mine, stock = load_vehicle(str(out)), load_vehicle("turtlebot3")
    assert (mine.name, mine.delay_s) == ("mine", pytest.approx(0.4, abs=0.03))
    assert (mine.lidar.noise_m, mine.lidar.dropout) == pytest.approx((0.015, 0.04), rel=0.1)
    assert (mine.max_accel_mps2, mine.lidar.sectors) == (stock.max_accel_mps2, stock.lidar.sectors)
    assert "left alone: max_accel_mps2" in capsys.readouterr().out
    assert (tmp_path / "mine-fit.png").read_bytes().startswith(b"\x89PNG")


@pytest.mark.parametrize("name", preset_files())
def test_what_is_not_fitted_is_written_as_it_was(name):
    vehicle = load_vehicle(name)
    text = vehicle_text(["a name\nperiod_s = 9"], fit.fitted_table(vehicle, Fit()), {})
    assert vehicle_from_table(tomllib.loads(text), preset_files()[name]) == vehicle


def test_a_bag_without_commands_is_named_and_nothing_is_written(tmp_path):
    bag = Bag()
    bag.odometry(0, 0, 0, 0, 0, 0)
    with pytest.raises(UserError, match=r"holds no commands: no topic has Twist .* record /cmd_vel"):
        fit.main(fit.Args(bag.write(tmp_path), tmp_path / "mine.toml", "turtlebot3"))
    assert not (tmp_path / "mine.toml").exists()


def test_the_file_that_it_starts_from_is_never_replaced(tmp_path):
    with pytest.raises(UserError, match="would replace"):
        fit.main(fit.Args(tmp_path, tmp_path / "mine.toml", str(tmp_path / "mine.toml")))
