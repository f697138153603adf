"""The page that a link was followed from. A URL carries it as `back`, so it outlasts a grade, and can be shared."""

import re
from typing import NamedTuple
from urllib.parse import urlencode

from starlette.requests import Request

#: Only these can be led back to, so no link can send a reader to another site.
_PAGES = {
    "/compare": "Compare",
    "/failures": "Failing calls",
    "/lessons": "Lessons",
    "/lessons/{id}": "The lesson",
    "/overview": "Overview",
    "/overview/subjects": "Failures by subject",
    "/overview/subjects/{id}": "Its subject's failures",
    "/pitfalls": "Pitfalls",
    "/recall": "Recall",
    "/tools": "Tools",
}


class WayBack(NamedTuple):
    """One of the viewer's pages, with its parameters and its anchor."""

    name: str
    url: str

    @classmethod
    def to(cls, url: str | None) -> "WayBack | None":
        """None if the URL is not one of those pages."""
        path = re.split("[?#]", url or "")[0]
        name = _PAGES.get(re.sub("/[0-9a-f-]{8,36}$", "/{id}", path))
        return cls(name, url) if name and url else None

    def with_notice(self, key: str) -> str:
        """Its URL, at the top of the page, where the notice is."""
        address = self.url.partition("#")[0]
        return f"{address}{'&' if '?' in address else '?'}notice={key}"


def address_of(request: Request, anchor: str = "") -> str:
    """The request's own page, without a notice that it may show."""
    query = urlencode([(name, value) for name, value in request.query_params.multi_items() if name != "notice"])
    return request.url.path + (f"?{query}" if query else "") + (f"#{anchor}" if anchor else "")
