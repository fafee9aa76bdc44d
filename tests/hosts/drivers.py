"""One agent with one tool, in each client and framework, written as its users would write it.

A driver's `say(history, text, mode)` returns the reply's text and the new history.
"""

import asyncio
import json
from functools import cache

import agents
import anthropic
import openai
import pydantic_ai
from langchain.agents import create_agent
from langchain_anthropic import ChatAnthropic
from langchain_core.messages import AIMessage
from langchain_openai import ChatOpenAI
from pydantic_ai.models import infer_model

from token_optimizer import Summary, adapters
from token_optimizer.adapters import langchain as for_langchain
from token_optimizer.adapters import pydantic_ai as for_pydantic_ai
from token_optimizer.adapters.openai_agents import optimize

SYSTEM = "You mend lamps."
MODELS = {"chat": "gpt-5.4", "responses": "gpt-5.4", "anthropic": "claude-sonnet-5-5"}
MAX_TOKENS = 1000
SCHEMA = {"type": "object", "properties": {"command": {"type": "string"}}}


@cache
def client(kind):
    """Clients are slow to make. The loopback's port is the same for the whole run."""
    return kind(max_retries=0)


class Client:
    """The provider's own client, and a loop that keeps the SDK's objects in its history."""

    def __init__(self, api, host, window, bash):
        self.api, self.host, self.window, self.bash = api, host, window, bash

    def say(self, history, text, mode):
        name, messages = history or (adapters.new_id(), [])
        messages = [*messages, {"role": "user", "content": text}]
        session = self.host.session(
            name,
            model=MODELS[self.api],
            context_window=self.window,
            format=self.api,
            summarize=lambda wanted: self.summary(self.ask(wanted, tools, wanted.max_tokens)),
        )
        tools = [self.tool, *session.tools]

        def ask(request):
            return self.ask(request, tools, MAX_TOKENS, stream=mode == "stream")

        def ask_later(request):
            return asyncio.to_thread(ask, request)

        while True:
            if mode == "async":
                reply = asyncio.run(adapters.asend(session, ask_later, messages, tools, SYSTEM))
            else:
                reply = adapters.send(session, ask, messages, tools, SYSTEM)
            session.record_usage(reply.usage)
            results = {
                id: session.call_tool(tool, given) if session.handles(tool) else self.bash(**given)
                for id, tool, given in self.calls(reply)
            }
            messages += self.record(reply, results)
            if not results:
                return self.summary(reply).text, (name, messages)


class ChatClient(Client):
    @property
    def tool(self):
        return {"type": "function", "function": {"name": "bash", "parameters": SCHEMA}}

    def ask(self, messages, tools, limit, stream=False):
        api = client(openai.OpenAI).chat.completions
        messages = [{"role": "system", "content": SYSTEM}, *messages]
        request = {"model": MODELS["chat"], "messages": messages, "tools": tools}
        if not stream:
            return api.create(**request, max_completion_tokens=limit)
        state = openai.lib.streaming.chat.ChatCompletionStreamState()
        for chunk in api.create(**request, stream=True):
            state.handle_chunk(chunk)
        return state.get_final_completion()

    def calls(self, reply):
        calls = reply.choices[0].message.tool_calls or ()
        return [(c.id, c.function.name, json.loads(c.function.arguments)) for c in calls]

    def record(self, reply, results):
        answers = [{"role": "tool", "tool_call_id": k, "content": v} for k, v in results.items()]
        return [reply.choices[0].message, *answers]

    def summary(self, reply):
        choice = reply.choices[0]
        called, cut_off = bool(self.calls(reply)), choice.finish_reason == "length"
        return Summary("" if called else choice.message.content, reply.usage, cut_off)


class ResponsesClient(Client):
    @property
    def tool(self):
        return {"type": "function", "name": "bash", "parameters": SCHEMA}

    def ask(self, messages, tools, limit, stream=False):
        api = client(openai.OpenAI).responses
        request = {"model": MODELS["responses"], "instructions": SYSTEM, "tools": tools}
        if not stream:
            return api.create(**request, input=messages, max_output_tokens=limit)
        with api.stream(**request, input=messages) as events:
            return events.get_final_response()

    def calls(self, reply):
        calls = [item for item in reply.output if item.type == "function_call"]
        return [(call.call_id, call.name, json.loads(call.arguments)) for call in calls]

    def record(self, reply, results):
        kind = "function_call_output"
        return reply.output + [
            {"type": kind, "call_id": k, "output": v} for k, v in results.items()
        ]

    def summary(self, reply):
        text = "" if self.calls(reply) else reply.output_text
        return Summary(text, reply.usage, reply.status == "incomplete")


class AnthropicClient(Client):
    @property
    def tool(self):
        return {"name": "bash", "input_schema": SCHEMA}

    def ask(self, messages, tools, limit, stream=False):
        api = client(anthropic.Anthropic).messages
        request = {"model": MODELS["anthropic"], "system": SYSTEM, "tools": tools}
        if not stream:
            return api.create(**request, messages=messages, max_tokens=limit)
        with api.stream(**request, messages=messages, max_tokens=limit) as events:
            return events.get_final_message()

    def calls(self, reply):
        return [(b.id, b.name, b.input) for b in reply.content if b.type == "tool_use"]

    def record(self, reply, results):
        blocks = [
            {"type": "tool_result", "tool_use_id": k, "content": v} for k, v in results.items()
        ]
        said = {"role": "assistant", "content": reply.content}
        return [said, {"role": "user", "content": blocks}] if blocks else [said]

    def summary(self, reply):
        text = "".join(block.text for block in reply.content if block.type == "text")
        cut_off = reply.stop_reason == "max_tokens"
        return Summary("" if self.calls(reply) else text, reply.usage, cut_off)


@cache
def pydantic_model(api):
    prefix = api if api == "anthropic" else f"openai-{api}"
    return infer_model(f"{prefix}:{MODELS[api]}")


class PydanticAI:
    def __init__(self, api, host, window, bash):
        self.agent = pydantic_ai.Agent(
            pydantic_model(api),
            instructions=SYSTEM,
            tools=[bash],
            model_settings={"max_tokens": MAX_TOKENS},
            capabilities=[for_pydantic_ai.TokenOptimizer(host, context_window=window)],
        )

    def say(self, history, text, mode):
        async def stream():
            async with self.agent.run_stream(text, message_history=history) as run:
                pieces = [piece async for piece in run.stream_text(delta=True, debounce_by=None)]
            return "".join(pieces), run.all_messages()

        if mode == "stream":
            return asyncio.run(stream())
        if mode == "sync":
            result = self.agent.run_sync(text, message_history=history)
        else:
            result = asyncio.run(self.agent.run(text, message_history=history))
        return result.output, result.all_messages()


@cache
def langchain_model(api):
    common = {"model": MODELS[api], "max_tokens": MAX_TOKENS, "max_retries": 0}
    if api == "anthropic":
        return ChatAnthropic(**common)
    return ChatOpenAI(**common, use_responses_api=api == "responses")


class LangChain:
    def __init__(self, api, host, window, bash):
        middleware = [for_langchain.TokenOptimizer(host, context_window=window)]
        model = langchain_model(api)
        self.agent = create_agent(model, [bash], system_prompt=SYSTEM, middleware=middleware)

    def say(self, history, text, mode):
        given = {"messages": [*(history or ()), {"role": "user", "content": text}]}
        if mode in ("sync", "async"):
            state = (
                self.agent.invoke(given)
                if mode == "sync"
                else asyncio.run(self.agent.ainvoke(given))
            )
            return state["messages"][-1].text, state["messages"]
        channels = ["messages", "values"]

        async def astream():
            return [event async for event in self.agent.astream(given, stream_mode=channels)]

        if mode == "stream":
            events = list(self.agent.stream(given, stream_mode=channels))
        else:
            events = asyncio.run(astream())
        chunks = (data[0] for channel, data in events if channel == "messages")
        shown = "".join(chunk.text for chunk in chunks if isinstance(chunk, AIMessage))
        return shown, events[-1][1]["messages"]


def agents_model(api):
    kind = agents.OpenAIChatCompletionsModel if api == "chat" else agents.OpenAIResponsesModel
    return kind(MODELS[api], client(openai.AsyncOpenAI))


class OpenAIAgents:
    def __init__(self, api, host, window, bash):
        agent = agents.Agent(
            "mender",
            instructions=SYSTEM,
            model=agents_model(api),
            tools=[agents.function_tool(bash)],
        )
        self.agent = optimize(agent, host, context_window=window)

    def say(self, history, text, mode):
        items = [*history, {"role": "user", "content": text}] if history else text

        async def stream():
            run = agents.Runner.run_streamed(self.agent, items, max_turns=99)
            raw = [e.data async for e in run.stream_events() if e.type == "raw_response_event"]
            deltas = (event.delta for event in raw if event.type == "response.output_text.delta")
            return "".join(deltas), run.to_input_list()

        if mode == "stream":
            return asyncio.run(stream())
        if mode == "sync":
            result = agents.Runner.run_sync(self.agent, items, max_turns=99)
        else:
            result = asyncio.run(agents.Runner.run(self.agent, items, max_turns=99))
        return result.final_output, result.to_input_list()


DRIVERS = {
    "client-chat": ChatClient,
    "client-responses": ResponsesClient,
    "client-anthropic": AnthropicClient,
    **{f"pydantic-{api}": PydanticAI for api in MODELS},
    **{f"langchain-{api}": LangChain for api in MODELS},
    **{f"agents-{api}": OpenAIAgents for api in ("chat", "responses")},
}
