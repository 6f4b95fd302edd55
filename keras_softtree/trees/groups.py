"""Reading a hierarchy as users write it: nested lists of classes, with names for any groups."""

import json
import os
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from numbers import Integral
from pathlib import Path
from typing import Any, NamedTuple

from keras_softtree.errors import InputError, listing
from keras_softtree.names import numbers_by_name

MOST_LEVELS = 30
"""Node numbers double with each level, and must fit 32 bits."""

_MOST_BYTES = 50_000_000


class Group(NamedTuple):
    members: tuple[Any, ...]
    """Classes and other groups."""
    name: str | None = None

    def classes(self) -> Iterator[Any]:
        for member in self.members:
            yield from member.classes() if isinstance(member, Group) else [member]

    @property
    def is_binary(self) -> bool:
        inner = (member for member in self.members if isinstance(member, Group))
        return len(self.members) <= 2 and all(group.is_binary for group in inner)


def parse(nested: Any, level: int = 0) -> Group:
    """A list is a group. So is a dictionary, whose keys name its members. A path is to a JSON file.

    >>> parse(["bag", {"shoes": ["boot", "sandal"]}]).members[1]
    Group(members=('boot', 'sandal'), name='shoes')
    """
    if level == 0 and isinstance(nested, str | os.PathLike):
        nested = _read_json(Path(nested).expanduser())
    if level > 2 * MOST_LEVELS:
        raise InputError(f"The `hierarchy` is more than {MOST_LEVELS} levels deep.")

    def member(item: Any) -> Any:
        if isinstance(item, str | Integral) and not isinstance(item, bool):
            return str(item) if isinstance(item, str) else int(item)
        return parse(item, level + 1)

    def named(name: Any, content: Any) -> Group:
        found = member(content)
        unnamed = isinstance(found, Group) and found.name is None
        return Group(found.members if unnamed else (found,), str(name))

    if isinstance(nested, Mapping) and nested:
        groups = tuple(named(name, content) for name, content in nested.items())
        return groups[0] if len(groups) == 1 else Group(groups)
    items = nested.tolist() if hasattr(nested, "tolist") else nested
    if isinstance(items, list | tuple) and items:
        return Group(tuple(map(member, items)))
    raise InputError(
        "A `hierarchy` is a list of classes and of other lists, and {name: [...]} names a group. "
        f"None may be empty. Received: {nested!r:.80}."
    )


def unparse(group: Group) -> Any:
    """The group as JSON."""
    members = [unparse(each) if isinstance(each, Group) else each for each in group.members]
    return members if group.name is None else {group.name: members}


def numbered(group: Group, names: Sequence[str] | None = None, count: int | None = None) -> Group:
    """The group with class numbers, if it has every class once."""
    written = list(group.classes())
    if names is None and (words := [f"'{each}'" for each in written if isinstance(each, str)]):
        raise InputError(f"The `hierarchy` has names, such as {words[0]}. Give `class_names` too.")
    count = len(names) if names is not None else count or len(set(written))
    number_of = _numbers(set(written), names or (), count)

    def title(number: int) -> str:
        return str(number) if names is None else f"'{names[number]}'"

    uses = Counter(number_of[each] for each in written if each in number_of)
    faults = {
        "Unknown": [repr(each) for each in dict.fromkeys(written) if each not in number_of],
        "Missing": [title(number) for number in range(count) if number not in uses],
        "Repeated": [title(number) for number, times in uses.items() if times > 1],
    }
    if found := [f"{kind}: {listing(classes)}." for kind, classes in faults.items() if classes]:
        raise InputError(
            f"The `hierarchy` must have each of the {count:,} classes once. {' '.join(found)}"
        )
    if count < 2:
        raise InputError("A `hierarchy` needs two classes or more.")

    def renumbered(own: Group) -> Group:
        members = (renumbered(m) if isinstance(m, Group) else number_of[m] for m in own.members)
        return Group(tuple(members), own.name)

    return renumbered(group)


def _read_json(path: Path) -> Any:
    def without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
        if twice := [name for name, times in Counter(key for key, _ in pairs).items() if times > 1]:
            raise ValueError(f"it has two groups named '{twice[0]}' side by side")
        return dict(pairs)

    if not path.is_file():
        raise InputError(f"There is no file '{path}' for the `hierarchy`.")
    try:
        if path.stat().st_size > _MOST_BYTES:
            raise ValueError(f"it is larger than {_MOST_BYTES // 10**6} MB")
        return json.loads(path.read_bytes(), object_pairs_hook=without_repeats)
    except (ValueError, RecursionError) as error:
        raise InputError(f"Cannot read {path} as a hierarchy in JSON: {error}.") from error


def _numbers(written: set[Any], names: Sequence[str], count: int) -> dict[Any, int]:
    """Whole numbers are class names, unless more of them fit as positions from 0."""
    numbers = zip(written, numbers_by_name(map(str, written), names), strict=True)
    found = {each: number for each, number in numbers if number is not None}
    whole = {each for each in written if isinstance(each, int)}
    positions = {each: each for each in whole if 0 <= each < count}
    if len(positions) > len(whole & found.keys()):
        return {each: found[each] for each in found.keys() - whole} | positions
    return found
