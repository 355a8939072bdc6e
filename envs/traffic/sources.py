"""Loading a network: a built-in one by name, a pair of files, or a `Network` itself."""

import functools
import os
import re
from collections.abc import Callable, Mapping
from pathlib import Path

from reward_kernels.core.errors import InputError, unknown
from reward_kernels.core.files import StrPath
from reward_kernels.envs.traffic.cells import text_of
from reward_kernels.envs.traffic.network import Network
from reward_kernels.envs.traffic.tables import read_csv
from reward_kernels.envs.traffic.tntp import read_tntp

Source = Network | str | Mapping[str, StrPath]

_SHIPPED = {"OW": "ow", "ND": "nd", "Sioux Falls": "sioux_falls"}
_READERS = {("net", "trips"): read_tntp, ("links", "demand"): read_csv}


def load(network: Source) -> Network:
    """Loads a road network.

    Args:
        network: ``{"net": PATH, "trips": PATH}`` for TNTP files, ``{"links": PATH, "demand":
            PATH}`` for CSV tables, or one of these names:

            - "OW": Ortúzar and Willumsen, *Modelling Transport*, 4th edition, chapter 10.
            - "ND": Nguyen and Dupuis (1984), with each link mirrored as in Grunitzki (2018).
            - "Sioux Falls": LeBlanc, Morlok and Pierskalla (1975), in the units of
              Transportation Networks for Research.

    Returns:
        The network. If `network` is already a `Network`, it is returned as it is.

    Raises:
        InputError: If the name is unknown, or a file is missing or malformed.

    Examples:
        >>> load("Sioux Falls")
        Network(24 nodes, 76 links, 360,600 trips)
    """
    if isinstance(network, Network):
        return network
    if isinstance(network, str):
        return _shipped(network)
    for keys, reader in _READERS.items():
        if isinstance(network, Mapping) and set(network) == set(keys):
            paths = [network[key] for key in keys]
            if all(isinstance(path, str | os.PathLike) for path in paths):
                return _read(reader, *map(str, paths), hash(tuple(map(text_of, paths))))
    raise InputError(
        "network must be a name, a Network, the paths 'net' and 'trips' of TNTP files, or the "
        f"paths 'links' and 'demand' of CSV tables. Got {network!r}."
    )


@functools.cache
def _shipped(name: str) -> Network:
    for stem in _SHIPPED.values():
        if stem.replace("_", "") == re.sub(r"[\s_-]", "", name.lower()):
            folder = Path(__file__).with_name("data")
            return read_csv(folder / f"{stem}_links.csv", folder / f"{stem}_demand.csv")
    raise unknown("network", name, _SHIPPED)


@functools.lru_cache(maxsize=8)
def _read(reader: Callable[..., Network], one: str, other: str, content: int) -> Network:
    """Cached, so that training runs share a network's routes until its files change."""
    return reader(one, other)
