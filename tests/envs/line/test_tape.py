import cv2
import numpy as np
import pytest

from tiller import policies
from tiller.common.errors import UserError
from tiller.envs.evaluation import evaluate, trial_for
from tiller.envs.line.tape import TAPES
from tiller.envs.render.projection import pixel_grid, pixel_to_ground
from tiller.envs.vehicles import load_vehicle

CAR = load_vehicle("picar")
AHEAD, LEFT = np.nan_to_num(
    pixel_to_ground(CAR.camera, pixel_grid((320, 240)), (320, 240)), nan=99
).transpose(2, 0, 1)
LINE = np.abs(LEFT - 0.03) < 0.014
FLOOR = (150, 140, 125)


def floor_with(mask, colour, light=1.0):
    frame = np.where(mask[..., None], colour, np.where(AHEAD[..., None] < 99, FLOOR, 220)) * np.atleast_3d(
        light
    )
    return (frame + np.random.default_rng(0).normal(0, 3, frame.shape)).clip(0, 255).astype(np.uint8)


def follower(tape):
    return policies.load("pid", env="line", vehicle=CAR, tape=tape)


@pytest.mark.parametrize("name", TAPES)
@pytest.mark.parametrize("learned", [False, True])
def test_any_tape_is_found_by_name_or_learned_and_holds_in_a_hard_shadow(name, learned):
    pilot = follower("auto" if learned else f" {name.title()}")
    for light in (1.0, np.where(LEFT + AHEAD > 0.33, 0.55, 1.0)):
        assert pilot.act(image=floor_with(LINE, TAPES[name].rgb, light))[0] > 0
        near = pilot.markings[pilot.markings[:, 0] < 0.5]
        assert len(near) >= 7
        assert near[:, 1] == pytest.approx(0.03, abs=0.006)


@pytest.mark.parametrize(
    ("name", "mask"),
    [
        ("red", np.hypot(AHEAD - 0.2, LEFT) < 0.015),
        ("red", (AHEAD > 0.3) & (np.abs(LEFT) < 0.1 * AHEAD)),
        ("black", np.abs(LEFT % 0.08) < 0.002),
        ("black", LEFT > 0.05),
        ("white", np.abs(AHEAD - 0.22) < 0.015),
    ],
    ids=["a crumb", "a bottle", "seams", "a dark rug", "tape across the way"],
)
def test_what_is_no_line_does_not_start_the_car(name, mask):
    pilot = follower(name)
    assert [pilot.act(image=floor_with(mask, TAPES[name].rgb)) for _ in range(3)] == [(0, 0)] * 3
    assert pilot.reason == f"there is no {name} line in view"


def test_a_streak_of_glare_is_not_white_tape():
    glare = cv2.GaussianBlur((np.abs(LEFT) < 0.03).astype(float), (0, 0), 22)
    assert follower("white").act(image=floor_with(~LINE & LINE, FLOOR, 1 + 0.8 * glare)) == (0, 0)


def test_a_learned_tape_is_kept_until_the_reset_and_the_car_stops_where_it_ends():
    pilot, blue, red = (
        follower("auto"),
        floor_with(LINE, TAPES["blue"].rgb),
        floor_with(LINE, TAPES["pink"].rgb),
    )
    assert pilot.act(image=blue)[0] > 0
    driven_m = sum(pilot.act(image=red)[0] * pilot.period for _ in range(40))
    assert driven_m < 0.6
    assert pilot.reason == "there is no line in view"
    pilot.reset()
    assert pilot.act(image=red)[0] > 0
    assert pilot.reason is None


def test_a_lens_that_is_covered_on_the_move_stops_the_car_at_once():
    pilot = follower("red")
    assert pilot.act(image=floor_with(LINE, TAPES["red"].rgb))[0] > 0
    assert pilot.act(image=floor_with(AHEAD > -1, (190, 40, 30))) == (0, 0)
    assert "covered" in pilot.reason


def test_an_unknown_tape_is_refused():
    with pytest.raises(UserError, match="tape is 'tartan'; it must be one of red, black"):
        follower("tartan")
    with pytest.raises(UserError, match="takes no tape"):
        policies.load("lane", tape="red")


def test_the_shipped_follower_laps_black_tape_on_a_patterned_floor():
    settings = {"world": "random", "perception": "camera", "randomization": "full", "tape": "black"}
    assert (
        evaluate(trial_for(policies.load_driver("picar-line"), **settings), 1).metrics["success_rate"].all()
    )


def test_the_line_holds_from_a_black_floor_onto_a_pale_one():
    pilot, white = follower("white"), TAPES["white"].rgb
    for light in (np.where(LINE, 1.0, 0.1), 1.0):
        pilot.act(image=floor_with(LINE, white, light))
        assert len(pilot.markings) >= 7
