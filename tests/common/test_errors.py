import pytest

from tiller.common import errors
from tiller.common.errors import UserError, needs


def complaint(extra):
    with pytest.raises(UserError) as caught, needs(extra):
        import absent_package  # noqa: F401
    return str(caught.value)


def test_a_missing_extra_gets_a_command_that_works_in_any_folder():
    assert complaint("pi") == 'this needs absent_package; run: pip install "gpiozero>=2.0" "smbus2>=0.4"'


def test_a_robot_without_the_metadata_is_told_the_one_package(monkeypatch):
    monkeypatch.setattr(errors.metadata, "distributions", lambda name: [])
    assert complaint("pi") == "this needs absent_package; run: pip install absent_package"
