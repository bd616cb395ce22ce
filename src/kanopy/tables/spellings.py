"""Which texts name a category: as a key for Python, and as a pattern for an exported model."""

import re
import unicodedata

from kanopy.tables.cells import FULL_WIDTH, NO_VALUE, plain

_NUMBER = re.compile(r"(-?)0*(\d+)(?:\.(\d*?)0*|,(\d??\d??)(?<!0)0{0,2}(?<!,\d\d\d)(?<!,))?", re.ASCII)
_SPACE = r"[\s\v\x{1c}-\x{1f}\x{85}\pZ_\x{ff3f}]"  # in RE2, what `plain` takes for a space
_WIDE = {chr(narrow): chr(wide) for wide, narrow in FULL_WIDTH.items()}


def key_of(label: str) -> str:
    """Without what a spreadsheet or a typist changes: case, spacing, and zeros that leave a number as it is."""
    text = plain(label)
    if found := _NUMBER.fullmatch(text):
        return found[1] + found[2] + (f".{fraction}" if (fraction := found[3] or found[4]) else "")
    return "" if text in NO_VALUE else text.lstrip("0") or "0"


def pattern_of(key: str) -> str:
    """In RE2's syntax, the texts that have this key."""
    zeros, point = f"{_either('0')}*", _either(".")
    if found := _NUMBER.fullmatch(key):
        fraction = found[3] or ""
        after_comma = [_either(",") + _literal(fraction.ljust(size, "0")) for size in (1, 2) if len(fraction) <= size]
        endings = "|".join([point + _literal(fraction) + zeros, *after_comma])
        body = f"{_literal(found[1])}{zeros}{_literal(found[2])}(?:{endings}){'' if fraction else '?'}"
    else:
        body = zeros + _literal(key) if key else f"(?:{'|'.join(map(_literal, sorted(NO_VALUE)))})"
    return f"(?i){_SPACE}*{body}{point}?{_SPACE}*"


def exact_pattern(label: str) -> str:
    """The same for one label, with any spaces around it and its accents composed or not."""
    forms = (_escaped(unicodedata.normalize(form, label)) for form in ("NFC", "NFD"))
    return rf"[\s\pZ]*(?:{'|'.join(forms)})[\s\pZ]*"


def _escaped(text: str) -> str:
    return "".join(
        character if character.isascii() and character.isalnum() else f"\\x{{{ord(character):x}}}" for character in text
    )


def _literal(text: str) -> str:
    return "".join(f"{_SPACE}+" if part == " " else _either(part) for part in re.findall("ss|.", text, re.DOTALL))


def _either(part: str) -> str:
    if part == "ss":  # RE2 folds case only from one character to one
        return f"(?:{_either('s') * 2}|ß)"
    forms = sorted({part, _WIDE.get(part, part), unicodedata.normalize("NFD", part)})
    return f"(?:{'|'.join(map(_escaped, forms))})"
