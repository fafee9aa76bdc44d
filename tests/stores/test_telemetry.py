"""With OpenTelemetry's real SDK, in a process of its own since its providers are global."""

import json
import subprocess
import sys

import pytest
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter
from pydantic_ai import Agent
from pydantic_ai.capabilities import Instrumentation
from pydantic_ai.models.instrumented import InstrumentationSettings
from pydantic_ai.models.test import TestModel
from stores.work import history
from support import ROOT

from token_optimizer.adapters.pydantic_ai import TokenOptimizer

APPLICATION = """
import json
from opentelemetry import metrics, trace
from opentelemetry.sdk.metrics import MeterProvider
from opentelemetry.sdk.metrics.export import InMemoryMetricReader
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter
from stores.work import PRICES, ids_in, step
from token_optimizer import Host, hookimpl

class Broken:
    @hookimpl
    def session_start(self):
        raise RuntimeError("PASSED")

host = Host.load([[{"id": "dsh-token-optimizer", "config": {"prices": PRICES}}]])
host.context.register(Broken())
reader, spans, tracing = InMemoryMetricReader(), InMemorySpanExporter(), TracerProvider()
tracing.add_span_processor(SimpleSpanProcessor(spans))
trace.set_tracer_provider(tracing)
metrics.set_meter_provider(MeterProvider([reader]))
with trace.get_tracer("application").start_as_current_span("run"):
    sent = [step(host, "tenant-7", n) for n in range(1, 25)][-1]
host.session("tenant-7").call_tool("retrieve_spill", {"spillId": ids_in(sent)[0]})
traced = [json.loads(span.to_json()) for span in spans.get_finished_spans()]
measured = json.loads(reader.get_metrics_data().to_json())
print(json.dumps([traced, measured, host.session("tenant-7").projection()]))
"""


@pytest.fixture(autouse=True)
def sdk_enabled(monkeypatch):
    monkeypatch.delenv("OTEL_SDK_DISABLED", raising=False)


def run(code):
    command = [sys.executable, "-c", code]
    return subprocess.run(command, cwd=ROOT / "tests", capture_output=True, check=True).stdout


def test_spans_and_metrics_agree_with_the_session_and_hold_no_content():
    (*spans, outer), measured, figures = json.loads(run(APPLICATION))
    assert [(each["name"], each["parent_id"]) for each in spans] == [
        ("token_optimizer.prepare", outer["context"]["span_id"])
    ] * 24
    facts = spans[-1]["attributes"]
    assert 0 < facts["token_optimizer.sent_tokens"] < facts["token_optimizer.history_tokens"]
    scopes = measured["resource_metrics"][0]["scope_metrics"]
    (ours,) = (each["metrics"] for each in scopes if each["scope"]["name"] == "token_optimizer")
    sums = {
        each["name"].removeprefix("token_optimizer."): sum(
            point.get("value", point.get("count")) for point in each["data"]["data_points"]
        )
        for each in ours
    }
    assert sums == pytest.approx(
        {
            "tokens": figures["uncachedInputTokens"] + figures["outputTokens"],
            "tokens.saved": figures["netTokens"],
            "money": figures["baselineMoney"] - figures["netMoney"],
            "money.saved": figures["netMoney"],
            "cuts": figures["cuts"] + figures["compressedResults"],
            "retrievals": 1,
            "failures": 1,
            "added_time": 24,
        }
    )
    assert "tenant-7" not in json.dumps(ours)
    assert not any(word in json.dumps([spans, ours]) for word in ("PASSED", "job", "Work on"))


def test_with_no_exporter_nothing_is_loaded():
    code = "import sys; from stores.work import *; step(Host.load(), 's', 3); print(*sys.modules)"
    assert b"opentelemetry" not in run(code)


def test_pydantic_ais_trace_shows_what_was_sent(load):
    spans, tracing = InMemorySpanExporter(), TracerProvider()
    tracing.add_span_processor(SimpleSpanProcessor(spans))
    traced = Instrumentation(InstrumentationSettings(tracer_provider=tracing))
    agent = Agent(TestModel(call_tools=["tests"]), capabilities=[traced, TokenOptimizer(load())])
    agent.tool_plain(name="tests")(lambda: history("s", 1)[-1]["content"])
    result = agent.run_sync("Run them.")
    last = [span for span in spans.get_finished_spans() if span.name.startswith("chat")][-1]
    shown = last.attributes["gen_ai.input.messages"]
    assert "SPILL_ID" in shown and "[77]" not in shown and "[77]" in str(result.all_messages())
