"""The equipment in service in a MATPOWER file, read through powerio."""

import json
import re
from bisect import bisect_left
from collections import Counter
from io import StringIO
from typing import Any

import powerio

from phasorguard.core.errors import InputError
from phasorguard.core.files import PathLike
from phasorguard.grid.bundled import numbered_circuits
from phasorguard.grid.case import SMALLEST_REACTANCE_PU, Branch, Bus, Generator, Load, Shunt
from phasorguard.grid.fortran import read_lines
from phasorguard.grid.inventory import Inventory, Unmodelled, held_voltage

_Item = dict[str, Any]
_STATEMENT = re.compile(r"\s*mpc\.(bus|gen|branch)\s*\(")
"""Some cases convert their tables from ohms and kilowatts in this way."""


def read_matpower(path: PathLike) -> Inventory:
    data = _parse(path)
    base = data["base_mva"]
    live = {bus["id"]: bus for bus in data["buses"] if bus["kind"].upper() != "ISOLATED"}

    def running(item: _Item) -> bool:
        ends = [item[end] for end in ("bus", "from", "to") if end in item]
        return item.get("in_service", True) and all(end in live for end in ends)

    def in_service(kind: str) -> list[_Item]:
        return [item for item in data.get(kind, ()) if running(item)]

    grid = Inventory(str(path), base, data["base_frequency"])
    grid.buses = [
        Bus(n, bus["kind"].upper() == "REF", bus["vm"] or 1.0, bus["va"]) for n, bus in live.items()
    ]
    grid.branches = list(numbered_circuits([_branch(item) for item in in_service("branches")]))
    grid.shunts = [Shunt(s["bus"], complex(s["g"], s["b"]) / base) for s in in_service("shunts")]
    grid.loads = [Load(s["bus"], complex(s["p"], s["q"]) / base) for s in in_service("loads")]
    for link in in_service("hvdc"):
        sent, received = complex(link["pf"], -link["qf"]), complex(link["pt"], link["qt"])
        ends = (link["from"], sent), (link["to"], -received)
        grid.unmodelled.append(Unmodelled(f"the DC link {link['from']}-{link['to']}", ends))
    for store in in_service("storage"):
        drawn = ((store["bus"], complex(store["ps"], store["qs"])),)
        grid.unmodelled.append(Unmodelled(f"the store at bus {store['bus']}", drawn))
    # The format has no ids, so the units of a bus are counted, in service or not.
    seen: Counter[int] = Counter()
    for item in data["generators"]:
        seen[item["bus"]] += 1
        if running(item):
            grid.generators.append(_generator(item, live[item["bus"]], seen[item["bus"]], base))
        else:
            grid.idle_units.append((item["bus"], str(seen[item["bus"]])))
    return grid


def _parse(path: PathLike) -> _Item:
    lines = read_lines(path)
    for number, line in enumerate(lines, 1):
        if _STATEMENT.match(line):
            raise InputError(
                f"{path}, line {number}: this statement changes the tables, and is not run; "
                "write the case out with MATPOWER's savecase"
            )

    def attempt(count: int) -> Any:
        """The file's first lines as read, or why they cannot be."""
        try:
            return powerio.parse(StringIO("\n".join(lines[:count])), format="matpower")
        except powerio.PowerIOError as error:
            return str(error)

    if isinstance(module := attempt(len(lines)), str):
        # powerio does not say where; the shortest start of the file that fails alike does.
        number = bisect_left(range(len(lines)), True, key=lambda count: attempt(count) == module)
        raise InputError(
            f"{path}, line {max(number, 1)}: {module.split(': ', 1)[-1]}; correct that record"
        )
    return json.loads(powerio.serialize(module).text or "")["value"]["data"]


def _branch(item: _Item) -> Branch:
    x = item["x"] if item["r"] or item["x"] else SMALLEST_REACTANCE_PU
    return Branch(
        item["from"], item["to"], item["r"], x, item["b"], item["tap"] or 1.0, item["shift"],
        transformer=bool(item["tap"] or item["shift"]),
    )  # fmt: skip


def _generator(item: _Item, bus: _Item, id: int, base: float) -> Generator:
    """MATPOWER keeps a unit on a load bus, at its stated reactive power."""
    limits = float(item["qmin"]), float(item["qmax"])
    v_set = held_voltage(item["vg"], bus["vm"], False, item["qg"], limits)
    return Generator(
        item["bus"],
        item["pg"] / base,
        None if bus["kind"].upper() == "PQ" else v_set,
        item["mbase"] or base,
        1j,
        id=str(id),
        q=item["qg"] / base,
        q_min=limits[0] / base,
        q_max=limits[1] / base,
    )
