import pytest

from tiller import policies
from tiller.common.errors import UserError
from tiller.envs.core.compatibility import check_compatible
from tiller.envs.evaluation import trial_for
from tiller.envs.navigate.options import NavigateOptions
from tiller.envs.vehicles import load_vehicle

CAR = load_vehicle("racecar")
NARROW, BROAD = (NavigateOptions(spread=spread).interface(CAR) for spread in (0.0, 1.0))


def car(**changes):
    return CAR.model_copy(update=changes)


@pytest.mark.parametrize(
    ("changes", "narrow_fits", "broad_fits"),
    [
        ({"delay_s": 0.14, "lag_s": 0.04, "length_m": 0.6}, True, True),
        ({"delay_s": 0.5}, False, True),
        ({"turn_lag_s": 0.3, "turn_gain": 0.7}, False, True),
        ({"delay_s": 0.7}, False, False),
        ({"turn_lag_s": 2.0}, False, False),
        ({"steering_lock_deg": 12}, False, False),
        ({"max_accel_mps2": 0.5}, False, False),
    ],
)
def test_a_drive_may_differ_within_what_training_drew(changes, narrow_fits, broad_fits):
    assert [not check_compatible(it, car(**changes)) for it in (NARROW, BROAD)] == [narrow_fits, broad_fits]


@pytest.mark.parametrize(
    "changes", [{"max_speed_mps": 1.6}, {"width_m": 0.4}, {"max_reverse_mps": 0.0}, {"drive": "differential"}]
)
def test_what_scales_inputs_and_outputs_must_match(changes):
    with pytest.raises(UserError, match=next(iter(changes))):
        check_compatible(BROAD, car(**changes))


@pytest.mark.parametrize(
    ("name", "as_released"),
    [("jackal", {"length_m": 0.42, "slip_s": 0.0}), ("turtlebot3", {"length_m": 0.21, "width_m": 0.21})],
)
def test_a_policy_for_an_earlier_preset_fits_the_present_one(name, as_released):
    vehicle = load_vehicle(name)
    assert not check_compatible(NavigateOptions().interface(vehicle.model_copy(update=as_released)), vehicle)


def test_evaluation_and_a_robot_give_one_verdict_and_the_same_inputs():
    policy, boat = policies.load_driver("usv-lidar"), load_vehicle("usv")
    laggy = boat.model_copy(update={"lag_s": 2.0})
    with pytest.raises(UserError, match="lag_s is 2"):
        policies.load("usv-lidar", vehicle=laggy)
    simulator = trial_for(policy, laggy).simulator(1)
    assert simulator.beyond_training[0].startswith("lag_s is 2")
    simulator.reset(seed=0)
    state = simulator.drive([[0.1, 0.0]])[0]["state"][0]
    # The boat that it trained on has no lag, so it is shown none, though the physics has one.
    assert state[4] == pytest.approx(0.39, abs=0.01) and state[6] == 0
