import json
import os
import subprocess
import sys
from itertools import filterfalse
from typing import get_args

import msgspec
import numpy as np
import pytest
import zmq
from hypothesis import given, settings
from hypothesis import strategies as st

from edged import protocol
from edged.client import Final, Heartbeat, UnreachableError
from edged.daemon.requests import parse
from edged.daemon.scheduler import MAX_WAITING_PIECES
from edged.daemon.sockets import MAX_FRAME_BYTES
from edged.jobs import MAX_JOB_SAMPLES
from edged.protocol import Error, Replay, Replayed, Transcribe, Transcribed
from tests.recordings import samples_of
from tests.rigs.daemon import PATIENCE_SECONDS, ROOT, Daemon, silence, take, until
from tests.rigs.documents import examples, page

TRANSCRIBE = b'{"type": "transcribe"}'
DOCUMENTED = [json.loads(example) for example in examples("protocol.md", "json")]


@pytest.fixture(scope="module")
def daemon():
    with Daemon() as daemon:
        yield daemon.start()


@pytest.fixture
def dealer():
    with zmq.Context.instance().socket(zmq.DEALER) as socket:
        socket.linger, socket.rcvtimeo = 0, PATIENCE_SECONDS * 1000
        yield socket


values = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(),
    lambda inner: st.lists(inner) | st.dictionaries(st.text(), inner),
    max_leaves=4,
)
fields = ["v", "epoch", "after", "through", "within_seconds", "languages", "path"]
nearly_right = st.builds(
    lambda base, changes: json.dumps(base | changes).encode(),
    st.sampled_from([{"type": name, "source": "s"} for name in ("status", "replay", "transcribe")]),
    st.dictionaries(st.sampled_from([*fields, "type", "source"]), values, max_size=2),
)


@settings(derandomize=True, deadline=None, max_examples=500, database=None)
@given(
    nearly_right | st.binary() | values.map(lambda value: json.dumps(value).encode()),
    st.lists(st.binary(), max_size=2),
    st.sampled_from(["query", "control"]),
)
def test_any_frames_give_a_request_or_an_error(first, rest, door):
    parsed = parse([first, *rest], door)
    if isinstance(parsed, Error):
        assert json.loads(protocol.encode(parsed))["code"] in page("protocol.md")
    else:
        request, samples = parsed
        assert request.type == json.loads(first)["type"]
        assert isinstance(request, Transcribe) == bool(len(samples))
        assert door == "control" or not len(samples)
        assert (np.abs(samples) <= 1).all()


@pytest.mark.parametrize(
    ("door", "frames", "code"),
    [
        ("query", [b""], "malformed"),
        ("query", [b"\xff\xfe"], "malformed"),
        ("query", [b'{"type": "replay", "source": "\xff"}'], "malformed"),
        ("query", [b'{"type": "status", "x": ' + b"[" * 4000], "malformed"),
        ("query", [b'{"type": "reboot"}'], "malformed"),
        ("query", [b'{"type": "replay", "source": "a", "after": 1e99}'], "malformed"),
        ("query", [b'{"type": "status", "v": 2}'], "version"),
        ("query", [b" " * 4097], "too_large"),
        ("query", [TRANSCRIBE, bytes(400)], "forbidden"),
        ("query", [b'{"type": "replay", "source": "default", "epoch": "gone"}'], "epoch"),
        ("query", [b'{"type": "mute"}'], "forbidden"),
        ("query", [b'{"type": "unmute"}'], "forbidden"),
        ("query", [b'{"type": "hold", "holder": "a"}'], "forbidden"),
        ("query", [b'{"type": "set_vocabulary", "terms": []}'], "forbidden"),
        ("control", [b'{"type": "unmute", "sorce": "default"}'], "malformed"),
        ("control", [b'{"type": "mute", "source": ""}'], "source"),
        ("control", [b'{"type": "hold", "holder": "%b"}' % (b"a" * 4096)], "too_large"),
        ("control", [b'{"type": "set_vocabulary", "add": ["\\u0007"]}'], "terms"),
        ("control", [TRANSCRIBE], "malformed"),
        ("control", [TRANSCRIBE, b""], "malformed"),
        ("control", [TRANSCRIBE, bytes(401)], "malformed"),
        ("control", [TRANSCRIBE, np.float32("nan").tobytes()], "malformed"),
        ("control", [TRANSCRIBE, bytes(4 * MAX_JOB_SAMPLES + 4)], "too_large"),
        ("control", [b'{"type": "transcribe", "languages": ["xx"]}', bytes(400)], "language"),
    ],
)
def test_a_bad_request_gets_an_error(daemon, door, frames, code):
    assert daemon.ask_raw(door, *frames)["code"] == code
    assert daemon.status().state == "ready"


def test_a_frame_past_the_limit_closes_the_connection(daemon):
    with pytest.raises(UnreachableError, match="closed the connection"):
        daemon.ask(Transcribe(), Transcribed, bytes(MAX_FRAME_BYTES["control"] + 4))


def test_a_path_in_a_request_is_only_text(daemon, tmp_path):
    # Opening this would block the daemon for good.
    os.mkfifo(trap := tmp_path / "trap.wav")
    request = {"type": "transcribe", "path": str(trap), "file": str(trap)}
    assert daemon.ask_raw("control", json.dumps(request).encode())["code"] == "malformed"
    assert daemon.ask(Replay(source=str(trap)), Replayed).events == []


def test_a_file_never_reaches_subscribers_or_history(daemon):
    events = daemon.join()
    before = daemon.source().seq
    assert "heard" in daemon.ask(Transcribe(), Transcribed, samples_of("door").tobytes()).text
    seen = take(events, Heartbeat, 2)
    assert len(seen) == 2 and seen[-1].sources["default"].seq == before
    assert b"heard 26564" not in (daemon.runtime / "history.db").read_bytes()


def test_too_much_audio_is_refused_at_once(idle, dealer):
    idle.start().behave(hold=True)
    dealer.connect(f"ipc://{idle.runtime}/control")
    for _ in range(MAX_WAITING_PIECES + 10):
        dealer.send_multipart([TRANSCRIBE, silence(0.1).tobytes()])
    assert dealer.recv_json()["code"] == "busy"


def test_live_audio_overtakes_a_file(idle, dealer):
    idle.start().behave(hold=True)
    dealer.connect(f"ipc://{idle.runtime}/control")
    dealer.send_multipart([TRANSCRIBE, bytes(400)])
    until(idle.batches)
    dealer.send_multipart([b'{"type": "transcribe", "live": true}', bytes(800)])
    until(lambda: len(idle.batches()) == 2)
    idle.behave()
    assert [dealer.recv_json()["text"] for _ in "12"] == ["heard 200 samples", "heard 100 samples"]


def test_a_flood_is_refused_and_others_are_still_served(idle, dealer):
    def flood():
        for _ in range(50):
            dealer.send(b'{"type": "status"}')
        return "rate" in [dealer.recv_json().get("code") for _ in range(50)]

    idle.start()
    dealer.connect(f"ipc://{idle.runtime}/query")
    with subprocess.Popen([sys.executable, "-m", "edged", "status"], env=idle.env) as other:
        until(flood)
        while other.poll() is None:
            flood()
    assert other.returncode == 0


def is_request(example):
    return "v" not in example


@pytest.mark.parametrize("example", DOCUMENTED, ids=lambda example: example["type"])
def test_a_documented_message_has_exactly_the_real_fields(daemon, example):
    if is_request(example):
        audio = [bytes(400)] if example["type"] == "transcribe" else []
        reply = daemon.ask_raw("control", json.dumps(example).encode(), *audio)
        following = next(filterfalse(is_request, DOCUMENTED[DOCUMENTED.index(example) :]))
        assert reply.keys() == following.keys() and reply["type"] == following["type"]
    else:
        message = msgspec.convert(example, protocol.Event | protocol.Reply)
        assert json.loads(protocol.encode(message)) == example


def test_every_message_limit_and_guarantee_is_documented_truly():
    kinds = get_args(protocol.Event | protocol.Reply | protocol.Request)
    assert {kind.__struct_config__.tag for kind in kinds} == {each["type"] for each in DOCUMENTED}
    text = page("protocol.md")
    for limit in (
        f"{protocol.MAX_REQUEST_BYTES} bytes",
        f"{protocol.MAX_REQUESTS_PER_SECOND} requests",
        f"{protocol.MAX_REPLAYED_FINALS} finals",
        f"{protocol.MAX_TERMS} terms",
        f"{protocol.MAX_TERM_CHARACTERS} characters",
        f"{protocol.MAX_VOCABULARY_BYTES >> 20} MiB",
        f"lasts {protocol.HOLD_SECONDS} s",
        f"{protocol.MAX_HOLDERS} holders",
        f"{MAX_WAITING_PIECES} pieces",
        f"{MAX_FRAME_BYTES['query'] >> 10} KiB",
        f"{MAX_FRAME_BYTES['control'] >> 20} MiB",
    ):
        assert limit in text
    tests = "".join(file.read_text() for file in ROOT.glob("tests/**/test_*.py"))
    named = [line.split("`")[-2] for line in text.splitlines() if "| `test_" in line]
    assert named and [name for name in named if f"def {name}(" not in tests] == []


@pytest.mark.parametrize("script", examples("protocol.md", "python")[1:3], ids=["for", "async for"])
def test_a_documented_client_prints_the_words(daemon, script):
    events = daemon.join()
    command = [sys.executable, "-c", script]
    with subprocess.Popen(command, env=daemon.env, stdout=subprocess.PIPE, text=True) as app:
        try:
            while not zmq.select([app.stdout.fileno()], [], [], 0.5)[0]:
                assert app.poll() is None
                daemon.say("stop")
                take(events, Final)
            assert app.stdout.readline().startswith("heard ")
        finally:
            app.kill()


def test_the_documented_controls_run(daemon):
    script = examples("protocol.md", "python")[3]
    subprocess.run([sys.executable, "-c", script], env=daemon.env, input=b"\n", check=True)
    assert not daemon.source().muted
    assert "Nav2" in daemon.ask(protocol.GetVocabulary(), protocol.Vocabulary).terms
