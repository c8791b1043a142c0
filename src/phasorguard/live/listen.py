"""Opens the socket that a server listens on."""

import socket

from phasorguard.core.errors import InputError


def listener(host: str, port: int, udp: bool = False) -> socket.socket:
    try:
        if not udp:
            return socket.create_server((host, port))
        door = socket.socket(type=socket.SOCK_DGRAM)
        door.bind((host, port))
    except (OSError, OverflowError) as error:
        raise InputError(
            f"cannot listen on {host}:{port} ({error}): choose another port"
        ) from error
    return door
