"""Schemathesis makes requests from the OpenAPI document, valid and not, and sends them to a real `serve`."""

import subprocess
from pathlib import Path

import pytest

from tests.conftest import unavailable
from tests.server.support import serve_command
from tests.server.tenancy import WITH_TOKENS, add_token
from tests.support.examples import ROOT, fill, rich_trace

pytestmark = pytest.mark.long

# In an environment of its own, where it cannot load itself into pytest. From version 4 it sends no telemetry.
PROGRAM = ROOT / ".venv-schemathesis/bin/schemathesis"
CHECKS = "not_a_server_error,status_code_conformance,content_type_conformance,response_schema_conformance"


@pytest.mark.parametrize("backend", ["sqlite", "postgres"])
async def test_no_request_gets_a_server_error_or_an_answer_that_the_document_lacks(backend, request):
    if not PROGRAM.exists():
        unavailable("schemathesis", "it is not installed; `make test-long` installs it")
    url = request.getfixturevalue(f"{backend}_url")
    await fill(url, [rich_trace(number) for number in range(3)])
    token = add_token("fuzzer", "admin", url)
    with serve_command(stores=WITH_TOKENS) as (_, address):
        options = ["--header", f"Authorization: Bearer {token}", "--checks", CHECKS, "--max-redirects", "0"]
        options += ["--max-examples", "30", "--suppress-health-check", "all", "--request-timeout", "60"]
        done = subprocess.run(
            [PROGRAM, "run", f"{address}/api/v1/openapi.json", *options], capture_output=True, text=True
        )
    assert done.returncode == 0, done.stdout + done.stderr
    assert "Traceback" not in Path("server.log").read_text()
