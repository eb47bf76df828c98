"""`edged config` can neither miss a setting nor misstate a default."""

import re
import subprocess
import sys

import msgspec
import pytest

from edged.config import Settings, SourceSettings, load_settings


@pytest.fixture(scope="module")
def printed():
    return subprocess.check_output([sys.executable, "-m", "edged", "config"], text=True)


def uncommented(text):
    return re.sub(r"^#(?=\S)", "", text, flags=re.MULTILINE)


def test_as_printed_it_sets_nothing(printed):
    assert msgspec.toml.decode(printed) == {}


def test_it_has_every_setting_and_each_can_be_set_at_once(printed, tmp_path):
    values = msgspec.toml.decode(uncommented(printed))
    assert values.keys() == set(Settings.__struct_fields__)
    assert values["sources"]["default"].keys() == set(SourceSettings.__struct_fields__)
    (path := tmp_path / "config.toml").write_text(uncommented(printed))
    assert load_settings(path).sources["default"].channel == 0


def test_each_value_is_the_default_or_an_example_of_what_has_none(printed):
    defaults = msgspec.toml.decode(re.sub(".*# example", "", uncommented(printed)))
    assert msgspec.convert(defaults, Settings) == Settings()
    for values, kind in ((defaults, Settings), (defaults["sources"]["default"], SourceSettings)):
        examples = set(kind.__struct_fields__) - values.keys()
        assert {getattr(kind(), name) for name in examples} == {None}
