"""`--host` and `--port`."""

import argparse
import ipaddress
import os
import socket
from dataclasses import dataclass

from agentsan.model.errors import UsageError

_LOOPBACK = "127.0.0.1"


@dataclass(frozen=True, slots=True)
class Address:
    host: str  # In figures, so that what was judged to be loopback is what is listened on.
    port: int

    @property
    def is_loopback(self) -> bool:
        return ipaddress.ip_address(self.host).is_loopback

    @property
    def url(self) -> str:
        return f"http://[{self.host}]:{self.port}" if ":" in self.host else f"http://{self.host}:{self.port}"

    def listen(self) -> socket.socket:
        family = socket.AF_INET6 if ":" in self.host else socket.AF_INET
        try:
            return socket.create_server((self.host, self.port), family=family)
        except OSError as error:
            reason = os.strerror(error.errno or 0)
            where = "" if self.host == _LOOPBACK else f" on {self.host}"
            raise UsageError(f"port {self.port} cannot be used{where} ({reason}); choose another with --port") from None


def add_options(parser: argparse.ArgumentParser, port: int, elsewhere: str) -> None:
    parser.add_argument("--port", type=int, default=port, metavar="N", help=f"default: {port}")
    parser.add_argument("--host", default=_LOOPBACK, metavar="ADDRESS", help=f"default: {_LOOPBACK}; {elsewhere}")


def address_of(options: argparse.Namespace, *, lowest_port: int = 1) -> Address:
    if not lowest_port <= options.port < 2**16:
        raise UsageError(f"--port {options.port}: expected a number from {lowest_port} to 65535")
    try:
        found = socket.getaddrinfo(options.host, None, type=socket.SOCK_STREAM)
    except (OSError, UnicodeError):
        raise UsageError(f"--host {options.host}: expected an address of this machine, or a name for one") from None
    return Address(str(min(found, key=lambda one: one[0] != socket.AF_INET)[4][0]), options.port)
