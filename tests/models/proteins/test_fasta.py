import gzip
import tracemalloc
from contextlib import suppress

import pytest
from hypothesis import given
from hypothesis import strategies as st

from poreloop.errors import PoreloopError
from poreloop.models.proteins import fasta
from poreloop.models.proteins.fasta import find_name, read_fasta, within_lengths
from poreloop.models.proteins.residues import LETTERS, encode


def read(tmp_path, content):
    path = tmp_path / "db.fasta"
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    return {name: "".join(LETTERS[code] for code in codes) for name, codes in read_fasta(path).items()}


@pytest.mark.parametrize(
    "content",
    [
        ">one\nMKWVL\n>two\nEERF\n",
        "\ufeff>one a protein\r\nmkw\r\nvl*\r\n\r\n>two\r\nee rf",
        "My proteins\n; a comment\n > one\n1 MKW\tVL\n>empty\n>two\nEE--RF\n",
        ">one\rMKWVL\r>two\rEERF\r>two\rEERF\r",
        gzip.compress(b">one\r\nMKWVL\r\n>two\r\nEERF\r\n"),
    ],
    ids=["plain", "windows", "annotated", "old-mac", "gzipped"],  # gzip holds the time, so it cannot name a test
)
def test_files_as_people_save_them(tmp_path, content):
    assert read(tmp_path, content) == {"one": "MKWVL", "two": "EERF"}


def test_rare_letters_become_their_nearest_residue(tmp_path):
    assert read(tmp_path, ">a\nMXUBZJOubz*K**") == {"a": "MXCDELKCDEXK"}


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("", "no sequences"),
        (">a\n\n>b\n", "no sequences"),
        ("MKWVL\n", "'>name' line"),
        (">a\nATGGCGTACGNNTTAGC\n", "DNA"),
        (">a\nauggcguacg\n", "RNA"),
        (">a\nMK?L\n", r"a holds '\?'"),
        (">a\nMKé\n", "'é'"),
        (">\nMKL\n", "no name"),
        (">a 1\nMKL\n>a 2\nMKW\n", "two sequences called 'a'"),
        (">a\n" + "MK" * 50_001, "too long"),
        (gzip.compress(b">a\nMKWVL\n")[:-10], "damaged"),
    ],
    ids=range(11),
)
def test_a_bad_file_is_refused_by_its_cause(tmp_path, content, cause):
    with pytest.raises(PoreloopError, match=cause):
        read(tmp_path, content)


@pytest.mark.parametrize(
    ("limit", "content"),
    [
        ("MAX_BYTES", b">a\n" + b"MK" * 1000),
        ("MAX_LINES", b">a\nMKLV" + b"\n" * 2000),
        ("MAX_SEQUENCES", b"".join(b">%d\nM\n" % number for number in range(2000))),
    ],
    ids=range(3),
)
def test_the_limits_hold_once_unpacked(tmp_path, monkeypatch, limit, content):
    monkeypatch.setattr(fasta, limit, 1000)
    with pytest.raises(PoreloopError, match="too large"):
        read(tmp_path, gzip.compress(content))


@pytest.mark.parametrize("filling", [b"\n" * 300_000, b"M" * 20_000_000, (b"-" * 50 + b"\n") * 400_000], ids=range(3))
def test_a_file_is_never_all_in_memory(tmp_path, filling):
    packed = gzip.compress(b">a\nMKLV\n" + filling, 1)
    read(tmp_path, ">a\nMKLV")  # what has to be imported is not counted
    tracemalloc.start()
    with suppress(PoreloopError):
        read(tmp_path, packed)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 2 * len(filling) and peak < 5e6


@given(st.one_of(st.binary(), st.binary().map(b"\x1f\x8b".__add__), st.text(">;*-MKa1 \n\r\x00é").map(str.encode)))
def test_any_bytes_give_sequences_or_a_message(tmp_path, content):
    try:
        sequences = read(tmp_path, content)
    except PoreloopError:
        return
    assert sequences
    assert all(sequences.values())


def test_the_human_proteome_has_its_known_size(data):
    human = read_fasta(data / "proteins" / "human.fasta.gz")
    assert (len(human), sum(map(len, human.values()))) == (20_607, 11_410_200)
    assert len(within_lengths(human, 100, 160)) == 1836


def test_names_and_lengths():
    sequences = {"sp|P62805|H4_HUMAN": encode("MSG"), "CCL5": encode("SPYS")}
    assert find_name("p62805", sequences) == "sp|P62805|H4_HUMAN"
    assert find_name("ccl5", sequences) == "CCL5"
    with pytest.raises(PoreloopError, match="Did you mean 'CCL5'"):
        find_name("CCL6", sequences)
    with pytest.raises(PoreloopError) as refusal:
        find_name("zzz", {f"P{n}": encode("M") for n in range(5000)})
    assert len(str(refusal.value)) < 200
    with pytest.raises(PoreloopError, match="3 to 4 residues"):
        within_lengths(sequences, 5, None)
