"""Turns what goes wrong in building or running an engine into one line."""

import errno

from edged.errors import EdgedError, first_line

# On Tegra, torch reports a failed allocation as an assertion about NVML.
_OUT_OF_MEMORY = ("out of memory", "nvml_success", "alloc_failed", "can't allocate memory")


def explain(error: Exception) -> str:
    if isinstance(error, EdgedError):
        return str(error)
    if isinstance(error, MemoryError) or any(sign in str(error).lower() for sign in _OUT_OF_MEMORY):
        return (
            "The engine ran out of memory; stop other programs, lower memory_mib "
            "or choose a smaller model."
        )
    if isinstance(error, OSError):
        where = f" at {error.filename}" if error.filename else ""
        if error.errno in (errno.ENOSPC, errno.EDQUOT):
            return (
                f"The disk is full{where}; free some space, "
                "or point EDGED_STATE_DIR and HF_HOME at a larger disk."
            )
        if error.errno in (errno.EACCES, errno.EROFS, errno.ENOTDIR, errno.EEXIST):
            return (
                f"{error.strerror}{where}; run as the user who owns it, "
                "or point EDGED_STATE_DIR at a folder of your own."
            )
    return f"The engine failed ({type(error).__name__}: {first_line(error)}); run `edged doctor`."


def explain_no_translation(model: str, is_multilingual: bool) -> str:
    cause = (
        "its decoder was cut down and retrained without translation data, "
        "so it would return the original language"
        if is_multilingual
        else "English-only models have no such task"
    )
    return (
        f"The model {model} cannot translate: {cause}. "
        "Use the model base, small, medium or large-v3."
    )
