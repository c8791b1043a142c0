"""Where a source is, and the sockets that reach it."""

import socket
import sys
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from ipaddress import IPv4Address, ip_address
from urllib.parse import parse_qsl, urlsplit

from phasorguard.core.errors import InputError

_PORTS = {"tcp": 4712, "udp": 4713}
_CONNECT_S, _BUFFER_BYTES = 2.5, 1 << 22


@dataclass(frozen=True)
class Address:
    url: str
    host: str
    port: int
    udp: bool
    stream: int
    spontaneous: bool
    """Send no commands. Over UDP, listen at the address."""
    data_port: int = 0
    """The UDP port that the data comes to, where the commands go another way."""
    group: str = ""
    """The multicast group that the data goes to."""
    interface: str = "0.0.0.0"
    """The address of the network card that joins the group. By default the system chooses."""

    @classmethod
    def parse(cls, url: str) -> "Address":
        try:
            parts = urlsplit(url)
            options = dict(parse_qsl(parts.query, keep_blank_values=True))
            stream, spontaneous = int(options.pop("id", 1)), options.pop("spontaneous", None)
            host, group = parts.hostname or "", options.pop("group", "")
            data_port = int(options.pop("udp", _PORTS["udp"] * bool(group)))
            interface = str(IPv4Address(options.pop("interface", cls.interface)))
            if parts.scheme not in _PORTS or not host or options:
                raise ValueError
            host.encode("idna")
            if _is_group(host) and parts.scheme == "udp" and not data_port:
                group, spontaneous = host, ""
            elif _is_group(host) or (group and not (_is_group(group) and data_port)):
                raise ValueError
            if not (0 <= stream < 2**16 and 0 <= data_port < 2**16):
                raise ValueError
            port = parts.port or _PORTS[parts.scheme]
        except ValueError as error:
            raise InputError(
                f"{url} is not a source: write tcp://HOST:PORT or udp://HOST:PORT, with ?id=N for "
                "the stream's ID code, &spontaneous if it takes no commands, &udp=PORT if its "
                "data comes over UDP, and &group=ADDRESS if that is multicast"
            ) from error
        udp = parts.scheme == "udp"
        return cls(
            url, host, port, udp, stream, spontaneous is not None, data_port, group, interface
        )

    def open(self, stack: ExitStack) -> list[socket.socket]:
        """The socket that takes commands, and then the one for the data if that is another."""
        if not self.udp:
            link = stack.enter_context(socket.create_connection((self.host, self.port), _CONNECT_S))
        elif self.spontaneous:
            link = self._listening(stack, self.host, self.port)
        else:
            link, place = _datagrams(stack, self.host, self.port)
            link.connect(place)
        if not self.data_port:
            return [link]
        # Only the network card that reaches the source is listened on.
        return [link, self._listening(stack, link.getsockname()[0], self.data_port)]

    def _listening(self, stack: ExitStack, host: str, port: int) -> socket.socket:
        link, place = _datagrams(stack, self.group or host, port)
        if not self.group:
            link.bind(place)
            return link
        # Other programs may follow the same group. Windows cannot bind to a group's address.
        link.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        link.bind(("", port) if sys.platform == "win32" else place)
        group = ip_address(self.group)
        if group.version == 4:
            membership = group.packed + IPv4Address(self.interface).packed
            link.setsockopt(socket.IPPROTO_IP, socket.IP_ADD_MEMBERSHIP, membership)
        else:
            link.setsockopt(socket.IPPROTO_IPV6, socket.IPV6_JOIN_GROUP, group.packed + bytes(4))
        return link


def _is_group(host: str) -> bool:
    with suppress(ValueError):
        return ip_address(host).is_multicast
    return False


def _datagrams(stack: ExitStack, host: str, port: int) -> tuple[socket.socket, tuple]:
    family, kind, _, _, place = socket.getaddrinfo(host, port, type=socket.SOCK_DGRAM)[0]
    link = stack.enter_context(socket.socket(family, kind))
    link.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, _BUFFER_BYTES)
    return link, place
