"""The few conventions that most programs share: how they say failed, passed, where and whose.

Words only promote a line. A failure in a language that is not listed here is still kept, because
it does not fit the template of the lines around it.
"""

from __future__ import annotations

import re
from itertools import groupby
from operator import itemgetter

_FAILURE_WORDS = (
    "error|errors|err!|fail|fails|failed|failing|failure|failures|fatal|panic|panicked|exception|"
    "traceback|critical|crashed|abort|aborted|denied|refused|forbidden|conflict|cannot|unable|"
    "invalid|killed|timeout|timed out|not ok|not found|no such|could not|out of memory|"
    "segmentation fault|undefined reference|caused by|"
    "fehler|fehlgeschlagen|erreur|échec|erro|errore|falha|fallo|falló|ошибка|сбой"
)
_FAILURE_MARKS = "✗|✘|✕|✖|❌|●|错误|錯誤|失败|失敗|异常|冲突|エラー|오류|실패"
# Without boundaries or case folding this scan is several times faster, so it goes first. It is
# faster still for trying only the words that start with the character at hand.
_ALARMS = sorted(f"{_FAILURE_WORDS}|{_FAILURE_MARKS}|warn|deprecat|警告".split("|"))
_ALARM = re.compile(
    "|".join(
        f"{first}(?:{'|'.join(word[1:] for word in words)})"
        for first, words in groupby(_ALARMS, key=itemgetter(0))
    )
)
_FAILURE = re.compile(
    rf"(?<![\w/.-])(?<!\b0 )(?<!\bno )(?i:{_FAILURE_WORDS})"
    r"(?![\w/-]|\.\w|\s0(?:,|$))"
    r"""(?!["']?\s?[=:]\s*["']?(?:0(?![\w.])|null|nil|None|false|""|\[\]|\{\}))"""
    rf"|\B(?:Error|Exception)(?:[:\x22]| \[\w+\]:|$)|{_FAILURE_MARKS}"
)
_WARNING = re.compile(r"(?i)(?<![\w/.-])warn(?:ing)?\b|\Bwarning:|deprecated|警告")

PASSED = re.compile(
    r"^\s*+(?:[✓✔√]|ok\s|PASS\b|--- PASS|=== (?:RUN|CONT|PAUSE)|# Subtest|\[ +(?:OK|RUN) +\]"
    r"|\(pass\)|Passed\s)| PASS(?:ED\b|[ |\]]*$)|\.\.\. ?(?:ok|OK)$| Passed +[\d.]+ sec"
)
TALLY = re.compile(
    r"(?i)\b\d+ (?:tests?|examples?|specs?|pass(?:ed|ing)|fail(?:ed|ing|ures?)|errors?|warnings?"
    r"|problems?)\b"
)
OUTCOME = re.compile(r"(?i)\b(?:pass(?:ed|ing)?|fail(?:ed|ing|ures?)?|errors?|warnings?|ok)\b")
STATUS = re.compile(r"(?i)\W*(?:\w+ )?exit(?:ed with)? (?:code|status):? (-?\d{1,10})\W*$")
LOCATION = re.compile(
    r"(?:[A-Z]:)?[^\s:()\"']*(?:\.[A-Za-z]\w{0,9}|/[a-z_]+(?=:\d+:\d+:))"
    r"(?::\[?\d+(?:[:,]\d+)?\]?|\(\d+(?:,\d+)?\))"
)
FRAME = re.compile(
    r"""\s++(?:at|by|from|❯)\ (?:.*(?::\d+|\))|0x)   # JavaScript, JVM, .NET, Ruby, Valgrind
      | \s*+File\ ".*",\ line\ \d++(?!,\ char)      # Python
      | \s*+\#\d*\ +(?:0x|\S+[:(]\d+)               # sanitizers, debuggers, PHP, RSpec
      | \s++\d+:\ +(?:0x|\S+::|<)                   # Rust
      | \t\S+:\d+$ | \s++\S+:\d+\ \+0x\w+$         # Go
    """,
    re.VERBOSE,
)
LIBRARY = re.compile(
    r"site-packages|dist-packages|node_modules|node:|/usr/(?:local/)?(?:lib|include|share|go)"
    r"|/lib/(?:python|ruby)|<frozen |/gems/|/vendor/|/rustc/|\.cargo/registry|/pkg/mod/|sysdeps/"
    r"|libc\.so|[ <](?:std|core|alloc)::"
    r"|at (?:java|javax|jdk|sun|kotlin|scala|System|Microsoft|io\.netty|com\.(?:google|fasterxml)"
    r"|org\.(?:junit|testng|mockito|apache|codehaus|springframework|gradle|hibernate|eclipse))\."
)
GENERATED = re.compile(
    r"(?:\.lock|[-.]lock\.(?:json|ya?ml)|shrinkwrap\.json|go\.sum|\.min\.(?:js|css)|\.(?:js|css)\.map"
    r"|\.pb\.go|_pb2\.pyi?|\.generated\.\w+)$|(?:^|/)(?:node_modules|dist|site-packages)/"
)
_DIGITS = re.compile(r"\d+")


def alarming(text: str) -> bool:
    """A quick test that passes everything `failing` or `warning` would."""
    return _ALARM.search(text.lower()) is not None


def failing(text: str) -> bool:
    """Whether the text reports a failure. "0 errors" and a file named error.js do not."""
    return alarming(text) and _FAILURE.search(text) is not None


def warning(text: str) -> bool:
    """Whether the text calls itself a warning."""
    return _WARNING.search(text) is not None


def without_numbers(text: str) -> str:
    """The text with each number as 0, so that texts which differ only in numbers are equal."""
    return _DIGITS.sub("0", text)
