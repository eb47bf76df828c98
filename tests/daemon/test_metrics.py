import re
import socket
from contextlib import ExitStack, suppress
from http.client import HTTPConnection

import msgspec
import pytest
from prometheus_client.parser import text_string_to_metric_families

from edged.client import Final
from edged.daemon import metrics
from edged.protocol import BoardStatus
from tests.rigs.daemon import PATIENCE_SECONDS, Daemon, free_ports, take, until
from tests.rigs.documents import page


@pytest.fixture(scope="module")
def served():
    with Daemon(partials=False) as daemon:
        port = free_ports()
        daemon.behave(text="a secret", seconds=0.25)
        events = daemon.start("--metrics", f"127.0.0.1:{port}").join()
        daemon.say("door", "stop")
        take(events, Final, 2)
        yield daemon, port


def scrape(port):
    connection = HTTPConnection("127.0.0.1", port, timeout=PATIENCE_SECONDS)
    with suppress(ConnectionError), ExitStack() as stack:
        stack.callback(connection.close)
        connection.request("GET", "/metrics")
        return connection.getresponse().read().decode()


def test_the_figures_are_the_daemons_and_hold_no_transcript(served):
    daemon, port = served
    text, status = scrape(port), daemon.status()
    values = {
        (sample.name.removeprefix("edged_"), *sample.labels.values()): sample.value
        for family in text_string_to_metric_families(text)
        for sample in family.samples
    }
    assert values["final_latency_seconds_count", "default"] == 2
    assert (values["state", "ready"], values["state", "degraded"]) == (1, 0)
    assert values["engine_busy_seconds_total",] == status.engine.busy_seconds >= 0.25
    assert status.engine.audio_seconds > 2
    factor = status.engine.busy_seconds / status.engine.audio_seconds
    assert values["engine_real_time_factor",] == factor
    assert any(name == "engine_pass_seconds_count" for name, *_ in values)
    assert 60 < values["memory_bytes",] / 2**20 == pytest.approx(status.memory_mib, rel=0.1)
    assert "secret" not in text and "board_" not in text


def test_the_manual_lists_every_metric(served):
    daemon, port = served
    figures = {"gpu_percent": 37, "memory_used_mib": 1, "memory_total_mib": 2, "celsius": 51}
    board = BoardStatus(state="ok", watts=7, **figures)
    status = msgspec.structs.replace(daemon.status(), board=board)
    values = {f"edged_{row[0]}": row[1] for _, row in metrics._samples(status)}
    assert (values["edged_board_gpu_load_ratio"], values["edged_board_power_watts"]) == (0.37, 7)
    histograms = re.findall(r"# TYPE (\w+) histogram", scrape(port))
    assert set(re.findall(r"`(edged_\w+)`", page("monitoring.md"))) == {*values, *histograms}


def test_stalled_scrapers_are_bounded_and_hold_up_no_speech(served):
    daemon, port = served
    events = daemon.join()
    with ExitStack() as stack:

        def stall():
            stack.enter_context(socket.create_connection(("127.0.0.1", port))).send(b"GET /met")
            return scrape(port) is None

        until(stall)
        daemon.say("door")
        take(events, Final)
    until(lambda: scrape(port))
    assert "Traceback" not in daemon.log


def test_a_bad_or_taken_address_is_one_line(served, idle):
    for address, said in (("9090", "not a TCP address"), (f"127.0.0.1:{served[1]}", "in use")):
        assert idle.launch("--metrics", address).process.wait() == 1
        assert said in idle.log.splitlines()[-1]
    assert "Traceback" not in idle.log and "Warning" not in idle.log
