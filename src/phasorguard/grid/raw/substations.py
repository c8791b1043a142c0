"""Checks a RAW file's node-breaker data against its buses."""

from collections import defaultdict

from scipy.cluster.hierarchy import DisjointSet

from phasorguard.grid.raw.sections import RawFile


def split_buses(raw: RawFile) -> list[int]:
    """The buses in service whose equipment is kept apart by open switches."""
    blocks = iter(raw.blocks.get("substation", ()))
    sections: dict[int, set[tuple[int, int]]] = defaultdict(set)
    # A substation has three blocks: its own record with its nodes, its switches, its terminals.
    for k, (nodes, switches, terminals) in enumerate(zip(blocks, blocks, blocks, strict=False)):
        entries = [raw.entry("node", line) for line in nodes[1:]]
        joined = DisjointSet([node.whole("NI") for node in entries if node.choice("STAT")])
        for switch in (raw.entry("node switch", line) for line in switches):
            ends = switch.whole("NI"), switch.whole("NJ")
            if switch.whole("STAT", 1) and all(end in joined for end in ends):
                joined.merge(*ends)
        for terminal in (raw.entry("node terminal", line) for line in terminals):
            if (node := terminal.whole("NI")) in joined:
                sections[terminal.whole("I")].add((k, joined[node]))
    return [bus for bus, found in sections.items() if len(found) > 1 and bus in raw.live]
