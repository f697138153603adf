"""A scripted model that is as strict as the strictest providers."""

import hashlib
import json
from dataclasses import replace
from itertools import pairwise

from tests.frameworks.model_server import ModelServer, Reply


class StrictModel(ModelServer):
    """It refuses two user messages in a row, an unknown field, and reasoning whose prefix has changed.

    Attributes:
        misses: How many requests did not start with the one before them that had the same instructions.
        repeats: How many times a request had two user messages in a row.
        refusals: What it has refused, since some clients try again without a word.
    """

    def will_say(self, *replies, refuses=True):
        """`refuses` is False for an agent that breaks the rules by itself, as one that summarizes does."""
        self.misses, self.repeats, self.refusals, self._cached, self._refuses = 0, 0, [], {}, refuses
        self._script = [Reply(reply) if isinstance(reply, str) else reply for reply in replies]
        super().will_say(*[self._reply_to] * 100)

    def _reply_to(self, request):
        prompt = prompt_of(request)
        if fault := self._fault_in(request, prompt):
            self.refusals.append(fault)
            return Reply(refusal=fault)
        cached = self._cached.get(instructions := json.dumps(prompt[:2]), [])
        self.misses += prompt[: len(cached)] != cached
        self._cached[instructions] = prompt
        reply = self._script.pop(0)
        return replace(reply, thought="Let me see.", signature=_signature(prompt))

    def _fault_in(self, request, prompt):
        if "provider_data" in json.dumps(request):
            return "Unknown parameter: provider_data."
        self.repeats += sum(one.get("role") == other.get("role") == "user" for one, other in pairwise(prompt))
        if self.repeats and self._refuses:
            return "Conversation roles must alternate."
        for position, item in enumerate(prompt if self._refuses else []):
            if item.get("encrypted_content") not in (None, _signature(prompt[:position])):
                return "Invalid signature in thinking block: the conversation before it has changed."
        return None


def prompt_of(request):
    """The tools, the instructions, and then all that the model reads of each message."""
    read = ("role", "content", "name", "arguments", "output", "call_id", "tool_calls", "encrypted_content")
    items = [
        {name: item[name] for name in read if item.get(name)} for item in request.get("messages") or request["input"]
    ]
    system = [{"role": "system", "content": request["instructions"]}] if request.get("instructions") else []
    return [{"tools": request.get("tools")}, *system, *items]


def _signature(prompt):
    return hashlib.sha256(json.dumps(prompt, sort_keys=True).encode()).hexdigest()
