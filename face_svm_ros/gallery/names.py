"""Validation and comparison of people's names."""

import unicodedata
from collections.abc import Collection

from face_svm_ros.gallery.errors import EnrollmentError, EnrollmentErrorCode

MAX_NAME_LENGTH = 200
_BLANK_GLYPHS = "\u115f\u1160\u3164\uffa0\u2800"  # Letters and symbols that render as nothing.


def normalize_name(name: str) -> str:
    """Return the name as it is stored: stripped, and in Unicode's composed form (NFC).

    NFC makes a directory name from macOS equal to the same name typed on a keyboard.
    """
    if len(name) > MAX_NAME_LENGTH:
        raise _create_error(f"a name may have {MAX_NAME_LENGTH} characters, got {len(name)}")
    name = unicodedata.normalize("NFC", name).strip()
    if not name:
        raise _create_error("a name must not be empty")
    if any(unicodedata.category(character) in ("Cc", "Cs") for character in name):
        raise _create_error(f"a name must be text without control characters, got {name!r}")
    return name


def normalize_new_name(name: str) -> str:
    """Like `normalize_name`, which still accepts an invisible name so that it can be forgotten."""
    name = normalize_name(name)
    if not any(map(_is_visible, name)):
        raise _create_error(f"a name must have a visible character, got {name!a}")
    return name


def find_equivalent_name(names: Collection[str], name: str) -> str | None:
    """Return the entry of `names` that equals `name`, ignoring case and repeated whitespace."""
    if name in names:
        return name
    words = name.casefold().split()
    return next((other for other in names if other.casefold().split() == words), None)


def _is_visible(character: str) -> bool:
    category = unicodedata.category(character)
    return category != "Cf" and category[0] not in "ZM" and character not in _BLANK_GLYPHS


def _create_error(message: str) -> EnrollmentError:
    return EnrollmentError(EnrollmentErrorCode.BAD_REQUEST, message)
