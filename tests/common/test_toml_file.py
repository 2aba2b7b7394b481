from tiller.common.toml_file import read_toml


def test_text_pasted_from_a_web_page_is_read(tmp_path):
    path = tmp_path / "rover.toml"
    path.write_text("```toml\nperiod_s =\N{NO-BREAK SPACE}0.1\n[lidar]\nrange_m = 4\n```\n", encoding="utf-8")
    assert read_toml(path) == {"period_s": 0.1, "lidar": {"range_m": 4}}
