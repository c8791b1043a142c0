"""The monitor's web server: the live page, /healthz and Prometheus /metrics."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from functools import lru_cache
from importlib.resources import files
from threading import Thread

import uvicorn
from prometheus_client import CONTENT_TYPE_LATEST, generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from starlette.applications import Starlette
from starlette.middleware import Middleware
from starlette.middleware.trustedhost import TrustedHostMiddleware
from starlette.requests import Request
from starlette.responses import JSONResponse, Response
from starlette.routing import Route

from phasorguard.core.errors import InputError
from phasorguard.live.listen import listener
from phasorguard.live.view import View

USUAL_PORT, MOST_CONNECTIONS = 8118, 64
_LOOPBACK = ["127.0.0.1", "localhost"]
_ASSETS = {
    "/": ("index.html", "text/html"),
    "/live.js": ("live.js", "text/javascript"),
    "/live.css": ("live.css", "text/css"),
}
_HEADERS = {"Content-Security-Policy": "default-src 'self'; img-src data:; frame-ancestors 'none'"}
_SLOW_S, _FRESH_S = 3.0, 0.2


class _Metrics:
    def __init__(self, view: View) -> None:
        self.view = view

    def collect(self) -> Iterator[Metric]:
        for name, count in self.view.counts().items():
            yield CounterMetricFamily(f"phasorguard_{name}", name.replace("_", " "), count)
        watching = self.view.status() == "watching"
        yield GaugeMetricFamily(
            "phasorguard_watching",
            "1 while no source and under a quarter of the PMUs are out",
            watching,
        )
        times = GaugeMetricFamily(
            "phasorguard_decision_seconds", "of the last 1,000", labels=["quantile"]
        )
        for share, ms in self.view.decision_ms().items():
            times.add_metric([share], ms / 1000)
        yield times


def application(view: View, hosts: list[str]) -> Starlette:
    @lru_cache(maxsize=1)
    def state_at(_tick: float) -> Response:
        return JSONResponse(view.state())

    def asset(request: Request) -> Response:
        name, kind = _ASSETS[request.url.path]
        return Response(
            (files("phasorguard.live") / "static" / name).read_bytes(), 200, _HEADERS, kind
        )

    def state(request: Request) -> Response:
        now, seen = time.monotonic(), request.query_params.get("seen", "")
        # Browsers ask for the present and are sent no backlog, so a slow one costs nothing.
        if seen.isascii() and seen.isdigit() and now - float(seen) > _SLOW_S:
            view.handler.counts["slow_browser_polls"] += 1
        return state_at(now // _FRESH_S)

    def waveform(request: Request) -> Response:
        plots = view.waveform(request.path_params["alarm"])
        return JSONResponse(plots, 404 if plots is None else 200)

    def health(_: Request) -> Response:
        status = view.status()
        return JSONResponse({"status": status}, 200 if status in ("watching", "starting") else 503)

    def metrics(_: Request) -> Response:
        return Response(generate_latest(_Metrics(view)), media_type=CONTENT_TYPE_LATEST)

    routes = {
        "/state": state,
        "/waveform/{alarm}": waveform,
        "/healthz": health,
        "/metrics": metrics,
    }
    return Starlette(
        routes=[Route(*route) for route in (dict.fromkeys(_ASSETS, asset) | routes).items()],
        # Otherwise any web site could read the page, by pointing its own name at this machine.
        middleware=[Middleware(TrustedHostMiddleware, allowed_hosts=hosts)],
    )


@contextmanager
def serving(view: View, host: str, port: int | None) -> Iterator[str]:
    """Yields the page's address. Without a port it takes the usual one or, if that is busy, any."""
    try:
        door = listener(host, USUAL_PORT if port is None else port)
    except InputError:
        if port is not None:
            raise
        door = listener(host, 0)
    app = application(view, _LOOPBACK if host in _LOOPBACK else ["*"])
    settings = uvicorn.Config(
        app, log_level="critical", limit_concurrency=MOST_CONNECTIONS, timeout_graceful_shutdown=1
    )
    server = uvicorn.Server(settings)
    thread = Thread(target=server.run, args=([door],), daemon=True)
    thread.start()
    try:
        yield f"http://{host}:{door.getsockname()[1]}/"
    finally:
        server.should_exit = True
        thread.join(2)
        door.close()
