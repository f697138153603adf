"""pydantic quotes the input that it refuses, and names its field in another place."""

import pytest
from pydantic import BaseModel, Field, ValidationError

from reasoning_memory._redaction.intake import Intake


class Login(BaseModel):
    port: int
    password: str = Field(pattern="^[a-z]{20}$")
    api_key: list[int]


@pytest.mark.parametrize("form", [str, ValidationError.json, ValidationError.errors, lambda error: str(error.errors())])
def test_only_a_secret_fields_input_is_masked(form):
    with pytest.raises(ValidationError) as raised:
        Login(port="Oban", password="hunter2 again", api_key=["swordfish"])
    masked = str(Intake("secrets").value(form(raised.value), "error"))
    assert "Oban" in masked and "should match pattern" in masked
    assert "hunter2" not in masked and "again" not in masked and "swordfish" not in masked
