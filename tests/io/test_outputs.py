"""Nothing is lost or mixed."""

import shutil
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import polars as pl
import pytest
import zarr

import phasorguard as pg
from phasorguard.core.resume import kept_arrays, resumable
from phasorguard.core.windows import CLASSES, LABELS, Windows
from phasorguard.io.dataset import load_dataset, read_blocks, write_dataset
from phasorguard.io.write_table import write_table

FINDINGS = pl.DataFrame({"kind": ["voltage"], "start_s": [1.0], "frequency_hz": [60.0]})
VENDORS = "Timestamp,Süd frequency\n" + "".join(f"{k / 10},60.0{k}\n" for k in range(200))


def test_a_second_run_on_an_output_in_use_is_refused(tmp_path, make_recording):
    def second():
        with resumable(tmp_path / "a.csv", {}, 2):
            pass

    with resumable(tmp_path / "a.csv", {}, 1) as (folder, _), ThreadPoolExecutor(1) as pool:
        (folder / "part").touch()
        for run in (second, lambda: pg.write_recording(make_recording(1), tmp_path / "a.csv")):
            with pytest.raises(pg.InputError, match="another run is writing"):
                pool.submit(run).result()
        assert (folder / "part").exists()
    second()
    assert not list(tmp_path.iterdir())


def test_two_simulations_cannot_mix_their_rows(tmp_path):
    case, out = pg.load_case("wscc9"), tmp_path / "a.parquet"

    def intrude(*_):
        with pytest.raises(pg.InputError, match="another run is writing"):
            pg.simulate_stability(case, 8, out=out, seed=2)

    found = pg.simulate_stability(case, 8, out=out, seed=1, progress=intrude).collect()
    assert found.equals(pg.simulate_stability(case, 8, seed=1).collect())


@pytest.mark.parametrize("damaged", ["job.json", "0.npz"])
def test_a_damaged_resume_folder_gives_one_message(tmp_path, damaged):
    def run():
        with resumable(tmp_path / "a", {}, None) as (folder, _):
            kept_arrays(folder / "0", lambda: {"x": np.ones(99)})
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        run()
    file = tmp_path / "a.partial" / damaged
    file.write_bytes(file.read_bytes()[:-9])
    with pytest.raises(pg.InputError, match=r"a\.partial.* damaged.*delete it"):
        run()


def test_a_folder_that_we_did_not_make_is_kept(tmp_path):
    (tmp_path / "a.partial").mkdir()
    (tmp_path / "a.partial/notes.txt").touch()
    with pytest.raises(pg.InputError, match="unfinished run"), resumable(tmp_path / "a", {}, 0):
        pass
    with pytest.raises(pg.InputError, match="not a data set"):
        data_set(tmp_path / "a.partial")
    (data_set(tmp_path / "a.zarr") / "notes.txt").touch()
    with pytest.raises(pg.InputError, match="also holds notes"):
        data_set(tmp_path / "a.zarr")
    assert len(list(tmp_path.glob("*/notes.txt"))) == 2


@pytest.mark.parametrize("encoding", ["utf-8", "cp1252"])
@pytest.mark.parametrize(
    "arguments", ["analyze --out", "analyze --report", "convert --out", "assess --out"]
)
def test_an_output_never_replaces_a_recording(tmp_path, command, arguments, encoding):
    (name, option), other = arguments.split(), tmp_path / "b.csv"
    (tmp_path / "a.csv").write_text(VENDORS, "utf-8")
    other.write_text(VENDORS, encoding)
    status, _, errors = command(name, tmp_path / "a.csv", option, other)
    assert status == 2 and "holds a recording" in errors and other.read_text(encoding) == VENDORS


@pytest.mark.parametrize("ending", [".csv", ".parquet", ".cfg"])
def test_an_export_is_replaced_only_by_another(tmp_path, make_recording, ending):
    out = tmp_path / f"a{ending}"
    for seconds in (1, 2):
        pg.write_recording(make_recording(seconds), out)
    with pytest.raises(pg.InputError):
        write_table(FINDINGS, out)
    assert pg.read(out).duration_s == 2


def test_two_outputs_cannot_share_a_name(tmp_path, command):
    (tmp_path / "a.csv").write_text(VENDORS, "utf-8")
    outputs = "--out", tmp_path / "f.csv", "--report", tmp_path / "x/../f.csv"
    assert "two outputs" in command("analyze", tmp_path / "a.csv", *outputs)[2]


def test_exports_inside_a_folder_do_not_break_the_next_run(tmp_path, command):
    for name in "ab":
        (tmp_path / f"{name}.csv").write_text(VENDORS.replace("Süd", name), "utf-8")
    for _ in range(2):
        write_table(FINDINGS, tmp_path / "findings.csv")
        write_table(FINDINGS, tmp_path / "results/findings.parquet")
        assert command("convert", tmp_path, "--out", tmp_path / "all.parquet")[0] == 0
        assert [file.name for file in pg.Archive(tmp_path).files] == ["a.csv", "b.csv"]
    assert len(pg.Archive(*tmp_path.glob("*.csv")).files) == 2


@pytest.mark.parametrize("name", ["a.csv", "a.parquet"])
def test_a_full_disk_names_the_output_and_keeps_the_old_one(tmp_path, name):
    resource = pytest.importorskip("resource")
    write_table(FINDINGS, tmp_path / name)
    old, limits = (tmp_path / name).read_bytes(), resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (5000, limits[1]))
    try:
        with pytest.raises(OSError, match=name) as raised:
            write_table(pl.DataFrame({"x": np.random.default_rng(0).random(9999)}), tmp_path / name)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert raised.value.filename == str(tmp_path / name)
    assert [file.read_bytes() for file in tmp_path.iterdir()] == [old]


def data_set(path, label=1):
    labels = {name: np.ones(1) for name in LABELS} | {"y": np.full(1, label)}
    labels["onset_s"] = np.full((1, 3), 1 if label else np.nan)
    x = np.random.default_rng(0).random((1, 360, 5, 4), np.float32)
    write_dataset(path, [Windows(x, **labels)] * 3, 3, 5, {}, CLASSES)
    return path


@pytest.fixture(scope="module")
def whole(tmp_path_factory):
    return data_set(tmp_path_factory.mktemp("data") / "a.zarr")


@pytest.mark.parametrize("cut", [None, 0, -4])
@pytest.mark.parametrize("chunk", ["y/c/0", "pmus/c/0", "x/c/0/0/1/0", "x/zarr.json"])
def test_a_missing_or_cut_chunk_is_an_error(whole, tmp_path, chunk, cut):
    file = shutil.copytree(whole, tmp_path / "a.zarr") / chunk
    file.unlink() if cut is None else file.write_bytes(file.read_bytes()[:cut])
    for read in (load_dataset, lambda path: list(read_blocks(path))):
        with pytest.raises(pg.InputError, match="is damaged"):
            read(tmp_path / "a.zarr")


@pytest.mark.parametrize("label", [0, 1])
def test_an_older_data_set_may_lack_only_labels_that_are_all_normal(tmp_path, label):
    del zarr.open_group(path := data_set(tmp_path / "a.zarr", label)).attrs["every_chunk_stored"]
    (path / "y/c/0").unlink()
    if label:
        with pytest.raises(pg.InputError, match="is damaged"):
            load_dataset(path)
    else:
        assert load_dataset(path).y.tolist() == [0, 0, 0]


def test_replacing_a_data_set_leaves_the_old_one_or_the_new(whole, tmp_path, monkeypatch):
    path, move = shutil.copytree(whole, tmp_path / "a.zarr"), Path.replace

    def interrupted(source, target):
        if source.name == "windows.zarr":
            raise KeyboardInterrupt
        return move(source, target)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(Path, "replace", interrupted)
        data_set(path, 2)
    assert load_dataset(path).y.tolist() == [1, 1, 1]
    path.rename(tmp_path / ".a.zarr.replaced")
    assert load_dataset(path).y.tolist() == [1, 1, 1]
    assert load_dataset(data_set(path, 2)).y.tolist() == [2, 2, 2]
    assert list(tmp_path.iterdir()) == [path]
