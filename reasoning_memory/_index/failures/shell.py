"""Reads a shell command far enough to tell what it runs, whether it only looks, and whether it can hide a failure."""

import re
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise

_LONGEST_COMMAND = 20_000
_MOST_PARTS = 30

_HERE_DOCUMENT = re.compile(r"<<-?\s*['\"]?(\w+)['\"]?([^\n]*)\n(.*?)(?:\n\s*\1\b|\Z)", re.DOTALL)
_TOKEN = re.compile(
    r"""(?P<comment>\#[^\n]*) | (?P<redirection>[\d&]?>>?\ ?&?[^\s;|&]+) | (?P<operator>&&|\|\||\|&?|[;\n&])
      | (?P<word>(?:"(?:[^"\\]|\\.)*+"|'[^']*'|\$\([^()]*\)|\\.|[^\s;|&>])++)""",
    re.VERBOSE | re.DOTALL,
)
_ASSIGNMENT = re.compile(r"\w+=")
_WRAPPERS = frozenset({"sudo", "time", "env", "xargs", "timeout", "do", "then", "else", "if", "!", "(", "{"})
_SETTINGS = frozenset({"cd", "pushd", "export", "unset", "source", ".", "set"})
_LOOKING_PROGRAMS = frozenset(
    """[ [[ ack ag awk basename cat cmp column cut date df diff dig dir dirname done du echo egrep false fd fi file find
    for free grep head hexdump hostname id jq less ll ls lsof man more netstat nl nslookup od pgrep ping printenv printf
    ps pwd readlink realpath rg sed sort ss stat strings tail test top tr tree true type uname uniq wc whereis which
    while whoami xxd yq } ) get-childitem get-content select-string""".split()  # noqa: SIM905
)
# As in `git status`, `docker logs` and `kubectl get`.
_LOOKING_VERBS = frozenset(
    """blame cat-file checks describe diff doc env freeze get grep help history images info inspect list log logs ls
    ls-files ls-remote ls-tree merge-base outdated ps reflog rev-list rev-parse search show status version view
    why""".split()  # noqa: SIM905
)
_LOOKING_OPTIONS = frozenset({"--help", "--version", "--list", "--dry-run", "--show-current"})
# These list things unless they are given something to make.
_LISTING_VERBS = frozenset({"branch", "remote", "tag"})
_FETCHERS = frozenset({"curl", "http", "api"})
_SENDS = re.compile(r"-[XdFfoOT]|--(?:data|request|method|field|form|json|output|input|upload)|POST|PUT|PATCH|DELETE")
_READING_QUERY = re.compile(r"""["']?\s*(?:(?:select|pragma|show|describe|explain)\s|\.schema|\.tables|\\[dl])""", re.I)
_WRITING_OPTION = re.compile(r"-i\b|--in-place|-delete|-exec")
_CHATTY_OPTION = re.compile(r"-(?:v+|q+|s|x)$|--(?:verbose|quiet|tb|no-header|(?:no-)?colou?r)|-count=")
_CHECK = re.compile(r"test|lint|check|\bvet\b|\b(?:mypy|tsc|jest|clippy|rspec)\b")


@dataclass(frozen=True)
class Part:
    """One pipeline of a command: its first program's words, and the words of those that it is piped into."""

    words: tuple[str, ...]
    filters: tuple[tuple[str, ...], ...]
    writes_a_file: bool
    #: The operator after it: "&&", "||", ";", "&" or "" at the end.
    then: str
    #: True if some of what it prints goes to /dev/null.
    drops_output: bool

    @cached_property
    def program(self) -> str:
        return next(iter(_unwrapped(self.words)), "")

    @cached_property
    def is_setting(self) -> bool:
        """Whether it only prepares the shell for what follows, as `cd` and `export` do."""
        return self.program in _SETTINGS or not self.program

    @cached_property
    def only_looks(self) -> bool:
        return not self.writes_a_file and all(map(_only_looks, (self.words, *self.filters)))

    @cached_property
    def is_check(self) -> bool:
        """Whether it runs tests or a linter, which tells of a fix and is none."""
        words = _unwrapped(self.words)[:3]
        is_file_command = self.program in ("mkdir", "touch", "rm", "mv", "cp", "chmod", "git", "sed", "cat", "echo")
        return not (is_file_command or {"install", "add"} & set(words)) and bool(_CHECK.search(" ".join(words)))

    @cached_property
    def essence(self) -> tuple[str, ...]:
        """The words that say what it does. Of a look, that includes what it is piped into."""
        filters = [stage for stage in self.filters if self.only_looks and stage[:1] not in (("head",), ("tail",))]
        words = [word for stage in (self.words, *filters) for word in stage]
        return tuple(word for word in words if not (self.is_check and _CHATTY_OPTION.match(word)))


def parts_of(command: str) -> list[Part]:
    """The pipelines of a command, in order, without redirections. Of a long script, the first ones."""
    text = _HERE_DOCUMENT.sub(r"\2", command[:_LONGEST_COMMAND]).replace("\\\n", " ")
    parts: list[Part] = []
    stages: list[list[str]] = [[]]
    writes = drops = False
    for token in _TOKEN.finditer(f"{text}\n"):
        if token["word"]:
            stages[-1].append(token["word"])
        elif token["redirection"]:
            writes |= not re.search(r">\s?(?:&|/dev/)", token[0])
            drops |= token[0].endswith("/dev/null")
        elif token[0] in ("|", "|&"):
            stages.append([])
        elif token["operator"] and stages[-1]:
            first, *filters = map(tuple, stages)
            parts.append(Part(first, tuple(filters), writes, token[0].replace("\n", ";"), drops))
            stages, writes, drops = [[]], False, False
    if parts and parts[-1].then == ";":
        parts[-1] = replace(parts[-1], then="")
    return parts[:_MOST_PARTS]


def script_in(command: str) -> str:
    """The program that a command spells out, in a here document or after `-c` or `-e`. Empty if there is none."""
    text = command[:_LONGEST_COMMAND]
    documents = [found[3] for found in _HERE_DOCUMENT.finditer(text)]
    pairs = (pair for part in parts_of(text) if not part.only_looks for pair in pairwise(part.words))
    return "\n".join(documents + [word for option, word in pairs if option in ("-c", "-e") and " " in word])


def exit_code_covers(parts: list[Part], part: Part) -> bool:
    """Whether the command would have failed if this part of it had."""
    if part.filters and not any("pipefail" in other.words for other in parts):
        return False
    return all(later.then in ("&&", "") for later in parts[parts.index(part) :])


def output_covers(part: Part, output: str) -> bool:
    """Whether a failure of this part would be seen in the output: it ran to its end, and the end was not cut off."""
    if part.then == "&" or part.writes_a_file or part.drops_output or not output.strip():
        return False
    for words in part.filters:
        if words[:1] == ("head",):
            most_lines = re.search(r"\d{1,9}", " ".join(words))
            if len(output.splitlines()) + 1 >= (int(most_lines[0]) if most_lines else 10):
                return False
        elif words[:1] not in (("tail",), ("tee",), ("cat",)):
            return False
    return True


def _unwrapped(words: tuple[str, ...]) -> list[str]:
    """From the program's name on."""
    for position, word in enumerate(words):
        if not (word in _WRAPPERS or _ASSIGNMENT.match(word) or word[0] in "-0123456789"):
            return [word.lstrip("(").rpartition("/")[2].lower(), *words[position + 1 :]]
    return []


def _only_looks(stage: tuple[str, ...]) -> bool:
    program, *arguments = _unwrapped(stage) or ["true"]
    if program in _LOOKING_PROGRAMS:
        return program not in ("sed", "find") or not any(map(_WRITING_OPTION.match, arguments))
    verbs = [word for word in arguments if re.fullmatch(r"[a-z][a-z-]*", word)][:2]
    if _FETCHERS.intersection([program, *verbs[:1]]):
        return not any(map(_SENDS.match, arguments))
    if _LISTING_VERBS.intersection(arguments[:1]):
        return all(word.startswith("-") for word in arguments[1:])
    if _LOOKING_OPTIONS.intersection(arguments) or any(map(_READING_QUERY.match, arguments)):
        return True
    # `go get` fetches a package, and `npm install history` names one.
    acts = program in ("go", "mkdir", "touch", "rm") and verbs[:1] != ["doc"] and verbs[:1] != ["list"]
    return not (acts or {"install", "add"} & set(verbs[:1])) and bool(_LOOKING_VERBS.intersection(verbs))
