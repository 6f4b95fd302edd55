"""Notes and progress bars. They go to stderr, so that stdout holds only results."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

from rich.console import Console
from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeRemainingColumn

console = Console(stderr=True, markup=False, highlight=False, emoji=False, soft_wrap=True)
"""Set `console.quiet = True` to silence the package."""

_hiding_notes: list[None] = []
"""One entry for each `bars_only` block that is open."""


def note(message: str) -> None:
    if not _hiding_notes:
        console.print(message)


@contextmanager
def bars_only() -> Iterator[None]:
    """Leave out notes inside the block."""
    _hiding_notes.append(None)
    try:
        yield
    finally:
        _hiding_notes.pop()


@contextmanager
def progress_bar(title: str, total: int, done: int = 0) -> Iterator[Callable[[int], None]]:
    """Show a bar with the time left on a terminal. Yields a function that advances it."""
    if not console.is_terminal:  # A disabled bar prints an empty line under older rich.
        yield lambda count: None
        return
    with Progress(
        TextColumn("{task.description}", markup=False),
        BarColumn(),
        TaskProgressColumn(),
        TimeRemainingColumn(),
        console=console,
        transient=True,
        refresh_per_second=2,
        redirect_stdout=False,
    ) as bar:
        task = bar.add_task(title, total=total, completed=done)
        yield lambda count: bar.advance(task, count)
