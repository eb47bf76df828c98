"""`edged doctor`: what is wrong, and its remedy."""

import typer

from edged.cli import options
from edged.cli.text import json_line, printable
from edged.config import load_settings


def doctor(
    config: options.Config = None,
    model: options.Model = None,
    backend: options.Backend = None,
    json: options.Json = False,
) -> None:
    """Check this machine, and say how to mend each fault. The exit status is 1 if any fails."""
    from edged.doctor.checkup import examine

    checks = []
    for name, finding in examine(load_settings(config, model=model, backend=backend)):
        checks.append({"name": name, "state": finding.state, "detail": finding.detail})
        if not json:
            print(printable(f"{name:<12}  {finding.state:<7}  {finding.detail}"), flush=True)
    is_well = all(check["state"] != "failed" for check in checks)
    if json:
        print(json_line({"ok": is_well, "checks": checks}))
    raise typer.Exit(0 if is_well else 1)
