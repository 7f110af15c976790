"""The patterns of `wait_for` and REDIAL_TARGETS. They follow src/options/patterns.cc."""

from __future__ import annotations

import re
from collections.abc import Iterable
from fnmatch import fnmatchcase

from .target import Target

_MOST, _LONGEST = 1000, 1000
_IPV6_BRACKET = re.compile(r"\[(?=[^\]]*:)")


class Patterns:
    def __init__(self, setting: str, entries: Iterable[str]) -> None:
        """Parses `entries`.

        Raises ValueError for a bad pattern, with a message that names `setting`.
        """
        typed = [one for entry in entries for one in entry.replace(",", " ").split()]
        if len(typed) > _MOST:
            raise ValueError(f"{setting} has over {_MOST} patterns")
        # Each entry is (glob, includes). `includes` is False for a pattern that begins with "!".
        self._all = [(_to_glob(setting, one), not one.startswith("!")) for one in typed]
        self.has_positive = any(includes for _, includes in self._all)

    def include(self, target: Target, method: str = "") -> bool | None:
        """Returns whether the patterns include `target` and `method`, or None if none matches.

        The last pattern that matches decides. It excludes if it begins with "!".
        """
        authority = target.authority()
        spellings = filter(None, (target.text, authority, target.host, target.host.strip("[]")))
        texts = [one.lower() for one in spellings]
        for glob, includes in reversed(self._all):
            host, slash, path = glob.partition("/")
            if any(fnmatchcase(text, glob.lower()) for text in texts) or (
                method
                and any(
                    fnmatchcase(authority + method, one)
                    for one in (glob, host.lower() + slash + path)
                )
            ):
                return includes
        return None


def _to_glob(setting: str, typed: str) -> str:
    pattern = typed.removeprefix("!")
    for is_bad, fault in (
        (pattern[:1] in ("", "!"), 'one "!" must be followed by what it excludes'),
        (len(pattern) > _LONGEST, f"the limit is {_LONGEST} bytes"),
        (not pattern.isprintable(), "it must not hold a control character"),
        (pattern.startswith("/"), 'a method must follow a target, as in "*/service/method"'),
        (pattern.rfind("[") > pattern.rfind("]"), 'its "[" is not closed'),
    ):
        if is_bad:
            raise ValueError(f'{setting} has the bad pattern "{ascii(typed[:100])[1:-1]}": {fault}')
    return _IPV6_BRACKET.sub("[[]", pattern)
