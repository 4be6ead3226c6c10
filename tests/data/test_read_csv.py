import csv
import gzip
import io
import random
import re

import numpy as np
import pytest

import typedtensor as tt
from typedtensor.data._csv import values

CLEAN = "width,mass,class\n0.5,1200,café\n-2.25,30,tea\n4,0.125,café\n"
FEATURES, LABELS = [[0.5, 1200], [-2.25, 30], [4, 0.125]], [0, 1, 0]
EUROPEAN = CLEAN.replace(",", ";").replace(".", ",")


@pytest.fixture
def read(tmp_path):
    def read(content, *arguments, **options):
        (tmp_path / "table.csv").write_bytes(content.encode() if isinstance(content, str) else content)
        return tt.data.read_csv(tmp_path / "table.csv", *arguments, **options)

    return read


def each_line(change, text=CLEAN):
    return "".join(change(line) + "\n" for line in text.splitlines())


ORDINARY = {
    "clean": CLEAN,
    "gzip": gzip.compress(CLEAN.encode()),
    "bom": CLEAN.encode("utf-8-sig"),
    "utf-16": CLEAN.replace(",", "\t").encode("utf-16"),
    "utf-16 big-endian": b"\xfe\xff" + CLEAN.encode("utf-16-be"),
    "windows-1252": CLEAN.encode("cp1252"),
    "crlf": CLEAN.replace("\n", "\r\n"),
    "cr": CLEAN.replace("\n", "\r"),
    "no last newline": CLEAN.rstrip(),
    "semicolons": CLEAN.replace(",", ";"),
    "tabs": CLEAN.replace(",", "\t"),
    "bars": CLEAN.replace(",", "|"),
    "decimal commas": EUROPEAN,
    "decimal commas and tabs": EUROPEAN.replace(";", "\t"),
    "quoted decimal commas": each_line(lambda line: '"' + line.replace(";", '","') + '"', EUROPEAN),
    "thousands commas": CLEAN.replace("1200", '"1,200"'),
    "thousands points": EUROPEAN.replace("1200", "1.200"),
    "thousands spaces": EUROPEAN.replace("1200", "1\N{NO-BREAK SPACE}200,00"),
    "exponents and signs": CLEAN.replace("1200", "+1.2E+03").replace("-", "\N{MINUS SIGN}").replace("0.5", ".5"),
    "quotes": each_line(lambda line: '"' + line.replace(",", '","') + '"'),
    "padding": CLEAN.replace(",", " , "),
    "blank lines": "\n" + CLEAN.replace("\n", "\n\n  \n"),
    "rows of delimiters": CLEAN.replace("\n", "\n,,\n"),
    "trailing delimiters": each_line("{},".format),
    "empty first column": each_line(",{}".format),
    "empty middle column": each_line(lambda line: line.replace(",", ",,", 1)),
    "title": "Drinks; all of them\nExported,2024\n\n" + CLEAN,
    "title as wide as the table": "Drinks, as sold, by the cup\n" + CLEAN,
    "title in a spreadsheet": "Drinks;;\n;;\n" + EUROPEAN,
    "sep line": "sep=;\n" + EUROPEAN,
    "numpy header": "# " + CLEAN,
    "pandas index": ",width,mass,class\n7,0.5,1200,café\n2,-2.25,30,tea\n5,4,0.125,café\n",
    "label first": "Label,width,mass\ncafé,0.5,1200\ntea,-2.25,30\ncafé,4,0.125\n",
    "label in the middle": "width,CLASS,mass\n0.5,café,1200\n-2.25,tea,30\n4,café,0.125\n",
    "label under another name": "drink,width,mass\ncafé,0.5,1200\ntea,-2.25,30\ncafé,4,0.125\n",
    "spaces": CLEAN.replace(",", " "),
    "aligned with spaces": each_line(lambda line: "".join(f"{cell:>9}" for cell in line.split(",")) + " "),
    "numpy header with spaces": "# made on the 3rd of May\n# as sold by the cup\n# " + CLEAN.replace(",", " "),
    "R's write.table": '"width" "mass" "class"\n"7" 0.5 1200 "café"\n"2" -2.25 30 "tea"\n"5" 4 0.125 "café"\n',
    "R's with no quotes": "width,mass,class\n1,0.5,1200,café\n2,-2.25,30,tea\n3,4,0.125,café\n",
    "R's with named rows": "drink\twidth\tmass\nx\tcafé\t0.5\t1200\ny\ttea\t-2.25\t30\nz\tcafé\t4\t0.125\n",
    "accent stored apart": CLEAN.replace("é", "e\N{COMBINING ACUTE ACCENT}", 1),
}


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("content", ORDINARY.values(), ids=ORDINARY)
def test_an_ordinary_file_reads_as_a_clean_one(read, content):
    table = read(content)
    assert (table.features.tolist(), table.labels.tolist()) == (FEATURES, LABELS)
    assert (table.feature_names, table.classes) == (("width", "mass"), ("café", "tea"))
    assert (table.features.dtype, table.labels.dtype) == (tt.float32, tt.int64)


@pytest.mark.parametrize(
    ("content", "options", "features", "labels"),
    [
        ("7,1,2\n3,4,5\n", {}, [[1, 2], [4, 5]], [7, 3]),
        ("7,1,2\n", {}, [[1, 2]], [7]),
        ("# made today\n7,1,2\n", {}, [[1, 2]], [7]),
        ("sep=;\n7;1;2\n", {}, [[1, 2]], [7]),
        ("7,1,2\n3,4,5\n", {"label": -1}, [[7, 1], [3, 4]], [2, 5]),
        ("7,1,2\n3,4,5\n", {"label": np.int64(1)}, [[7, 2], [3, 5]], [1, 4]),
        ("7.0,1\n-1.000000e+00,4\n", {}, [[1], [4]], [7, -1]),
        ("16777217,3000000000\n", {}, [[3e9]], [16777217]),
        ("dog,1,2\ncat,4,5\n", {}, [[1, 2], [4, 5]], [1, 0]),
        ("1,5;2,5;dog\n3,5;4;cat\n", {"label": 2}, [[1.5, 2.5], [3.5, 4]], [1, 0]),
        ("1;2,5\n0;3,5\n", {}, [[2.5], [3.5]], [1, 0]),
        ('"a;b",1\n"c,\nd",2\n', {}, [[1], [2]], [0, 1]),
        ('y,note,x\n1,a,2\n0,"b,3\n1,c",4\n', {"ignore": ["note"]}, [[2], [4]], [1, 0]),
        ("a,Kind,label\n1,2,3\n", {"label": "kind"}, [[1, 3]], [2]),
        ("label,0,1\n5,6,7\n", {}, [[6, 7]], [5]),
        ("0,1,class\n5,6,cat\n", {}, [[5, 6]], [0]),
        ("y,2019,2020\n5,6,7\n", {"header": True}, [[6, 7]], [5]),
        ("y,2019,2020\n5,6,7\n", {"label": "y"}, [[6, 7]], [5]),
        ("class,1\ncat,2\n", {"header": False}, [[1], [2]], [1, 0]),
        ("id,y,x,note\nA7,1,2,fine\nB2,0,3,\n", {"ignore": ["id", -1]}, [[2], [3]], [1, 0]),
        ("y,x,note\n1,2,\n0,3,odd\n0,4,\n", {"ignore": "note"}, [[2], [3], [4]], [1, 0, 0]),
        (",x\n1,2\n", {"label": 0}, [[2]], [1]),
        ("a,1\n7,2\nNA,3\n", {"classes": ["NA", "b", "a", "7"]}, [[1], [2], [3]], [2, 3, 0]),
        ("1;1,250\n", {"decimal": ","}, [[1.25]], [1]),
        ("1;1,250\n", {"decimal": "."}, [[1250]], [1]),
        ("1,1.250\n", {}, [[1.25]], [1]),
        ("1  2 3\n4 5  6\n", {"delimiter": " "}, [[2, 3], [5, 6]], [1, 4]),
        ("1 0.125 2.000\n0 1.250 3.000\n", {}, [[0.125, 2], [1.25, 3]], [1, 0]),
        ("1 1.250\n", {}, [[1.25]], [1]),
        ("New York 2,1 200\nRome,5\n", {}, [[1200], [5]], [0, 1]),
        ("y,a,b\n1,True,FALSE\n0,false,2\n", {}, [[1, 0], [0, 2]], [1, 0]),
        ("True;False;a\nFalse;True;b\n", {"label": 2}, [[1, 0], [0, 1]], [0, 1]),
        ("True,1\nFalse,2\n", {}, [[1], [2]], [1, 0]),
        ("true,x\n1,2\n", {"label": 0}, [[2]], [1]),
        ("Drinks, all\nlabel,a,b\nmilk,1,2\ntea,3,4\n", {}, [[1, 2], [3, 4]], [0, 1]),
        ("Report,2024,\ny,a,b\ncat,1,2\n", {}, [[1, 2]], [0]),
        ("cat NA NA\ndog NA 2\n", {"missing": 0}, [[0, 0], [0, 2]], [0, 1]),
        ("dog,True,?\ncat,False,2\n", {"missing": 0}, [[1, 0], [0, 2]], [1, 0]),
        ("y,a\n0,7,2\n1,5,3\n", {}, [[2], [3]], [7, 5]),
        ("y,a\n1,2,\n2,3,\n", {}, [[2], [3]], [1, 2]),
        ("0,1,2\n5,6,7\n", {"header": True, "label": 0}, [[6, 7]], [5]),
        ("0,1,2\n5,6,7\n", {"header": False}, [[1, 2], [6, 7]], [0, 5]),
        (",0,1\n0,6.5,7\n", {"header": True, "label": -1}, [[6.5]], [7]),
        ("NA,NA,a\n1,2,b\n", {"label": 2, "missing": 0}, [[0, 0], [1, 2]], [0, 1]),
        ("#N/A,?,a\n1,2,b\n", {"label": 2, "missing": -1.5}, [[-1.5, -1.5], [1, 2]], [0, 1]),
        ("1,2,\n0,3,\n1,4,5\n", {"missing": 9}, [[2, 9], [3, 9], [4, 5]], [1, 0, 1]),
        ("y,a,b\n1,,\n0,None,3\n", {"missing": 0}, [[0, 0], [0, 3]], [1, 0]),
        ("y,a\ncat,nan\ndog,1\n,2\nNA,3\nelk,4\n", {"missing": "drop"}, [[1], [4]], [0, 1]),
        ("y,a\n,2\n1,3\n", {"missing": "drop"}, [[3]], [1]),
        ("y,a\nNA,2\nEU,\n", {"missing": "drop", "classes": ["EU", "NA"]}, [[2]], [1]),
        ("y,a,b\nNone,1,\n", {"missing": "drop", "ignore": "b"}, [[1]], [0]),
        ("кот,1\n".encode("cp1251"), {"encoding": "cp1251", "classes": ["пёс", "кот"]}, [[1]], [1]),
    ],
)
def test_columns_and_options(read, content, options, features, labels):
    table = read(content, **options)
    assert (table.features.tolist(), table.labels.tolist()) == (features, labels)


def test_missing_values_can_stay_as_nan(read):
    np.testing.assert_array_equal(read("a,b\n1,\n?,2\n", None, missing=np.nan).features, [[1, np.nan], [np.nan, 2]])


def test_what_numpy_saves_reads_back(tmp_path):
    numbers = np.random.default_rng(0).standard_normal((30, 3)).astype(np.float32)
    for options in ({}, {"header": "a b c"}, {"header": "a,b,c"}, {"fmt": "%16.8e"}):
        np.savetxt(tmp_path / "table.txt", numbers, **options)
        np.testing.assert_array_equal(tt.data.read_csv(tmp_path / "table.txt", None).features, numbers)


@pytest.mark.parametrize("name", ["°C", "m²", "½", "€", "größe", "Œuf"])
@pytest.mark.parametrize("encoding", ["utf-8", "cp1252", "utf-16"])
def test_a_name_that_is_no_prose_keeps_its_spelling(read, name, encoding):
    assert read(f"{name},1\n".encode(encoding)).classes == (name,)


@pytest.mark.parametrize(
    ("content", "reason"),
    [
        ("age,chol,target\n63,233,1\n63,250,0\n", "also a column 'target'"),
        ("sex,age,Outcome\nm,63,1\nm,37,0\n", "also a column 'Outcome'"),
        ("Id,width,mass\n1,5.1,3\n2,4.9,8\n", "hardly repeat"),
        ("name,width,mass\nAda,5.1,3\nBo,4.9,8\n", "hardly repeat"),
        ("day,open,close\n2024-01-02,1.5,2\n2024-01-02,2.5,3\n", "dates"),
        ("1/2/2024,1.5,2\n1/3/2024,2.5,3\n", "dates"),
        ("rooms,area,price\n3,80.5,2.5\n3,95,3.5\n", "its name does not say so"),
        ("".join(f"{100 + row},0.5,2.5\n" for row in range(11)), "hardly repeat"),
        ("6,148,1\n1,85,0\n8,183,1\n", "the last column"),
    ],
)
def test_a_doubtful_choice_of_labels_is_warned_of(read, content, reason):
    with pytest.warns(UserWarning, match=f"column 1.*taken as the labels, but .*{reason}.*label=") as caught:
        guessed = read(content)
    assert caught[0].filename == __file__
    assert guessed.labels.tolist() == read(content, 0).labels.tolist()


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("header", ["", "digit,a,b\n", "label,y,b\n"])
def test_digits_in_front_of_pixels_are_not_doubted(read, header):
    rows = "".join(f"{row * 7 % 10},{row},0\n" for row in range(40))
    assert read(header + rows).labels.tolist()[:3] == [0, 7, 4]


def test_a_short_count_from_0_is_data_with_a_warning(read):
    with pytest.warns(UserWarning, match="line 1, column 1: read as data.*header="):
        assert read("0,1\n5,6\n", None).features.tolist() == [[0, 1], [5, 6]]


def test_a_table_with_no_labels(read):
    table = read("1,2\n3,4\n", label=None)
    assert (table.features.tolist(), table.labels, table.feature_names) == ([[1, 2], [3, 4]], None, None)
    assert repr(table) == "Table(2 rows of 2 features, no labels)"
    assert read("x\n1.5\n2\n", None).features.tolist() == [[1.5], [2]]


BROKEN = [
    ("", "the file is empty"),
    ("a,b\n", "no rows of numbers"),
    ("a,b\n1,2\n\n3,x\n", r"line 4, column 2 \(b\): 'x' is not a number"),
    ("a,b,c\n1,x,3\n1,2,3\n1,2,3\n", r"line 2, column 2 \(b\): 'x' is not a number"),
    ('a,b\n"two\nlines",2\nc,5%\n', r"line 4, column 2 \(b\): '5%' is not a number"),
    ("a,b,c\n1,,3\n", r"line 2, column 2 \(b\): the value is missing"),
    ("a,b\n1,2\n1,NaN\n", r"line 3, column 2 \(b\): the value is missing \('NaN'\)"),
    ("a,b\n1,2\n1,inf\n", "line 3, column 2 .*'inf' is not a number"),
    ("a,b\n1,2\n1,1_0\n", "line 3, column 2 .*'1_0' is not a number"),
    ("a,b\n1,1e39\n", "line 2, column 2 .*too large for float32"),
    ("a,b\ncm,kg\n1,2\n", "line 2, column 2 .*'kg' is not a number"),
    ("a,b\n1,2\na,b\n3,4\n", "line 3, column 2 .*'b' is not a number"),
    ("a,b,c\n1,2,3\n4,5\n", "line 3, column 3 .*expected 3 cells in the row, found 2"),
    ("a,b\n1,2\n4,5,6\n7,8\n", "line 3, column 3: expected 2 cells in the row, found 3"),
    ("a,b,c\n1,2\n4,5\n", "line 2, column 3 .*expected 3 cells in the row, found 2"),
    ("a,b\n1,2,5\n0,3,5\n", "line 1, column 1: 'a' is neither data nor a header for all 3 columns"),
    ("1,2\n3,4,5\n6,7,8\n", "line 1, column 3: .*expected 3 cells in the row, found 2"),
    ("1,,3\n4,,6\n", "line 1, column 2: the value is missing"),
    ("1,x,3\n4,5,6\n", "line 1, column 2: 'x' is not a number.*header=True"),
    ("0,1,2,3,4,5,6,7,8,9\n1,0,0,0,0,0,0,0,0,0\n", "line 1, column 1: this row counts up.*header=False"),
    ("0,1,2,3,4\n1,5,6,7,8\n", "line 1, column 1: this row counts up.*header=True"),
    ("0,1,2\n0,1,2\n3,4,5\n", "this row counts up"),
    ("0,1\n1,0.5\n0,2.0\n", "this row counts up"),
    (",0,1\n0,5,6\n", "this row counts up"),
    ("kind,0,1,2\ncat,5,6,8\n", "this row counts up"),
    ("country,2019,2020\nPeru,5,9\n", "this row counts up"),
    ("a,NA,NA\nb,1,2\n", "line 1, column 2: the value is missing .*missing="),
    ("a,unknown,unknown\nb,1,2\n", "line 1, column 2: 'unknown' is not a number.*header=True"),
    ("a,inf,-inf\nb,1,2\n", "line 1, column 2: 'inf' is not a number"),
    ("a,b,c\n1,2,3\n4,5,\n", r'line 3, column 3 \(c\): the value is missing. Pass missing="drop"'),
    ("a,b,c,d\n1,2,3,4\n4,,\n", "line 3, column 4 .*expected 4 cells in the row, found 3"),
    ('a,b\n1,"2\n3,4\n', "line 2: a quote is unclosed"),
    ('a,b\n1,2\n1,"2"3\n', "line 3: a quote is unclosed or out of place"),
    ("a;b\n1;2\n0;1,250\n", r"line 3, column 2 \(b\): '1,250' may be 1250 or 1.25. Pass decimal="),
    ("a;b\n0;1.250\n", "line 2, column 2 .*'1.250' may be 1.25 or 1250"),
    ("a;b\n0;1,5\n1;2.5\n", "line 3, column 2 .*'2.5' does not fit the table's decimal comma"),
    ("a,b\n1.5,2\n", r"line 2, column 1 \(a\): 1.5 is no class number.*label=None"),
    ("a,b\n1,2\n,3\n", "line 3, column 1 .*the label is missing"),
    ("a,b\n1,2\n0,2\nTotal,4\n", "line 4, column 1 .*with 'Total' the labels mix numbers and names"),
    ("a,b\ncat,2\nCat,3\n", "line 3, column 1 .*'Cat' may be 'cat' spelled another way"),
    ("a,b\ncat,2\ncat.,3\n", "line 3, column 1 .*spelled another way"),
    ("a,b\ncat,2\ncat\N{ZERO WIDTH SPACE},3\n", "line 3, column 1 .*spelled another way"),
    ("label,x,class\n1,2,3\n", "line 1, column 3 .*this or column 1 may be the labels"),
    (",a,b\n0,1,2\n", "line 1, column 1: with no name, this may be labels or row names"),
    ("1\n2\n", "no column is left for features"),
    (gzip.compress(CLEAN.encode())[:-9], "the gzip data is cut short"),
    (b"PK\x03\x04\x14\x00", "a zip archive or a workbook"),
    (b"\x81\x8d\x8f,1\n", "not UTF-8, UTF-16 or Windows-1252"),
]


@pytest.mark.parametrize(("content", "message"), BROKEN, ids=[message[:40] for _, message in BROKEN])
def test_a_broken_file_gives_the_line_the_column_and_the_cause(read, content, message):
    with pytest.raises(tt.FormatError, match=f"table.csv.*{message}"):
        read(content)


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"label": "kind"}, tt.FormatError, "no column is called 'kind'. There are: width, mass, class"),
        ({"label": 3}, tt.FormatError, "no column at index 3, since the table has 3"),
        ({"label": "class", "header": False}, tt.FormatError, "no header names a column 'class'"),
        ({"classes": ["café"]}, tt.FormatError, "line 3, column 3 .*'tea' is not one of the given classes"),
        ({"encoding": "ascii"}, tt.FormatError, "not ascii text"),
        ({"label": True}, TypeError, "by its name or its index"),
        ({"header": 0}, TypeError, "header must be True, False or None"),
        ({"classes": "tea"}, TypeError, "a list of names"),
        ({"classes": ["tea", "tea"]}, ValueError, "a name twice"),
        ({"delimiter": "\\t"}, ValueError, "one character"),
        ({"missing": "mean"}, ValueError, "missing must be"),
        ({"missing": 1e39}, ValueError, "too large for float32"),
        ({"decimal": ";"}, ValueError, "decimal must be"),
    ],
)
def test_options_that_do_not_fit(read, options, error, message):
    with pytest.raises(error, match=message):
        read(CLEAN, **options)


@pytest.mark.parametrize(
    ("content", "missing", "message"),
    [
        ("y,a\n1,\n", "drop", "every row lacks a value"),
        ("y,a\n1,2\n,3\n", 0, "line 3, column 1 .*the label is missing"),
        ("y,a,b\n1,2,3\n0,4\n", 0, "line 3, column 3 .*expected 3 cells in the row, found 2"),
        ("y,a\n1,2\n0,x\n", "drop", "line 3, column 2 .*'x' is not a number"),
    ],
)
def test_missing_excuses_nothing_else(read, content, missing, message):
    with pytest.raises(tt.FormatError, match=message):
        read(content, missing=missing)


def test_a_long_table_takes_the_quick_way_and_agrees_with_the_thorough_one(read, monkeypatch):
    numbers = np.random.default_rng(0).integers(0, 256, (1500, 4)).astype(float)
    numbers[1100, 2] = 0.1  # after two blocks of integers
    text = "".join(",".join(f"{value:g}" for value in row) + "\n" for row in numbers)
    with pytest.raises(tt.FormatError, match="line 1025, column 5: expected 4 cells"):
        read("".join(line + (",1\n" if at >= 1024 else "\n") for at, line in enumerate(text.splitlines())))
    thorough = read(text + '"","","",""\n')
    monkeypatch.delattr(values, "read_any")
    for table in (thorough, read(text), read(re.sub(r"(?m)^(\d+),", r'"\1",', text) + ",,,\n")):
        np.testing.assert_array_equal(table.features.numpy(), numbers[:, 1:].astype(np.float32))
        assert table.labels.tolist() == numbers[:, 0].tolist()


def literally(text):
    """The last three columns of the rows under the header, with no guesses."""
    rows = [row for row in csv.reader(io.StringIO(text, newline=None), skipinitialspace=True) if "".join(row).strip()]
    assert not any(cell.strip() for row in rows for cell in row[3:])
    return [[float(cell) for cell in row[:3]] for row in rows[1:]]


def test_a_mutated_file_is_read_right_or_refused(read):
    header, body = "label,a,b\n", "1,0.5,20\n0,-3,4e2\n2,17,0.25\n1,8,9\n"
    draw, refused = random.Random(0), 0
    for _ in range(600):
        text = body
        for _ in range(draw.choice([1, 1, 2, 3])):
            at = draw.randrange(len(text) + 1)
            new = draw.choice(["", "", *',;\t\n\r"\0 .-+e#x_é019'])
            text = text[:at] + new + text[at + draw.choice([0, 0, 1, 1, 4]) :]
        try:
            table = read(header + text)
        except tt.FormatError as error:
            assert "line " in str(error)
            refused += 1
        else:
            found = np.column_stack([table.labels.numpy(), table.features.numpy()]).astype(np.float32)
            np.testing.assert_array_equal(found, np.float32(literally(header + text)), err_msg=repr(text))
    assert 200 < refused < 550


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_mutated_bytes_raise_nothing_but_format_errors(read):
    draw, refused = random.Random(0), 0
    for _ in range(600):
        original = draw.choice(list(ORDINARY.values()))
        content = bytearray(original.encode() if isinstance(original, str) else original)
        for _ in range(draw.choice([1, 2, 5])):
            at = draw.randrange(len(content) + 1)
            content[at : at + draw.choice([0, 1, 8, 60])] = draw.choice([b"", b",", b"\n", b'"', draw.randbytes(1)])
        try:
            table = read(bytes(content))
        except tt.FormatError:
            refused += 1
        else:
            assert len(table.features) == len(table.labels) > 0
            assert np.isfinite(table.features.numpy()).all()
    assert 200 < refused < 580
