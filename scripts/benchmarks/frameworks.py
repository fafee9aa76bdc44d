"""What each framework adapter adds to a step, on a short and on a long history.

    python scripts/benchmarks/frameworks.py

Each agent resumes a history and makes more calls to a tool that prints 2 kB. The model is a stub
in this process. A step is the time from one model call to the next; the figure is the median.
Nothing is cut, so the framework and the adapter both carry the whole history at every step.
"""

import asyncio
import json
import os
import statistics
import tempfile
import time
from itertools import pairwise

os.environ.update(
    HF_HUB_OFFLINE="1",
    OPENAI_AGENTS_DISABLE_TRACING="1",
    LANGSMITH_TRACING="false",
    PYDANTIC_AI_NO_BANNER="1",
    PYDANTIC_AI_NO_VERSION_CHECK="1",
)

import agents
import pydantic_ai
from langchain.agents import create_agent
from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage, HumanMessage, ToolMessage
from langchain_core.outputs import ChatGeneration, ChatResult
from openai.types.responses import ResponseFunctionToolCall, ResponseOutputMessage
from pydantic_ai import messages as ai
from pydantic_ai.models.function import FunctionModel

from token_optimizer import Host
from token_optimizer.adapters import langchain as for_langchain
from token_optimizer.adapters import pydantic_ai as for_pydantic_ai
from token_optimizer.adapters.openai_agents import optimize

STEPS, ROUNDS, SIZES = 12, 3, (10, 2000)
WINDOW = 10**8


def read(path: str) -> str:
    """Read a file."""
    return "".join(f"def step_{line}(): return '{path}', {line * 7}\n" for line in range(52))


def call(number):
    return f"call_{number}", {"path": f"module_{number}.py"}


class Script:
    """Notes when the model is asked, and says which call comes next, if any."""

    def __init__(self, done):
        self.done, self.times = done, []

    def next(self):
        self.times.append(time.process_time())
        return call(self.done + len(self.times)) if len(self.times) <= STEPS else None


def with_pydantic_ai(script, host):
    async def reply(messages, info):
        made = script.next()
        part = ai.ToolCallPart("read", made[1], made[0]) if made else ai.TextPart("Done.")
        return ai.ModelResponse([part], usage=pydantic_ai.RequestUsage(input_tokens=1))

    history = [ai.ModelRequest.user_text_prompt("Read it all.")]
    for id, arguments in map(call, range(script.done)):
        history.append(ai.ModelResponse([ai.ToolCallPart("read", arguments, id)]))
        history.append(ai.ModelRequest([ai.ToolReturnPart("read", read(**arguments), id)]))
    ours = [for_pydantic_ai.TokenOptimizer(host, context_window=WINDOW)] if host else []
    agent = pydantic_ai.Agent(FunctionModel(reply), tools=[read], capabilities=ours)
    asyncio.run(agent.run(message_history=history))


def with_langchain(script, host):
    def asking(id, arguments):
        return AIMessage("", tool_calls=[{"id": id, "name": "read", "args": arguments}])

    class Stub(BaseChatModel):
        _llm_type = "stub"

        def bind_tools(self, tools, **_):
            return self

        def _generate(self, messages, **_):
            message = asking(*made) if (made := script.next()) else AIMessage("Done.")
            message.usage_metadata = {"input_tokens": 1, "output_tokens": 1, "total_tokens": 2}
            return ChatResult(generations=[ChatGeneration(message=message)])

    history = [HumanMessage("Read it all.")]
    for id, arguments in map(call, range(script.done)):
        history += [asking(id, arguments), ToolMessage(read(**arguments), tool_call_id=id)]
    ours = [for_langchain.TokenOptimizer(host, context_window=WINDOW)] if host else []
    create_agent(Stub(), [read], middleware=ours).invoke({"messages": history})


def with_openai_agents(script, host):
    def asking(id, arguments):
        text = json.dumps(arguments)
        return {"type": "function_call", "call_id": id, "name": "read", "arguments": text}

    class Stub(agents.Model):
        stream_response = None

        async def get_response(self, *_, **__):
            content = [{"type": "output_text", "text": "Done.", "annotations": []}]
            item = ResponseOutputMessage(
                id="msg", type="message", role="assistant", status="completed", content=content
            )
            item = ResponseFunctionToolCall(**asking(*made)) if (made := script.next()) else item
            return agents.ModelResponse([item], agents.Usage(input_tokens=1), None)

    history = [{"role": "user", "content": "Read it all."}]
    for id, arguments in map(call, range(script.done)):
        output = {"type": "function_call_output", "call_id": id, "output": read(**arguments)}
        history += [asking(id, arguments), output]
    agent = agents.Agent("reader", model=Stub(), tools=[agents.function_tool(read)])
    agent = optimize(agent, host, context_window=WINDOW) if host else agent
    asyncio.run(agents.Runner.run(agent, history, max_turns=STEPS + 1))


def step_ms(run, calls, host):
    run(script := Script(calls), host)
    return statistics.median(1000 * (b - a) for a, b in pairwise(script.times))


def main():
    frameworks = {
        "Pydantic AI": with_pydantic_ai,
        "LangChain": with_langchain,
        "OpenAI Agents": with_openai_agents,
    }
    patch = [{"id": "dsh-token-optimizer", "config": {"ageing": False}}]
    print(f"CPU ms for a step, best of {ROUNDS} runs")
    print(f"{'framework':15}{'calls':>6}{'alone':>9}{'with':>9}{'added':>9}")
    with tempfile.TemporaryDirectory() as home, Host.load([patch], home) as host:
        for name, run in frameworks.items():
            for calls in SIZES:
                pairs = [[step_ms(run, calls, h) for h in (None, host)] for _ in range(ROUNDS)]
                alone, ours = map(min, zip(*pairs, strict=True))
                print(f"{name:15}{calls:6}{alone:9.1f}{ours:9.1f}{ours - alone:9.1f}", flush=True)


if __name__ == "__main__":
    main()
