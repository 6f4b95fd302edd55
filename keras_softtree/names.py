"""Names of classes: finding them as people type them, and shortening them."""

import unicodedata
from collections import Counter
from collections.abc import Iterable, Sequence


def numbers_by_name(names: Iterable[str], classes: Sequence[str]) -> list[int | None]:
    """Match exactly or, where only one class fits, in any letter case, spacing or form of accent.

    >>> numbers_by_name(["ankle  BOOT", "hat"], ["Bag", "Ankle boot"])
    [1, None]
    """
    exact = {name: number for number, name in enumerate(classes)}
    counts = Counter(folded(name) for name in classes)
    loose = {folded(name): n for name, n in exact.items() if counts[folded(name)] == 1}
    return [exact.get(name, loose.get(folded(name))) for name in names]


def one_line(name: str, limit: int = 36) -> str:
    name = "".join(character if character.isprintable() else " " for character in name)
    return name if len(name) <= limit else f"{name[: limit - 1]}…"


def folded(name: str) -> str:
    return " ".join(unicodedata.normalize("NFC", name).casefold().split())
