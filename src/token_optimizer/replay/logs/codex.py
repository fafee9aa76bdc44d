"""Codex's rollouts: items of the Responses API, among events that give usage and rewinds."""

import json
from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import Any

from token_optimizer.providers.usage import split_total
from token_optimizer.replay.logs.messages import convert, merge
from token_optimizer.replay.logs.recording import (
    Draft,
    Entry,
    Json,
    Reply,
    billed,
    count,
    optional_text,
    seconds,
)
from token_optimizer.values.messages import spill_id

#: How the user messages that Codex writes itself begin. They start no turn.
_CONTEXT = ("<environment_context>", "<user_instructions>", "<turn_aborted>", "# AGENTS.md")


def recognises(record: Any) -> bool:
    """Whether `record` is one of Codex's."""
    kinds = ("session_meta", "response_item", "turn_context", "event_msg", "compacted")
    return isinstance(record, dict) and "payload" in record and record.get("type") in kinds


def read(records: Iterable[Json]) -> Iterator[Draft]:
    """A draft for each stretch between compactions."""
    rollout = _Rollout()
    for record in records:
        if record.get("type") == "compacted":
            yield rollout.compact(record["payload"])
        else:
            rollout.add(record)
    yield rollout.close()


class _Rollout:
    def __init__(self) -> None:
        self.draft = Draft("codex")
        self._system: list[Json] = []
        self._pieces: list[Json] = []
        self._time: float | None = None
        self._turns: list[int] = []
        self._total_usage: object = None
        #: Usage comes after its reply in new versions and before it in old ones.
        self._unmeasured: Entry | None = None
        self._early: Reply | None = None

    def add(self, record: Json) -> None:
        draft = self.draft
        match record.get("type"), record.get("payload"):
            case "session_meta", dict(meta) if not draft.entries:
                draft.provider = optional_text(meta.get("model_provider"))
                if text := (meta.get("base_instructions") or {}).get("text"):
                    self._system = convert({"role": "system", "content": text}, draft.left_out)
                    draft.add(self._system)
            case "turn_context", {"model": str(model)}:
                draft.model = model
            case "response_item", _:
                self._add_item(record["payload"], seconds(record.get("timestamp")))
            case "event_msg", {"type": "token_count", "info": dict(info)}:
                self._add_usage(info)
            case "event_msg", {"type": "thread_rolled_back", "num_turns": int(turns)} if turns > 0:
                self._roll_back(turns)

    def close_reply(self) -> None:
        if self._pieces:
            reply = replace(self._early or Reply(), time=self._time, model=self.draft.model)
            self.draft.entries.append(entry := Entry(merge(self._pieces), reply))
            self._unmeasured = None if self._early else entry
            self._pieces, self._early = [], None

    def close(self) -> Draft:
        self.close_reply()
        self._drop_early()
        return self.draft

    def _drop_early(self) -> None:
        """Set aside usage with no reply: that of a compaction, or of a reply that was cut short."""
        self.draft.other_replies += filter(None, [self._early])
        self._early = None

    def compact(self, payload: Json) -> Draft:
        """Start again from the history that the compaction left, and return the draft so far."""
        done = self.close()
        items = payload.get("replacement_history")
        if items is None:  # Old versions keep the user's messages and add the summary.
            items = [done.entries[start].message for start in self._turns]
            items.append({"role": "user", "content": payload["message"]})
        self.draft = done.continued()
        self.draft.add(self._system)
        self._turns = []
        for item in items:
            self._add_item(item, None)
        self.close_reply()
        self.draft.carry_over()
        self._unmeasured = None
        return done

    def _add_item(self, item: Json, time: float | None) -> None:
        for message in convert(item, self.draft.left_out):
            if message["role"] == "assistant":
                self._time = self._time if self._pieces else time
                self._pieces.append(message)
                continue
            self.close_reply()
            if message["role"] == "user" and not str(message["content"]).startswith(_CONTEXT):
                self._turns.append(len(self.draft.entries))
            self.draft.add([message])

    def _add_usage(self, info: Json) -> None:
        draft = self.draft
        draft.context_window = count(info, "model_context_window") or draft.context_window
        keys = ("input_tokens", "cached_input_tokens", "cache_write_input_tokens", "output_tokens")
        usage = billed(split_total(*(count(info.get("last_token_usage"), key) for key in keys)))
        # The last usage is repeated whenever rate limits are reported.
        if not usage or info.get("total_token_usage", info) == self._total_usage:
            return
        self._total_usage = info.get("total_token_usage", info)
        self._drop_early()
        self.close_reply()
        # Replies have no id. A copy has the same running total, and follows the same message.
        last = draft.entries[-1].message if draft.entries else None
        id = spill_id(json.dumps([self._total_usage, last]))
        if self._unmeasured and self._unmeasured.reply:
            self._unmeasured.reply = replace(self._unmeasured.reply, usage=usage, id=id)
            self._unmeasured = None
        else:
            self._early = Reply(usage, model=draft.model, id=id)

    def _roll_back(self, turns: int) -> None:
        self.close_reply()
        if starts := self._turns[-turns:]:
            self.draft.rewind(starts[0])
            del self._turns[-turns:]
