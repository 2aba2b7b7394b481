import math

import numpy as np
import pytest

from tiller.common.errors import UserError
from tiller.envs.evaluation import evaluate, summarize, trial_for
from tiller.envs.maps.sdf_world import read_sdf_world
from tiller.envs.vehicles import load_vehicle
from tiller.policies.classical.random_policy import RandomPolicy

BOX = "<box><size>2 1 0.5</size></box>"
POST = "<cylinder><radius>0.1</radius><length>1</length></cylinder>"
STOCK = "<include><uri>model://sun</uri></include><include><uri>model://ground_plane</uri></include>"
QUARTER = math.pi / 2


def model(shape, pose="0 0 0.25 0 0 0", link="", static=1, attributes=""):
    collision = f"<collision name='c'><geometry>{shape}</geometry></collision>"
    return (
        f"<model name='thing'><static>{static}</static><pose {attributes}>{pose}</pose>"
        f"<link name='body'>{link}{collision}</link></model>"
    )


def write(folder, body, head=""):
    path = folder / "world_7.world"
    path.write_text(f"{head}<sdf version='1.6'><world name='w'>{STOCK}{body}</world></sdf>", encoding="utf-8")
    return path


@pytest.mark.parametrize(
    ("body", "low", "high"),
    [
        (model(BOX) + "<gz:extra/>", -1 - 0.5j, 1 + 0.5j),
        (model(BOX).upper(), -1 - 0.5j, 1 + 0.5j),
        (model(BOX, "3 0 0 0 0 90", "<pose>1 0 0 0 0 0</pose>", attributes="degrees='true'"), 2.5, 3.5 + 2j),
        (
            model(BOX, "0 0 0 0 0 0.70710678 0.70710678", attributes="rotation_format='quat_xyzw'"),
            -0.5 - 1j,
            0.5 + 1j,
        ),
        (model(BOX, f"0 0 1 {QUARTER} 0 {QUARTER}", static=0), -0.25 - 1j, 0.25 + 1j),
        (model(POST, f"0 0 0.1 0 {QUARTER} 0"), -0.5 - 0.1j, 0.5 + 0.1j),
        (model("<sphere><radius>1</radius></sphere>", "1 1 1 0.3 0.4 0"), 0, 2 + 2j),
        (
            f"<model name='outer'><pose>5 0 0 0 0 {QUARTER}</pose>{model(POST, '2 0 0 0 0 0')}</model>",
            4.9 + 1.9j,
            5.1 + 2.1j,
        ),
        (
            model(BOX) + "<state><model name='thing'><pose>9 9 0 0 0 0</pose><scale>2 1 1</scale>"
            "<link name='body'><pose>4 4 0 0 0 0</pose></link></model></state>",
            2 + 3.5j,
            6 + 4.5j,
        ),
        (
            model(BOX).replace("<geometry>", "<pose>3 0 0 0 0 0</pose><geometry>")
            + "<state><model name='thing'><scale>2 1 1</scale></model></state>",
            1 - 0.5j,
            5 + 0.5j,
        ),
    ],
    ids=["box", "case", "degrees", "quaternion", "on edge", "lying", "sphere", "nested", "state", "offset"],
)
def test_a_solid_lands_where_gazebo_puts_it(tmp_path, body, low, high):
    floor = read_sdf_world(write(tmp_path, body, "\ufeff<?xml version='1.0'?>\n"), 0.4)
    assert len(floor.segments) / 4 + len(floor.discs) == 1
    assert floor.bounds() == pytest.approx((low, high), abs=1e-6)


@pytest.mark.parametrize(
    ("z", "static", "height_m", "solids"), [(2, 1, 0.4, 0), (2, 0, 0.4, 1), (2, 1, 0, 1), (-0.25, 1, 0.4, 0)]
)
def test_only_floors_and_fixed_things_overhead_are_left_out(tmp_path, z, static, height_m, solids):
    floor = read_sdf_world(write(tmp_path, model(BOX, f"0 0 {z} 0 0 0", static=static)), height_m)
    assert len(floor.segments) == 4 * solids


@pytest.mark.parametrize(
    ("body", "cause"),
    [
        (
            model("<mesh><uri>model://sofa.dae</uri></mesh>"),
            "thing/body: cannot represent the <mesh> model://sofa",
        ),
        ("<include><uri>model://cafe</uri></include>", "model://cafe"),
        ("<actor name='walker'/>", "walker: cannot represent the <actor>"),
        (model(BOX, "0 0 0 0 0.4 0"), "a tilted box"),
        (model("<plane><normal>1 0 0</normal></plane>", "0 0 0 0 0 0"), "not the ground"),
        (model(BOX, attributes="relative_to='table'"), "relative to table"),
        (model(BOX, "1 2 three 0 0 0"), "<pose> must be 6"),
        (model("<box/>"), "<size> must be 3"),
        (model(POST.replace("0.1", "-1")), "positive"),
        ("<model>" * 60 + "</model>" * 60, "nest"),
        ("<model>", "line 1"),
    ],
    ids=lambda text: text[:14],
)
def test_refuses_by_name(tmp_path, body, cause):
    with pytest.raises(UserError, match=rf"world_7\.world: .*{cause}"):
        read_sdf_world(write(tmp_path, body), 0.4)


def test_entities_are_refused(tmp_path):
    with pytest.raises(UserError, match="DOCTYPE"):
        read_sdf_world(write(tmp_path, "&a;", "<!DOCTYPE sdf [<!ENTITY a 'b'>]>"), 0.4)


class Straight(RandomPolicy):
    def act(self, readings):
        return np.tile([0.5, 0.0], (len(readings["state"]), 1))


def run_barn(folder, post_x, **changes):
    (folder / "path_files").mkdir()
    np.save(folder / "path_files" / "path_7.npy", np.array([(15.5, 0), (15.5, 20)]))  # straight up x = -2.25
    world = write(folder, model(POST, f"{post_x} 8 0 0 0 0"))
    policy = Straight("navigate", load_vehicle("jackal").model_copy(update=changes))
    return summarize(evaluate(trial_for(policy, world=str(world), protocol="barn"), 1).metrics)


def test_the_barn_score_of_a_straight_run(tmp_path):
    # The clock covers 8.9 m at 0.5 m/s, and the reference path is 10 m.
    assert run_barn(tmp_path, -2.25 + 0.315)["score"] == pytest.approx(5 / 17.8, rel=0.005)


def test_a_graze_by_the_wheels_scores_nothing(tmp_path):
    result = run_barn(tmp_path, -2.25 + 0.3)
    assert (result["collision_rate"], result["score"]) == (1, 0)


@pytest.mark.parametrize(
    "changes", [{"width_m": 0.33}, {"delay_s": 0.0}, {"max_accel_mps2": 0.0}, {"max_speed_mps": 3.0}]
)
def test_barn_refuses_an_easier_vehicle(tmp_path, changes):
    with pytest.raises(UserError, match="barn needs"):
        run_barn(tmp_path, 0, **changes)
