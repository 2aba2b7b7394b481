import re

import numpy as np
import pytest

from tiller.common.errors import UserError
from tiller.envs.maps.gazebo.meshes import read_mesh

TRIANGLE_DAE = """<COLLADA xmlns="http://www.collada.org/2005/11/COLLADASchema" version="1.4.1">
<asset><unit meter="0.5"/></asset>
<library_geometries><geometry id="g"><mesh>
  <source id="p"><float_array id="a" count="9">0 0 0 1.5 0 0 0 2.25 0</float_array>
    <technique_common><accessor source="#a" count="3" stride="3">
      <param name="X" type="float"/><param name="Y" type="float"/><param name="Z" type="float"/>
    </accessor></technique_common></source>
  <vertices id="v"><input semantic="POSITION" source="#p"/></vertices>
  <triangles count="1"><input semantic="VERTEX" source="#v" offset="0"/><p>0 1 2</p></triangles>
</mesh></geometry></library_geometries>
<library_controllers><controller id="c"><skin source="#g">
  <bind_shape_matrix>1 0 0 0.5 0 1 0 0 0 0 1 0 0 0 0 1</bind_shape_matrix>
</skin></controller></library_controllers>
<library_visual_scenes><visual_scene id="s"><node id="n">NODE</node></visual_scene></library_visual_scenes>
<scene><instance_visual_scene url="#s"/></scene></COLLADA>"""
SHAPE = '<instance_geometry url="#g"/>'


@pytest.mark.parametrize("point", [".", ","])
@pytest.mark.parametrize(
    ("node", "corners"),
    [
        (SHAPE, [(0, 0), (0.75, 0), (0, 1.125)]),
        (f"<translate>0.5 -1.5 0</translate>{SHAPE}", [(0.25, -0.75), (1, -0.75), (0.25, 0.375)]),
        (f"<rotate>0 0 1.0 90</rotate>{SHAPE}", [(0, 0), (0, 0.75), (-1.125, 0)]),
        (f"<scale>0.5 2.0 1</scale>{SHAPE}", [(0, 0), (0.375, 0), (0, 2.25)]),
        (f"<matrix>1 0 0 0 0 1 0 2.5 0 0 1 0 0 0 0 1</matrix>{SHAPE}", [(0, 1.25), (0.75, 1.25), (0, 2.375)]),
        ('<instance_controller url="#c"/>', [(0.25, 0), (1, 0), (0.25, 1.125)]),
    ],
    ids=["bare", "translated", "rotated", "scaled", "matrix", "skinned"],
)
def test_collada_reads_the_same_with_decimal_commas(tmp_path, node, corners, point):
    text = re.sub(r"(?<=[ >\"]\d)\.(?=\d+[ <\"])", point, TRIANGLE_DAE.replace("NODE", node))
    assert f"2{point}25" in text and f'meter="0{point}5"' in text
    (tmp_path / "a.dae").write_text(text)
    np.testing.assert_allclose(read_mesh(tmp_path / "a.dae")[0, :, :2], corners, atol=1e-6)


@pytest.mark.parametrize("suffix", ["dae", "stl", "obj"])
@pytest.mark.parametrize("content", [b"", b"\0\1\2" * 40, b"<a/>", b"<!-- only -->"])
def test_a_file_that_holds_no_mesh_is_refused(tmp_path, suffix, content):
    (path := tmp_path / f"a.{suffix}").write_bytes(content)
    with pytest.raises(UserError):
        read_mesh(path)
