"""Which microphone to open and how, or why there is none. Importable without PortAudio."""

import os
import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from edged.audio.messages import InputError

# No sound card claims this many. ALSA's plug-ins do, and convert to whatever is asked of them.
_PLUGIN_CHANNELS = 32
# A plug-in mixes channels together unless it is asked for at least as many as there really are.
_UNMIXED_CHANNELS = 8

_CARD_NUMBER = re.compile(r"\s*\(hw:\d+,\d+\)$")
_JETSON_INTERNAL = re.compile(r"\bAPE\b|tegra-dlink")


@dataclass(frozen=True)
class Device:
    index: int
    label: str
    channels: int
    rate: int
    is_default: bool = False

    @property
    def name(self) -> str:
        """Without the card number, which changes on re-plugging."""
        return _CARD_NUMBER.sub("", self.label)

    @property
    def is_plugin(self) -> bool:
        return self.channels >= _PLUGIN_CHANNELS and self.name == self.label


def choose(devices: Sequence[Device], wanted: str) -> Device | None:
    if wanted == "auto":
        return _automatic(devices)
    label = wanted.casefold()
    name = _CARD_NUMBER.sub("", label)
    matches = [device for device in devices if name in device.label.casefold()]
    return min(
        matches,
        key=lambda device: (device.label.casefold() != label, device.name.casefold() != name),
        default=None,
    )


def _automatic(devices: Sequence[Device]) -> Device | None:
    if usb := [device for device in devices if "usb" in device.label.casefold()]:
        return usb[0]
    # On a Jetson the default leads to the APE too. It delivers zeros for ever, so taking it would
    # hide a USB microphone that is plugged in later.
    if any(_JETSON_INTERNAL.search(device.label) for device in devices):
        return None
    return min(devices, key=lambda device: not device.is_default, default=None)


def plan_channels(device: Device, channel: int | None) -> tuple[int, int | None]:
    """How many channels to open, and the one to hear; None mixes them."""
    if channel is not None and channel >= device.channels:
        raise InputError(
            "failed",
            f"{device.name} has no channel {channel}. Choose from 0 to {device.channels - 1}.",
        )
    if device.is_plugin:
        return (2, None) if channel is None else (max(_UNMIXED_CHANNELS, channel + 1), channel)
    # An array's first channel is its processed one, and its last is often its own loudspeaker.
    return device.channels, 0 if channel is None and device.channels > 2 else channel


def explain_missing(wanted: str, root: Path = Path("/")) -> InputError:
    """PortAudio leaves out a card that it cannot open, so ask the kernel whether one is there."""
    text = "usb" if wanted == "auto" else _CARD_NUMBER.sub("", wanted).casefold()
    listing = root / "proc/asound/cards"
    cards = listing.read_text(errors="replace") if listing.exists() else ""
    for number, driver, card in re.findall(r"^ *(\d+) \[.*?\]: (.*?) - (.*)$", cards, re.MULTILINE):
        nodes = list(root.glob(f"dev/snd/pcmC{number}D*c"))
        if nodes and text.partition(":")[0] in f"{driver} {card}".casefold():
            if all(os.access(node, os.R_OK | os.W_OK) for node in nodes):
                return busy(card)
            return InputError("forbidden", f"{card} is closed to this user. Join the audio group.")
    what = "No microphone was found" if wanted == "auto" else f"No microphone matches {wanted!r}"
    return InputError("absent", f"{what}. Plug it in, or choose one from `edged devices`.")


def busy(name: str) -> InputError:
    return InputError(
        "busy", f"{name} is in use. Stop the program that holds it: `fuser -v /dev/snd/*` names it."
    )
