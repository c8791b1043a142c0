"""The monitor's speed, memory and alarm delays, without sockets.

pip install pyc37; python benchmarks/live.py decoding deciding delays day
"""

import resource
import sys
import tempfile
import time
import timeit
from collections import Counter
from dataclasses import replace
from functools import partial
from itertools import pairwise

import numpy as np

import phasorguard as pg
from phasorguard.core.windows import KINDS
from phasorguard.demonstration import simulated_recording
from phasorguard.detect.calibration_scenes import event_recordings
from phasorguard.io.c37118.configuration import configuration_frames
from phasorguard.io.c37118.data import DataCodec
from phasorguard.io.c37118.decoder import Decoder
from phasorguard.io.c37118.frames import Kind, checked
from phasorguard.io.c37118.outgoing import configuration_of, data_of
from phasorguard.live.frame_handler import FrameHandler, MonitorSettings
from phasorguard.live.joiner import Joiner
from phasorguard.live.journal import Journal
from phasorguard.live.watcher import Watcher


def fleet(story, pmus, seconds, repeats=1):
    """The demo's recording from 15 s on, with its fault, spread over more PMUs and frames."""
    values = story.values[450 : 450 + 30 * seconds, np.arange(pmus) % 10].repeat(repeats, axis=0)
    values = values * (1 + 1e-6 * np.random.default_rng(0).standard_normal(values.shape))
    names, rate_hz = tuple(f"PMU {k}" for k in range(pmus)), 30.0 * repeats
    return replace(
        story,
        time_s=np.arange(len(values)) / rate_hz,
        pmus=names,
        values=values,
        rate_hz=rate_hz,
        units={},
    )


def encoded(recording, first=0):
    data = data_of(recording, np.arange(len(recording.time_s)), first)
    return DataCodec(configuration_of(recording)).encode(data)


def decoding(story):
    from pyc37.frame import CommonFrame

    for pmus in (41, 160):
        # pyc37 takes a float frequency only as a deviation, and only the 2005 edition.
        recording = fleet(story, pmus, 1)
        recording["f"][:] -= 60
        configuration = configuration_of(recording)
        data = data_of(recording, np.arange(30), 30 * 1_700_000_000)
        frames = DataCodec(configuration).encode(
            data._replace(rocof_hz_per_s=0 * data.frequency_hz)
        )
        described, whole = (
            checked(bytes([0xAA, one[1] - 1]) + one[2:-2])
            for one in (configuration_frames(configuration, Kind.CFG2, 1)[0], frames[1])
        )
        decoder, known = Decoder(), CommonFrame.convert2frame(described)
        decoder.feed(described)

        def theirs(whole=whole, known=known):
            found = CommonFrame.convert2frame(whole, known)
            return np.array(found.get_phasors()), np.array(found.get_freq())

        assert np.allclose(theirs()[0][..., 0].ravel(), decoder.feed(whole)[0].data.magnitude[0])
        one, second, peer = (
            1e6 * min(timeit.repeat(run, number=5, repeat=5)) / 5
            for run in (partial(decoder.feed, whole), partial(decoder.feed, whole * 30), theirs)
        )
        print(
            f"{pmus} PMUs: {one:.0f} us a frame, {second / 30:.1f} us when 30 come at once; pyc37 "
            f"{peer:.0f} us"
        )


def handler(recording, folder, decisions_per_s=None):
    counts = Counter()
    decoder, joiner = Decoder(counts), Joiner(1, 0, counts)
    settings = MonitorSettings(pg.load_model("events"), 0, decisions_per_s=decisions_per_s)
    monitor = FrameHandler(settings, Journal(folder, counts), lambda _: None)
    decoder.feed(b"".join(configuration_frames(configuration_of(recording), Kind.CFG3)))

    def handle(data):
        for block in decoder.feed(data):
            joiner.add(0, block, 0)
        monitor.take(joiner.release(0))

    return handle, monitor


def deciding(story):
    for pmus, seconds, repeats, pace in ((41, 45, 1, None), (160, 45, 1, None), (1000, 30, 2, 5)):
        recording, spent = fleet(story, pmus, seconds, repeats), []
        with tempfile.TemporaryDirectory() as folder:
            handle, monitor = handler(recording, folder, pace)
            for whole in encoded(recording):
                began = time.thread_time()
                handle(whole)
                spent.append(time.thread_time() - began)
        spent = 1000 * np.array(spent[int(16 * recording.rate_hz) :])
        decisions = np.quantile(
            list(monitor.decision_ms)[-(seconds - 16) * (pace or 30) :], [0.5, 0.99]
        )
        print(
            f"{pmus} PMUs at {recording.rate_hz:g} frames/s: "
            f"{spent.mean() * recording.rate_hz / 10:.0f} % of a core; "
            f"ms a frame, all work, {np.quantile(spent, [0.5, 0.99]).round(1)}; decisions "
            f"{decisions.round(1)}"
        )


def delays(_):
    """On test grids, for the events that end as findings, at five decisions a second."""
    model, late, states = pg.load_model("events"), {kind: [] for kind in KINDS}, Counter()
    for number in range(8):
        for scene, recording in event_recordings("test", 2027, number):
            watcher, updates, step = (
                Watcher(recording, model, 0),
                [],
                max(round(recording.rate_hz / 5), 1),
            )
            edges = [0, *range(int(16 * recording.rate_hz), len(recording.time_s), step), None]
            for first, stop in pairwise(edges):
                updates += watcher.feed(recording.rows(slice(first, stop)))
                watcher.decide()
                updates += watcher.preview() or []
            updates += watcher.finish()
            states.update(one.state for one in updates if one.alarm.finding.kind in KINDS)
            for cause in (effect.cause for effect in scene.effects):
                for alarm in (one.alarm for one in updates if one.state == "ended"):
                    if (
                        alarm.finding.kind == cause.kind
                        and abs(alarm.finding.start_s - cause.onset_s) < 4
                    ):
                        late[cause.kind].append(
                            (alarm.raised_s - cause.onset_s) * (cause.frequency_hz or 1)
                        )
    for (kind, own), aim in zip(late.items(), (1, 3, 5), strict=True):
        print(
            f"{kind}: median {np.median(own):.1f}, {np.sum(np.array(own) <= aim)} of {len(own)} "
            f"within {aim}"
        )
    print(dict(states))


def day(story):
    recording = replace(story, pmus=story.pmus[:1], values=story.values[:, :1])
    with tempfile.TemporaryDirectory() as folder:
        handle, monitor = handler(recording, folder)
        for lap in range(480):
            handle(b"".join(encoded(recording, lap * len(recording.time_s))))
            if lap % 120 == 119 or lap == 19:
                print(
                    f"{(lap + 1) / 20:g} h: peak {resource.getrusage(0).ru_maxrss / 1024:.0f} MB",
                    flush=True,
                )
    print(dict(+monitor.counts))


if __name__ == "__main__":
    demo = simulated_recording(0)
    for part in sys.argv[1:]:
        {"decoding": decoding, "deciding": deciding, "delays": delays, "day": day}[part](demo)
