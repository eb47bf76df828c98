"""Settings: flags over environment over TOML over defaults. docs/configuration.md explains each."""

import difflib
import os
import re
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal, get_args

import msgspec
from msgspec import Meta, Struct

from edged import folders
from edged.errors import EdgedError, first_line
from edged.terms import clean_terms

if TYPE_CHECKING:
    from edged.jobs import EngineRequest

DEFAULT_SOURCE = "default"
SOURCE_NAME = re.compile(r"\w[\w.-]{0,63}")

_Text = Annotated[str, Meta(min_length=1)]
_Positive = Annotated[int, Meta(gt=0, le=10**9)]
_Backend = Literal["auto", "trtllm", "cuda", "cpu"]
_Language = str | tuple[str, ...]
_PATHS = ("state_dir", "runtime_dir", "key_file")
_LISTS = ("vocabulary", "subscriber_keys", "controller_keys", "wyoming_allow")


class SourceSettings(Struct, frozen=True, forbid_unknown_fields=True):
    input: _Text = "auto"
    """Part of a microphone's name, an audio file, or "auto"."""
    channel: Annotated[int, Meta(ge=0, le=63)] | None = None
    rate: Annotated[int, Meta(ge=8000, le=384000)] | None = None
    language: _Language | None = None
    translate: bool | None = None
    push_to_talk: bool = False


class Settings(Struct, frozen=True, forbid_unknown_fields=True):
    model: _Text | None = None
    backend: _Backend = "auto"
    language: _Language = "auto"
    translate: bool = False
    vocabulary: tuple[str, ...] = ()
    context: bool = True
    word_times: bool = False
    memory_mib: _Positive | None = None
    reserve_mib: Annotated[int, Meta(ge=0)] = 512
    full_window: bool = False
    state_dir: _Text | None = None
    runtime_dir: _Text | None = None

    sources: dict[str, SourceSettings] = msgspec.field(
        default_factory=lambda: {DEFAULT_SOURCE: SourceSettings()}
    )
    wait_for_microphone: bool = True

    speech_threshold: Annotated[float, Meta(ge=0.05, le=0.95)] = 0.4
    silence_ms: Annotated[int, Meta(ge=100, le=5000)] = 500
    max_utterance_seconds: Annotated[float, Meta(ge=2, le=30)] = 28
    early_finals: bool = True
    partials: bool = True
    partial_interval_ms: Annotated[int, Meta(ge=50, le=30000)] = 400
    partial_share: Annotated[float, Meta(ge=0.01, le=1)] = 0.3
    backlog_seconds: Annotated[float, Meta(ge=30, le=3600)] = 120
    engine_timeout_seconds: Annotated[float, Meta(ge=1, le=3600)] = 120

    history_permanent: bool = False
    history_max_finals: _Positive = 10000
    history_max_hours: Annotated[float, Meta(gt=0, le=10**6)] = 24

    control_group: _Text | None = None
    tcp: _Text | None = None
    tcp_open: bool = False
    key_file: _Text | None = None
    subscriber_keys: tuple[str, ...] = ()
    controller_keys: tuple[str, ...] = ()

    wyoming: _Text | None = None
    wyoming_allow: tuple[str, ...] = ()
    wyoming_discovery: bool = True
    metrics: _Text | None = None

    @property
    def state_folder(self) -> Path:
        return Path(self.state_dir) if self.state_dir else folders.default_state_dir()

    @property
    def runtime_folder(self) -> Path:
        return Path(self.runtime_dir) if self.runtime_dir else folders.default_runtime_dir()

    def languages(self, source: str | None = None) -> tuple[str, ...]:
        """The codes that `source`, or a file, may be in. Empty allows all."""
        chosen = (self.sources[source].language if source else None) or self.language
        listed = re.split(r"[,\s]", chosen) if isinstance(chosen, str) else chosen
        codes = tuple(dict.fromkeys(code.strip().lower() for code in listed if code.strip()))
        return () if codes == ("auto",) else codes

    def translates(self, source: str | None = None) -> bool:
        own = self.sources[source].translate if source else None
        return self.translate if own is None else own

    def engine_request(self) -> "EngineRequest":
        from edged.jobs import EngineRequest  # Brings numpy, which `edged status` can do without.

        return EngineRequest(
            state_dir=self.state_folder,
            model=self.model,
            backend=self.backend,
            memory_mib=self.memory_mib,
            reserve_mib=self.reserve_mib,
            full_window=self.full_window,
            translate=any(map(self.translates, (None, *self.sources))),
        )


def load_settings(config: Path | None = None, **flags: object) -> Settings:
    """Flags are named as the settings are, and None means not given. Paths come back absolute."""
    here = Path.cwd()
    values: dict[str, Any] = {}
    if config := config or _config_from_environment() or folders.default_config():
        values |= _checked(_read(config), str(config), config.absolute().parent)
    for name in Settings.__struct_fields__:
        variable = f"EDGED_{name.upper()}"
        if text := os.environ.get(variable):
            value = split_lists([text]) if name in _LISTS else text
            values |= _checked({name: value}, variable, here)
    given = {name: value for name, value in flags.items() if value is not None}
    return Settings(**values | _checked(given, "The command line", here))


def names_a_file(text: str) -> bool:
    """Whether a source's `input`, as `load_settings` returns it, is a file and not a microphone."""
    return text.startswith("/")


def split_lists(texts: Iterable[str] | None) -> list[str]:
    """The items of a repeatable option whose values may be comma-separated."""
    return [item.strip() for text in texts or () for item in text.split(",") if item.strip()]


def read_text(path: Path) -> str:
    """A file that a person wrote."""
    try:
        return path.read_text(encoding="utf-8-sig")
    except OSError as error:
        raise EdgedError(f"Cannot read {path}: {error.strerror}. Check the path.") from None
    except UnicodeDecodeError:
        raise EdgedError(f"{path} is not UTF-8 text. Save it as UTF-8.") from None


def _config_from_environment() -> Path | None:
    return Path(path) if (path := os.environ.get("EDGED_CONFIG")) else None


def _read(path: Path) -> dict[str, Any]:
    text = read_text(path)
    try:
        return msgspec.toml.decode(text, type=dict[str, Any])
    except msgspec.DecodeError as error:
        number = re.search(r"at line (\d+)", str(error))
        # Its repr shows what an editor does not, such as a no-break space.
        line = repr(text.split("\n")[int(number[1]) - 1][:100]) if number else "it"
        raise EdgedError(
            f"{path} is not valid TOML: {first_line(error)}. Correct {line}."
        ) from None


def _checked(values: Mapping[str, Any], origin: str, base: Path) -> dict[str, Any]:
    """One layer of settings as typed values, with its paths taken from `base`."""
    _refuse_unknown(values, Settings.__struct_fields__, origin)
    if isinstance(sources := values.get("sources"), dict):
        for name, source in sources.items():
            if not SOURCE_NAME.fullmatch(name):
                raise EdgedError(
                    f"{origin}: {name!r} cannot name a source. Use letters, digits, '-' and '_'."
                )
            if isinstance(source, dict):
                _refuse_unknown(source, SourceSettings.__struct_fields__, f"{origin}, in {name}")
    try:
        layer = msgspec.convert(values, Settings, strict=False)
    except msgspec.ValidationError as error:
        problem = str(error).replace("`$.", "`")
        remedy = "See docs/configuration.md for values."
        if problem.endswith("`backend`"):
            remedy = f"Use one of: {', '.join(get_args(_Backend))}."
        raise EdgedError(f"{origin}: {problem}. {remedy}") from None

    typed = {name: getattr(layer, name) for name in values}
    for name in typed.keys() & _PATHS:
        typed[name] = _absolute(typed[name], base)
    if layer.model:
        typed["model"] = _model(layer.model, base)
    if layer.vocabulary:
        try:
            typed["vocabulary"] = clean_terms(layer.vocabulary)
        except EdgedError as error:
            raise EdgedError(f"{origin}: {error}") from None
    if "sources" in typed:
        typed["sources"] = {
            name: msgspec.structs.replace(source, input=_input(source.input, base))
            for name, source in layer.sources.items()
        }
    return typed


def _refuse_unknown(names: Iterable[str], known: tuple[str, ...], origin: str) -> None:
    for name in names:
        if name not in known:
            if name in Settings.__struct_fields__:
                remedy = "Move it above the first [sources] table."
            elif name in SourceSettings.__struct_fields__:
                remedy = f"Put it under a source's table, such as [sources.{DEFAULT_SOURCE}]."
            elif close := difflib.get_close_matches(name.lower(), known, n=1):
                remedy = f"Did you mean {close[0]!r}?"
            else:
                remedy = "See docs/configuration.md for the list."
            raise EdgedError(f"{origin}: unknown setting {name!r}. {remedy}")


def _absolute(text: str, base: Path) -> str:
    # Path.expanduser raises for an unknown user; this leaves the text for a clear error later.
    return os.path.normpath(base / os.path.expanduser(text))  # noqa: PTH111


def _model(text: str, base: Path) -> str:
    folder = _absolute(text, base)
    is_local = text.startswith((".", "/", "~")) or os.access(f"{folder}/config.json", os.F_OK)
    return folder if is_local else text.strip()


def _input(text: str, base: Path) -> str:
    path = _absolute(text, base)
    # A mistyped file name must be an error, not a microphone that is awaited for ever.
    has_extension = re.search(r"\.[A-Za-z][A-Za-z0-9]{1,3}$", text)
    is_file = text.startswith((".", "/", "~")) or has_extension or os.path.isfile(path)  # noqa: PTH113
    # A name pasted from a web page may hold no-break spaces, and would match no microphone.
    return path if is_file else text.replace("\xa0", " ").strip()
