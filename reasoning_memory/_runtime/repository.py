"""Names the repository that a folder is in, the same from any clone, worktree or subfolder.

It reads git's files, since running git would take longer than most of a coding agent's hooks do in all.
"""

import os
import re
from typing import NamedTuple

_REMOTE = re.compile(
    r'^\s*\[remote\s+"(?P<name>[^"]+)"\][^\[]*?^\s*url\s*=\s*(?P<url>.+)', re.MULTILINE | re.IGNORECASE
)
# "https://user:token@host:443/path", or ssh's short form "user@host:path". One letter before a colon is a drive.
_LONG_URL = re.compile(r"[\w+.-]+://(?:.*@)?(?P<host>[^/@?#]+?)(?::\d+)?(?P<path>/[^?#]*|(?=[?#]|$))")
_SHORT_URL = re.compile(r"(?:[^/]*@)?(?P<host>[^/:\\]{2,}):(?!//)(?P<path>[^?#]*)")
# A remote helper's name may come first, as in "gcrypt::https://host/path".
_HELPER = re.compile(r"^[\w+.-]+::")
_MOST_CLONES_OF_CLONES = 8


class Repository(NamedTuple):
    """One clone or worktree."""

    #: Its remote, such as "github.com/owner/name". With no remote, the folder of the first clone.
    name: str
    #: The top folder of this clone or worktree.
    root: str


def repository_of(folder: str) -> Repository | None:
    """The repository around a folder, which may have been deleted. None if there is none."""
    if not os.path.isabs(folder) or "\0" in folder:
        return None
    folder, home = os.path.normpath(folder), os.path.expanduser("~")
    while not (git_folder := _git_folder_in(folder)):
        parent = os.path.dirname(folder)
        # Some keep their home folder in git. The projects below it are not one for that.
        if parent in (folder, home):
            return None
        folder = parent
    return Repository(_name(git_folder), folder)


def scope_of_folder(folder: str) -> str:
    """The name of the folder's repository, or outside any the folder itself."""
    found = repository_of(folder)
    return found.name if found else folder


def name_in_url(url: str) -> str | None:
    """A remote's host and path, without the protocol and any credentials. None if it is a folder."""
    url = _HELPER.sub("", url)
    found = None if url.startswith("file:") else _LONG_URL.match(url) or _SHORT_URL.match(url)
    return found and f"{found['host']}/{found['path'].strip('/').removesuffix('.git')}".lower()


def _git_folder_in(root: str) -> str | None:
    """The folder that all the worktrees of the clone share."""
    folder = os.path.join(root, ".git")
    if pointer := _text_of(folder).partition("gitdir:")[2].strip():
        folder = os.path.join(root, pointer)
    if not os.path.isfile(os.path.join(folder, "HEAD")):
        return None
    return os.path.realpath(os.path.join(folder, _text_of(os.path.join(folder, "commondir")).strip()))


def _name(git_folder: str) -> str:
    for _ in range(_MOST_CLONES_OF_CLONES):
        if (url := _remote_of(git_folder)) is None:
            break
        if name := name_in_url(url):
            return name
        source = os.path.join(_without_dot_git(git_folder), url.removeprefix("file://"))
        git_folder = _git_folder_in(source) or os.path.realpath(source)
    return _without_dot_git(git_folder)


def _remote_of(git_folder: str) -> str | None:
    config = _text_of(os.path.join(git_folder, "config"))
    urls = {found["name"]: found["url"].strip().strip('"') for found in _REMOTE.finditer(config)}
    return urls.get("origin") or next(iter(urls.values()), None)


def _without_dot_git(git_folder: str) -> str:
    parent, name = os.path.split(git_folder)
    return parent if name == ".git" else git_folder


def _text_of(path: str) -> str:
    try:
        with open(path, encoding="utf-8", errors="replace") as file:
            return file.read()
    except OSError:
        return ""
