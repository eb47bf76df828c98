import os
import re

import msgspec
import pytest

from edged.config import Settings, SourceSettings, load_settings, names_a_file
from edged.errors import EdgedError
from edged.keys import public_key
from tests.rigs.documents import examples, page


@pytest.fixture
def config(tmp_path, monkeypatch):
    for name in [name for name in os.environ if name.startswith("EDGED_")]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("XDG_CONFIG_HOME", str(tmp_path))
    path = tmp_path / "edged" / "config.toml"
    path.parent.mkdir()
    path.touch()
    return path


def test_flags_over_environment_over_file_over_defaults(config, monkeypatch):
    config.write_text('model = "small"\nsilence_ms = 700\nlanguage = ["EN", "de"]\n')
    monkeypatch.setenv("EDGED_MODEL", "base")
    monkeypatch.setenv("EDGED_SILENCE_MS", "900")
    monkeypatch.setenv("EDGED_PARTIALS", "false")
    settings = load_settings(model="tiny", backend=None)
    assert (settings.model, settings.silence_ms, settings.partials) == ("tiny", 900, False)
    assert (settings.languages(), settings.backend) == (("en", "de"), "auto")


def test_a_file_saved_on_windows_reads_the_same(config):
    config.write_bytes('\ufeffmodel = "base"\r\n[sources."küche"]\r\ninput = "Yeti"\r\n'.encode())
    assert load_settings() == Settings(model="base", sources={"küche": SourceSettings("Yeti")})


def test_lists_are_tidied_and_an_empty_table_means_no_source(config, monkeypatch):
    config.write_text("[sources]\n")
    monkeypatch.setenv("EDGED_VOCABULARY", "Zoe\u0308, ROS  2,,Zo\xeb")
    assert load_settings() == Settings(vocabulary=("Zo\xeb", "ROS 2"), sources={})


def test_paths_start_from_the_file_that_names_them(config):
    config.write_text('model = "./mine"\nstate_dir = "state"\n[sources.a]\ninput = "talk.wav"\n')
    settings = load_settings()
    request = settings.engine_request()
    assert (request.model, request.state_dir) == (f"{config.parent}/mine", config.parent / "state")
    assert settings.sources["a"].input == f"{config.parent}/talk.wav"
    assert load_settings(model="openai/whisper-tiny").model == "openai/whisper-tiny"
    for device in ("hw:2,0", "Mic Array (UAC1.0)", "USB 2.0"):
        assert not names_a_file(load_settings(sources={"a": {"input": device}}).sources["a"].input)


def test_another_services_folders_are_not_taken_for_ours(config, monkeypatch):
    monkeypatch.setenv("STATE_DIRECTORY", "/var/lib/edged")
    monkeypatch.setenv("RUNTIME_DIRECTORY", "/run/robot")
    settings = load_settings()
    assert str(settings.state_folder) == "/var/lib/edged"
    assert "robot" not in str(settings.runtime_folder)


@pytest.mark.parametrize(
    ("content", "said"),
    [
        (b"silense_ms = 1", "Did you mean 'silence_ms'"),
        (b"[sources.a]\nmodel = 'tiny'", "Move it above"),
        (b"[sources.'a/b']", "cannot name a source"),
        (b"silence_ms = -1", "silence_ms"),
        (b"partial_share = nan", "partial_share"),
        (b"vocabulary = ['" + b"x" * 101 + b"']", "over 100 characters"),
        (b'vocabulary = ["\\u001b[2J"]', "not plain text"),
        (b"backend = 'gpu'", "backend"),
        (b"model = tiny", "not valid TOML.*line 1"),
        ("\nmodel =\xa0'tiny'".encode(), r"line 2.*model =\\xa0"),
        ("model = 'tiny'".encode("utf-16"), "Save it as UTF-8"),
    ],
)
def test_a_mistake_names_the_file_and_the_cause(config, content, said):
    config.write_bytes(content)
    with pytest.raises(EdgedError, match=f"config.toml.*{said}"):
        load_settings()


def test_the_manual_lists_every_setting_with_its_real_default(config):
    rows = dict(re.findall(r"^\| `(\w+)` \| (.*?) \|", page("configuration.md"), re.MULTILINE))
    defaults = msgspec.to_builtins(SourceSettings()) | msgspec.to_builtins(Settings())
    assert rows.keys() == defaults.keys()
    for name, cell in rows.items():
        if re.fullmatch("`[^`]*`", cell):
            assert msgspec.json.decode(cell.strip("`")) == (
                defaults[name] if cell != "`[]`" else []
            )
    for example in examples("configuration.md", "toml"):
        config.write_text(example)
        assert all(map(public_key, load_settings().subscriber_keys))


def test_stray_spaces_change_nothing(tmp_path):
    path = tmp_path / "config.toml"
    path.write_text('model = " base"\nlanguage = "en de"\n[sources.a]\ninput = "USB\xa0PnP "\n')
    settings = load_settings(path)
    assert (settings.model, settings.languages()) == ("base", ("en", "de"))
    assert settings.sources["a"].input == "USB PnP"


@pytest.mark.parametrize(
    ("line", "remedy"),
    [('input = "USB"', r"\[sources.default\]"), ('backend = "CUDA"', "cuda, cpu")],
)
def test_a_common_slip_is_told_its_remedy(tmp_path, line, remedy):
    (tmp_path / "config.toml").write_text(line)
    with pytest.raises(EdgedError, match=remedy):
        load_settings(tmp_path / "config.toml")
