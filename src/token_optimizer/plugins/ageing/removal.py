"""How much of a cold exchange can go, with the request still valid and its instructions kept."""

from __future__ import annotations

from token_optimizer.plugins.ageing import drafts
from token_optimizer.plugins.ageing.drafts import Draft
from token_optimizer.plugins.ageing.exchanges import Exchange, Exchanges
from token_optimizer.reducers import arguments
from token_optimizer.reducers.signs import failing
from token_optimizer.values import Node, Step

_LEAST_RESULT_TOKENS = 100
"""A smaller result is removed only together with its call."""
_RECENT_REASONING = 8
"""The reasoning that led to this many of the newest results stays."""
_PLACEHOLDER_TOKENS = 45
_STATUS_CHARS = 400


class Removal:
    """Works out what may be removed from each exchange in one request, and what that saves."""

    def __init__(self, step: Step, view: Exchanges) -> None:
        self._step, self._view, self._agent = step, view, step.agent
        surface, traits, prompt = step.surface, step.agent.traits, step.prompt
        self._newest = view.newest_reasoning
        self._reasoning_before = len(surface) if self._newest is None else self._newest
        self._notes_before = len(surface) if traits.keeps_reasoning else self._reasoning_before
        # A note starts a new turn in the provider's eyes, and Claude may require that to open with
        # thinking. Only a whole request body says whether it does.
        may_require = prompt.starts_turn_thinking or not prompt.is_whole
        if may_require and traits.cache == "anthropic" and self._newest and not step.at_threshold:
            self._notes_before = self._reasoning_before = view.turn_start
        if traits.reasoning == "required" or step.replies_are_fixed:
            self._reasoning_before = 0

    def old_reasoning_end(self, last: Exchange) -> int:
        """The position up to which a cut that ends with `last` removes signed reasoning.

        That includes the reasoning of replies that otherwise stay.
        """
        recent = self._view.reply_at(self._view.now - _RECENT_REASONING + 1)
        return min(max(last.end, recent), self._reasoning_before)

    def reasoning_end(self, last: Exchange) -> int:
        """Like `old_reasoning_end`, but including the reasoning that the cut invalidates."""
        is_lost = self._agent.traits.reasoning == "bound" and not self._step.replies_are_fixed
        return len(self._step.surface) if is_lost else self.old_reasoning_end(last)

    def saving(self, exchange: Exchange) -> int:
        """Roughly the tokens that ageing the exchange frees, not counting signed reasoning."""
        superseded = (self._view.is_superseded(each, exchange) for each in exchange.results)
        if (way := (self._may_note(exchange), *superseded)) not in exchange.memo:
            results = exchange.results
            if self._goes_whole(exchange):
                said = (node.text for node in exchange.nodes if node.role == "assistant")
                freed = exchange.tokens - sum(map(self._agent.cost, said))
                if self._agent.traits.keeps_reasoning:
                    freed -= self._view.reasoning(exchange.start, exchange.end)
            else:
                results = [result for result, _ in self._leaving(exchange)]
                freed = sum(self._agent.cost(n.text) if n.media else n.tokens for n in results)
            exchange.memo[way] = freed - _PLACEHOLDER_TOKENS * len(results)
        return exchange.memo[way]

    def draft(self, exchange: Exchange) -> Draft:
        if self._goes_whole(exchange):
            return drafts.for_exchange(exchange.nodes)
        return drafts.for_results(self._leaving(exchange))

    def _may_note(self, exchange: Exchange) -> bool:
        holds_newest = self._newest is not None and exchange.start <= self._newest < exchange.end
        return exchange.end <= self._notes_before and not holds_newest

    def _goes_whole(self, exchange: Exchange) -> bool:
        """Whether a note may replace the calls together with their results.

        A call's arguments are never stubbed on their own, as the model would imitate that.
        """
        replies = [node for node in exchange.nodes if node.role == "assistant"]
        calls, results = [call for node in replies for call in node.calls], exchange.results
        return (
            bool(results)
            and self._may_note(exchange)
            and not any(node.media for node in replies)
            and not (self._step.replies_are_fixed and any(node.text.strip() for node in replies))
            and all(
                result.call in calls and self._fits_a_note(result, exchange) for result in results
            )
            and self._step.surface.can_remove([node.key for node in exchange.nodes])
        )

    def _fits_a_note(self, result: Node, exchange: Exchange) -> bool:
        if len(result.text) < _STATUS_CHARS and failing(result.text) and not drafts.failure(result):
            return False  # It may tell of a failure, which its placeholder would hide.
        return (
            self._may_age(result, exchange)
            and not self._keeps_media(result, exchange)
            and self._view.repeats_reminders(result, exchange)
        )

    def _leaving(self, exchange: Exchange) -> list[tuple[Node, bool]]:
        return [
            (result, self._keeps_media(result, exchange))
            for result in exchange.results
            if result.is_current and result.text and self._may_age(result, exchange)
            if result.needs or result.tokens >= _LEAST_RESULT_TOKENS
        ]

    def _may_age(self, result: Node, exchange: Exchange) -> bool:
        if result.call and arguments.is_to_do_list(result.call.parsed):
            is_old = self._view.is_superseded(result, exchange)
            return is_old and self._agent.settings.for_tool(result.tool)["age"]
        return self._agent.may_age(result)

    def _keeps_media(self, result: Node, exchange: Exchange) -> bool:
        """Whether a result's media stay.

        A retrieval cannot show an image again, so an image goes only once a newer one supersedes
        it.
        """
        only_images = all(media.kind == "image" for media in result.media)
        return bool(result.media) and not (
            only_images and self._view.is_superseded(result, exchange)
        )
