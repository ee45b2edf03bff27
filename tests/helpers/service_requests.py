"""Requests that occupy a server."""

import socket

import httpx
import numpy as np

from tests.helpers.images import create_photo, encode_image


def create_heavy_files(side):
    """Return a small upload whose mask touches every tile."""
    mask = np.zeros((side, side), bool)
    mask[50::100] = True
    image = np.resize(create_photo(100, 100)[..., 1], (side, side))
    return {"image": encode_image(image, compress_level=1), "mask": encode_image(mask)}


def connect_to_server(server):
    return socket.create_connection(("127.0.0.1", httpx.URL(server.url).port), timeout=60)


def send_without_reading(server, files, max_body_bytes=None, **request_options):
    """Send POST /inpaint, with its body truncated to `max_body_bytes`, and return the open socket."""
    request = httpx.Request("POST", f"{server.url}/inpaint", files=files, **request_options)
    headers = "".join(f"{name}: {value}\r\n" for name, value in request.headers.items())
    connection = connect_to_server(server)
    connection.sendall(f"POST /inpaint HTTP/1.1\r\n{headers}\r\n".encode() + request.read()[:max_body_bytes])
    return connection
