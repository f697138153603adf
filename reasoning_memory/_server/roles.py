"""What a token may do, and how the gate tells that to the routes behind it."""

from collections.abc import Mapping
from typing import Any, Literal, get_args

#: `read` can find and recall, `write` can also record, grade and teach, and only `admin` can delete.
Role = Literal["read", "write", "admin"]

#: Each can do all that the ones before it can.
ROLES: tuple[Role, ...] = get_args(Role)

#: Where the gate puts the role in a request's ASGI scope.
ROLE_KEY = "reasoning_memory.role"
#: Where it puts the name of the request's token, if there is one.
TOKEN_NAME_KEY = "reasoning_memory.token_name"


def role_of(scope: Mapping[str, Any]) -> Role:
    """The role of a request. One that passed no gate, as in the `ui` command, is from the store's owner."""
    role: Role = scope.get(ROLE_KEY, "admin")
    return role


def allows(role: Role, needed: Role) -> bool:
    """Whether `role` can do what takes `needed`."""
    return ROLES.index(role) >= ROLES.index(needed)


def refusal(role: Role, needed: Role) -> str:
    """What to tell a caller whose role is not enough."""
    return f"This needs a token with the role {needed}, and this token's role is {role}."
