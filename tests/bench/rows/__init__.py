"""The rows by name, in the table's order. Each gets a lab and returns its figures."""

from collections.abc import Callable

from figures import Figure
from lab import Lab
from rows import startup

ROWS: dict[str, Callable[[Lab], list[Figure]]] = {
    "startup": startup.beside_bubblewrap,
    "embedded": startup.beside_firejail,
}
