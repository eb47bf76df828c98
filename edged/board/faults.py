"""Each reason for having no figures, with its remedy."""

from edged.protocol import BoardStatus


def absent() -> BoardStatus:
    detail = "jetson-stats is not installed. On a Jetson, run `sudo scripts/install --jtop`."
    return BoardStatus(state="absent", detail=detail)


def dead(how: str) -> BoardStatus:
    detail = f"The jtop service {how}. Run `sudo systemctl restart jtop`."
    return BoardStatus(state="dead", detail=detail)


def forbidden() -> BoardStatus:
    detail = "The jtop service is closed to the daemon's user. Add that user to the jtop group."
    return BoardStatus(state="forbidden", detail=detail)


def mismatched(service: str, client: str) -> BoardStatus:
    detail = (
        f"The jtop service is version {service} and edged's client is {client}. "
        "Install the same jetson-stats for both."
    )
    return BoardStatus(state="mismatched", detail=detail)
