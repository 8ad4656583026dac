"""Who may open Flower."""

from __future__ import annotations

import os
import secrets
from dataclasses import dataclass, field

from evalfarm_core.errors import BadInput

OURS, FLOWERS = "EVALFARM_FLOWER_AUTH", "FLOWER_BASIC_AUTH"


@dataclass(frozen=True)
class Logins:
    pairs: tuple[str, ...] = field(repr=False)
    """Each is `user:password`."""
    variable: str | None
    """Where they came from; None if the one login was generated."""

    @property
    def user(self) -> str:
        return self.pairs[0].partition(":")[0]

    @property
    def new_password(self) -> str | None:
        """Only a generated password is ever shown."""
        return None if self.variable else self.pairs[0].partition(":")[2]

    def __str__(self) -> str:
        password = f"password {self.new_password}" if self.new_password else f"password in {self.variable}"
        return f"user {self.user}, {password}"


def flower_logins() -> Logins:
    for variable in (OURS, FLOWERS):
        if given := os.environ.get(variable, "").strip():
            pairs = [given] if variable == OURS else [pair.strip() for pair in given.split(",")]
            if not all(map(_is_login, pairs)):
                raise BadInput(
                    f"{variable} must read user:password, with both filled in, in printable ASCII. "
                    "Unset it to have a password generated.",
                    code="bad_settings",
                )
            return Logins(tuple(pairs), variable)
    return Logins((f"admin:{secrets.token_hex(12)}",), None)


def _is_login(pair: str) -> bool:
    user, _, password = pair.partition(":")
    return bool(user and password) and pair.isascii() and pair.isprintable()
