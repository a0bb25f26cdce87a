"""The keys of one object of a `config.json`, each read as the type that it must have."""

import json
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from math import inf
from numbers import Real

from zigzag_plus.core.errors import Diagnostic, ZigzagPlusError, error_from
from zigzag_plus.core.fields import shown
from zigzag_plus.core.text import edit_distance, suggest

# For each so many letters of a key, one may be wrong in what still counts as a misspelling of it.
_LETTERS_PER_TYPO = 6
# What other families and tools call a size.
_OTHER_NAMES = {
    "hidden_size": ("n_embd", "n_embed", "d_model", "dim"),
    "intermediate_size": ("n_inner", "d_ff", "ffn_dim", "ffn_hidden_size", "hidden_dim"),
    "num_hidden_layers": ("n_layer", "n_layers", "num_layers"),
    "num_attention_heads": ("n_head", "n_heads", "num_heads"),
    "num_key_value_heads": ("n_head_kv", "n_kv_heads", "num_kv_heads"),
}


@dataclass(frozen=True)
class Settings:
    """The `given` keys over their `defaults`. Messages name the file as `label`, and put `prefix` before a key."""

    given: Mapping[str, object]
    label: str
    prefix: str = ""
    defaults: Mapping[str, object] = field(default_factory=dict)
    spellings: Mapping[str, str] = field(default_factory=dict)

    def spelt(self, key: str) -> str:
        """The key as the file has it, or would have it."""
        own = self.spellings.get(key, key)
        return key if self.given.get(own) is None and key in self.given else own

    def value(self, key: str) -> object:
        return self.given.get(self.spelt(key), self.defaults.get(key))

    def error(self, key: str, message: str) -> ZigzagPlusError:
        return error_from([Diagnostic("FILE002", "error", self.label, f"`{self.prefix}{self.spelt(key)}`: {message}")])

    def wrong(self, key: str, expected: str) -> ZigzagPlusError:
        value = self.value(key)
        as_json = json.dumps(value) if isinstance(value, str | bool | None) else value
        quotes = ", without quotes" * (isinstance(value, str) and expected.startswith(("a ", "true")))
        return self.error(key, f"{shown(as_json)} is not allowed. Give {expected}{quotes}.")

    def whole(self, key: str, most: int, least: int = 1) -> int:
        self._refuse_misspelling(key)
        value = self.value(key)
        if isinstance(value, bool) or not isinstance(value, Real) or value < least or not value <= most or value % 1:
            raise self.wrong(key, f"a whole number from {least} to {most:,}")
        return int(float(value))

    def optional_whole(self, key: str, most: int, least: int = 1) -> int | None:
        self._refuse_misspelling(key)
        return None if self.value(key) is None else self.whole(key, most, least)

    def optional_number(self, key: str, most: float = inf) -> float | None:
        if (value := self.value(key)) is None:
            return None
        if isinstance(value, bool) or not isinstance(value, Real) or value <= 0 or not value <= min(most, 1e30):
            raise self.wrong(key, "a number above 0" + f" and up to {most:g}" * (most < inf))
        return float(value)

    def flag(self, key: str) -> bool:
        if not isinstance(value := self.value(key), bool | None):
            raise self.wrong(key, "true or false")
        return bool(value)

    def choice(self, key: str, options: Collection[str], what: str) -> str:
        if not isinstance(value := self.value(key), str):
            raise self.wrong(key, f"one of: {', '.join(options)}")
        if value not in options:
            raise self.error(key, f"{shown(value)} is not {what}. {suggest(value, options)}")
        return value

    def section(self, key: str) -> "Settings":
        """The object under a key. It is empty if there is none."""
        if not isinstance(value := self.value(key), Mapping | None):
            raise self.wrong(key, "an object of keys and values")
        return Settings(value or {}, self.label, f"{self.prefix}{key}.")

    def _refuse_misspelling(self, key: str) -> None:
        """Files have many keys that are not read, so a size under another name would quietly take its default."""
        if (own := self.spelt(key)) in self.given:
            return
        for typed in map(str, self.given.keys() - self.defaults.keys()):
            is_other_name = typed in _OTHER_NAMES.get(key, ()) and self.given[typed] is not None
            if is_other_name or edit_distance(typed.strip().lower(), own) <= min(len(own) // _LETTERS_PER_TYPO, 2):
                raise self.error(typed, f"this key is not known, and `{own}` is missing. Rename it.")
