"""Patterns that most programs share: for failures, passes, progress, locations and libraries.

A line goes only if it bears a sign of noise, so one in a form that is not listed here stays.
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

_OPENS_PASS = re.compile(
    r"\s*+([✓✔√]|ok\s|PASS\b|--- PASS|=== (?:RUN|CONT|PAUSE)|# Subtest|\[ +(?:OK|RUN) +\]"
    r"|\(pass\)|Passed\s|<testcase (?=[^<]*/>$))"
)
_HOLDS_PASS = re.compile(r"( PASS(?:ED\b|(?=[ |\]]*$))| Passed(?= +[\d.]+ sec))")
RUNNER = re.compile(
    r"::\S.* PASSED|--- PASS|^ok \d+ |^ok +\t|^test.* \.\.\. ok$|\[ +OK +\] "
    r"|<testcase "
)
"""Passes that only a test runner prints. A tick in a checklist needs a tally to count as one."""
_WORK = (
    "build|check|collect|compil|download|extract|fetch|generat|install|link|obtain|prepar|process"
    "|pull|read|refresh|resolv|select|sett|unpack|upload|wait"
)
_PROGRESS = re.compile(
    rf"""[\s>*-]*+(?:(?i:(?:{_WORK})ing)(?:\ up)?\ [^\s|,;]
        | (?:Downloaded|Compiled|Using\ cached|Requirement\ already\ satisfied:|(?:Get|Hit):\d+)\ \S
        | \[\ *+\d++(?:%|\ ?/\ ?\d++)\]\ [^\W\d](?!.*\d\.\d++(?![\w.]))
        | \S++:\ (?:(?:Still\ )?\w+ing\b[\w ]*+\.\.\.|Pull\ complete|Download\ complete))
    """,
    re.VERBOSE,
)
_FETCHED = re.compile(r"://\S++ \(?\d[\d.]*+ ?m?s\b")
_COLUMNS = re.compile(r"\S(?:\t|  +\S+  +| \| |,\S+,)")
_BAR = re.compile(r"\d ?%|[━█▏▓▒░#=.]{5}|\d/\d|^[⠀-⣿|/\\-] |\bETA\b")
_DRAWN_BAR = re.compile(r"[━█▓▒░]{3}.*(?:\d/s|s/it|eta|ETA|\d:\d\d)")
CLOCK = re.compile(r"\d\d:\d\d:\d\d")
_LOGGED = [
    re.compile(pattern)
    for pattern in (
        r"[DINTWEL](?<![\w/.-].)(?:RACE|EBUG|NFO|OTICE|ARN(?:ING)?|RROR|OG:)(?![\w/.-])",
        r'"[A-Z]{3,7} \S+ HTTP/[\d.]+"',
        r"\[(?:(?:debug|info|notice|warn(?:ing)?|error|信息|调试|警告) *\])",
        r'level"?[=:] ?"?(?i:trace|debug|info|warn|error|\d0\b)',
        r":\d\d:\d\d\S* (?:\S+ [\w./-]+\[\d+\]: | *\d+ \S+:\d+\] )",
    )
]
"""What loggers add to a line: its level, a web server's request, syslog's process. Each pattern
starts with a fixed character, which makes it many times quicker to look for than all in one."""
VALUE = re.compile(r"=|: \S|\{")
HOST_CUT = re.compile(r"(?i)\d (?:\w+ )?truncated|truncated output|output truncated")
TALLY = re.compile(
    r"(?im)\b\d+ (?:tests?|examples?|specs?|pass(?:ed|ing)|fail(?:ed|ing|ures?)|errors?|warnings?"
    r"|problems?)\b|^# (?:pass|tests) \d|\btests(?: run)?[:=] *\"?\d"
)
OUTCOME = re.compile(r"(?i)\b(?:pass(?:ed|ing)?|fail(?:ed|ing|ures?)?|errors?|warnings?|ok)\b")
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
_ZEROES = str.maketrans("123456789", "000000000")
_ZERO_BYTES = bytes.maketrans(b"123456789", b"000000000")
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


def passed(text: str) -> str:
    """The sign by which the text reports a passing test, or "" if it has none."""
    found = _OPENS_PASS.match(text) or _HOLDS_PASS.search(text)
    if found:
        return found[1].strip()
    return "ok" if text.endswith(("... ok", "...ok", "... OK", "...OK")) else ""


def is_logged(text: str) -> bool:
    return any(pattern.search(text) for pattern in _LOGGED)


def is_bar(text: str) -> bool:
    """Whether a line that the next one overwrites is a progress bar, and not a row of data."""
    return _BAR.search(text) is not None and not re.search(r"[,;\t]\S", text) and not failing(text)


def is_progress(text: str) -> bool:
    """Whether the text only says that work is going on."""
    if _PROGRESS.match(text) or _FETCHED.search(text):
        return not (
            ("  " in text or "," in text or "\t" in text or "|" in text) and _COLUMNS.search(text)
        )
    return not text.isascii() and _DRAWN_BAR.search(text) is not None


def shapes(texts: list[str]) -> list[str]:
    """Each text with 0 for every digit. The signs above are the same for a text and its shape."""
    joined = "\0".join(texts)
    if joined.count("\0") >= len(texts):
        return [text.translate(_ZEROES) for text in texts]
    data = joined.encode(errors="surrogatepass").translate(_ZERO_BYTES)
    return data.decode(errors="surrogatepass").split("\0")


def without_numbers(text: str) -> str:
    """The text with each number as 0, so that texts which differ only in numbers are equal."""
    return _DIGITS.sub("0", text)
