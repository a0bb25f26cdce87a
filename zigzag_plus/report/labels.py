"""Short labels for long names, which keep the parts in which the names differ."""

import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import count

from rich.cells import cell_len

from zigzag_plus.core.text import printable

_WORD = re.compile(r"\d+|[^\W\d_]+")
# Such as `self_attention` or `layers.7`.
_PART = re.compile(r"\w+(?:\.\d+)*")
_Trie = dict[str, "_Trie"]


def short_labels(names: Iterable[str], width: int) -> list[str]:
    """A printable label for each name, at most `width` terminal cells wide. Only equal names get equal labels.

    A name that fits stays whole. A longer one keeps the words at which it parts from the other names, and then as much
    of its end as fits, with `…` for the rest: `…layers.7…output/dense/Conv`. Labels that would still be equal are
    numbered, as in `…Conv~2`, and exceed the width only if it has no room for that number.
    """
    names = list(names)
    whole = {name: printable(name) for name in names}
    fitting = {text for text in whole.values() if cell_len(text) <= width}
    trie = _trie(whole.values()) if len(fitting) < len(whole) else {}
    labels: dict[str, str] = {}
    taken: set[str] = set()
    numbers = count(2)
    for name, text in sorted(whole.items(), key=lambda item: item[1] not in fitting):
        forks = [] if text in fitting else _forks(text, trie)
        label = _shortened(text, forks, width)
        while label in taken:
            suffix = f"~{next(numbers)}"
            label = _shortened(text, forks, width - len(suffix)) + suffix
        labels[name] = label
        taken.add(label)
    return [labels[name] for name in names]


def short_label(name: str, among: Iterable[str], width: int) -> str:
    """A label for one name of many, which keeps the words that tell it from the others."""
    text = printable(name)
    return _shortened(text, _forks(text, _trie([text, *map(printable, among)])), width)


def _trie(texts: Iterable[str]) -> _Trie:
    root: _Trie = {}
    for text in texts:
        node = root
        for letter in (*text, ""):
            node = node.setdefault(letter, {})
    return root


def _forks(text: str, trie: _Trie) -> list[int]:
    """The places at which another name with the same beginning goes on differently."""
    forks = []
    for at, letter in enumerate((*text, "")):
        if len(trie) > 1:
            forks.append(at)
        trie = trie[letter]
    return forks


def _shortened(text: str, forks: Sequence[int], width: int) -> str:
    """Greedily keeps each span that still fits."""
    if cell_len(text) <= width:
        return text
    kept: set[int] = set()
    label = "…" * (width > 0)
    for span in _spans_by_worth(text, forks, width):
        more = kept.union(span)
        if len(kept) < len(more) <= width and cell_len(longer := _elided(text, more)) <= width:
            kept, label = more, longer
    return label


def _spans_by_worth(text: str, forks: Sequence[int], width: int) -> Iterator[range]:
    words, parts = ([range(*found.span()) for found in each.finditer(text)] for each in (_WORD, _PART))
    # A fork just after a word, as that of `1` from `10`, is in that word.
    places = [at if text[at : at + 1].isalnum() else max(at - 1, 0) for at in forks]
    telling = [(at, next((word for word in words if at in word), range(at, at + 1))) for at in places]
    # Half a number would read as another number.
    yield from (word if text[at].isdigit() else range(at, at + 1) for at, word in telling)
    yield from sorted((word for _, word in telling), key=len)
    for reach in range(2, width):
        yield from (range(at, at + reach) for at, word in telling if at + reach <= word.stop and text[at].isalpha())
    yield from words[-1:]
    yield from (part for part in parts if any(at in part for at in places))
    yield from (range(part.start, len(text)) for part in reversed(parts))
    yield from (range(word.start, len(text)) for word in reversed(words))
    yield from (range(word.stop) for word in words)
    # Whole words may leave most of the room empty.
    if not words or max(map(len, words)) > width // 2:
        for reach in range(1, width):
            yield from (range(reach), range(max(len(text) - reach, 0), len(text)))


def _elided(text: str, kept: set[int]) -> str:
    pieces, end = [], 0
    for at in (*sorted(kept), len(text)):
        # A single letter is no longer than the sign for it.
        pieces += ["…" if at - end > 1 else text[end:at], text[at : at + 1]]
        end = at + 1
    return "".join(pieces)
