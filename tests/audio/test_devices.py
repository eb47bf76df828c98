"""A sound card cannot be faked without a kernel module, so these use PortAudio's names."""

import pytest

from edged.audio.devices import Device, choose, explain_missing, plan_channels
from edged.audio.messages import InputError

APE = Device(0, "NVIDIA Jetson Orin Nano APE: - (hw:1,0)", 16, 44100)
DEFAULT = Device(1, "default", 128, 44100, is_default=True)
ARRAY = Device(2, "ReSpeaker 4 Mic Array (UAC1.0): USB Audio (hw:2,0)", 6, 16000)
LAPTOP = Device(3, "HDA Intel PCH: ALC257 Analog (hw:0,0)", 2, 48000)


@pytest.mark.parametrize(
    ("devices", "wanted", "chosen"),
    [
        ([APE, DEFAULT, ARRAY], "auto", ARRAY),
        ([APE, DEFAULT], "auto", None),
        ([LAPTOP, DEFAULT], "auto", DEFAULT),
        ([], "auto", None),
        ([APE, ARRAY], "ape", APE),
        ([APE, ARRAY], "respeaker", ARRAY),
        ([APE, ARRAY], ARRAY.label.replace("hw:2", "hw:0"), ARRAY),
        ([Device(4, "sysdefault", 128, 48000), DEFAULT], "default", DEFAULT),
        ([APE, ARRAY], "Yeti", None),
    ],
)
def test_choice(devices, wanted, chosen):
    assert choose(devices, wanted) is chosen


def test_a_card_is_opened_with_all_its_channels_and_an_array_gives_its_first():
    assert plan_channels(ARRAY, None) == (6, 0)
    assert plan_channels(ARRAY, 5) == (6, 5)
    assert plan_channels(LAPTOP, None) == (2, None)
    with pytest.raises(InputError, match="0 to 5"):
        plan_channels(ARRAY, 6)


def test_a_card_that_only_the_kernel_lists_is_busy_or_forbidden(tmp_path, monkeypatch):
    (tmp_path / "proc/asound").mkdir(parents=True)
    (tmp_path / "proc/asound/cards").write_text(
        " 2 [ArrayUAC10     ]: USB-Audio - ReSpeaker 4 Mic Array (UAC1.0)\n"
        "                      SEEED ReSpeaker 4 Mic Array (UAC1.0) at usb-2.3, full speed\n"
    )
    (tmp_path / "dev/snd").mkdir(parents=True)
    (tmp_path / "dev/snd/pcmC2D0c").touch()
    assert {explain_missing(name, tmp_path).fault for name in ("auto", ARRAY.label)} == {"busy"}
    assert explain_missing("Yeti", tmp_path).fault == "absent"
    # Root may open anything.
    monkeypatch.setattr("os.access", lambda *_: False)
    assert explain_missing("respeaker", tmp_path).fault == "forbidden"
