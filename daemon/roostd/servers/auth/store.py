"""Keeps each login in a file of its own, which only the user can read."""

import asyncio
import contextlib
import fcntl
import glob
import hashlib
import os
from collections.abc import AsyncIterator

import msgspec
from msgspec import Struct

from roostd.servers.auth.errors import LoginError, Outage
from roostd.storage import write_atomically

FORMAT_VERSION = 1

_LOCK_RETRY_SECONDS = 0.05
_LOCK_SECONDS = 60


class Client(Struct, frozen=True):
    """Who Roost is to one provider. `auth_method` is how it proves that at the token endpoint."""

    id: str
    secret: str | None = None
    auth_method: str = "none"


class Grant(Struct, frozen=True):
    """Where tokens come from. It is fixed at login, so no later metadata can redirect a refresh."""

    issuer: str
    token_endpoint: str
    revocation_endpoint: str | None
    client: Client
    resource: str | None
    scope: str


class Tokens(Struct, frozen=True):
    access: str
    refresh: str | None = None
    renew_at: float | None = None  # Unix time, just ahead of the expiry.


class _Versioned(Struct, frozen=True):
    version: int


class Login(_Versioned, frozen=True):
    name: str
    grant: Grant
    tokens: Tokens | None  # None once the provider has ended the login.


def path_for(state_folder: str, *key: object) -> str:
    name = hashlib.sha256(repr(key).encode()).hexdigest()[:32]
    return os.path.join(state_folder, "logins", f"{name}.json")


def paths_named(state_folder: str, name: str) -> list[str]:
    """Those of all the logins of that entry name, at any URL. It blocks."""
    found = []
    for path in sorted(glob.glob(os.path.join(glob.escape(state_folder), "logins", "*.json"))):
        with contextlib.suppress(LoginError):  # A file that cannot be read has no name.
            if (login := LoginFile(path).read()) and login.name == name:
                found.append(path)
    return found


class LoginFile:
    def __init__(self, path: str) -> None:
        self.path = path

    def read(self) -> Login | None:
        try:
            with open(self.path, "rb") as file:
                data = file.read()
            version = msgspec.json.decode(data, type=_Versioned).version
            if version > FORMAT_VERSION:
                raise LoginError(
                    f"{self.path} has format version {version}, from a newer Roost. Upgrade Roost"
                )
            return msgspec.json.decode(data, type=Login)
        except FileNotFoundError:
            return None
        except OSError as error:
            raise LoginError(f"{self.path} cannot be read: {error.strerror}") from None
        except msgspec.DecodeError, UnicodeError, RecursionError:
            raise LoginError(f"{self.path} is damaged. Delete it, and log in again") from None

    async def write(self, login: Login | None) -> None:
        """None removes the file. One that cannot be read is left as it is."""
        try:
            await asyncio.to_thread(self._write, login)
        except OSError as error:
            raise self._unwritable(error) from None

    @contextlib.asynccontextmanager
    async def locked(self) -> AsyncIterator[None]:
        """Admits one change at a time, also among daemons on other sockets that share the file."""
        try:
            os.makedirs(os.path.dirname(self.path), mode=0o700, exist_ok=True)
            lock = os.open(self.path.removesuffix("json") + "lock", os.O_RDWR | os.O_CREAT, 0o600)
        except OSError as error:
            raise self._unwritable(error) from None
        with contextlib.ExitStack() as held:
            held.callback(os.close, lock)
            await self._take(lock)
            held.callback(fcntl.flock, lock, fcntl.LOCK_UN)  # A child being spawned has a copy.
            yield

    async def _take(self, lock: int) -> None:
        for _ in range(int(_LOCK_SECONDS / _LOCK_RETRY_SECONDS)):
            try:
                return fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                await asyncio.sleep(_LOCK_RETRY_SECONDS)
            except OSError as error:
                raise LoginError(f"{self.path} cannot be locked: {error.strerror}") from None
        raise Outage(f"another Roost daemon has been changing {self.path} for {_LOCK_SECONDS} s")

    def _write(self, login: Login | None) -> None:
        is_there = self.read() is not None
        if login:
            write_atomically(self.path, msgspec.json.encode(login))
        elif is_there:
            os.unlink(self.path)

    def _unwritable(self, error: OSError) -> LoginError:
        return LoginError(f"{self.path} cannot be written: {error.strerror}")
