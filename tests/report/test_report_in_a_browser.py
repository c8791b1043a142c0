from dataclasses import replace

import numpy as np
import pytest
from playwright.sync_api import expect

import phasorguard as pg
from phasorguard.core.explanation import FrequencyResponse, Mode, Rocof, ShapePoint, Source
from phasorguard.core.recording import Recording
from phasorguard.explain.find_modes import Modes

LONG = "Northern interconnector, 400 kV substation, feeder bay number "
NAMES = (LONG + "1", LONG + "2", "<img src=x onerror=alert(1)> %{x}", *"ABCDEFG")
FAULTS_S = np.arange(20, 370, 10)
DEEPEST = 22
SHAPE = (ShapePoint("A", 1, 0), ShapePoint("B", 0.5, 170))


@pytest.fixture(scope="module")
def report(make_recording, open_tab, tmp_path_factory):
    """35 faults, a loss of generation, and an oscillation with another fault in it."""

    def deviation_hz(time_s):
        return -0.15 * (1 - np.exp(-(time_s - 420).clip(0) / 2))

    made = make_recording(600, 10, deviation_hz=deviation_hz, origin_s=1_710_504_000, dated=True)
    time_s = made.time_s[:, None]
    made["vm"][:] *= 1 + 0.004 * np.sin(2 * np.pi * 0.8 * time_s) * (time_s > 520)
    for number, at_s in enumerate([*FAULTS_S, 570], 1):
        depth = 0.76 if number == DEEPEST else 0.2 + number / 200
        made["vm"][30 * at_s : 30 * at_s + 4] *= 1 - depth * np.linspace(1, 0.5, 10)
    made["im"][:] *= 1e8
    made.values[30 * 150 : 30 * 300, -1] = np.nan
    findings = pg.analyze(replace(made, pmus=NAMES, units={}), seed=0)
    explained = {
        "frequency": {"response": FrequencyResponse((Rocof(0.5, -70),), power_lost_mw=812)},
        "oscillation": {
            "modes": (Mode(0.8, 2.5, "ringdown", SHAPE),),
            "sources": (Source("Unit 7", "governor", 0.8), Source("Unit 9", "exciter", 0.15)),
        },
    }
    own = [replace(one, **explained.get(one.kind, {})) for one in findings]
    path = tmp_path_factory.mktemp("report") / "report.html"
    pg.write_report(replace(findings, findings=own), path)
    tab = open_tab(path.as_uri(), timezone_id="Asia/Tokyo")
    tab.wait_for_selector("body[data-ready]")
    return tab


def drawn(tab, holder, expression):
    return tab.locator(f"{holder} .plot").first.evaluate(f"plot => {expression}")


def open_first(tab, kind, words=""):
    tab.get_by_label("Kind").select_option(kind)
    tab.get_by_label("Search").fill(words)
    row = tab.locator("#findings tbody tr:visible").first
    row.get_by_role("button").press("Enter")
    expect(tab.locator("#detail h3").first).to_contain_text(f"{row.get_attribute('data-number')}. ")


def lowest_voltage(tab):
    return drawn(tab, "#detail", "Math.min(...plot.data.filter(t => t.yaxis == 'y').at(-1).y)")


def test_it_leads_with_the_largest_and_clips_nothing(report):
    expect(report.locator("#findings tbody tr").first).to_contain_text("2024-03-15 12:03:50.00")
    expect(report.locator("#detail")).to_contain_text("dip 76 %")
    assert lowest_voltage(report) == pytest.approx(-76, abs=0.2)
    assert drawn(report, "#detail", "plot.layout.shapes.map(one => one.x0)") == [0]
    assert drawn(report, "#overview", "plot.layout.yaxis2.range[0]") < -76
    assert drawn(report, "#overview", "plot.layout.xaxis.range[0]").startswith("2024-03-15 12:00")


def test_names_stay_whole_and_apart_and_each_tick_has_its_own_multiplier(report):
    assert report.locator("#detail .key button").all_inner_texts()[:3] == list(NAMES[:3])
    labels = report.locator("#detail .y3tick").all_text_contents()
    assert "\u22124T" in labels
    drawn(report, "#detail", "Plotly.Fx.hover(plot, [{curveNumber: 6, pointNumber: 46}])")
    expect(report.locator("#detail .hovertext")).to_contain_text(NAMES[2])
    assert not report.locator("img").count()
    report.locator("#detail .key button").first.click()
    assert drawn(report, "#detail", "plot.data.filter(t => t.visible === false).length") == 3


def test_it_sorts_and_opens_the_least_finding_too(report):
    report.get_by_role("button", name="Onset").click()
    open_first(report, "voltage")
    assert lowest_voltage(report) == pytest.approx(-20.5, abs=0.2)
    open_first(report, "", "12:00:30")
    assert report.locator("#findings tbody tr:visible").count() == 1


def test_a_frequency_event_has_its_levels_marked(report):
    open_first(report, "frequency")
    expect(report.locator("#detail")).to_contain_text("Generation lost: 812 MW")
    marks = dict(
        text.split() for text in report.locator("#detail .annotation").all_text_contents()[1:4]
    )
    assert {name: float(hertz) for name, hertz in marks.items()} == pytest.approx(
        {"before": 60.011, "extreme": 59.86, "settled": 59.861}, abs=0.004
    )


def test_a_fault_does_not_flatten_an_oscillation(report):
    open_first(report, "oscillation", "12:08:4")
    assert lowest_voltage(report) < -15
    low, high = drawn(report, "#detail", "plot.layout.yaxis.range")
    assert -1 < low < -0.4 < 0.4 < high < 1
    assert drawn(report, ".compasses", "plot.data.at(-1).theta[1]") == 170
    expect(report.locator(".sources li").first).to_contain_text("Unit 7 (80%)")


def test_a_mark_on_the_overview_opens_its_finding(report):
    report.locator("#overview .points path").first.click(force=True)
    expect(report.locator("#detail")).to_contain_text("dip 76 %")


def test_coverage_shows_when_a_pmu_was_out(report):
    worst = report.locator(".coverage tbody tr").first
    expect(worst).to_contain_text("75.0")
    whole = worst.locator("svg").bounding_box()
    box = worst.locator("path.out").evaluate("path => path.getBoundingClientRect().toJSON()")
    shares = [(box[edge] - whole["x"]) / whole["width"] for edge in ("left", "right")]
    assert shares == pytest.approx([0.25, 0.5], abs=0.01)


def test_a_phone_in_the_dark_and_paper(report):
    report.emulate_media(color_scheme="dark")
    report.set_viewport_size({"width": 390, "height": 800})
    report.wait_for_function("() => document.querySelector('#detail .plot').layout.width < 390")
    assert report.evaluate("document.documentElement.scrollWidth") <= 390
    expect(report.locator("body")).to_have_css("background-color", "rgb(13, 20, 32)")
    report.set_viewport_size({"width": 688, "height": 800})
    report.emulate_media(media="print")
    report.evaluate("dispatchEvent(new Event('beforeprint'))")
    expect(report.locator("body")).to_have_css("background-color", "rgb(255, 255, 255)")
    assert (
        report.locator("#printed .waveform .plot").count()
        == 1 + report.locator("#findings tbody tr:visible").count()
    )
    assert not report.locator("details:not([open])").count()
    assert report.evaluate("document.documentElement.scrollWidth") <= 688


def test_dead_pmus_are_the_headline(make_recording, tmp_path, open_tab):
    recording = make_recording(20, 35)
    recording.values[30:, 5:] = np.nan
    pg.write_report(pg.analyze(recording, seed=0), tmp_path / "a.html")
    text = open_tab((tmp_path / "a.html").as_uri(), java_script_enabled=False).inner_text("body")
    assert "81% of the data was unusable" in text and "30 of 35 PMUs" in text


@pytest.mark.parametrize(("quantity", "rate_hz"), [("f", 0.25), ("vm", 120)])
def test_one_channel_that_never_moves_but_once(quantity, rate_hz, tmp_path):
    values = np.full((600, 1, 1), 60.0) + 1e-5 * (np.arange(600) % 3)[:, None, None]
    values[300:] *= {"f": 0.99, "vm": 0.5}[quantity]
    made = Recording(np.arange(600) / rate_hz, ("Only",), (quantity,), values, rate_hz, 60)
    findings = pg.analyze(made, seed=0)
    pg.write_report(findings, tmp_path / "a.html")
    (panel,) = findings.overview.chart_of(findings[0]).panels
    assert np.nanmin(panel.lines) == pytest.approx({"f": 59.4, "vm": -50}[quantity], abs=0.01)


def test_each_mode_has_its_own_line_of_damping(tmp_path, open_tab):
    track = tuple(
        Mode(hertz + k % 2 / 100, damping - k, "ambient", SHAPE, None, (0, 20), None, 0, 60 * k)
        for k in range(1, 5)
        for hertz, damping in ((0.25, 12), (0.6, 6))
    )
    pg.write_report(Modes("ambient.csv", track[-2:], track), tmp_path / "modes.html")
    tab = open_tab((tmp_path / "modes.html").as_uri())
    expect(tab.locator("#damping .key button")).to_have_text(["0.255 Hz", "0.605 Hz"])
    assert drawn(tab, "#damping", "plot.data.map(t => t.y)") == [[11, 10, 9, 8], [5, 4, 3, 2]]
    expect(tab.locator(".compasses figcaption").first).to_contain_text("0.60 Hz")
