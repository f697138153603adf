"""The page that asks a browser for the token. It stands alone, since the viewer's own files are behind the token."""

import base64
import hashlib
from collections.abc import Mapping
from html import escape

from starlette.responses import HTMLResponse

SIGN_IN_PATH, SIGN_OUT_PATH = "/sign-in", "/sign-out"

_STYLE = """
:root { color-scheme: light dark; font: 16px/1.5 system-ui, sans-serif; }
form { display: grid; gap: .6rem; max-width: 22rem; margin: 20vh auto 0; padding: 0 1rem; }
h1 { font-size: 1.3rem; margin: 0 0 .6rem; }
input, button { font: inherit; padding: .4rem .6rem; }
p { margin: 0; font-weight: 600; }
"""
# A link's #step never reaches the server. A redirect inherits it from the form's action.
_SCRIPT = "document.forms[0].action += location.hash"


def _allowing(source: str) -> str:
    return f"'sha256-{base64.b64encode(hashlib.sha256(source.encode()).digest()).decode()}'"


_HEADERS = {
    "Content-Security-Policy": (
        f"default-src 'none'; style-src {_allowing(_STYLE)}; script-src {_allowing(_SCRIPT)}; "
        "form-action 'self'; frame-ancestors 'none'"
    ),
    "Cache-Control": "no-store",
}


def sign_in_page(target: str, headers: Mapping[str, str], problem: str = "") -> HTMLResponse:
    """A 401 with the form. `target` is the path to go on to."""
    page = f"""<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>Sign in · reasoning-memory</title>
<style>{_STYLE}</style>
<form method="post" action="{SIGN_IN_PATH}">
  <h1>reasoning-memory</h1>
  <label for="token">Your token</label>
  <input id="token" name="token" type="password" autocomplete="current-password" required autofocus>
  <input name="next" type="hidden" value="{escape(target)}">
  <button>Sign in</button>
  <p role="alert">{escape(problem)}</p>
</form>
<script>{_SCRIPT}</script>
</html>"""
    return HTMLResponse(page, 401, {**_HEADERS, **headers})
