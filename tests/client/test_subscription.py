"""`edged.client` against real daemons."""

import asyncio
import select
import shutil
import socket
import subprocess
import sys
import threading
from contextlib import closing, suppress

import pytest
import zmq

from edged import client
from edged.client import Discard, Final, Gap, Heartbeat, Local, Remote, Start
from edged.protocol import encode
from tests.recordings import samples_of
from tests.rigs.daemon import Daemon, free_ports, only, take, until


@pytest.fixture
def daemon():
    with Daemon(partials=False) as daemon:
        yield daemon


def numbers(events):
    return [final.seq for final in only(Final, events)]


def test_a_late_joiner_gets_what_it_asks_for_and_nothing_older(daemon):
    daemon.configure(history_max_finals=2)
    daemon.start().say("stop", "stop", "stop")
    until(lambda: daemon.source().seq == 3)
    fresh, nostalgic = daemon.subscribe(), daemon.subscribe(since_seconds=3600)
    gap, *finals = take(nostalgic, Final, 2)
    assert (gap.reason, gap.first_seq, gap.last_seq, numbers(finals)) == ("history", 1, 1, [2, 3])
    daemon.say("stop")
    seen = take(fresh, Final)
    assert numbers(seen) == [4] and not only(Gap, seen)

    command = [sys.executable, "-m", "edged", "listen", "--since", "1h"]
    with subprocess.Popen(command, env=daemon.env, stdout=subprocess.PIPE, text=True) as listen:
        lines = [listen.stdout.readline().strip() for _ in range(2)]
        listen.kill()
    assert lines == [finals[-1].text, seen[-1].text]


def test_a_crash_loses_no_final_and_closes_the_open_utterance(daemon):
    events = daemon.start().join()
    daemon.say("stop")
    seen = take(events, Final)
    daemon.feed(samples_of("story")[:32000])
    seen += take(events, Start)
    daemon.kill()
    daemon.start().say("stop", "stop")
    seen += take(events, Final, 2) + take(events, Heartbeat, 3)
    assert numbers(seen) == [1, 2, 3] and len({final.epoch for final in only(Final, seen)}) == 1
    assert [gap.reason for gap in only(Gap, seen)] == ["restart"]
    closed = [event.utterance for event in only(Final | Discard, seen)]
    assert all(closed.count(start.utterance) == 1 for start in only(Start, seen))
    assert [discard.reason for discard in only(Discard, seen)] == ["missed"]

    daemon.kill()
    shutil.rmtree(daemon.runtime)
    daemon.start().say("stop")
    rebooted = take(events, Final)
    assert [gap.reason for gap in only(Gap, rebooted)] == ["history_reset"]
    assert numbers(rebooted) == [1]


def test_a_stalled_subscriber_holds_up_nobody_and_catches_up(daemon, monkeypatch):
    # Long finals fill the kernel's buffer, and short queues fill soon after it.
    daemon.behave(text="word " * 8000)
    daemon.env["DOUBLE_QUEUE"] = "5"
    lively = daemon.start().join()
    monkeypatch.setitem(zmq.Context.instance().sockopts, zmq.RCVHWM, 5)
    stalled = daemon.join()
    with zmq.Context.instance().socket(zmq.SUB) as plain:
        plain.connect(f"ipc://{daemon.runtime}/events")
        plain.subscribe("")
        plain.recv_multipart()
        daemon.say(*["stop"] * 30)
        assert numbers(take(lively, Final, 30)) == list(range(1, 31))
        assert numbers(take(stalled, Final, 30)) == list(range(1, 31))
        topics = []
        while plain.poll(200):
            topics.append(plain.recv_multipart()[0])
    assert topics.count(b"final/default/") < 30, "the queues never overflowed"


class Relay:
    """Forwards a TCP port. `freeze` leaves its connections open and dead, as a lost link does."""

    def __init__(self, port, target):
        self._listener = socket.create_server(("127.0.0.1", port))
        self._target = ("127.0.0.1", target)
        self._peers, self._frozen = {}, []
        self._freezing, self._is_open = threading.Event(), True
        self._thread = threading.Thread(target=self._forward)
        self._thread.start()

    def freeze(self):
        self._freezing.set()
        until(lambda: not self._freezing.is_set())

    def close(self):
        self._is_open = False
        self._thread.join()
        for each in (self._listener, *self._peers, *self._frozen):
            each.close()

    def _forward(self):
        while self._is_open:
            if self._freezing.is_set():
                self._frozen, self._peers = list(self._peers), {}
                self._freezing.clear()
            for ready in select.select([self._listener, *self._peers], [], [], 0.05)[0]:
                if ready is self._listener:
                    near, far = ready.accept()[0], socket.create_connection(self._target)
                    self._peers |= {near: far, far: near}
                else:
                    with suppress(OSError):
                        self._peers[ready].sendall(ready.recv(65536))


def test_one_subscription_follows_a_fleet_across_a_dead_link(daemon):
    with Daemon(tcp=f"tcp://127.0.0.1:{(port := free_ports())}", tcp_open=True) as far:
        far.start()
        daemon.start()
        relayed = free_ports()
        with closing(Relay(relayed, port)) as link, closing(Relay(relayed + 1, port + 1)):
            events = daemon.subscribe(daemon.address, Remote(f"tcp://127.0.0.1:{relayed}"))
            far.say("stop")
            seen = take(events, Final)
            link.freeze()
            far.say("stop", "stop")
            daemon.say("stop")
            seen += take(events, Final, 3)
        by_run = {far.status().run: [1, 2, 3], daemon.status().run: [1]}
    assert {run: numbers([e for e in seen if e.run == run]) for run in by_run} == by_run
    assert not only(Gap, seen)


def test_asyncio_gets_the_same_events_from_a_daemon_that_starts_later(daemon):
    async def listen():
        with client.subscribe(daemon.address) as events:
            await asyncio.to_thread(lambda: daemon.start().say("stop"))
            async for event in events:
                if isinstance(event, Final):
                    return event, await client.status_async(daemon.address)

    final, status = asyncio.run(listen())
    assert (final.seq, final.run) == (1, status.run)


def test_unknown_types_and_fields_are_ignored(daemon):
    daemon.runtime.mkdir()
    known = Start(host="h", run="r", source="s", utterance="u", start=1)
    with zmq.Context.instance().socket(zmq.XPUB) as future:
        future.bind(f"ipc://{daemon.runtime}/events")
        events = daemon.subscribe()
        future.recv()
        future.send_multipart([b"wake/s/", b'{"type": "wake", "v": 1}'])
        future.send_multipart([known.topic, encode(known)[:-1] + b', "speaker": "Ada"}'])
        assert take(events, Start) == [known]


def test_the_client_finds_a_users_daemon_unaided(daemon, monkeypatch):
    del daemon.env["EDGED_RUNTIME_DIR"]
    daemon.env["XDG_RUNTIME_DIR"] = str(daemon.folder)
    daemon.address = Local(daemon.folder / "edged")
    daemon.start()
    assert daemon.cli("status").returncode == 0

    monkeypatch.delenv("EDGED_RUNTIME_DIR", raising=False)
    monkeypatch.setenv("EDGED_CONFIG", daemon.env["EDGED_CONFIG"])
    monkeypatch.setenv("XDG_RUNTIME_DIR", str(daemon.folder.parent))
    monkeypatch.setattr("edged.folders.SYSTEM_RUNTIME_DIR", daemon.folder / "edged")
    assert client.status().pid == daemon.process.pid
