"""A chat in each framework and with our agent, bare or with the line added, whose history outlasts its process.

`python -m tests.frameworks.chats CLASS MODEL_URL STORE_URL TASK` takes the next turn of the chat in the current folder.
"""

import asyncio
import pickle
import sys
from contextlib import closing
from pathlib import Path

from openai import DefaultAsyncHttpxClient, DefaultHttpxClient

from reasoning_agent import VisibleReasoningAgent, tool
from tests.frameworks import drivers, integrated
from tests.frameworks.drivers import INSTRUCTIONS, tide_table


class Chat:
    """`keywords` go to the integration, and None leaves it out. `options` go to the framework's agent.

    `say` takes a turn, and approves any call that waits. `shown` is the conversation as an application would show it.
    """

    def __init__(self, connection, keywords, session="chat", *, api="responses", tools=(), **options):
        super().__init__(*connection)
        self.keywords, self.session, self.api, self.options = keywords, session, api, options
        self.tools = [self.as_tool(each) if callable(each) else each for each in tools]
        self.file = Path(f"{session}.history")
        self.integration = None
        self.restart()

    def restart(self):
        """Forgets all that is not in a file or in the store."""
        self.close()
        self.integration = None if self.keywords is None else self.integration_class()(**self.keywords)

    def close(self):
        if self.integration:
            self.integration.close()

    @property
    def line(self):
        return [self.integration] if self.integration else []


class LangChain(Chat, drivers.LangChain):
    integration_class = integrated.LangChain.integration_class

    def model(self):
        return super().model(use_responses_api=self.api == "responses")

    def graph(self):
        """Ours goes where the list of `middleware` has an ellipsis, or else first."""
        from langgraph.checkpoint.memory import InMemorySaver

        saver, options = InMemorySaver(), dict(self.options)
        if self.file.exists():
            storage, saver.blobs, writes = pickle.loads(self.file.read_bytes())
            saver.writes.update(writes)
            saver.storage[self.session][""] = storage
        others = options.pop("middleware", [])
        place = others.index(...) if ... in others else 0
        middleware = [*others[:place], *self.line, *(each for each in others[place:] if each is not ...)]
        return self.agent(tools=self.tools, middleware=middleware, checkpointer=saver, **options)

    async def say(self, task, stream=False):
        from langgraph.types import Command

        given = {"messages": [("user", task)]}
        while given:
            graph, config = self.graph(), {"configurable": {"thread_id": self.session}}
            if stream:
                async for _ in graph.astream(given, config, stream_mode=["messages", "updates"]):
                    pass
            else:
                await graph.ainvoke(given, config)
            saver, state = graph.checkpointer, await graph.aget_state(config)
            self.file.write_bytes(
                pickle.dumps((saver.storage[self.session][""], dict(saver.blobs), dict(saver.writes)))
            )
            self.messages = state.values["messages"]
            given = state.interrupts and Command(resume={"decisions": [{"type": "approve"}]})
            if given:
                self.restart()

    def shown(self):
        return [(message.type, message.text) for message in self.messages]


class OpenAIAgents(Chat, drivers.OpenAIAgents):
    integration_class = integrated.OpenAIAgents.integration_class

    async def say(self, task, stream=False, **options):
        import agents

        agents.set_trace_processors([])  # The default one uploads to OpenAI.
        agent, given = self.agent(tools=self.tools, **self.options), task
        if self.api == "chat":
            agent.model = agents.OpenAIChatCompletionsModel("scripted", self.openai_client())
        with closing(agents.SQLiteSession(self.session, self.file)) as session:
            while given:
                runner = self.integration or agents.Runner
                if stream:
                    result = runner.run_streamed(agent, given, session=session, **options)
                    async for _ in result.stream_events():
                        pass
                else:
                    result = await runner.run(agent, given, session=session, **options)
                given = result.interruptions and await agents.RunState.from_string(agent, result.to_state().to_string())
                if given:
                    given.approve(given.get_interruptions()[0])
                    self.restart()
            self.items = await session.get_items()

    def as_tool(self, function):
        from agents import function_tool

        return function_tool(function, needs_approval=function.__name__ == "pay")

    def shown(self):
        return [(item.get("role") or item["type"], item.get("content") or item.get("output")) for item in self.items]


class PydanticAI(Chat, drivers.PydanticAI):
    integration_class = integrated.PydanticAI.integration_class

    def built(self):
        from pydantic_ai import DeferredToolRequests
        from pydantic_ai.models.openai import OpenAIResponsesModel
        from pydantic_ai.profiles.openai import OpenAIModelProfile
        from pydantic_ai.providers.openai import OpenAIProvider

        options = {"output_type": [str, DeferredToolRequests]} | self.options
        agent = self.agent(tools=self.tools, capabilities=[*options.pop("capabilities", []), *self.line], **options)
        if self.api == "responses":
            agent.model = OpenAIResponsesModel(
                "scripted",
                provider=OpenAIProvider(openai_client=self.openai_client()),
                profile=OpenAIModelProfile(openai_supports_encrypted_reasoning_content=True),
                settings={"openai_send_reasoning_ids": True},
            )
        return agent

    def history(self):
        from pydantic_ai.messages import ModelMessagesTypeAdapter

        return ModelMessagesTypeAdapter.validate_json(self.file.read_bytes()) if self.file.exists() else []

    async def say(self, task, stream=False):
        from pydantic_ai import DeferredToolRequests, DeferredToolResults

        given = {"user_prompt": task}
        while given:
            given |= {"message_history": self.history(), "conversation_id": self.session}
            if stream:
                async with self.built().run_stream(**given) as result:
                    output = await result.get_output()
            else:
                output = (result := await self.built().run(**given)).output
            self.file.write_bytes(result.all_messages_json())
            given = None
            if isinstance(output, DeferredToolRequests):
                given = {
                    "deferred_tool_results": DeferredToolResults(approvals={output.approvals[0].tool_call_id: True})
                }
                self.restart()

    def as_tool(self, function):
        from pydantic_ai import Tool

        return Tool(function, requires_approval=function.__name__ == "pay")

    def shown(self):
        return [(part.part_kind, getattr(part, "content", None)) for each in self.history() for part in each.parts]


class OurAgent(Chat, drivers.Driver):
    """Bare, it has recall off and a store of its own."""

    def restart(self):
        @tool
        def tide(port: str) -> dict:
            """The tide in a port."""
            return tide_table(port, ValueError)

        self.close()
        bare = {"store": f"{self.session}.db", "embedder": None}
        keywords = bare if self.keywords is None else {"recall": 3} | self.keywords
        settings = {"api": self.api, "system_prompt": INSTRUCTIONS, "show_reasoning": False} | self.options
        self.integration = VisibleReasoningAgent(
            [tide, *self.tools], "scripted", "none", self.url, **settings | keywords
        )
        self.runs = getattr(self, "runs", [])

    def as_tool(self, function):
        return tool(function)

    async def say(self, task, stream=False):
        self.runs.append(await self.integration.arun(task, session_id=self.session))

    def shown(self):
        return [(run.task, run.steps[0].user_message, run.steps[0].trace.prompt, run.final_answer) for run in self.runs]


FRAMEWORKS = [LangChain, OpenAIAgents, PydanticAI]


async def _take_turn(name, url, store, task):
    with DefaultHttpxClient() as blocking:
        async with DefaultAsyncHttpxClient() as awaited:
            with closing(globals()[name]((url, blocking, awaited), {"store": store, "embedder": None})) as chat:
                await chat.say(task)


if __name__ == "__main__":
    asyncio.run(_take_turn(*sys.argv[1:]))
