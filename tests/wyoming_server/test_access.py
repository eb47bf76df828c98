import pytest

from edged.daemon.wyoming.access import AllowList
from edged.errors import EdgedError


@pytest.mark.parametrize(
    ("entries", "peer", "is_admitted"),
    [
        ([], "127.0.0.1", True),
        ([], "::1", True),
        ([], "::ffff:127.0.0.1", True),
        ([], "192.0.2.1", True),
        ([], "192.0.2.2", False),
        (["192.0.2.2"], "127.0.0.1", False),
        (["192.0.2.2"], "::ffff:192.0.2.2", True),
        (["::ffff:192.0.2.0/120"], "192.0.2.77", True),
        (["192.0.2.9/25"], "192.0.2.127", True),
        (["192.0.2.9/25"], "192.0.2.128", False),
        (["fe80::/10"], "fe80::1%eth0", True),
        (["0.0.0.0/0"], "2001:db8::1", False),
    ],
)
def test_who_is_admitted(entries, peer, is_admitted):
    assert AllowList(entries).admits(peer, own="192.0.2.1") == is_admitted


def test_a_name_is_not_an_address():
    with pytest.raises(EdgedError, match=r"'homeassistant\.local' is not an address"):
        AllowList(["homeassistant.local"])


def test_a_crowd_of_strangers_cannot_fill_the_log(caplog):
    allowed = AllowList([])
    for number in range(1000):
        allowed.admits(f"2001:db8::{number}", own="::1")
    assert len(caplog.messages) == 100 and caplog.messages[-1].endswith("not logged.")
