"""`edged build`: plans memory, then builds and checks the engine."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Annotated

import msgspec
import typer

from edged.cli import options
from edged.cli.text import printable
from edged.config import load_settings
from edged.errors import EdgedError

if TYPE_CHECKING:
    from edged.build.builder import Builder
    from edged.build.selection import Selection
    from edged.jobs import Progress

PlanOnly = Annotated[bool, typer.Option("--plan", help="Only print the memory plan.")]
Module = Annotated[
    str | None,
    typer.Option("--module", metavar="MODULE", help="Plan for a board, such as orin-nano-8gb."),
]


def build(
    config: options.Config = None,
    model: options.Model = None,
    backend: options.Backend = None,
    memory_mib: options.MemoryMib = None,
    plan: PlanOnly = False,
    module: Module = None,
    json: options.Json = False,
) -> None:
    """Build the engine for this device, and check it."""
    from edged.build.builder import Builder
    from edged.build.selection import select
    from edged.engine.failures import explain

    if module and not plan:
        raise EdgedError("An engine is built on the device that runs it; add --plan to --module.")
    request = load_settings(
        config, model=model, backend=backend, memory_mib=memory_mib
    ).engine_request()
    selection = select(request, module)
    if selection.note:
        print(selection.note, file=sys.stderr)
    try:
        with progress_display() as report:
            builder = Builder(request.state_dir, selection, report)
            if plan:
                _print_plan(builder, selection, module, json)
            else:
                _build_each(builder, selection, json)
    except BrokenPipeError:
        raise  # Our output's reader has left, which typer ends quietly on.
    except OSError as error:
        raise EdgedError(explain(error)) from None


@contextmanager
def progress_display() -> Iterator[Callable[["Progress"], None]]:
    """A line for each stage, on standard error; on a terminal, a bar for those that take long."""
    from rich.console import Console
    from rich.progress import BarColumn, TaskProgressColumn, TextColumn
    from rich.progress import Progress as Bars

    console = Console(stderr=True, markup=False, highlight=False, soft_wrap=True)
    columns = TextColumn("{task.description}", markup=False), BarColumn(), TaskProgressColumn()
    quiet = not console.is_terminal
    with Bars(
        *columns, console=console, transient=True, redirect_stdout=False, disable=quiet
    ) as bar:
        task = bar.add_task("", visible=False)

        def report(progress: "Progress") -> None:
            text = printable(progress.text)
            if text != bar.tasks[0].description:
                console.print(text)
            measurable = progress.fraction is not None
            bar.update(
                task, description=text, total=1, completed=progress.fraction, visible=measurable
            )

        yield report


def _print_plan(builder: "Builder", selection: "Selection", module: str | None, json: bool) -> None:
    from edged.engine.machine import find_module

    plan = selection.plan(selection.backends[0], builder.dimensions())
    refusal = selection.refusal(plan)
    module = module or find_module()
    if json:
        summary = {
            "fits": refusal is None,
            "reason": refusal,
            "model": selection.model,
            "module": module,
            "budget_mib": selection.budget_mib,
            "total_mib": plan.total_mib,
            "build_mib": plan.build_mib,
        }
        print(msgspec.json.encode(summary | msgspec.to_builtins(plan)).decode())
    else:
        print(f"{printable(selection.model)} on {plan.backend}, for {module or 'this machine'}")
        print(f"Batch {plan.batch}; {len(plan.buckets)} lengths, from {plan.buckets[0]} positions")
        for title, items, total, allowed in (
            ("Serving", plan.serving, plan.total_mib, selection.budget_mib),
            ("Building", plan.building, plan.build_mib, selection.free_mib),
        ):
            print(f"\n{title}")
            for item in items:
                print(f"  {item.name:<36}{item.mib:>6} MiB  {item.basis}")
            print(f"  {'total':<36}{total:>6} MiB  of {allowed}")
    if refusal:
        raise EdgedError(refusal)


def _build_each(builder: "Builder", selection: "Selection", json: bool) -> None:
    """One back end's failure does not cost the others."""
    results = {}
    failures = {}
    for backend in selection.backends:
        try:
            results[backend] = builder.build(backend)
        except EdgedError as error:
            failures[backend] = str(error)
    if not results:
        raise EdgedError(failures[selection.backends[0]])
    for backend, reason in failures.items():
        print(f"{backend} was not built. {printable(reason)}", file=sys.stderr)
    for backend, part in results.items():
        if json:
            summary = {"model": selection.model, "backend": backend, "kernels": part.kernels}
            summary_json = summary | {"check_seconds": part.check_seconds}
            print(msgspec.json.encode(summary_json).decode())
        else:
            print(
                f"{printable(selection.model)} on {backend} ({part.kernels} kernels) is ready: "
                f"it transcribed the sample in {part.check_seconds * 1000:.0f} ms."
            )
