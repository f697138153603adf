"""Documents in a SQLite file. The embedded store and the NAMS ledger keep them alike."""

from collections.abc import Sequence
from sqlite3 import Connection
from uuid import UUID

from ._documents import Document, DocumentChange, DocumentKey

#: Part of a migration of both files, so it never changes.
SCHEMA = (
    """CREATE TABLE documents (
        revision INTEGER PRIMARY KEY AUTOINCREMENT, kind TEXT NOT NULL, id TEXT NOT NULL, text TEXT,
        UNIQUE (kind, id))""",
    "CREATE INDEX documents_by_revision ON documents (kind, revision)",
)
#: Lets a read-only file of an older format be read as one that has no documents.
NO_DOCUMENTS = "CREATE TEMP TABLE documents (revision, kind, id, text)"


def read_documents(db: Connection, kind: str, after: int) -> list[Document]:
    """`Backend.read_documents`."""
    rows = db.execute("SELECT id, text, revision FROM documents WHERE kind = ? AND revision > ?", (kind, after))
    return [Document(UUID(id), text, revision) for id, text, revision in rows]


def change_documents(db: Connection, keys: Sequence[DocumentKey], change: DocumentChange) -> bool:
    """`Backend.change_documents`, inside a write transaction. Gives True if it deleted any."""
    held = {
        key: text
        for key in keys
        for (text,) in db.execute("SELECT text FROM documents WHERE kind = ? AND id = ?", (key.kind, str(key.id)))
        if text is not None
    }
    written = change(held)
    rows = [(key.kind, str(key.id), text) for key, text in written.items()]
    db.executemany("REPLACE INTO documents (kind, id, text) VALUES (?, ?, ?)", rows)
    return None in written.values()
