"""Decide who connects, and to where."""

import json
import os
from collections.abc import Mapping
from dataclasses import asdict, dataclass, replace
from typing import Self

from ckpttrace.record.accounts import NO_HOME, Account, account, nobody
from ckpttrace.record.cluster import Cluster
from ckpttrace.record.processes import Process

# Any of these means that the user has said how to connect. PGDATA or PGTZ, say, do not.
_CONNECTION_VARIABLES = (
    *("PGHOST", "PGHOSTADDR", "PGPORT", "PGSERVICE"),
    *("PGUSER", "PGDATABASE", "PGPASSWORD", "PGPASSFILE"),
)


@dataclass(frozen=True, kw_only=True)
class Target:
    """Where and as whom the SQL child connects. With `as_owner`, `user` is the server's owner."""

    cluster: Cluster
    user: Account
    as_owner: bool
    dsn: str
    environment: dict[str, str]

    def to_json(self) -> bytes:
        return json.dumps(asdict(self)).encode()

    @classmethod
    def from_json(cls, text: bytes) -> Self:
        fields = json.loads(text)
        fields["cluster"]["postmaster"] = Process(**fields["cluster"]["postmaster"])
        return cls(**fields | {"cluster": Cluster(**fields["cluster"]), "user": Account(**fields["user"])})


def target_for(
    cluster: Cluster, dsn: str | None, caller: Account, environment: Mapping[str, str] = os.environ
) -> Target:
    """The caller connects if they said how and are not root; otherwise the server's owner does."""
    chosen = dsn is not None or any(environment.get(name) for name in _CONNECTION_VARIABLES)
    kept = {name: value for name, value in environment.items() if chosen and name.startswith(("PG", "KRB5"))}
    as_owner = not chosen or caller.uid == 0
    user = _owner(cluster) if as_owner else caller
    # The owner's own files, such as a service file, must not steer the caller's password elsewhere.
    home = NO_HOME if chosen and as_owner else user.home
    return Target(
        cluster=cluster, user=user, as_owner=as_owner, dsn=dsn or "", environment=kept | {"HOME": home}
    )


def _owner(cluster: Cluster) -> Account:
    server = cluster.postmaster
    if server.uid == 0:  # possible in a user namespace
        return nobody()
    # A container may run its server in group 0, which on the host is root's group.
    return replace(account(server.uid), gid=server.gid or nobody().gid, groups=())
