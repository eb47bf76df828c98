"""A daemon whose engine is the double, and the wyoming package's client."""

import asyncio
import json
import socket
from contextlib import ExitStack

import numpy as np
import pytest
from wyoming.audio import AudioChunk
from wyoming.client import AsyncTcpClient
from wyoming.event import read_event
from wyoming.info import Describe, Info
from wyoming.ping import Ping

from edged.client import Heartbeat
from edged.daemon.wyoming import wire
from edged.daemon.wyoming.server import MAX_CONNECTIONS
from edged.daemon.wyoming.session import MAX_STREAM_SECONDS, MAX_STREAMS
from tests.recordings import samples_of
from tests.rigs.daemon import PATIENCE_SECONDS, Daemon, free_ports, silence, take, until
from tests.wyoming_server.assistant import begin, finish, say

DOOR = samples_of("door")
CHUNK = {"type": "audio-chunk", "data": {"rate": 16000, "width": 2, "channels": 1}}


@pytest.fixture(scope="module")
def running():
    with Daemon(sources={}, vocabulary=["Orin"], translate=True) as daemon:
        daemon.port = free_ports()
        daemon.start("--wyoming", f"tcp://127.0.0.1:{daemon.port}", "--wyoming-allow", "127.0.0.1")
        yield daemon
        assert daemon.stop() == 0 and "Traceback" not in daemon.log


@pytest.fixture
def daemon(running):
    running.behave()
    return running


def client_of(daemon):
    return AsyncTcpClient("127.0.0.1", daemon.port)


def connect(daemon, source="127.0.0.1"):
    return socket.create_connection(("127.0.0.1", daemon.port), PATIENCE_SECONDS, (source, 0))


def reply_to(connection, data):
    connection.sendall(data)
    with connection.makefile("rb") as file:
        return read_event(file)


def line(event):
    return json.dumps(event).encode() + b"\n"


async def once(condition):
    await asyncio.to_thread(until, condition)


def test_it_describes_itself_and_answers_pings(daemon):
    async def scenario():
        async with client_of(daemon) as client:
            await client.write_event(Describe().event())
            (program,) = Info.from_event(await client.read_event()).asr
            assert (program.name, program.installed) == ("edged", True)
            assert [(m.installed, m.languages) for m in program.models] == [(True, ["en", "de"])]
            await client.write_event(Ping("hello").event())
            assert (await client.read_event()).data == {"text": "hello"}

    asyncio.run(scenario())


def test_the_language_and_hints_hold_for_one_request_and_nothing_is_published(daemon):
    async def scenario():
        async with client_of(daemon) as client:
            await begin(client, DOOR, language="de-CH", transcript_names=["Küche", "x" * 999])
            assert (await finish(client)).data["language"] == "de"
            await begin(client, DOOR)
            await finish(client)

    daemon.behave(keep_jobs=True)
    subscription = daemon.join()
    asyncio.run(scenario())
    first, *_, last = daemon.jobs()
    assert (first.languages, first.vocabulary) == (("de",), ("Orin", "Küche"))
    assert (last.languages, last.vocabulary, last.translate) == ((), ("Orin",), False)
    events = take(subscription, Heartbeat, 2)
    assert [(event.type, event.sources) for event in events] == [("heartbeat", {})] * 2


@pytest.mark.parametrize("samples", [silence(0), silence(3)], ids=["nothing", "silence"])
def test_silence_is_an_empty_transcript(daemon, samples):
    event = asyncio.run(say(client_of(daemon), samples))
    assert (event.type, event.data) == ("transcript", {"text": ""})


def test_a_command_with_a_pause_is_one_piece_and_is_done_before_it_stops(daemon):
    def longest():
        return max((row[0] for batch in daemon.batches()[before:] for row in batch), default=0)

    async def scenario():
        async with client_of(daemon) as client:
            done = daemon.status().engine.audio_seconds
            await begin(client, np.concatenate([DOOR, silence(0.9), DOOR, silence(0.35)]))
            await once(lambda: longest() > 2 * len(DOOR))
            await once(lambda: daemon.status().engine.audio_seconds - done >= longest() / 16001)
            batches = daemon.batches()
            assert (await finish(client)).data["text"] == f"heard {longest()} samples"
            assert daemon.batches() == batches

    before = len(daemon.batches())
    asyncio.run(scenario())


def test_a_client_that_leaves_takes_its_work_with_it(daemon):
    async def scenario():
        async with client_of(daemon) as staying:
            before = len(daemon.batches())
            await begin(staying, np.concatenate([DOOR, silence(0.4)]))
            await once(lambda: len(daemon.batches()) > before)
            async with client_of(daemon) as leaving:
                await begin(leaving, np.concatenate([DOOR, silence(2)] * 2))
                await once(lambda: daemon.status().engine.waiting_pieces == 2)
            await once(lambda: daemon.status().engine.waiting_pieces == 0)
            daemon.behave()
            assert (await finish(staying)).data["text"].startswith("heard")

    daemon.behave(hold=True)
    asyncio.run(scenario())


def test_a_client_that_never_stops_is_told_so(daemon):
    async def scenario():
        async with client_of(daemon) as client:
            for _ in range(MAX_STREAM_SECONDS // 100 + 1):
                await client.write_event(AudioChunk(4000, 1, 1, b"\x80" * 400000).event())
            assert (await client.read_event()).data["code"] == "too_large"
            assert await client.read_event() is None

    asyncio.run(scenario())


def test_a_client_that_never_sends_is_dropped(monkeypatch):
    async def scenario():
        ours, theirs = socket.socketpair()
        with pytest.raises(EOFError):
            await wire.Wire(*await asyncio.open_connection(sock=ours)).read()
        with theirs, theirs.makefile("rb") as file:
            assert read_event(file).data["code"] == "timeout"

    monkeypatch.setattr(wire, "IDLE_SECONDS", 0.05)
    asyncio.run(scenario())


@pytest.mark.parametrize(
    ("data", "code"),
    [
        (b"GET / HTTP/1.1\r\n\r\n", "malformed"),
        (b'{"type": "\xff"}\n', "malformed"),
        (b'{"type": "ping", "data": {"a":' + b"[" * 50000 + b"\n", "malformed"),
        (line({"type": "ping", "data_length": 2}) + b"[]", "malformed"),
        (line({"type": "transcribe", "data": {"language": 7}}), "malformed"),
        (line({"type": "audio-chunk"}), "malformed"),
        (line(CHUNK | {"payload_length": -1}), "malformed"),
        (line(CHUNK) + line(CHUNK | {"data": CHUNK["data"] | {"rate": 8000}}), "malformed"),
        (line(CHUNK) + line({"type": "audio-start"}), "malformed"),
        (line(CHUNK | {"data": CHUNK["data"] | {"rate": 1}}), "unsupported"),
        (line({"type": "transcribe", "data": {"language": "xx"}}) + line(CHUNK), "unsupported"),
        (line(CHUNK | {"payload_length": 10**12}), "too_large"),
        (line(CHUNK | {"data_length": 10**6}), "too_large"),
        (b"a" * 10**6, "too_large"),
    ],
    ids=range(14),
)
def test_bad_events_are_refused_with_a_reason(daemon, data, code):
    with connect(daemon) as connection:
        event = reply_to(connection, data)
    assert (event.type, event.data["code"]) == ("error", code)


def test_connections_and_streams_are_limited_and_come_free_again(daemon):
    ping = line({"type": "ping"})
    for most, opening in ((MAX_STREAMS, line(CHUNK) + ping), (MAX_CONNECTIONS, ping)):
        with ExitStack() as stack:

            def opens(opening=opening, stack=stack):
                event = reply_to(stack.enter_context(connect(daemon)), opening)
                return event.data.get("code", event.type)

            for _ in range(most):
                until(lambda: opens() == "pong")
            assert opens() == "busy"
    until(lambda: asyncio.run(say(client_of(daemon), silence(0))).type == "transcript")


def test_a_stranger_is_refused_and_logged_once(daemon):
    for _ in range(3):
        with connect(daemon, "127.0.0.2") as connection:
            assert reply_to(connection, b"").data["code"] == "forbidden"
    assert daemon.log.count("refused 127.0.0.2. To allow it") == 1


def test_a_port_in_use_stops_a_second_daemon_with_one_line(daemon):
    with Daemon(sources={}, wyoming=f"tcp://127.0.0.1:{daemon.port}") as second:
        assert second.launch().process.wait(PATIENCE_SECONDS) == 1
        assert "Address already in use. Choose another" in second.log.splitlines()[-1]
