"""The log and the archive in PostgreSQL, for replicas that share sessions."""

from token_optimizer.stores.postgres.archive import PostgresArchive
from token_optimizer.stores.postgres.connections import Connections
from token_optimizer.stores.postgres.log import PostgresLog


class Database:
    """The log and the archive of one database. It connects at its first use."""

    def __init__(self, url: str) -> None:
        connections = Connections(url)
        self.archive = PostgresArchive(connections)
        self.log = PostgresLog(connections, self.archive)
