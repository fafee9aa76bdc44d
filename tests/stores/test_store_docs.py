"""The examples of docs/deploying.md."""

import shlex

from click.testing import CliRunner
from support import code_blocks, user

from token_optimizer import Host
from token_optimizer.cli import main


def test_the_commands_copy_a_home_into_the_database(server, monkeypatch):
    with Host.load() as host:
        host.session("local").prepare([user()])
    (block,) = code_blocks("docs/deploying.md", "sh")
    (_, assignment), (_, *command) = (
        shlex.split(line, comments=True) for line in block.splitlines()
    )
    variable, _, url = assignment.partition("=")
    assert url.startswith("postgresql://")
    monkeypatch.setenv(variable, server.url(server.new_database()))
    assert CliRunner().invoke(main, command).stdout.startswith("Copied 1 session")
    with Host.load() as host:
        assert [record.id for record in host.log.records()] == ["local"]


def test_the_program_prints_what_its_comments_say(store, capsys):
    (program,) = code_blocks("docs/deploying.md", "python")
    exec(program, names := {})
    names["host"].close()
    printed = capsys.readouterr().out.splitlines()
    assert printed == ["[]", "['acme/ticket-7']"]
    assert all(map(str.endswith, program.splitlines()[-2:], printed))
