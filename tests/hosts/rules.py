"""The providers' rules for a request. Each function raises `Refused` as its API would."""

import hashlib
import json

THINKING = ("thinking", "redacted_thinking")


class Refused(Exception):
    pass


def require(condition, problem):
    if not condition:
        raise Refused(problem)


def without(value, *keys):
    """`value` without these keys or nulls, at any depth."""
    if isinstance(value, list):
        return [without(item, *keys) for item in value]
    if isinstance(value, dict):
        return {k: without(v, *keys) for k, v in value.items() if k not in keys and v is not None}
    return value


def check_chat(body):
    waiting = set()
    for message in body["messages"]:
        if message["role"] == "tool":
            require(message["tool_call_id"] in waiting, "a tool message answers no call")
            waiting.remove(message["tool_call_id"])
            continue
        require(not waiting, "tool_calls must be followed by their tool messages")
        waiting = {call["id"] for call in message.get("tool_calls") or ()}
        require(waiting or message.get("content"), "a message has no content")
    require(not waiting, "tool_calls must be followed by their tool messages")


def check_responses(body, followers, waiting=()):
    """`followers` maps each reasoning item that was issued to the item that came after it."""
    items = body["input"] if isinstance(body["input"], list) else []
    waiting, approvals = set(waiting), set()
    ids = [item.get("id") for item in items]
    leaders = {follower: leader for leader, follower in followers.items()}
    for at, item in enumerate(items):
        kind = item.get("type", "message")
        require(not {"provider_data", "parsed_arguments"} & set(item), "unknown parameter")
        if kind == "reasoning":
            following = ids[at + 1 : at + 2]
            require(following == [followers[item["id"]]], "reasoning lacks its following item")
        elif ids[at] in leaders:
            require(at and ids[at - 1] == leaders[ids[at]], "an item lacks its reasoning item")
        if program := (item.get("caller") or {}).get("caller_id"):
            require(program in waiting, "a call names a program that is not running")
        if kind == "mcp_approval_request":
            approvals.add(item["id"])
        elif approval := item.get("approval_request_id"):
            require(approval in approvals, "no approval request found")
        elif kind.endswith("_output"):
            require((call := item.get("call_id") or item["id"]) in waiting, "no tool call found")
            waiting.remove(call)
        elif item.get("call_id"):
            waiting.add(item["call_id"])
    require(not waiting, "no tool output found for a call")


def turns(messages):
    """Anthropic's view of the messages: content as blocks, and neighbours of one role merged."""
    merged = []
    for message in messages:
        content = message["content"]
        require(content, "a message has empty content")
        if not merged or merged[-1][0] != message["role"]:
            merged.append((message["role"], []))
        merged[-1][1].extend(_blocks(content))
    return merged


def signature(body, before, previous):
    """Binds thinking to the system prompt, the tools, the turns before it and the last thinking."""
    said = [
        (role, _canonical(block))
        for role, blocks in before
        for block in blocks
        if block["type"] not in THINKING
    ]
    prefix = [_blocks(body.get("system") or []), body.get("tools"), [list(each) for each in said]]
    bound = json.dumps(without(prefix, "cache_control"), sort_keys=True)
    return hashlib.sha256(bound.encode()).hexdigest()[:16] + ":" + previous.partition(":")[0]


def check_anthropic(body):
    """Returns the signature of the last thinking block, to which the next one is bound."""
    merged = turns(body["messages"])
    roles = [role for role, _ in merged]
    require(roles[0] == "user", "the first message must be the user's")
    require(json.dumps(body).count('"cache_control"') <= 4, "at most 4 cache markers")
    budget = body.get("thinking", {}).get("budget_tokens", 0)
    require(body["max_tokens"] > budget, "max_tokens must be above the thinking budget")
    waiting, running, previous = set(), set(), ""
    for at, (role, blocks) in enumerate(merged):
        if role == "system":
            require(roles[at - 1] == "user", "a system message must follow a user turn")
            require(roles[at + 1 : at + 2] != ["user"], "a system message must precede a reply")
        kinds = [block["type"] for block in blocks]
        results = [block["tool_use_id"] for block in blocks if block["type"] == "tool_result"]
        require(set(results) == waiting, "each tool_use needs its tool_result in the next turn")
        require(set(kinds[: len(results)]) <= {"tool_result"}, "tool_result blocks come first")
        waiting = {block["id"] for block in blocks if block["type"] == "tool_use"}
        for place, (block, kind) in enumerate(zip(blocks, kinds, strict=True)):
            require(kind != "text" or block["text"].strip(), "a text block is empty")
            require("parsed_output" not in block, "extra inputs are not permitted")
            if kind == "server_tool_use":
                running.add(block["id"])
            elif kind.endswith("_tool_result"):
                require(block["tool_use_id"] in running, "a server result has no server_tool_use")
                running.remove(block["tool_use_id"])
            elif program := (block.get("caller") or {}).get("tool_id"):
                require(program in running, "a call names a program that is not running")
            elif kind in THINKING:
                given = block.get("signature") or block["data"]
                # Thinking may be dropped from the oldest end, so the first block has no leader.
                before = [*merged[:at], (role, blocks[:place])]
                expected = signature(body, before, previous or given.partition(":")[2])
                require(given == expected, "the block is bound to a different conversation")
                previous = given
    require(not waiting, "each tool_use needs its tool_result in the next turn")
    return previous


def _blocks(content):
    return [{"type": "text", "text": content}] if isinstance(content, str) else content


def _canonical(block):
    if block["type"] == "tool_result":
        return [block["tool_use_id"], _blocks(block.get("content") or [])]
    return block
