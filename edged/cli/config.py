"""`edged config`: a settings file to start from."""

from importlib.resources import files


def config() -> None:
    """Print every setting and its default, as a commented file."""
    print(files("edged").joinpath("default_config.toml").read_text(encoding="utf-8"), end="")
