"""Each stream here starts at time 0, so a block's true time is the audio so far."""

import numpy as np
import pytest

from edged.audio.clock import CaptureClock

BLOCK = 0.096


def captured(seconds):
    return np.arange(1, seconds / BLOCK) * BLOCK


def dates(read_at):
    clock = CaptureClock(0)
    return np.array([clock.date(BLOCK, time) for time in read_at])


@pytest.mark.parametrize("stalls_at", [0, 2.5, 3.1])
@pytest.mark.parametrize("stall", [0.3, 1.1, 8])
@pytest.mark.parametrize("pace", [0.8, 1.1, 1000])
def test_a_backlog_keeps_its_true_times_at_any_pace_of_reading(stalls_at, stall, pace):
    true = captured(30)
    backlog = stalls_at + stall + (true - stalls_at) / pace
    read_at = np.where(true < stalls_at, true, np.maximum(true, backlog))
    assert dates(read_at) == pytest.approx(true)


@pytest.mark.parametrize("drift", [0.999, 1.001])
def test_a_device_that_drifts_and_comes_in_packets_is_followed(drift):
    true = captured(3600) * drift
    read_at = np.ceil(true / 0.1) * 0.1
    assert dates(read_at) == pytest.approx(true, abs=0.06)


def test_a_loss_that_nothing_reports_is_made_up_within_three_seconds():
    true = captured(20)
    true[true > 5] += 2
    dated = dates(true)
    assert (dated <= true + 1e-9).all()
    assert dated[true > 10] == pytest.approx(true[true > 10])
