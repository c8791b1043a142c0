"""The monitor's web server: the live page, /healthz and Prometheus /metrics."""

import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import lru_cache
from importlib.resources import files
from pathlib import Path
from socket import socket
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
from phasorguard.live.alarm_index import AlarmFilter, severity_of
from phasorguard.live.listen import listener
from phasorguard.live.view import PAGE_ALARMS, View
from phasorguard.report.assets import LIBRARY, STATIC

USUAL_PORT, MOST_CONNECTIONS = 8118, 64
_LOOPBACK = ["127.0.0.1", "localhost"]
_OWN = files("phasorguard.live") / "static"
_ASSETS = {
    "/": (_OWN / "index.html", "text/html"),
    "/live.js": (_OWN / "live.js", "text/javascript"),
    "/live.css": (_OWN / "live.css", "text/css"),
    "/charts.js": (STATIC / "charts.js", "text/javascript"),
    "/pages.css": (STATIC / "pages.css", "text/css"),
    "/plotly.js": (LIBRARY, "text/javascript"),
}
_HEADERS = {
    # Plotly writes its own styles into the page.
    "Content-Security-Policy": "default-src 'self'; style-src 'self' 'unsafe-inline'; "
    "img-src data: blob:; frame-ancestors 'none'"
}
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

    @lru_cache(maxsize=1)
    def present_at(_version: str | None) -> Response:
        return JSONResponse(view.present())

    def asset(request: Request) -> Response:
        file, kind = _ASSETS[request.url.path]
        return Response(file.read_bytes(), 200, _HEADERS, kind)

    def state(request: Request) -> Response:
        now, seen = time.monotonic(), _number(request, "seen")
        # Browsers ask for the present and are sent no backlog, so a slow one costs nothing.
        if seen and now - seen > _SLOW_S:
            view.handler.counts["slow_browser_polls"] += 1
        return state_at(now // _FRESH_S)

    def present(_: Request) -> Response:
        return present_at(view.traces_version())

    def log(request: Request) -> Response:
        kind, least, state, words = (request.query_params.get(k, "") for k in AlarmFilter._fields)
        wanted = AlarmFilter(kind, severity_of({"severity": least}), state, words)
        return JSONResponse(view.log(wanted, _number(request, "page")))

    def alarm(request: Request) -> Response:
        entry = view.alarm(request.path_params["alarm"])
        return JSONResponse(entry, 404 if entry is None else 200)

    def waveform(request: Request) -> Response:
        chart = view.waveform(request.path_params["alarm"])
        return Response(chart, 404 if chart is None else 200, media_type="application/json")

    def acknowledge(request: Request) -> Response:
        # A browser lets no other site's page send this header, so none can acknowledge an alarm.
        if "x-phasorguard" not in request.headers:
            return Response("send the header X-Phasorguard", 403)
        if len(alarm_ids := request.query_params.getlist("id")) > PAGE_ALARMS:
            return Response(f"give at most {PAGE_ALARMS} alarms", 400)
        view.acknowledge(alarm_ids)
        return Response(status_code=204)

    def health(_: Request) -> Response:
        status = view.status()
        return JSONResponse({"status": status}, 200 if status in ("watching", "starting") else 503)

    def metrics(_: Request) -> Response:
        return Response(generate_latest(_Metrics(view)), media_type=CONTENT_TYPE_LATEST)

    routes = {
        "/state": state,
        "/present": present,
        "/log": log,
        "/alarm/{alarm}": alarm,
        "/waveform/{alarm}": waveform,
        "/healthz": health,
        "/metrics": metrics,
    }
    return Starlette(
        routes=[
            *(Route(*route) for route in (dict.fromkeys(_ASSETS, asset) | routes).items()),
            Route("/acknowledge", acknowledge, methods=["POST"]),
        ],
        # Otherwise any web site could read the page, by pointing its own name at this machine.
        middleware=[Middleware(TrustedHostMiddleware, allowed_hosts=hosts)],
    )


def _number(request: Request, name: str) -> int:
    """0 unless it is a whole number."""
    text = request.query_params.get(name, "")
    return int(text) if text.isascii() and text.isdigit() and len(text) < 13 else 0


def _usual_listener(host: str, note: Path) -> socket:
    """On the port of the last run, which `note` keeps; or else the usual one; or else any."""
    ports, door = [USUAL_PORT], None
    with suppress(OSError, ValueError):
        ports.insert(0, int(note.read_text("ascii")))
    for port in ports:
        with suppress(InputError):
            door = door or listener(host, port)
    door = door or listener(host, 0)
    with suppress(OSError):
        note.write_text(f"{door.getsockname()[1]}\n", "ascii")
    return door


@contextmanager
def serving(view: View, host: str, port: int | None) -> Iterator[str]:
    """Yields the page's address. Without a port, a log folder keeps its port between runs."""
    note = view.handler.journal.folder / "page-port.txt"
    door = _usual_listener(host, note) if port is None else listener(host, port)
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
