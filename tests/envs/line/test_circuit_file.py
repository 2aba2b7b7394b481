import numpy as np
import pytest
import shapely

from tiller.common.errors import UserError
from tiller.envs.line.circuit_file import read_circuit
from tiller.envs.line.options import LineOptions
from tiller.envs.line.worlds import build_circuits

ANGLES = np.linspace(0, 2 * np.pi, 40, endpoint=False)
OVAL = np.stack([30 * np.cos(ANGLES), 20 * np.sin(ANGLES)], axis=1).round(3)


def table(points=OVAL, form="{x},{y}"):
    return "".join(form.format(x=x, y=y, n=n) + "\n" for n, (x, y) in enumerate(points))


@pytest.fixture
def load(tmp_path):
    def load(text, scale=1.0):
        path = tmp_path / "track.csv"
        path.write_bytes(text if isinstance(text, bytes) else text.encode())
        circuits, points, _ = build_circuits(LineOptions(world=str(path), scale=scale), 1.0, 0)
        return points[: circuits["count"][0]]

    return load


FORMS = {
    "header": "x,y\n" + table(),
    "unknown names": "east,north\n" + table(),
    "comment": "# x_m,y_m,w_tr_right_m,w_tr_left_m\n" + table(form="{x},{y},7.1,7.4"),
    "title": "Test track, 2024\n\nx,y\n" + table(),
    "comment in the body": table(OVAL[:9]) + "# x,y\n# turn 1\n" + table(OVAL[9:], "{x},{y} # fast"),
    "semicolons": table(form="{x};{y}"),
    "decimal commas": "x;y\n" + table(form="{x};{y}").replace(".", ","),
    "tabs": table(form="{x}\t{y}\tkerb, left"),
    "spaces": "# x y\n" + table(form="  {x}   {y} "),
    "quotes": table(form='"{x}", "{y}"'),
    "columns by name": ",Y (m),X (m)\n" + table(form="{n},{y},{x}"),
    "y is up": table(form="{x},0,{y}"),
    "y is up, by name": "x,y,z\n" + table(form="{x},0.5,{y}"),
    "x and z": "t,X,Z\n" + table(form="{n},{x},{y}"),
    "a time after": table(form="{x},{y},{n}000"),
    "longer names": "z,pos_x,posY\n" + table(form="0,{x},{y}"),
    "beside borders": "left_x,left_y,center_x,center_y,vx\n" + table(form="1,2,{x},{y},3"),
    "blank lines": "\n" + table(form="{x},{y}\n") + ",\n",
    "Windows": "\ufeff" + table().replace("\n", "\r\n"),
    "reversed": table(OVAL[::-1]),
    "another start": table(np.roll(OVAL, 7, axis=0)),
    "first point repeated": table() + table(OVAL[:1]),
    "every point repeated": table(OVAL.repeat(2, axis=0)),
}


@pytest.mark.parametrize("form", FORMS)
def test_every_form_gives_the_same_track(load, form):
    np.testing.assert_array_equal(load(FORMS[form]), load(table()))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "line 1: too few points"),
        ("x,y\n0,0\n9,0\n9,9\n0,0\n", "line 4: too few points"),
        ("1.5,oops\n" + table(), "line 1: y is 'oops', not a number"),
        (table(OVAL[:5]) + "nan,1\n" + table(OVAL[5:]), "line 6: x is 'nan', not a number"),
        (table(OVAL[:5]) + "3\n" + table(OVAL[5:]), "line 6: y is missing"),
        (table(OVAL[:5]) + "#N/A,1\n" + table(OVAL[5:]), "line 6: x is '#N/A', not a number"),
        (table(OVAL[:30]), "line 30: the track does not close"),
        ("0,0\n9,0\n18,0\n9,0\n", "line 1: the track doubles back"),
        ("x,y\n" + table().replace(".", ","), "line 2: 4 values under 2 names"),
        (table().encode("utf-16"), "not UTF-8"),
        ("x_px,y_px\n" + table(), "'x_px' is in no unit of length"),
        ("x_a,x_b,y\n" + table(form="{x},1,{y}"), "could each be x"),
        ("z,a,b\n" + table(form="{n},{x},{y}"), "must name both x and y"),
        (table(OVAL * 1000), "change --scale"),
        (table(OVAL / 1000), "change --scale"),
    ],
    ids=range(15),
)
def test_a_bad_file_is_refused_with_its_name_and_the_cause(load, text, message):
    with pytest.raises(UserError, match=rf"track\.csv.*{message}"):
        load(text)


def test_a_coarse_circle_is_smoothed_and_scaled_even_in_survey_coordinates(load):
    circle = 40 * np.stack([np.cos(ANGLES), np.sin(ANGLES)], axis=1) + (5e5, 5e6)
    radii = np.linalg.norm(load(table(circle), scale=0.25), axis=1)
    np.testing.assert_allclose(radii, 10, atol=0.002)  # the chords sag by 0.03


@pytest.mark.parametrize(
    ("header", "form", "unit_m"),
    [
        ("x_cm,y_cm", "{x},{y}", 0.01),
        ("# X (mm) Y (mm)", "{x} {y}", 0.001),
        ("x;y\nft;ft", "{x};{y}", 0.3048),
    ],
)
def test_a_unit_in_the_header_is_obeyed(load, header, form, unit_m):
    np.testing.assert_allclose(load(f"{header}\n{table(OVAL / unit_m, form)}"), load(table()), atol=1e-4)


def test_latitude_and_longitude_become_metres(load):
    degrees = OVAL / (55_597.5, 111_195) + (10, 60)
    np.testing.assert_allclose(load("lat,lon\n" + table(degrees, "{y},{x}")), load(table()), atol=0.01)


def test_a_deepracer_array_gives_its_centre_line(tmp_path):
    np.save(tmp_path / "a.npy", np.hstack([OVAL, 0.9 * OVAL, 1.1 * OVAL])[np.arange(41) % 40])
    assert set(read_circuit(tmp_path / "a.npy")) == set(OVAL @ (1, 1j))
    np.save(tmp_path / "a.npy", np.array([{}]))
    with pytest.raises(UserError, match=r"a\.npy"):
        read_circuit(tmp_path / "a.npy")


def test_corners_stay_corners(load):
    square = [(-10, -10), (10, -10), (10, 10), (-10, 10)]
    assert shapely.distance(shapely.points(load(table(square))), shapely.LinearRing(square)).max() < 0.05


def test_damaged_files_load_or_are_refused(load):
    rng, outcomes = np.random.default_rng(0), set()
    for _ in range(200):
        text = list("x,y\n" + table())
        for place in rng.integers(len(text), size=3):
            text[place] = rng.choice(list(',;\t "#\n.e-9x'))
        try:
            outcomes.add(bool(np.isfinite(load("".join(text))).all()))
        except UserError:
            outcomes.add("refused")
    assert outcomes == {True, "refused"}
