import csv
import tracemalloc

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from face_svm_ros.errors import InputError
from face_svm_ros.media import tables
from face_svm_ros.media.tables import escape_formula, read_table

deterministic = settings(max_examples=200, derandomize=True, deadline=None, database=None)


@pytest.fixture(scope="module")
def parse_table(tmp_path_factory):
    path = tmp_path_factory.mktemp("tables") / "labels.csv"

    def parse_table(content):
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        table = read_table(path, ("image", "x", "w"), ("yaw", "name"))
        return (
            table.get_strings("image"),
            table.get_numbers("x", "w", "yaw"),
            table.get_strings("name"),
        )

    return parse_table


@pytest.mark.parametrize(
    "text",
    [
        "image,x,w,yaw,name\na.jpg,1234.5,20,-3.25,Zoë\nb.jpg,7,8,,\n",
        "\ufeffimage,x,w,yaw,name\r\na.jpg,1234.5,20,-3.25,Zoë\r\nb.jpg,7,8",
        "sep=;\nimage;x;w;yaw;name\na.jpg;1234,5;20;-3,25;Zoë\nb.jpg;7;8;;\n",
        "image;x;w;yaw;name\n-;-;-;-;-\na.jpg;1234,5;20;\N{MINUS SIGN}3,25;Zoë\nb.jpg;7;8;N/A;\n",
        'image,x,w,yaw,name\na.jpg,"1234.5",2e1,-3.25,Zoë\nb.jpg,+7,8.0,nan,\n',
        "Name\tYaw (deg)\tWidth\tX\tnote\tIMAGE\n"
        "Zoë\t-3.25\t20\t1234.5\t\ta.jpg\n\t\t8\t7\t?\tb.jpg",
        "Faces, by x\n\n,,\nimage, x, w, yaw, name\n a.jpg , 1234.5, 20, -3.25, Zoë,,\n,,\n"
        "# second day\nimage, x, w, yaw, name\nb.jpg, 7, 8\n\n",
    ],
)
def test_csv_dialects_give_the_same_values(parse_table, text):
    images, numbers, names = parse_table(text)
    assert (images, names) == (["a.jpg", "b.jpg"], ["Zoë", ""])
    np.testing.assert_array_equal(numbers, [[1234.5, 20, -3.25], [7, 8, np.nan]])


@pytest.mark.parametrize(
    ("row", "expected_x"),
    [("a;1,234;2,5", 1.234), ("a;1.234;2", 1.234)],
)
def test_decimal_separator_is_inferred_from_other_cells(parse_table, row, expected_x):
    assert parse_table(f"image;x;w\n{row}")[1][0, 0] == expected_x


@pytest.mark.parametrize(
    ("content", "expected_error"),
    [
        ("", "no column called image, x, w"),
        ("image,x\na,1", "no column called w"),
        ("image,x,w,X\na,1,2,3", "line 1: two columns are called x"),
        ("image,x,w,yaw (rad)\na,1,2,3", "degrees, not radians"),
        ("title\nimage,x,w\n\na,1,two", "line 4: w must be a number, got 'two'"),
        ("image,x,w\na,1,inf", "line 2: w must be a number"),
        ("image,x,w\na,1", "line 2: w is empty"),
        ("image,x,w\n,1,2", "line 2: image is empty"),
        ("image,x,w\na,1,5,2,5", "line 2: 5 cells under a header of 3"),
        ("image;x;w\na;1,234;2", "line 2: x is '1,234', which is ambiguous"),
        ('image,x,w,name\na,1,2,"Al\nb,3,4,Bo\n', "line 2: a quotation mark is not closed"),
        ("image;x;w\na;1.234;2,5", "line 2: x is '1.234', which is ambiguous"),
        ("image;x;w\na;1,234;2.5", "line 2: x is '1,234', which is ambiguous"),
        ("image;x;w\na;1.234,5;2", "line 2: x must be a number, got '1.234,5'"),
        ("image,x,w\n-,px,px\na,1,2", "line 2: x must be a number, got 'px'"),
        ("image,x,w\nZoë,1,2".encode("cp1252"), "save it as 'CSV UTF-8'"),
    ],
)
def test_invalid_table_is_rejected_with_line_number(parse_table, content, expected_error):
    with pytest.raises(InputError, match=expected_error):
        parse_table(content)


@pytest.mark.parametrize("name", ["Sum", "Total", "Mean"])
def test_last_row_is_kept_even_if_named_like_a_total(parse_table, name):
    assert parse_table(f"name,image,x,w\nAnn,a,1,2\n{name},b,3,4")[2] == ["Ann", name]


def test_oversized_table_is_rejected_before_reading(tmp_path):
    with (tmp_path / "huge.csv").open("wb") as file:
        file.truncate(tables.MAX_TABLE_BYTES + 1)
    with pytest.raises(InputError, match="at most"):
        read_table(tmp_path / "huge.csv", ["x"])


def test_paths_are_relative_to_the_table_and_accept_backslashes(tmp_path):
    (tmp_path / "t.csv").write_text("image\nday 1\\a.jpg\n")
    assert read_table(tmp_path / "t.csv", ["image"]).get_paths("image") == [
        tmp_path / "day 1/a.jpg"
    ]


name_strategy = st.text("=+-@'\",;<é李 a#", min_size=1, max_size=6).filter(
    lambda name: name == name.strip()
)


@deterministic
@given(
    st.lists(st.tuples(name_strategy, st.floats(-1e7, 1e7)), min_size=1, max_size=5),
    st.sampled_from(",;\t|"),
)
def test_escaped_cells_round_trip_and_are_never_formulas(tmp_path_factory, rows, delimiter):
    path = tmp_path_factory.getbasetemp() / "round_trip.csv"
    with path.open("w", newline="", encoding="utf-8") as file:
        cells = [("name", "x"), *((escape_formula(name), x) for name, x in rows)]
        csv.writer(file, delimiter=delimiter).writerows(cells)
    table = read_table(path, ("name", "x"))
    assert list(zip(table.get_strings("name"), table.get_numbers("x")[:, 0], strict=True)) == rows
    assert not any(cell[0] in "=+-@" for cell, _ in cells)


@deterministic
@given(st.text('a1.,;"\n\r\t -e\0#', max_size=40))
def test_arbitrary_text_is_parsed_or_rejected(parse_table, body):
    try:
        images, numbers, _ = parse_table(f"image,x,w\n{body}")
    except InputError:
        return
    assert len(images) == len(numbers)
    assert np.isfinite(numbers[:, :2]).all()


def test_memory_does_not_grow_with_empty_header_columns(tmp_path):
    path = tmp_path / "a.csv"
    path.write_text("x,y" + "," * 16_384 + "\n" + "1,2\n" * 2000)
    tracemalloc.start()
    table = read_table(path, ["x", "y"])
    peak_bytes = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert table.get_numbers("x", "y").tolist() == [[1, 2]] * 2000
    assert peak_bytes < 100 * path.stat().st_size
