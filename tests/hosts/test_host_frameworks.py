"""What is particular to each framework: its ids, its other plugins, its kinds of agent."""

import asyncio
import subprocess
import sys

import pydantic_ai
import pytest
from hosts import drivers
from hosts.loopback import SUMMARY, run
from hosts.outputs import NEEDLE, bash, failing_run
from hosts.rules import without
from hosts.scripts import LOOK, READS, sessions
from hosts.wire import Reply
from langchain.agents import create_agent
from langchain.agents.middleware import wrap_tool_call
from langchain.agents.structured_output import ToolStrategy
from langchain_anthropic import ChatAnthropic
from langchain_anthropic.middleware import AnthropicPromptCachingMiddleware
from langchain_core.messages import HumanMessage
from langgraph.checkpoint.memory import InMemorySaver
from pydantic import BaseModel
from pydantic_ai.capabilities import ModelFallback, ProcessHistory
from pydantic_ai.models.fallback import FallbackModel
from support import prose

from token_optimizer import adapters
from token_optimizer.adapters import langchain as for_langchain
from token_optimizer.adapters import pydantic_ai as for_pydantic_ai
from token_optimizer.adapters.openai_agents import optimize

FRAMEWORKS = ["pydantic-chat", "langchain-chat", "agents-chat"]


class Verdict(BaseModel):
    mended: bool


def test_a_missing_framework_names_its_extra():
    script = """
import sys
sys.modules.update(dict.fromkeys(["agents", "langchain", "pydantic_ai"]))
for name in ("openai_agents", "langchain", "pydantic_ai"):
    try:
        __import__(f"token_optimizer.adapters.{name}")
    except ImportError as error:
        print(error)
"""
    lines = subprocess.check_output([sys.executable, "-c", script], text=True).splitlines()
    for line, extra in zip(lines, ("openai-agents", "langchain", "pydantic-ai"), strict=True):
        assert f'pip install "token-optimizer[{extra}]"' in line


def test_wrong_arguments_are_refused_at_once():
    with pytest.raises(TypeError, match=r"Host\.load"):
        for_langchain.TokenOptimizer("my.patch.yml")
    with pytest.raises(ValueError, match="context_window"):
        for_pydantic_ai.TokenOptimizer(context_window="128k")
    with pytest.raises(TypeError, match="takes an Agent"):
        optimize("gpt-5.4")


def test_a_rate_limit_is_no_overflow():
    assert not adapters.is_overflow(Exception("Request too large: limit 30000 tokens per min"))
    assert adapters.is_overflow(ExceptionGroup("all failed", [Exception("prompt is too long")]))


@pytest.mark.parametrize("name", FRAMEWORKS)
def test_a_models_mistake_comes_back_as_text(name, model, load):
    mistakes = [{}, {"spillId": 7}, {"spillId": "sha256:" + "0" * 64}, {"ctx": 1, "arguments": 2}]
    model.script = [Reply(calls=[("retrieve_spill", each) for each in mistakes]), "Sorry."]
    drivers.DRIVERS[name]("chat", load(), None, bash).say(None, "Look.", "async")
    assert [text[:7] for text in model.requests[-1].results] == ["Error: "] * 4


@pytest.mark.parametrize("name", FRAMEWORKS)
def test_the_settings_may_name_another_model_for_summaries(name, model, load):
    model.script = [*READS, "Mended."]
    host = load(summarizationProvider="openai", summarizationModel="gpt-5.4-mini", ageing=False)
    drivers.DRIVERS[name]("chat", host, 6000, bash).say(None, "Mend it.", "async")
    assert {seen.body["model"] for seen in model.summaries} == {"gpt-5.4-mini"}
    assert SUMMARY in model.requests[-1].said[0]


@pytest.mark.parametrize("name", FRAMEWORKS)
def test_without_a_home_to_write_to_results_pass_whole(name, model, load, home):
    host = load()
    home.write_text("not a folder")
    model.script = [run("pytest"), "Mended."]
    drivers.DRIVERS[name]("chat", host, None, bash).say(None, "Mend it.", "async")
    assert model.requests[-1].results == [failing_run()]


@pytest.mark.parametrize("name", ["pydantic-anthropic", "langchain-anthropic", "agents-responses"])
@pytest.mark.parametrize("profiles", [("lean", "savings"), ("savings", "lean")], ids="-".join)
def test_a_session_keeps_its_tools_when_the_profile_changes(name, profiles, model, load):
    before, after = (
        drivers.DRIVERS[name](name.partition("-")[2], load(profile=profile), None, bash)
        for profile in profiles
    )
    selectors = profiles[0] == "savings"
    call = ("context_compression_retrieve", {"ref": "x"}) if selectors else LOOK.calls[0]
    model.script = ["Hello.", Reply(calls=[call]), "No.", "Hello."]
    _, history = before.say(None, "Hello.", "async")
    after.say(history, "Look.", "async")
    after.say(None, "Hello.", "async")

    first, _, resumed, new = model.requests
    assert without(resumed.body["tools"], "cache_control") == without(
        first.body["tools"], "cache_control"
    )
    assert ("ref names nothing" if selectors else "unavailable") in resumed.results[-1]
    assert (len(first.tools), len(new.tools)) == ((3, 2) if selectors else (2, 3))


def test_pydantic_ai_reduces_values_and_keeps_other_capabilities_edits(model, load):
    def orders() -> list[dict]:
        return [{"id": n, "state": "shipped", "carrier": "post"} for n in range(600)]

    seen_by_processor = []

    def process(messages):
        seen_by_processor.append(messages[-1].parts[0].content)
        return messages

    model.script = [Reply(calls=[("orders", {})]), "Done."]
    capabilities = [for_pydantic_ai.TokenOptimizer(host := load()), ProcessHistory(process)]
    agent = pydantic_ai.Agent(
        drivers.pydantic_model("chat"), tools=[orders], capabilities=capabilities
    )
    asyncio.run(agent.run("List them.", conversation_id="shop-7"))

    assert seen_by_processor[-1] == orders()
    assert "sha256:" in model.requests[-1].results[0]
    assert sessions(host) == ["shop-7"]


def test_pydantic_ai_summarises_in_text_for_an_agent_with_an_output_tool(model, load):
    model.script = [*READS, Reply(calls=[("final_result", {"mended": True})])]
    agent = pydantic_ai.Agent(
        FallbackModel(drivers.pydantic_model("chat"), drivers.pydantic_model("responses")),
        tools=[bash],
        output_type=pydantic_ai.ToolOutput(Verdict),
        capabilities=[for_pydantic_ai.TokenOptimizer(load(ageing=False), context_window=6000)],
    )
    assert asyncio.run(agent.run("Mend it.")).output == Verdict(mended=True)
    first, summary = model.requests[0].body, model.summaries[0].body
    assert (first["tool_choice"], summary["tool_choice"]) == ("required", "auto")
    assert summary["tools"] == first["tools"]


def test_pydantic_ai_shrinks_a_request_before_it_falls_back(model, load):
    model.script, model.limit = [*READS[:4], "Mended."], 12_000
    other = ModelFallback(drivers.pydantic_model("anthropic"))
    capabilities = [for_pydantic_ai.TokenOptimizer(load()), other]
    agent = pydantic_ai.Agent(
        drivers.pydantic_model("chat"), tools=[bash], capabilities=capabilities
    )
    asyncio.run(agent.run("Mend it."))
    assert {seen.body["model"] for seen in model.requests + model.overflows} == {"gpt-5.4"}
    assert len(model.overflows) == 1


@pytest.mark.parametrize("name", FRAMEWORKS)
def test_a_conversation_held_inside_a_tool_call_is_another_one(name, model, load):
    def bash(command: str) -> str:
        """Run a shell command."""
        return failing_run() if command == "pytest" else driver.say(None, "Mend it.", "async")[0]

    model.script = [run("pytest"), run("delegate"), LOOK, "No.", LOOK, "Yes."]
    driver = drivers.DRIVERS[name]("chat", load(), None, bash)
    driver.say(None, "Mend it.", "async")
    assert [NEEDLE in model.requests[at].results[-1] for at in (3, 5)] == [False, True]


def test_langchain_threads_are_sessions_and_a_sub_agent_has_its_own(model, load):
    optimizer, chat = for_langchain.TokenOptimizer(host := load()), drivers.langchain_model("chat")
    inner = create_agent(chat, [bash], middleware=[optimizer])

    def delegate() -> str:
        """Ask a colleague."""
        return inner.invoke({"messages": ["Look."]})["messages"][-1].text

    agent = create_agent(
        chat, [bash, delegate], middleware=[optimizer], checkpointer=InMemorySaver()
    )
    model.script = [run("pytest"), "Ran.", LOOK, "No.", LOOK, Reply(calls=[("delegate", {})])]
    model.script += [LOOK, "No.", "Yes."]
    for thread in (1, 2, 1):
        agent.invoke({"messages": ["Mend it."]}, {"configurable": {"thread_id": thread}})

    found = [NEEDLE in model.requests[at].results[-1] for at in (3, 5, 7)]
    assert found == [False, True, False]
    assert [id.partition("/")[:2] for id in sessions(host)] == [("1", ""), ("1", "/"), ("2", "")]


@pytest.mark.parametrize("output", [ToolStrategy(Verdict), Verdict], ids=["tool", "auto"])
def test_langchain_summarises_with_the_output_tool_still_offered(output, model, load):
    chat = ChatAnthropic(model="claude-of-no-known-profile", max_tokens=1000)
    optimizer = for_langchain.TokenOptimizer(load(ageing=False), context_window=6000)
    agent = create_agent(chat, [bash], response_format=output, middleware=[optimizer])
    model.script = [*READS, Reply(calls=[("Verdict", {"mended": True})])]
    assert agent.invoke({"messages": ["Mend it."]})["structured_response"].mended
    first, summary = model.requests[0].body, model.summaries[0].body
    assert summary["tools"] == first["tools"] and "tool_choice" not in summary


def test_langchain_conversations_may_open_with_one_message_object(model, load):
    middleware = [for_langchain.TokenOptimizer(load())]
    agent = create_agent(drivers.langchain_model("chat"), [bash], middleware=middleware)
    opening, model.script = HumanMessage("Mend it."), [run("pytest"), "Ran.", LOOK, "No."]
    for _ in range(2):
        agent.invoke({"messages": [opening]})
    assert "unavailable" in model.requests[-1].results[-1]


@pytest.mark.parametrize("blocks", ["v0", "v1"])
def test_langchain_with_cache_markers_a_thinking_budget_and_redaction(blocks, model, load):
    @wrap_tool_call
    def redact(request, handler):
        message = handler(request)
        return message.model_copy(update={"content": message.content.replace("copper", "[X]")})

    thinking = {"type": "enabled", "budget_tokens": 1024}
    chat = ChatAnthropic(model="claude-haiku-4-5", thinking=thinking, output_version=blocks)
    host = load(ageing=False, maxTokens=700, models={"*": {"reasoning": "bound"}})
    optimizer = for_langchain.TokenOptimizer(host, context_window=6000)
    middleware = [redact, AnthropicPromptCachingMiddleware(), optimizer]
    model.script = [*READS, "Mended."]
    create_agent(chat, [bash], middleware=middleware).invoke({"messages": ["Mend it."]})

    assert model.summaries[0].max_tokens == 1724
    assert SUMMARY in model.requests[-1].said[0]
    assert all("cache_control" in str(seen.body) for seen in model.requests + model.summaries)
    archived = [path.read_text() for path in host.home.rglob("artifacts/*.txt")]
    assert archived and not any("copper" in text for text in archived)


@pytest.mark.parametrize("name", ["langchain-anthropic", "pydantic-anthropic"])
def test_claudes_caching_is_turned_on(name, model, load):
    model.script = ["Mended."]
    drivers.DRIVERS[name]("anthropic", load(), None, bash).say(None, "Mend it.", "sync")
    assert model.requests[0].body["cache_control"]["type"] == "ephemeral"


def test_the_users_own_cache_settings_stand(model, load):
    model.script = ["Mended.", "Mended."]
    optimizer = for_pydantic_ai.TokenOptimizer(load())
    off = {"cache": False}
    pydantic_ai.Agent(
        "anthropic:claude-sonnet-5", capabilities=[optimizer], model_settings=off
    ).run_sync("Go.")
    hour = {"type": "ephemeral", "ttl": "1h"}
    chat = ChatAnthropic(model="claude-sonnet-5", model_kwargs={"cache_control": hour})
    create_agent(chat, middleware=[for_langchain.TokenOptimizer(load())]).invoke(
        {"messages": ["Go."]}
    )
    assert "cache_control" not in str(model.requests[0].body)
    assert model.requests[1].body["cache_control"] == hour


def test_langchain_takes_a_later_system_message_after_a_cut(model, load):
    history = [("user", "Mend it."), ("system", "Be careful.")]
    for number in range(8):
        history += [("assistant", prose(number, 4000)), ("user", "Go on.")]
    model.script = ["Mended."]
    optimizer = for_langchain.TokenOptimizer(load(retainTokens=1), context_window=6000)
    chat = ChatAnthropic(model="claude-opus-5")
    create_agent(chat, system_prompt="Mend.", middleware=[optimizer]).invoke({"messages": history})
    sent = model.requests[-1].body["messages"]
    assert len(sent) < 6 and "Be careful." in str(sent)
