"""What is particular to the Agents SDK: its runner's choice of model, its sessions and handoffs."""

import asyncio

import agents
import openai
import pytest
from hosts import drivers
from hosts.loopback import retrieve, run, spill_in
from hosts.outputs import NEEDLE, bash, failing_run
from hosts.scripts import LOOK, READS, sessions
from hosts.wire import Reply
from support import prose

from token_optimizer.adapters.openai_agents import optimize
from token_optimizer.values.messages import spill_id


def mender(host, name="mender", **more):
    more = {
        "model": drivers.agents_model("responses"),
        "tools": [agents.function_tool(bash)],
        **more,
    }
    return optimize(agents.Agent(name, **more), host)


def run_agent(*positional, **named):
    return asyncio.run(agents.Runner.run(*positional, **named))


@pytest.mark.parametrize("use_responses", [True, False])
def test_agents_requests_for_a_named_model_differ_only_by_our_tool(use_responses, model, load):
    client = drivers.client(openai.AsyncOpenAI)
    provider = agents.OpenAIProvider(openai_client=client, use_responses=use_responses)
    model.script = ["Hi.", "Hi."]
    plain, ours = (
        agents.Agent("a", model="gpt-5.4", tools=[agents.function_tool(bash)]) for _ in "ab"
    )
    optimize(optimize(ours, load()))
    for agent in (plain, ours):
        run_agent(agent, "Hello.", run_config=agents.RunConfig(model_provider=provider))

    before, after = (seen.body for seen in model.requests)
    assert after == before | {"tools": [*before["tools"], after["tools"][-1]]}
    assert model.requests[1].tools == ["bash", "retrieve_spill"]


class Elsewhere(agents.ModelProvider):
    """Unlike the default provider, it speaks Chat Completions."""

    def get_model(self, name):
        return agents.OpenAIChatCompletionsModel(name, drivers.client(openai.AsyncOpenAI))


@pytest.mark.parametrize("streamed", [False, True])
@pytest.mark.parametrize("chosen", [None, "theirs", "object"])
def test_agents_use_the_runs_provider_and_model(chosen, streamed, model, load):
    host = load(summarizationProvider="local", summarizationModel="small", ageing=False)
    agent = agents.Agent("a", model="ours", tools=[agents.function_tool(bash)])
    optimize(agent, host, context_window=6000)
    override = Elsewhere().get_model(chosen) if chosen == "object" else chosen
    config = agents.RunConfig(model_provider=Elsewhere(), model=override)
    model.script = [run("pytest"), *READS, LOOK, "Yes."]

    async def stream():
        run = agents.Runner.run_streamed(agent, "Mend it.", run_config=config, max_turns=20)
        return [event async for event in run.stream_events()]

    if streamed:
        asyncio.run(stream())
    else:
        run_agent(agent, "Mend it.", run_config=config, max_turns=20)
    assert all("messages" in seen.body for seen in model.requests + model.summaries)
    assert {seen.body["model"] for seen in model.requests} == {chosen or "ours"}
    assert {seen.body["model"] for seen in model.summaries} == {"small"}
    assert NEEDLE not in model.requests[1].results[0] and NEEDLE in model.requests[-1].results[-1]


def test_agents_clones_are_optimized_just_while_they_have_our_tools(model, load):
    agent = mender(load())
    model.script = [run("pytest"), "Ran."] * 2
    run_agent(agent.clone(model=drivers.agents_model("chat")), "Mend it.")
    run_agent(agent.clone(tools=[agents.function_tool(bash)]), "Mend it.")
    kept, bare = model.requests[1::2]
    assert kept.tools == ["bash", "retrieve_spill"] and NEEDLE not in kept.results[0]
    assert bare.tools == ["bash"] and bare.results == [failing_run()]


def test_agents_sdk_sessions_are_sessions_and_store_nothing_of_ours(model, load):
    agent, stores = mender(host := load()), [agents.SQLiteSession(name) for name in "ab"]
    model.script = [run("pytest"), "Ran.", LOOK, "No.", LOOK, "Yes."]
    for store in (*stores, stores[0]):
        run_agent(agent, "Mend it.", session=store)

    assert [NEEDLE in model.requests[at].results[-1] for at in (3, 5)] == [False, True]
    assert len(sessions(host)) == 2
    assert "provider_data" not in str(asyncio.run(stores[0].get_items()))


@pytest.mark.parametrize("declare", [lambda agent: agent, agents.handoff], ids=["agent", "handoff"])
def test_agents_keep_the_session_across_a_handoff(declare, model, load):
    expert = agents.Agent("expert", model=drivers.agents_model("responses"))
    first = agents.Agent("first", model=expert.model, tools=[agents.function_tool(bash)])
    first.handoffs, expert.handoffs = [declare(expert)], [first]
    model.script = [run("pytest"), Reply(calls=[("transfer_to_expert", {})]), LOOK, "Yes."]
    assert run_agent(optimize(first, host := load()), "Mend it.").last_agent is expert

    results = model.requests[-1].results
    assert NEEDLE not in results[0] and NEEDLE in results[-1]
    assert len(sessions(host)) == 1


def test_agents_input_filter_runs_first(model, load):
    def remind(data):
        items = [*data.model_data.input, {"role": "user", "content": "Be brief."}]
        return agents.run.ModelInputData(items, data.model_data.instructions)

    model.script = [run("pytest"), LOOK, "Yes."]
    config = agents.RunConfig(call_model_input_filter=remind)
    run_agent(mender(load()), "Mend it.", run_config=config)
    last = model.requests[-1]
    assert last.said[-1] == "Be brief." and [NEEDLE in text for text in last.results] == [
        False,
        True,
    ]


def test_agents_resume_from_a_stored_approval(model, load):
    tools = [agents.function_tool(bash, needs_approval=True)]
    model.script = [run("pytest"), LOOK, "Yes."]
    paused = run_agent(mender(load(), tools=tools), "Mend it.")
    agent = mender(host := load(), tools=tools)
    state = asyncio.run(agents.RunState.from_string(agent, paused.to_state().to_string()))
    state.approve(state.get_interruptions()[0])
    run_agent(agent, state)
    assert [NEEDLE in text for text in model.requests[-1].results] == [False, True]
    assert len(sessions(host)) == 1


@pytest.mark.parametrize("held_by", ["conversation_id", "previous_response_id"])
def test_agents_with_a_history_that_the_server_holds(held_by, model, load):
    """New results are reduced, retrievals are not, and another process finds the spills."""
    model.script = [run("pytest"), "Ran."]
    first = {"conversation_id": "conv_1"} if held_by == "conversation_id" else {}
    result = run_agent(mender(load()), "Mend it.", **first)
    page = retrieve(spill_id(failing_run()), limit=8000)
    model.script = [page, run("pytest clock"), "Yes."]
    later = first or {"previous_response_id": result.last_response_id}
    run_agent(mender(host := load()), "Look.", **later)

    reduced, retrieved, new = (model.requests[at].results[0] for at in (1, 3, 4))
    assert spill_in(reduced) == spill_id(failing_run())
    assert retrieved.endswith(failing_run()[:8000])
    assert spill_in(new) == spill_id(failing_run("clock"))
    assert len(sessions(host)) == 1


def test_agents_drop_claudes_thinking_after_a_cut(load):
    """Through LiteLLM, the SDK carries that thinking in a reasoning item."""
    from agents.models.chatcmpl_converter import Converter

    from token_optimizer.adapters.openai_agents import _FORMAT

    history = [{"role": "user", "content": "Mend it."}]
    for n in range(4):
        blocks = [{"type": "thinking", "thinking": "Hm.", "signature": "s"}]
        history += [
            {"type": "reasoning", "id": "__fake_id__", "summary": [], "encrypted_content": "s"}
            | {"provider_data": {"thinking_blocks": blocks, "model": "claude"}},
            {"type": "function_call", "call_id": f"c{n}", "name": "bash", "arguments": "{}"},
            {"type": "function_call_output", "call_id": f"c{n}", "output": prose(n, 1100)},
        ]
    cut = load().session("s", format=_FORMAT).compact(history)
    before, after = (
        Converter.items_to_messages(items, model="claude", preserve_thinking_blocks=True)
        for items in (history, cut)
    )
    assert "signature" in str(before[-2]) and "signature" not in str(after[-2])
