import pytest

from tiller.common.errors import UserError
from tiller.common.yaml_file import MAX_BYTES, read_yaml

DOUBLING = "a0: &a0 {x: 1}\n" + "".join(f"a{n + 1}: &a{n + 1} {{<<: [*a{n}, *a{n}]}}\n" for n in range(40))


def test_reads_a_windows_file_with_aliases(tmp_path):
    path = tmp_path / "a.yaml"
    path.write_bytes(b"\xef\xbb\xbfa: &one {x: 1}  # note\r\nb: {<<: *one, y: [2]}\r\n")
    assert read_yaml(path) == {"a": {"x": 1}, "b": {"x": 1, "y": [2]}}


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("a: 1\nb: [1\n", "line 3"),
        ("a: 1\na: 2\n", "line 2: a is given twice"),
        ("a: !!python/name:os.getcwd", "line 1: could not determine"),
        ("a: 2020-13-45", "month"),
        ("a: &a [*a]", "aliases expand"),
        (DOUBLING, "aliases expand"),
        ("[" * 1000, "nest more than"),
        ("#" * (MAX_BYTES + 1), "at most"),
    ],
    ids=lambda text: text[:12],
)
def test_refuses_with_the_file_and_the_cause(tmp_path, text, cause):
    path = tmp_path / "bad.yaml"
    path.write_text(text)
    with pytest.raises(UserError, match=rf"bad\.yaml.*{cause}"):
        read_yaml(path)


def test_pasted_text_and_tabs_read_as_they_look(tmp_path):
    (tmp_path / "a.yaml").write_text(
        "```yaml\na:\N{NO-BREAK SPACE}1\nb:\n\tc:\n\t\t- 2\n```\n", encoding="utf-8"
    )
    assert read_yaml(tmp_path / "a.yaml") == {"a": 1, "b": {"c": [2]}}
