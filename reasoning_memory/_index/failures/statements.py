"""Finds the lines of an output that state its errors, among banners, logs, source excerpts and a runner's verdict.

The rules go by the forms that programs share, such as "file:line: message" and "error: message", and name no project.
"""

import re
from enum import IntEnum
from typing import Any, NamedTuple

from ..._model.records import ToolCall
from ..._model.turns import json_or_text
from ..._model.values import clip
from ..run_text import plain_text

_READ_AT_EACH_END = 1_000_000
_LINE_LENGTH = 600
_MOST_STATEMENTS = 50
_LINES_OF_A_MESSAGE = 3
_LINES_OF_A_DIAGNOSTIC = 8
_ERROR_LENGTH = 1000

_TAG = re.compile(r"</?\w*error\w*>")
# What a runner, a logger or a shell puts before another program's line.
_DECORATION = re.compile(
    r"""(?: E\ {2,} | \#\d+\ [\d.]+\ | [\w.-]{1,40}\ +\|\  | remote:\ + | npm\ (?:ERR!|error)\ (?=\S)
        | [\w./-]{1,200}:\(\.[\w.+]+\):\ (?=\S)
        | \[(?!Errno|WinError|(?i:error|fatal|warn|info|debug))[^\]\s]{1,40}\]:?\ +
        | \[?\d{4}[-/]\d\d[-/]\d\d[T\ ][\d:.,]+(?:Z|[+-][\d:]+)?\]?\ + )*""",
    re.VERBOSE,
)
_SHELL = re.compile(r"(?:-?(?:[\w/]*/)?(?:ba|z|da|k|fi)?sh|\(eval\)):(?:(?: ?\w+[ :])? ?\d+:)? ")
_LOCATION = re.compile(
    r"""(?:\[ERROR\]\ )?(?P<file>(?:[A-Z]:)?[^\s:()"']*(?:\.[A-Za-z]\w{0,5}|file))
        (?: :\d+(?P<column>:\d+)?(?::|\ -)? | (?P<bracketed>\(\d+,\d+\):|:\[\d+,\d+\]) ) \s+
      | (?P<bare>\d+:\d+)\s+(?=error\s)""",
    re.VERBOSE,
)
_LOCATION_BELOW = re.compile(r" *--> (\S+?):\d+:\d+$")
# What a compiler says under the source that it quotes: the symbol that it means, or the types that differ.
_DETAIL_BELOW = re.compile(r"(?:\[ERROR\])? +symbol: +(.+)| *\|[ |_-]*\^+[ -]+(expected .+, found .+)")
_POINTER_TO_HELP = re.compile(r" -> \[Help \d\]$")
_ERROR_IN_OTHER_LANGUAGES = "fehler|erreur|errore|erro|fout|błąd|hata|lỗi|ошибка|помилка|خطأ|错误|錯誤|エラー|오류"
_LABEL = re.compile(
    rf"""(?: ^[^"'(=]*? (?<![\w/.-]) (?i:error|fatal|panic|exception|{_ERROR_IN_OTHER_LANGUAGES})
                (?:\[\w+\] | \ [A-Z]*\d+(?:\ \(\w+\))?(?:\ at\ line\ \d+)? | \ near\ line\ \d+)? \ ?[:\uff1a]
           | (?:^|:\ |^Exception\ in\ thread\ \S+\ |^Uncaught\ ) [\w.]*[a-zA-Z](?:Error|Exception)(?:\ \[\w+\])?:
           | ^(?:\w+\.)+[A-Z]\w+:\  | ^\[?(?:ERROR|FATAL|CRITICAL)\]?\  | ^error\  | ^E:\  | ^CONFLICT\  | ^!\ \[ )
        \s*\S""",
    re.VERBOSE,
)
_MISSING = (
    r"not found|no such|not exist|n't exist|unknown|undefined|not defined|unresolved|unrecogni[sz]ed|not recogni[sz]ed"
    r"|missing|not find|n't find|not match any|has no|no \w+ (?:named|found|to)|not installed"
    r"|nicht gefunden|existiert nicht|introuvable|n'existe pas|no existe|no se encontr|não encontrad|não existe"
    r"|не найден|не существует|нет такого|不存在|未找到|找不到|見つかりません|存在しません|찾을 수 없"
)
_SAYS_MISSING = re.compile(_MISSING)
_SAYS_BUSY = re.compile(
    r"time[d ]*out|(?<![\w.-])(?:429|50[234])(?![\w-])|rate.?limit|too many req|temporar|overload|service unavailable"
    r"|zeitüberschreitung|тайм-?аут|время ожидания|超时|稍后|タイムアウト"
)
_COMPLAINT = re.compile(
    rf"""{_MISSING}|\b(?:cannot|can't|could not|couldn't|unable|fail(?:ed|ure|s)|denied|refused|rejected|invalid"""
    r"|illegal|unexpected|unsupported|unauthorized|forbidden|timed out|exceed|already|must|required|panicked|killed"
    r"|(?:syntax|parse|fatal|validation) error|segmentation fault|out of|no space"
    r"|not (?:a|an|allowed|permitted|been|supported)\b"
    r"|too (?:many|large|long)|please|fehlgeschlagen|verweigert|impossible|échec|no se pu|не удалось|отказано)"
    r"|失败|失敗|无法|拒绝|できません|실패"
)
_EXPECTATION = re.compile(r"\b(?:error|expected|want|should|got)\b")
_COUNT_OF_ERRORS = re.compile(r"\d validation errors? for ")
_SPEAKER = re.compile(r"[\w./+-]+(?:\[\d+\])?: ")
_FAILED_TEST = re.compile(
    r"(?:--- FAIL:|FAIL:|FAILED|not ok \d+(?: -)?|[●✕✗\xd7]) +\S.*?(?= - | \([\d.]+ ?m?s\)|$)|test \S+ \.\.\. FAILED"
    r"|ERROR \S+\.\w{1,4}(?:::\S+)?(?= - |$)"
)
_ASIDE = re.compile(
    r"""(?:\w+:\ )?\[?(?i:warn(?:ing)?|note|hint|help|info|debug|usage|detail)\b | \w*Warning: | npm\ (?i:warn|notice)
      | [$>+]\  | \#\  | ok\s | \?\s | ===\  | ---\ (?:PASS|SKIP) | [✓✔] | at\ \S | File\ " | \d*\ *\| | LINE\ \d+:
      | (?:\[ERROR\]\ +)?(?:symbol:\ |location:\ |\[Help\ \d)
      | Traceback\ \( | During\ handling | The\ above\ exception | .*\ PASSED\b | .*\.\.\.\ ok$""",
    re.VERBOSE,
)
# That something failed, which every failure says, and not why.
_VERDICT = re.compile(
    r"""\bexit(?:ed)?(?:\ with)?(?:\ non-zero)?(?:\ exit)?\ (?:code|status) | \*\*\*\ \[ | ^fail\s | elifecycle
      | \b(?:due\ to|found)\ (?:\d+\ |a\ )?(?:previous\ )?errors?\b | ^too\ many\ errors
      | \b(?:to\ rerun|re-run|for\ more\ information)\b | :\ compilation\ failure:?$ | \blog\ of\ this\ run\b
      | ^(?:code|errno|syscall|path|command|workspace|location)\ \S+$""",
    re.VERBOSE,
)
_CAUSE_AFTER_EXIT_CODE = re.compile(r"(?i)\bexit(?:ed with)? (?:code|status):? \d+\)?[:.] (.+)")
_WORDS_OF_ANY_FAILURE = frozenset(
    """a aborted aborting an and assert asserted assertion assertionerror at be build but code collecting collection
    command compilation compile completed deselected done during elapsed equal err error errors exit expect expected
    fail failed failing failure failures false fatal file files finished found got in info interrupted is issue issues
    job left make ms nil none not npm null occurred of output passed problem problems process received result returned
    right run s script seconds setup short skipped status stderr stdout step suite suites summary task test tests the
    time to tobe toequal total true value wall want warning warnings was with""".split()  # noqa: SIM905
)
_WORD = re.compile(r"[^\W\d_]+")
_FAILURE_SHOWN = re.compile(
    r"""\b(?:FAIL|FAILED|ERROR|ERR!)(?!\w) | ^Traceback\ \( | \*\*\*\ \[
      | (?i: \b[1-9]\d*\ (?:failed|failing|failures?|errors?|issues?|problems?)\b
           | \bexit(?:ed\ with|_|\ )?\ ?(?:code|status)?[:=\ ]+[1-9] | \bno\ tests\ (?:ran|found) )""",
    re.VERBOSE | re.MULTILINE,
)
_FAILURE_REPORTED = re.compile(
    r"^(?i:(?:process )?exit(?:ed with)? code:? [1-9])|^FAIL(?:ED)?\b|\b[1-9]\d{0,5} (?:failed|failing)\b", re.MULTILINE
)


class Form(IntEnum):
    """How a line states an error. An output's statements are its lines of the most telling forms."""

    #: A compiler's or a linter's finding, with its place in the source.
    DIAGNOSTIC = 0
    #: A line with a label such as "error:", or a program's complaint under its own name.
    MESSAGE = 1
    FAILED_TEST = 2
    #: A line that merely has a complaint's words.
    COMPLAINT = 3
    #: No line was marked as an error, so this is the output's end.
    UNMARKED = 4
    #: There is nothing but "Exit code 1" or the like.
    VERDICT = 5


class Statement(NamedTuple):
    """One error of an output, without its decoration and its location."""

    text: str
    form: Form
    #: The source file that it names as its place.
    file: str = ""
    #: The next line, where compilers quote the source.
    excerpt: str = ""
    #: True if a shell said it, so that it may begin with a command's name.
    from_shell: bool = False
    #: The line as it stood in the output.
    line: str = ""


def output_text(value: Any) -> str:
    """A result or an error as lines of text. Of a huge one, only the two ends."""
    if isinstance(value, str):
        if len(value) > 2 * _READ_AT_EACH_END:
            value = f"{value[:_READ_AT_EACH_END]}\n{value[-_READ_AT_EACH_END:]}"
        elif value.startswith("{") and isinstance(parsed := json_or_text(value), dict):
            value = parsed
    try:
        if isinstance(value, dict) and any(key in value for key in ("stdout", "stderr", "output")):
            texts = [output_text(item) for item in value.values() if isinstance(item, str)]
            codes = [f"exit code {item}" for key, item in value.items() if key in ("exit_code", "returncode") and item]
            return "\n".join(texts + codes)
        return plain_text(value)
    except RecursionError:  # Text can nest deeper than a stored value may.
        return ""


def error_text(call: ToolCall) -> str:
    """All that a failed call said. Its `error` may be just the start of its result, or just an exit code."""
    error, result = output_text(call.error), output_text(call.result)
    if not error or not result:
        return error or result
    is_cut = error.endswith("…") and len(result) > len(error)
    if is_cut or error in result:
        return result
    says_why = any(found.form < Form.VERDICT for found in statements_in(error))
    has_more = any(found.form <= Form.FAILED_TEST for found in statements_in(result))
    return f"{error}\n{result}" if not says_why or (has_more and "\n" in result) else error


def short_error(text: str) -> str:
    """An output cut to the length of a call's `error`. The lines that state its errors are kept, wherever they were."""
    start = clip(text, _ERROR_LENGTH)
    if start == text:
        return text
    stated = [found.line for found in statements_in(text) if found.form <= Form.COMPLAINT]
    if all(line in start for line in stated):
        return start
    opening = clip(text.partition("\n")[0], _ERROR_LENGTH // 5)
    return "\n".join([opening, "…", *stated])[: _ERROR_LENGTH - 2] + "\n…"


def statements_in(text: str) -> list[Statement]:
    """In the order of the output. There is at least one, unless the text is blank."""
    lines = [line[:_LINE_LENGTH].rstrip() for line in _TAG.sub("", text).splitlines() if line and not line.isspace()]
    found: dict[Form, list[Statement]] = {form: [] for form in Form}
    marked: list[Statement] = []
    seen = set()
    for number, line in enumerate(lines):
        is_a_frames_source = number > 0 and line.startswith("    ") and lines[number - 1].startswith('  File "')
        # A line that is followed by its place is another error each time, though it reads the same.
        has_place_below = number + 1 < len(lines) and _LOCATION_BELOW.match(lines[number + 1])
        if (line in seen and not has_place_below) or is_a_frames_source:
            continue
        seen.add(line)
        following = lines[number + 1 : number + _LINES_OF_A_MESSAGE]
        statement = _read(line, "".join(following[:1]), is_first=not (marked or found[Form.UNMARKED]))
        if statement is None:
            continue
        statement = statement._replace(line=line)
        if statement.form in (Form.MESSAGE, Form.COMPLAINT):
            statement = _with_its_rest(statement, following, is_whole_text=len(lines) <= 2)
        elif statement.form is Form.DIAGNOSTIC:
            statement = _with_its_detail(statement, lines[number + 1 : number + _LINES_OF_A_DIAGNOSTIC])
        (marked if statement.form <= Form.MESSAGE else found[statement.form]).append(statement)
        if len(marked) == _MOST_STATEMENTS:
            break
    if best := marked or found[Form.FAILED_TEST] or found[Form.COMPLAINT]:
        return best[:_MOST_STATEMENTS]
    if unmarked := found[Form.UNMARKED]:
        message = unmarked if len(unmarked) <= _LINES_OF_A_MESSAGE else unmarked[-1:]
        return [message[0]._replace(text=" ".join(part.text for part in message))]
    return found[Form.VERDICT][-1:] or [Statement(line.strip(), Form.VERDICT) for line in lines[-1:]]


def shows_failure(text: str) -> bool:
    """Whether the output of a command that exited with 0 tells of a failure all the same."""
    return bool(_FAILURE_SHOWN.search(text)) or any(found.form <= Form.COMPLAINT for found in statements_in(text))


def reports_failure(text: str) -> bool:
    """Whether an output gives a failing exit code or verdict in so many words. A mere log of errors does not."""
    return bool(_FAILURE_REPORTED.search(text))


def says_missing(text: str) -> bool:
    """Whether an error is that something does not exist."""
    return bool(_SAYS_MISSING.search(text.lower()))


def says_busy(text: str) -> bool:
    """Whether an error is that a service was slow or overloaded, whatever it was asked."""
    return bool(_SAYS_BUSY.search(text.lower()))


def _read(line: str, following: str, is_first: bool) -> Statement | None:
    """None for a line that is beside the point, whatever else the output holds."""
    undecorated = _DECORATION.sub("", line, count=1)
    text = _POINTER_TO_HELP.sub("", undecorated.strip())
    if _ASIDE.match(text):
        return None
    if test := _FAILED_TEST.match(text):
        return Statement(test[0], Form.VERDICT if _says_no_cause(test[0]) else Form.FAILED_TEST)
    if place := _LOCATION.match(text):
        return _read_located(text[place.end() :], place, following, undecorated[0].isspace())
    if below := _LOCATION_BELOW.match(following):
        return Statement(text, Form.DIAGNOSTIC, below[1])
    if (cause := _CAUSE_AFTER_EXIT_CODE.search(text)) and not _says_no_cause(cause[1]):
        return Statement(cause[1], Form.MESSAGE)
    shell = _SHELL.match(text)
    text = text[shell.end() :] if shell else text
    lower = text.lower()
    if (_says_no_cause(text) or _VERDICT.search(lower)) and not says_missing(text):
        return Statement(text, Form.VERDICT)
    if shell or _LABEL.search(text):
        return Statement(text, Form.MESSAGE, from_shell=bool(shell))
    # An indented line is most often quoted source, which is full of the words of errors.
    if not undecorated[0].isspace() and _COMPLAINT.search(lower):
        return Statement(text, Form.MESSAGE if is_first or _SPEAKER.match(text) else Form.COMPLAINT)
    return Statement(text, Form.UNMARKED)


def _with_its_rest(statement: Statement, following: list[str], is_whole_text: bool) -> Statement:
    """A line may only introduce the cause, as "Invalid arguments:" does, or be wrapped."""
    is_wrapped = is_whole_text and "".join(following).startswith(" ")
    if _COUNT_OF_ERRORS.search(statement.text):
        rest = following
    elif is_wrapped or statement.text.endswith(":"):
        rest = [line for line in following[:1] if (read := _read(line, "", False)) and read.form is not Form.VERDICT]
    else:
        return statement
    # Validators add the rejected input in brackets.
    text = " ".join([statement.text, *(line.partition(" [")[0].strip() for line in rest)])
    return statement._replace(text=text, line="\n".join([statement.line, *rest]))


def _with_its_detail(statement: Statement, following: list[str]) -> Statement:
    """The first line may be the same for every cause, as "cannot find symbol" and "mismatched types" are."""
    for number, line in enumerate(following, 1):
        if detail := _DETAIL_BELOW.match(line):
            text = f"{statement.text}: {detail[1] or detail[2]}"
            return statement._replace(text=text, line="\n".join([statement.line, *following[:number]]))
        if _LOCATION.match(line) or line.startswith(("error", "warning")):
            break
    return statement


def _read_located(message: str, place: re.Match[str], following: str, is_indented: bool) -> Statement | None:
    is_frame = message.startswith((":", "in ")) or " " not in message
    if is_frame or _ASIDE.match(message) or _says_no_cause(message) or _VERDICT.match(message):
        return None
    file = place["file"] or ""
    if place["column"] or place["bracketed"] or place["bare"] or message.startswith("error"):
        # A linter adds the name of its rule to the very words of the compiler.
        return Statement(re.sub(r" \([a-z]+\)$", "", message), Form.DIAGNOSTIC, file, following.strip())
    # With no column, it may be a test's log as well as its complaint.
    lower = message.lower()
    complains = _COMPLAINT.search(lower) or _EXPECTATION.search(lower) or _LABEL.search(message)
    if complains or not is_indented:
        return Statement(message, Form.MESSAGE if complains else Form.COMPLAINT, file)
    return None


def _says_no_cause(text: str) -> bool:
    return all(word[0] in _WORDS_OF_ANY_FAILURE for word in _WORD.finditer(text.lower()))
