"""Translates SQLite's errors into this library's."""

import sqlite3

from .._model.errors import InvalidInputError, StorageError, StorageFormatError, UnavailableError


def not_ours(path: str, label: str) -> StorageFormatError:
    """The error for a file of another kind."""
    return StorageFormatError(f"{path} is not a {label}. It was left untouched.")


def read_only_error(path: str) -> StorageError:
    """The error for a write that cannot be made."""
    return StorageError(f"Cannot write to {path}: it was opened read-only, or the file or its folder is read-only.")


def own_error(error: sqlite3.Error, path: str, label: str, timeout: float) -> Exception:
    """The error to raise in place of SQLite's."""
    code = getattr(error, "sqlite_errorcode", 0)
    if code in (sqlite3.SQLITE_CONSTRAINT_UNIQUE, sqlite3.SQLITE_CONSTRAINT_PRIMARYKEY):
        return InvalidInputError(f"A step or call has an id that belongs to another trace ({error}).")
    match code & 0xFF:
        case sqlite3.SQLITE_NOTADB:
            return not_ours(path, label)
        case sqlite3.SQLITE_BUSY | sqlite3.SQLITE_LOCKED:
            return UnavailableError(f"{path} stayed locked by another writer for {timeout:g} seconds.")
        case sqlite3.SQLITE_READONLY:
            return read_only_error(path)
        case sqlite3.SQLITE_FULL:
            return StorageError(f"Cannot write to {path}: the disk is full.")
        case sqlite3.SQLITE_IOERR:
            return StorageError(f"Cannot use {path}: {error}. The disk may be full or failing.")
        case sqlite3.SQLITE_CANTOPEN:
            return StorageError(f"Cannot open {path}: it is a folder, or permission is lacking.")
    return StorageError(f"Cannot use {path}: {error}.")
