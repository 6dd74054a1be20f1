import gzip
import unicodedata

import pytest

from app.tables.reading.text import CHUNK_BYTES
from tests.app.tables.helpers import cells, read, read_with_account, refusal

HEADER = "age,dose,site,code,smoker\n"
BODY = "61,1.5,Zürich,007,true\n48,-0.25,New York,100,false\n55,1200.75,Malmö,012,true\n"
CLEAN = {
    "age": [61, 48, 55],
    "dose": [1.5, -0.25, 1200.75],
    "site": ["Zürich", "New York", "Malmö"],
    "code": ["007", "100", "012"],
    "smoker": [True, False, True],
}


def european(text):
    return text.replace(",", ";").replace(".", ",")


def quoted(text):
    return "".join('"' + line.replace(",", '","') + '"\n' for line in text.splitlines())


SAME = {
    "as it is": lambda text: text,
    "tabs": lambda text: text.replace(",", "\t"),
    "bars": lambda text: text.replace(",", "|"),
    "semicolons": lambda text: text.replace(",", ";"),
    "decimal commas": european,
    "thousands points": lambda text: european(text).replace("1200", "1.200"),
    "thousands spaces": lambda text: european(text).replace("1200", "1\u00a0200"),
    "thousands commas": lambda text: text.replace("1200.75", '"1,200.75"'),
    "declared separator": lambda text: "sep=;\n" + european(text),
    "byte-order mark": lambda text: text.encode("utf-8-sig"),
    "utf-16": lambda text: text.replace(",", "\t").encode("utf-16"),
    "windows-1252": lambda text: text.encode("cp1252"),
    "gzip": lambda text: gzip.compress(text.encode("cp1252")),
    "crlf": lambda text: text.replace("\n", "\r\n"),
    "cr": lambda text: text.replace("\n", "\r"),
    "mixed line ends": lambda text: text.replace("false\n", "false\r\n"),
    "no last line end": lambda text: text[:-1],
    "title": lambda text: "Trial of 2024, final\n\n" + text,
    "title from a sheet": lambda text: "Trial,,,,\n,,,,\n" + text,
    "title of two lines": lambda text: '"Trial\nfinal"\n' + text,
    "export details": lambda text: "Exported by,lab,3\nRows,3\n\n" + text,
    "comment lines": lambda text: "# a note\r\n" * 40 + text,
    "a rule of slashes": lambda text: "/" * 100 + "\n" + text,
    "group names": lambda text: "Patient,,Place,,\n" + text,
    "empty rows": lambda text: text.replace("false\n", "false\n\n  \n,,,,\n", 1) + "\n\n",
    "bare separators": lambda text: text + ",,,,\n,,,,\n",
    "empty last column": lambda text: text.replace("\n", ",\n"),
    "separator after rows": lambda text: text.replace("e\n", "e,\n"),
    "padding": lambda text: text.replace(",", " , "),
    "no-break padding": lambda text: text.replace("York", "York\u00a0"),
    "quotes": quoted,
    "space before quotes": lambda text: quoted(text).replace('","', '", "'),
    "capital booleans": lambda text: text.replace("true", "TRUE").replace("false", "False"),
    "exponents": lambda text: text.replace("1.5", "1.5E+00").replace("61", "61.0"),
    "typographic minus": lambda text: text.replace("-", "\u2212"),
    "separate accents": lambda text: unicodedata.normalize("NFD", text),
    "code fence": lambda text: f"```csv\n{text}```\n",
}


# Large files take another route through the reader.
@pytest.fixture(params=[1, 1500], ids=["small", "large"])
def repeats(request):
    return request.param


@pytest.mark.parametrize("change", SAME)
def test_a_file_as_people_save_it_reads_as_the_clean_one(change, repeats):
    table = read(SAME[change](HEADER + BODY * repeats))
    assert cells(table) == {name: values * repeats for name, values in CLEAN.items()}


def test_the_account_says_how_the_file_was_read():
    content = gzip.compress(european("Title\n" + HEADER + BODY).encode("cp1252"))
    _, reading = read_with_account(content)
    assert reading.found == {
        "gzip": True,
        "encoding": "cp1252",
        "file_format": "csv",
        "separator": ";",
        "decimal": ",",
        "header_row": 2,
    }
    assert "Row 2 was taken as the header" in reading.warnings[0]


@pytest.mark.parametrize(
    ("last", "expected"),
    [
        ("1.5,2.5,x", (1.5, 2.5, "x")),
        ("007,2.5,x", ("007", 2.5, "x")),
        ("1,<LOD,x", (1, "<LOD", "x")),
        ("NA,NA,NA", (None, None, None)),
        (".,#N/A,", (None, None, None)),
        ("NaN,NaN,NaN", (None, None, "NaN")),
        ("1,2.5 ,x ", (1, 2.5, "x")),
        ('1,2.5,5" disc', (1, 2.5, '5" disc')),
        ('1,2.5,"a,\r\nb"', (1, 2.5, "a,\nb")),
        ("12345678901234567891,2.5,x", ("12345678901234567891", 2.5, "x")),
    ],
)
@pytest.mark.parametrize("n_before", [1, 9000])
def test_a_late_cell_counts_as_much_as_an_early_one(last, expected, n_before):
    columns = cells(read("a,b,c\n" + "10,0.5,x\n" * n_before + last + "\n"))
    assert tuple(values[-1] for values in columns.values()) == expected
    assert len(columns["a"]) == n_before + 1


@pytest.mark.parametrize("code", ["007", "9007199254740993"])
@pytest.mark.parametrize("shift", [0, 1, 2, 9])
def test_a_code_is_seen_where_the_file_is_cut_into_chunks(code, shift):
    before = "a,b\n" + "10,20\n" * 174_000
    before += "1," + " " * (CHUNK_BYTES - shift - len(before) - 4) + "2\n"
    assert read(f"{before}{code},3\n").levels("a") == sorted([code, "1", "10"])


def test_a_windows_character_after_a_megabyte_of_ascii():
    content = ("a,b\n" + "1,plain text here\n" * 70_000 + "2,Zürich\n").encode("cp1252")
    assert read(content).levels("b") == ["Zürich", "plain text here"]


@pytest.mark.parametrize(
    ("row", "words"),
    [("1,2.5", "has 2 cells"), ("1,2.5,x,y", "has 4 cells"), ("Source: registry", "has 1 cell")],
)
@pytest.mark.parametrize("n_before", [1, 9000])
def test_a_row_of_another_length_is_named(row, words, n_before):
    problem = refusal(read, "a,b,c\n" + '1,0.5,"x,y"\n' * n_before + row + "\n1,0.5,\n")
    assert words in problem.detail
    assert problem.place == {"row": n_before + 1}


@pytest.mark.parametrize(
    ("content", "words"),
    [
        ("", "empty"),
        ("\n \n,,\n", "empty"),
        ("a,b, a\n1,2,3\n", "'a' is a duplicate: columns 1, 3"),
        ('a,b\n1,"x\n2,y\n', "Line 2 opens a quote"),
        ("1.5,2,x\n3.5,4,y\n", "`header_row`"),
        ('a,b\n"1,234",1\n"2,500",2\n', "`decimal`"),
        ("a;b\n1.234;1,5\n2.500;2,5\n", "`decimal`"),
        ("a,b\n1,2\n".encode("utf-16-le"), "utf-16-le"),
        (b"\x89PNG\r\n\x1a\n\x81\x8d\x8f\x90", "not text"),
        (b"\xd0\xcf\x11\xe0" + bytes(100), "Excel"),
        (gzip.compress(b"a,b\n1,2\n")[:-9], "cut short"),
    ],
)
def test_an_unreadable_or_ambiguous_file_gets_its_cause(content, words):
    assert words in refusal(read, content).detail


@pytest.mark.parametrize(
    "text",
    [
        '"","y","x"\n"1",1.5,2\n"2",2.5,3\n',
        '"y","x"\n"1",1.5,2\n"2",2.5,3\n',
        '"y" "x"\n"1" 1.5 2\n"2" 2.5 3\n',
        "Unnamed: 0,y,x\n1,1.5,2\n2,2.5,3\n",
    ],
)
def test_row_names_are_kept_apart(text):
    table = read(text)
    assert cells(table) == {"(column 1)": [1, 2], "y": [1.5, 2.5], "x": [2, 3]}
    assert table.summary.doubts["(column 1)"].cause == "unnamed"


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("x\n1\n\nNA\n2\n\n", [1, None, None, 2]),
        ('x\n1\n""\n', [1, None]),
        ("\nx\n1\n", [1]),
        ("x\n1,5\n2\n", [1.5, 2]),
        ("x\nNew York\nMalmö\n", ["New York", "Malmö"]),
    ],
)
def test_one_column_keeps_its_missing_rows(text, expected):
    assert cells(read(text)) == {"x": expected}


@pytest.mark.parametrize(
    ("content", "options", "expected"),
    [
        ("a,b\nNA,NA\nEU,1\n", {"keep_na": True}, {"a": ["NA", "EU"], "b": [None, 1]}),
        ("a,b\nNA,1\n", {"keep_na": True}, {"a": ["NA"], "b": [1]}),
        (
            "a,b\n<LOD,-999.0\n2,3.5\n",
            {"missing_values": ["<LOD", "-999"]},
            {"a": [None, 2], "b": [None, 3.5]},
        ),
        ('a,b\n"1,234",x\n', {"decimal": "."}, {"a": [1234], "b": ["x"]}),
        ('a,b\n"1,234",x\n', {"decimal": ","}, {"a": [1.234], "b": ["x"]}),
        ("a;b\n1.234;x\n", {"decimal": ","}, {"a": [1234], "b": ["x"]}),
        ("a;b\n1,5;x\n", {"decimal": "."}, {"a": ["1,5"], "b": ["x"]}),
        ("a:b\n1:2\n", {"separator": ":"}, {"a": [1], "b": [2]}),
        ("1,2\n3,4\n", {"header_row": 0}, {"x1": [1, 3], "x2": [2, 4]}),
        ("a,b\n400,500\n3,4\n", {"header_row": 2}, {"400": [3], "500": [4]}),
        (
            "a,b\n1.10,07\n",
            {"text_columns": ["a"], "number_columns": ["b"]},
            {"a": ["1.10"], "b": [7]},
        ),
        ("a\nŁódź\n".encode("cp1250"), {"encoding": "cp1250"}, {"a": ["Łódź"]}),
        ('{"a",b\n1,2\n', {"file_format": "csv"}, {'{"a"': [1], "b": [2]}),
    ],
)
def test_options_override_guesses(content, options, expected):
    assert cells(read(content, **options)) == expected


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"sheet": "1"}, "does not apply"),
        ({"encoding": "zlib"}, "no encoding"),
        ({"encoding": "utf-8"}, "not text in utf-8"),
        ({"header_row": 9}, "empty"),
        ({"text_columns": ["Site"]}, "Did you mean 'site'"),
        ({"number_columns": ["site"]}, "holds"),
    ],
)
def test_a_wrong_option_is_refused(options, words):
    assert words in refusal(read, (HEADER + BODY).encode("cp1252"), **options).detail


@pytest.mark.parametrize(
    "date",
    ["2024-01-31", "31/01/2024", "1/31/24", "31.01.2024", "31 Jan 2024", "2024-01-31T10:30:00Z"],
)
def test_dates_are_known_and_left_as_written(date):
    table = read(f"a,when\n1,{date}\n")
    assert (table.type_of("when"), table.levels("when")) == ("date", [date])


def test_a_file_of_little_but_empty_rows_is_refused():
    assert refusal(read, "a,b\n1,2\n" + "\n" * 1_100_000).status == 413


def test_r_write_table_with_whole_numbers_and_gaps():
    columns = cells(read('"a" "b c"\n"1" 2 "x y"\n"2" NA "z"\n'))
    assert (columns["a"], columns["b c"]) == ([2, None], ["x y", "z"])


@pytest.mark.parametrize("gap", ["N/A", "n.d.", "NULL", "-", "?", "#DIV/0!", "<LOD"])
def test_a_short_scale_with_typed_gaps_is_not_taken_for_categories(gap):
    table = read("score,b\n" + f"1,x\n2,y\n{gap},x\n" * 10)
    assert f"row 3 holds '{gap}'" in table.summary.doubts["score"].text
