import csv
import gzip
import io
import random

import pytest
from hypothesis import given
from hypothesis import strategies as st

from clickodds.errors import InputError
from clickodds.logs import ReadOptions
from clickodds.logs.delimited import Delimited
from tests.logs.reading import read

CLEAN = "click,site,n\n1,a,3\n0,b,\n0,c,5\n"
ROWS = [
    {"click": "1", "site": "a", "n": "3"},
    {"click": "0", "site": "b", "n": ""},
    {"click": "0", "site": "c", "n": "5"},
]
SAVED = {
    "clean": (CLEAN, [2, 3, 4]),
    "no last newline": (CLEAN.rstrip(), [2, 3, 4]),
    "bom": ("\ufeff" + CLEAN, [2, 3, 4]),
    "crlf": (CLEAN.replace("\n", "\r\n"), [2, 3, 4]),
    "cr": (CLEAN.replace("\n", "\r"), [2, 3, 4]),
    "semicolons": (CLEAN.replace(",", ";"), [2, 3, 4]),
    "tabs": (CLEAN.replace(",", "\t"), [2, 3, 4]),
    "bars": (CLEAN.replace(",", "|"), [2, 3, 4]),
    "padded header": (CLEAN.replace("click,site", ' click , "site" '), [2, 3, 4]),
    "trailing separators": (CLEAN.replace("\n", ",\n"), [2, 3, 4]),
    "trailing separators on rows": ("click,site,n\n1,a,3,\n0,b,,\n0,c,5,\n", [2, 3, 4]),
    "trailing separator on header": (CLEAN.replace("n\n", "n,\n"), [2, 3, 4]),
    "empty rows": ("\nclick,site,n\n\n1,a,3\n,,\n0,b,\n , \n0,c,5\n\n", [4, 6, 8]),
    "title": ("Clicks, by site\n\n" + CLEAN, [4, 5, 6]),
    "padded title": ("Report,,\n,,\n" + CLEAN, [4, 5, 6]),
    "excel's hint": ("sep=;\n" + CLEAN.replace(",", ";"), [3, 4, 5]),
    "all quoted": ('"click","site","n"\r\n"1","a","3"\r\n"0","b",""\r\n"0","c","5"\r\n', [2, 3, 4]),
}


@pytest.mark.parametrize("label", ["click", None])
@pytest.mark.parametrize("name", ["log.csv", "log.txt", "log.gz"])
@pytest.mark.parametrize("form", SAVED)
def test_files_as_people_save_them(saved, form, name, label):
    text, lines = SAVED[form]
    log = read(saved(gzip.compress(text.encode()) if name == "log.gz" else text, name), label=label)
    assert (log.rows, log.lines, log.rejects) == (ROWS, lines, [])


@pytest.mark.parametrize("title", ["", "Clicks, January\n"])
def test_semicolons_with_decimal_commas(saved, title):
    log = read(saved(title + "click;bid\n1;0,5\n0;1,25\n"), label="click")
    assert log.rows == [{"click": "1", "bid": "0,5"}, {"click": "0", "bid": "1,25"}]
    assert log.batches[0].decimal_comma
    assert not read(saved(CLEAN)).batches[0].decimal_comma


def test_a_list_column_does_not_lend_its_separator(saved):
    assert read(saved("n,tags\n1,a|b|c\n2,d|e|f\n3,g|h|i\n")).rows[0] == {"n": "1", "tags": "a|b|c"}


def test_a_cell_longer_than_the_sample(saved):
    text = "line\n" * 100
    assert read(saved(f'id,text\n1,"{text}"\n')).rows == [{"id": "1", "text": text}]


def test_a_cell_that_spells_the_label_is_no_header(saved):
    log = read(saved("event,site\nview,a\nclick,b\nview,c\n"), label="click")
    assert [row["site"] for row in log.rows] == ["a", "b", "c"]


def test_files_with_no_header(saved):
    path = saved("1,a,3\n0,b,\n0,c,5\n")
    names = {"columns": ("click", "site", "n"), "label": "click"}
    assert read(path).rows[0] == {"c1": "1", "c2": "a", "c3": "3"}
    assert read(path, **names).rows == read(saved(CLEAN, "headed.csv"), **names).rows == ROWS
    assert read(saved("a,3\nb,\n"), **names).rows == [{"site": "a", "n": "3"}, {"site": "b", "n": ""}]
    assert read(saved("a,3,\nb,,\n"), **names).rows == [{"site": "a", "n": "3"}, {"site": "b", "n": ""}]
    assert read(saved("1,a,\n0,b,\n"), **names).rows[0] == {"click": "1", "site": "a", "n": ""}
    assert len(read(saved("a,b\nc,d\n"), header=False).rows) == 2
    assert read(saved("1,2\n3,4\n"), header=True).rows == [{"1": "3", "2": "4"}]
    with pytest.raises(InputError, match="no header and 5 columns, but `columns` names 3"):
        read(saved("1,2,3,4,5\n"), **names)


@pytest.mark.parametrize(
    ("name", "second", "rows"),
    [
        ("criteo-terabyte.tsv.gz", "c2", 1000),
        ("kdd12-counts.tsv.gz", "c2", 10_000),
        ("avazu.csv.gz", "click", 12_787),
        ("open-bandit.csv.gz", "timestamp", 10_000),
    ],
)
def test_real_logs(real_logs, name, second, rows):
    log = read(real_logs / name, wanted=second.__eq__)
    assert (log.batches[0].header[1], len(log.rows), log.rejects) == (second, rows, [])


def test_names(saved):
    assert read(saved(",click\n0,1\n1,1\n"), label="click").batches[0].header == ("c1", "click")
    with pytest.raises(InputError, match=r"log\.csv: 2 columns are named 'a'"):
        read(saved("a,b, a\n1,2,3\n"))


def test_bad_rows_are_rejected_with_their_lines(saved):
    text = b'click,a,b\n1,x,y\n1,x\n1,x,y,\n0,"two\nlines",y\n'
    text += b'1,"open,y\n1,\xe9,y\n0,"x",y\n0,5" tv,"a" b\n1,x,"cut'
    log = read(saved(text), label="click")
    assert log.lines == [2, 5, 9, 10]
    assert log.rows[1]["a"] == "two\nlines"
    assert log.rows[3] == {"click": "0", "a": '5" tv', "b": '"a" b'}
    assert log.rejects == [
        (3, "the row has fewer than 3 cells"),
        (4, "the row has more than 3 cells"),
        (7, "a quote is not closed"),
        (8, "the text is not UTF-8 (name its encoding with --encoding)"),
        (11, "a quote is not closed"),
    ]


@given(
    st.integers(2, 5).flatmap(
        lambda width: st.lists(
            st.lists(st.text('ab,"\n\r é', max_size=90), min_size=width, max_size=width), min_size=1
        )
    ),
    st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
)
def test_what_pythons_csv_writes_is_read_back(rows, quoting):
    rows = [["x", *row] for row in rows]
    csv.writer(text := io.StringIO(), quoting=quoting).writerows(rows)
    form = Delimited(",", tuple("abcdef"[: len(rows[0])]), 0, 2**20)
    batch = form.decode(text.getvalue().encode(), 0, None)
    assert [[cell.decode() for cell in row.values()] for row in batch.table.to_pylist()] == rows


def test_no_line_of_noise_goes_uncounted():
    draw = random.Random(0)
    for _ in range(1000):
        text = bytes(draw.choices(b'aa,,"\n\r \xff', k=draw.randrange(200))) + b"\n"
        batch = Delimited(",", ("a", "b"), draw.randrange(2), 2**20).decode(text, 0, None)
        counted = set()
        for line, row in zip(batch.lines, batch.table.to_pylist(), strict=True):
            counted.update(range(line, line + 1 + b"".join(row.values()).count(b"\n")))
        for bad in batch.rejects:
            counted.update(range(bad.line, bad.line + 1 + bad.text.count("\n")))
        lines = text.split(b"\n")[:-1]
        assert batch.line_count == len(lines)
        assert all(not line.strip(b", \r") for at, line in enumerate(lines) if at not in counted)


@pytest.mark.parametrize("compress", [bytes, lambda text: gzip.compress(text, 1)])
@pytest.mark.parametrize("quoted_share", [0, 1e-4, 0.9])
def test_cuts_never_fall_inside_a_row(saved, compress, quoted_share):
    draw, text, lines, line = random.Random(1), ["id,text\n"], [], 2
    for row in range(100_000):
        text.append(
            f'{row},"a\n7,b\n8,c\n"\n' if row > 50 and draw.random() < quoted_share else f"{row},plain text\n"
        )
        lines.append(line)
        line += text[-1].count("\n")
    log = read(saved(compress("".join(text).encode())), wanted="id".__eq__)
    assert len(log.batches) > 2
    assert ([int(row["id"]) for row in log.rows], log.lines, log.rejects) == (list(range(100_000)), lines, [])


def test_an_unclosed_quote_costs_one_row_of_a_long_file(saved):
    rows = [f"{row},plain text\n" for row in range(100_000)]
    for row in range(29_000, 100_000, 31_000):
        rows[row] = '0,"open\n'
    log = read(saved("id,text\n" + "".join(rows)), wanted=lambda name: False)
    assert (len(log.lines), [line for line, _ in log.rejects]) == (99_997, [29_002, 60_002, 91_002])


def test_encodings(saved):
    text = "click,città\n1,Zürich\n"
    for encoding, hint in [("utf-16", "--encoding utf-16"), ("cp1252", "line 1, the text is not UTF-8")]:
        path = saved(text.encode(encoding))
        assert read(path, encoding=encoding).rows == [{"click": "1", "città": "Zürich"}]
        with pytest.raises(InputError, match=hint):
            read(path)


@pytest.mark.parametrize("compress", [bytes, lambda text: gzip.compress(text, 1)])
def test_limits(saved, compress):
    start = b"a,b\n" + b"1,2\n" * 50
    assert read(saved(compress(start + b"1," + b"x" * (2**24 - 3) + b"\n1,2\n"))).lines[-1] == 53
    with pytest.raises(InputError, match="longer than the limit of 16 MiB"):
        read(saved(compress(start + b"1," + b"x" * 2**24 + b"\n1,2\n")))
    with pytest.raises(InputError, match="the limit is 20,000"):
        read(saved(compress(b"1," * 30_000 + b"1\n")))


@pytest.mark.parametrize("text", ["", "\n\n", "\ufeff", "click,site\n", "click,site"])
def test_a_file_with_no_rows(saved, text):
    assert read(saved(text))[:3] == ([], [], [])


@pytest.mark.parametrize("option", [{"format": "cvs"}, {"delimiter": "||"}, {"encoding": "utf-9"}])
def test_bad_options(option):
    with pytest.raises(InputError, match=repr(*option.values()).replace("|", r"\|")):
        ReadOptions(**option)
