import math
import re

import pytest

from reward_kernels import InputError
from reward_kernels.envs import traffic

NET = """<NUMBER OF ZONES> 2
<FIRST THRU NODE> 3
<NUMBER OF LINKS> 4
<END OF METADATA>

~\tinit_node\tterm_node\tcapacity\tlength\tfree_flow_time\tb\tpower\tspeed\ttoll\ttype\t;
\t1\t30\t100\t2\t1.5\t0.15\t4\t0\t0\t1\t;
\t30\t2\t200\t3\t2.5\t0.5\t1.5\t0\t0\t1\t;
\t2\t30\t300\t0\t0\t0.15\t4\t0\t0\t1\t;
\t30\t1\t400\t5\t4.5\t0.15\t4\t0\t0\t1\t;
"""
TRIPS = """<NUMBER OF ZONES> 2
<TOTAL OD FLOW> 163.0
<END OF METADATA>

Origin \t1
    1 :      2.0;     2 :    100.5;

Origin \t2
    1 :     60.5;     2 :      0.0;
"""


@pytest.fixture
def read(tmp_path):
    def read(net=NET, trips=TRIPS):
        paths = tmp_path / "é net.tntp", tmp_path / "trips.tntp"
        for path, text in zip(paths, (net, trips), strict=True):
            path.write_bytes(text.encode())
        return traffic.read_tntp(*paths)

    return read


FORMS = {
    "clean": lambda text: text,
    "bom and crlf": lambda text: "\ufeff" + text.replace("\n", "\r\n"),
    "no final newline": str.rstrip,
    "no semicolons": lambda text: text.replace(";", ""),
    "no semicolons or final newline": lambda text: text.replace(";", "").rstrip(),
    "glued semicolons": lambda text: text.replace("\t;", ";"),
    "spaces": lambda text: text.replace("\t", "  "),
    "spaces and tabs": lambda text: text.replace("\t", " \t\t "),
    "comments": lambda text: text.replace("\n", " ~ 1 : 5; <A> Origin 9\n"),
    "unknown tags": lambda text: "<TOLL FACTOR> 0.1\n<ORIGINAL HEADER>~ a b\n" + text,
    "missing tags": lambda text: re.sub(r"<(?!FIRST).*\n", "", text),
    "lower case": str.lower,
    "upper case": str.upper,
    "title": lambda text: "2027 road survey\nOrigin and destination data\n\n" + text,
    "empty rows": lambda text: text.replace("\n", "\n\t\t\n;\n"),
    "exponents": lambda text: text.replace("100.5", "1.005e+002").replace("200", "2E2"),
    "decimal commas": lambda text: text.replace(".", ","),
    "commas": lambda text: text.replace("\t", ","),
    "semicolons": lambda text: text.replace("\t", ";").replace(".", ","),
    "an empty time": lambda text: text.replace("300\t0\t0", "300\t0\t"),
    "an empty toll": lambda text: text.replace("1.5\t0\t0", "1.5\t0\t"),
    "an empty origin": lambda text: text.replace("Origin \t2", "Origin 77\nOrigin 2"),
    "no trips to an unknown node": lambda text: text.replace("2 :      0.0", "77 : 0"),
    "a rounded total": lambda text: text.replace("163.0", "1.6e+002"),
}


@pytest.mark.parametrize("form", FORMS)
def test_every_form_gives_the_same_network(read, form):
    network = read(FORMS[form](NET), FORMS[form](TRIPS))
    assert network.nodes == ["1", "30", "2"]
    assert network.through.tolist() == [False, True, False]
    assert network.lengths.tolist() == [2, 3, 0, 5]
    assert network.travel_times([100, 800, 5, 0]) == pytest.approx([1.725, 12.5, 0, 4.5])
    assert (network.trips.tolist(), network.total_trips) == ([100.5, 60.5], 163)


def test_a_total_rounded_up(read):
    assert read(trips=TRIPS.replace("163.0", "164").replace("2.0", "2.6")).total_trips == 163.6


def test_closed_and_parallel_links_and_huge_ids(read):
    more = "1 99999999999999999999 0 1 1 0.15 4 0 0 1;\n1 30 9 1 inf 0.15 4 0 0 1;\n"
    assert read(NET + more).travel_times(0)[4:].tolist() == [math.inf, math.inf]


@pytest.mark.parametrize("kind", ["net", "trips"])
def test_a_file_cut_anywhere_is_refused_or_has_lost_nothing(read, kind):
    text = {"net": NET, "trips": TRIPS}[kind]
    whole, refused = read(), 0
    for end in range(len(text)):
        try:
            network = read(**{kind: text[:end]})
        except InputError as error:
            assert f"{kind}.tntp" in str(error) and "cut off" in str(error)
            refused += 1
        else:
            assert (network.curves == whole.curves).all()
            assert network.trips.tolist() == whole.trips.tolist()
    assert refused > 0.8 * len(text)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("\t2.5", "\t-2.5", r"net.tntp, line 8: Link from 30 to 2: free_flow_time is negative"),
        ("\t2.5", "\t", r"line 8: free_flow_time must be a number, got an empty field"),
        ("\t2.5", "\tslow", r"line 8: free_flow_time must be a number, got 'slow'"),
        ("\t2.5", "", r"line 8: a link needs 10 fields"),
        ("\t2.5", "\t2,5", r"line 8: .*one decimal mark"),
        ("\t30\t2\t", "\tx\t2\t", r"line 8: nodes must be whole numbers"),
        ("\t200", "\t0", r"trips.tntp, line 6: Demand from 1 to 2: no route.*62% of all trips"),
        ("2 :    100.5", "8 : 100.5", r"trips.tntp, line 6: .*node '8' is unknown"),
        ("Origin \t1", "", r"line 6: expected 'Origin NODE'"),
        ("Origin \t2", "Origin 1", r"line 9: .*given before \(.*line 6\)"),
    ],
)
def test_errors_name_the_file_the_line_and_the_cause(read, old, new, message):
    with pytest.raises(InputError, match=message):
        read(NET.replace(old, new), TRIPS.replace(old, new))


def test_files_in_the_wrong_order(read):
    with pytest.raises(InputError, match=r"net\.tntp"):
        read(TRIPS, NET)


@pytest.mark.parametrize(
    ("name", "links", "trips"),
    [
        ("Anaheim", 914, 104694.4),
        ("Braess", 5, 6),
        ("EMA", 258, 65576.375431),
        ("SiouxFalls", 76, 360600),
        ("Winnipeg-Asym", 2535, 1361475),
        ("friedrichshain-center", 523, 11205.1),
    ],
)
def test_public_networks(tntp, name, links, trips):
    network = traffic.read_tntp(*tntp(name))
    assert (len(network.tails), network.total_trips) == (links, pytest.approx(trips))


def test_munich_parses_and_is_then_refused(tntp):
    with pytest.raises(InputError, match="38% of all trips"):
        traffic.read_tntp(*tntp("munich"))
