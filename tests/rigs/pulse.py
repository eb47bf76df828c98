"""A virtual microphone: a private PulseAudio server, which PortAudio reaches through ALSA."""

import os
import subprocess
import wave

import numpy as np

from edged.jobs import SAMPLE_RATE
from tests.rigs.daemon import until

_POSITIONS = ["front-left", "front-right", "rear-left", "rear-right", "front-center", "lfe"]


def write_wav(path, channels, rate=SAMPLE_RATE):
    """`channels` are at 16 kHz. The shorter ones are padded."""
    length = max(map(len, channels))
    # Resampled by FFT, so that the product's own resampler has no part in its test.
    spectrum = np.fft.rfft([np.pad(channel, (0, length - len(channel))) for channel in channels])
    audio = np.fft.irfft(spectrum, length * rate // SAMPLE_RATE) * rate / SAMPLE_RATE
    with wave.open(str(path), "wb") as file:
        file.setparams((len(channels), 2, rate, 0, "NONE", ""))
        file.writeframes((audio.T.clip(-1, 1) * 32767).astype("<i2").tobytes())
    return path


class Microphone:
    """Microphones that share a `home` are listed together, in the order they were made."""

    def __init__(self, home, name, rate=48000, channels=2):
        self.name, self.rate, self.server = name, rate, None
        self._home = home
        self._socket = home / f"{name}.socket"
        self._format = f"rate={rate} channels={channels}"
        self._map = "mono" if channels == 1 else ",".join(_POSITIONS[:channels])
        self._players = []
        (home / "client.conf").write_text("autospawn=no\n")
        self.env = {
            "HOME": str(home),
            "XDG_RUNTIME_DIR": str(home),
            "XDG_CONFIG_HOME": str(home),
            "PULSE_SERVER": f"unix:{home}/none",
            "PULSE_CLIENTCONFIG": str(home / "client.conf"),
            "DBUS_SESSION_BUS_ADDRESS": f"unix:path={home}/none",
            "DBUS_SYSTEM_BUS_ADDRESS": f"unix:path={home}/none",
        }
        with (home / ".asoundrc").open("a") as alsa:
            print(
                f'pcm.{name} {{ type pulse server "unix:{self._socket}" device "in.monitor" }}',
                file=alsa,
            )

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.unplug()

    def plug(self):
        self.server = self._run(
            *("pulseaudio", "-n", "--daemonize=no", "--exit-idle-time=-1", "--use-pid-file=no"),
            *("--disable-shm=yes", "--realtime=no", "--high-priority=no"),
            *("-L", f"module-native-protocol-unix socket={self._socket} auth-anonymous=1"),
            "-L",
            f"module-null-sink sink_name=in {self._format} channel_map={self._map} norewinds=1",
        )
        until(lambda: self._run("pactl", "-s", f"unix:{self._socket}", "info").wait() == 0)
        return self

    def unplug(self):
        for process in filter(None, [self.server, *self._players]):
            process.kill()
            process.wait()

    def play(self, *channels):
        """Returns the player, which is still playing."""
        path = write_wav(self._home / f"{self.name}-{len(self._players)}.wav", channels, self.rate)
        options = ["-s", f"unix:{self._socket}", "-d", "in", f"--channel-map={self._map}"]
        self._players.append(self._run("paplay", *options, "--latency-msec=500", path))
        return self._players[-1]

    def _run(self, *command):
        return subprocess.Popen(
            ["setpriv", "--pdeathsig", "KILL", *command],
            env=os.environ | self.env,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
        )
