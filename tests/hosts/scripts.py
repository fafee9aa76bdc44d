"""Replies and checks that the frameworks' tests share."""

from hosts.loopback import retrieve, run
from hosts.outputs import failing_run

from token_optimizer.values.messages import spill_id

LOOK = retrieve(spill_id(failing_run()), query="test_case_217")
READS = [run(f"cat chapter{number}.md") for number in range(8)]


def sessions(host):
    return sorted(record.id for record in host.log.records())
