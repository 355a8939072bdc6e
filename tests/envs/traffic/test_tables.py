import re

import pytest

from reward_kernels import InputError
from reward_kernels.envs import traffic
from reward_kernels.envs.traffic.cells import MOST_BYTES

LINKS = """from,to,free_flow_time,slope,capacity
Aa,7,7.5,0.02,
7,Bé,4,,1200
"""
DEMAND = """origin,destination,trips
Aa,Bé,1200
7,Bé,0.5
"""


@pytest.fixture
def files(tmp_path):
    def files(links=LINKS, demand=DEMAND):
        paths = {"links": tmp_path / "my links.csv", "demand": tmp_path / "demand.csv"}
        for path, text in zip(paths.values(), (links, demand), strict=True):
            path.write_bytes(text.encode())
        return paths

    return files


def by_row(change):
    return lambda text: "\n".join(",".join(change(row.split(","))) for row in text.splitlines())


FORMS = {
    "clean": lambda text: text,
    "bom and crlf": lambda text: "\ufeff" + text.replace("\n", "\r\n"),
    "tabs": lambda text: text.replace(",", "\t"),
    "bars": lambda text: text.replace(",", "|"),
    "semicolons": lambda text: text.replace(",", ";"),
    "decimal commas": lambda text: text.replace(",", ";").replace(".", ","),
    "quoted decimal commas": by_row(lambda row: [f'"{c.replace(".", ",")}"' for c in row]),
    "grouped thousands": lambda text: text.replace("1200", '"1,200"'),
    "grouped by points": lambda text: FORMS["decimal commas"](text).replace("1200", "1.200"),
    "grouped by spaces": lambda text: text.replace("1200", "1\N{NO-BREAK SPACE}200"),
    "nodes as NumPy saves them": lambda text: text.replace("\n7,", f"\n{7:.18e},"),
    "padding": lambda text: text.replace(",", " , "),
    "title": lambda text: 'Roads from A to B, "2027\n,,\n' + text,
    "empty rows": lambda text: text.replace("\n", "\n\n,,\n"),
    "headings": lambda text: text.replace("free_flow_time", "Free-flow Time (min)").replace(
        "origin", "ORIGIN"
    ),
    "other order": by_row(lambda row: row[::-1]),
    "more columns": by_row(lambda row: ["note", *row, ""]),
    "nodes as floats": lambda text: text.replace("\n7,", "\n7.0,"),
    "nodes in another case": lambda text: text.replace("Aa,Bé", "aa,BÉ"),
}


@pytest.mark.parametrize("form", FORMS)
def test_every_form_gives_the_same_network(files, form):
    network = traffic.read_csv(*files(FORMS[form](LINKS), FORMS[form](DEMAND)).values())
    assert network.nodes == ["Aa", "7", "Bé"]
    assert network.travel_times([100, 1200]) == pytest.approx([9.5, 4.6])
    assert network.trips.tolist() == [1200, 0.5]


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("7.5", "-7.5", "links.csv, line 2: Link from Aa to 7: free_flow_time is negative"),
        ("7.5", "", "line 2: free_flow_time must be a number, got an empty field"),
        ("0.02", "", "line 2: a link needs a slope"),
        (",,1200\n", "", "line 3: 3 fields, where the header has 5. Is the line cut off?"),
        ("0.5", "0,5", "demand.csv, line 3: 4 fields, where the header has 3"),
        ("7,Bé,0.5", '7,Bé,"1,500"', "line 3: trips '1,500' is ambiguous"),
        ("7,Bé,0.5", "8,Bé,1", "demand.csv, line 3: Demand from 8 to Bé: node '8' is unknown"),
        ("7,Bé,0.5", "Bé,7,1", "line 3: Demand from Bé to 7: no route"),
        ("7,Bé,0.5", "Total,,1200", "line 3: the node under 'destination' is missing"),
        ("7,Bé,4", "7,aa,4", "are 'aa' and 'Aa' one node or two?"),
        ("free_flow_time", "minutes", "Not found: free_flow_time"),
        ("capacity", "capacty", "Did you mean 'capacity'?"),
        ("capacity", "Slope", "two columns give 'slope'"),
        ("Aa,Bé,1200\n7,Bé,0.5\n", "", "has no rows below its header"),
    ],
)
def test_errors_name_the_file_the_line_and_the_cause(files, old, new, message):
    with pytest.raises(InputError, match=re.escape(message)):
        traffic.load(files(LINKS.replace(old, new), DEMAND.replace(old, new)))


def test_a_point_is_ambiguous_between_semicolons(files):
    with pytest.raises(InputError, match=r"'1\.200' is ambiguous"):
        traffic.load(files(demand="origin;destination;trips\nAa;7;1.200"))
    assert traffic.load(files(demand="origin,destination,trips\nAa,7,1.200")).total_trips == 1.2


def test_files_are_read_again_only_when_they_change(files):
    first = traffic.load(files())
    assert traffic.load(files()) is first
    assert traffic.load(files(demand=DEMAND.replace("0.5", "0.7"))).trips[1] == 0.7


def test_a_missing_or_huge_file(files):
    paths = files()
    with paths["demand"].open("ab") as file:
        file.truncate(MOST_BYTES + 1)
    with pytest.raises(InputError, match="may have 64,000,000"):
        traffic.load(paths)
    paths["links"].unlink()
    with pytest.raises(InputError, match=r"Cannot read .*my links\.csv"):
        traffic.load(paths)
