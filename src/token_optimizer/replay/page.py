"""The report as one page that needs no other file."""

from __future__ import annotations

from collections.abc import Sequence

from token_optimizer.dashboard.charts import Chart, Point
from token_optimizer.dashboard.markup import render
from token_optimizer.replay import tables
from token_optimizer.replay.report import change, saving
from token_optimizer.replay.run import Replayed
from token_optimizer.replay.summary import Summary


def page(summary: Summary, replayed: Sequence[Replayed]) -> str:
    sessions = summary.report["sessions"]
    charts = (_chart(each, summary.profile) for each in replayed)
    named = zip(tables.short_names(sessions), sessions, charts, strict=True)
    return render(
        "replay.html",
        summary=summary,
        profiles=tables.profiles(summary),
        sessions=tables.sessions(summary),
        charts=sorted(named, key=lambda each: -(saving(each[1]) or 0)),
        change=change,
    )


def _chart(session: Replayed, profile: str) -> Chart:
    run = session.runs[profile]
    points = [
        Point(
            call[-1].prompt_tokens,
            baseline.prompt_tokens,
            run.threshold,
            cut=any(charge.broke_cache for charge in call),
            retrieval=len(call) > 1,
        )
        for call, baseline in zip(run.calls, session.baseline, strict=True)
    ]
    return Chart(points)
