"""From an export's cells to typed fields."""

import json
from datetime import UTC, date, datetime

import pandas as pd
import pytest

from reelmill import InputError
from reelmill.data_catalog.field_types import typed_column
from reelmill.data_catalog.metadata_file import read_metadata_file


def fields(path, **options):
    records = read_metadata_file(str(path), **options).records
    return {name: typed_column(name, [r.cells[name] for r in records]).to_pylist() for name in records[0].cells}


@pytest.fixture
def saved(tmp_path):
    def save(text, name="export.csv", encoding="utf-8"):
        (tmp_path / name).write_text(text, encoding)
        return tmp_path / name

    return save


@pytest.fixture
def column(saved):
    return lambda header, cells: saved(f"video\t{header}\n" + "".join(f"a\t{cell}\n" for cell in cells))


@pytest.mark.parametrize(
    ("header", "cells", "expected"),
    [
        ("year", ["2019", "", "n/a", "-3"], [2019, None, None, -3]),
        ("tape", ["0042", "117"], ["0042", "117"]),
        ("asset id", ["42", "117"], ["42", "117"]),
        ("code", ["12E3", "1e5"], ["12E3", "1e5"]),
        ("serial", ["12345678901234567890", "1"], ["12345678901234567890", "1"]),
        ("contact", ["+441234", "12"], ["+441234", "12"]),
        ("country", ["NA", "None", "null"], ["NA", "None", "null"]),
        ("fee", ["12.5", "3"], [12.5, 3.0]),
        ("fee", ["1.250,50", "12,5"], [1250.5, 12.5]),
        ("fee", ["1,250.50", "35,000"], [1250.5, 35000.0]),
        ("views", ["1,200", "950"], [1200, 950]),
        ("version", ["1.2.10", "2.0.11"], ["1.2.10", "2.0.11"]),
        ("years", ["2018,2019", "2020"], ["2018,2019", "2020"]),
        ("cleared", ["TRUE", "false", ""], [True, False, None]),
        ("aired", ["2019-03-04", "0000-00-00"], [date(2019, 3, 4), None]),
        ("aired", ["25/03/2019", "04/03/2019"], [date(2019, 3, 25), date(2019, 3, 4)]),
        ("aired", ["3/25/19", "4/3/68"], [date(2019, 3, 25), date(1968, 4, 3)]),
        ("aired", ["25.03.2019", "2019/3/4"], [date(2019, 3, 25), date(2019, 3, 4)]),
        ("expiry", ["31/12/9999", "9999-12-31", "01/02/2030"], [date.max, date.max, date(2030, 2, 1)]),
        ("aired", ["05/05/2019"], [date(2019, 5, 5)]),
        ("aired", ["4 March 2019", "Mar 4th, 2019", "04-MAR-19"], [date(2019, 3, 4)] * 3),
        ("tx date", ["20190304"], [date(2019, 3, 4)]),
        ("order", ["20190304"], [20190304]),
        ("aired", ["2019-03-04T23:30:00+01:00", "3/25/2019 12:15 AM"], [
            datetime(2019, 3, 4, 22, 30, tzinfo=UTC), datetime(2019, 3, 25, 0, 15, tzinfo=UTC)
        ]),
        ("aired", ["2019-02-30", "2019-03-04"], ["2019-02-30", "2019-03-04"]),
        ("aired", ["1975", "2019-03-04"], ["1975", "2019-03-04"]),
        ("people", ["Smith, Ann; Bo Li", "Cy", ""], [["Smith, Ann", "Bo Li"], ["Cy"], None]),
        ("director", ["Smith, Ann", "Li, Bo"], ["Smith, Ann", "Li, Bo"]),
        ("keywords", ["dog, beach", "cat"], [["dog", "beach"], ["cat"]]),
        ("seasons", ["1|2", "3"], [[1, 2], [3]]),
        ("cast", ["['Ann', 'Bo']", "[]"], [["Ann", "Bo"], None]),
        ("title", ["Dogs; a history", "[untitled]"], ["Dogs; a history", "[untitled]"]),
        ("story", ["he sits; and then the barber comes in with a razor"], None),
    ],
)  # fmt: skip
def test_a_column_is_typed_only_if_nothing_is_lost(column, header, cells, expected):
    (found,) = fields(column(header, cells)).values()
    assert found == (expected or cells)
    assert list(map(type, found)) == list(map(type, expected or cells))


@pytest.mark.parametrize("cells", [["03/04/2019", "05/06/2020"], ["03/04/2019", "25/03/2019", "03/25/2019"]])
def test_an_ambiguous_day_and_month_is_not_guessed(column, cells):
    file = column("Air Date", cells)
    (note,) = read_metadata_file(str(file)).notes
    assert all(part in note for part in ("export.csv", "Air Date", "03/04/2019", "ambiguous", "--date-order"))
    assert fields(file)["air_date"][0] == "03/04/2019"
    assert fields(file, date_order="dmy")["air_date"][0] == date(2019, 4, 3)
    assert fields(file, date_order="mdy")["air_date"][0] == date(2019, 3, 4)


@pytest.mark.parametrize(
    ("cells", "said"), [(["1,200", "3,500"], "thousands or decimals"), ([*"123456", "circa 7"], "line 8 has no number")]
)
def test_a_column_that_nearly_holds_numbers_gets_a_note(column, cells, said):
    (note,) = read_metadata_file(str(column("fee", cells))).notes
    assert said in note


def test_every_form_of_file_gives_the_same_fields(tmp_path, saved):
    expected = {
        "tape": ["007", "120"],
        "air_date": [date(2019, 3, 4), None],
        "größe": [1.5, 2],
        "tags": [["a", "b"], ["c"]],
    }
    table = pd.DataFrame(
        {
            "File Name": ["a.mp4", "b.mp4"],
            **dict(zip(["Tape", "Air Date", "Größe", "Tags"], expected.values(), strict=True)),
        }
    )
    flat = table.assign(Tags=table.Tags.str.join("; "))
    table.to_parquet(tmp_path / "a.parquet")
    flat.to_excel(tmp_path / "a.xlsx", index=False, startrow=2)
    files = [
        tmp_path / "a.parquet",
        tmp_path / "a.xlsx",
        saved("".join(json.dumps(row, default=str) + "\n" for row in table.to_dict("records")), "a.jsonl"),
        saved(table.to_csv(index=False), "pandas.csv"),
        saved(flat.to_csv(index=False, sep=";", decimal=","), "excel.csv", "utf-8-sig"),
        saved(flat.to_csv(index=False, sep="\t"), "unicode.txt", "utf-16"),
    ]
    for file in files:
        assert fields(file) == expected, file


def test_every_column_is_kept_whatever_its_header(saved):
    file = saved("File:,export.csv\n\nvideo,Duration,Cast,cast,,dc:Title,Empty,Start,,\na,90,x,y,z,t,,2019-01-01,,\n")
    assert fields(file, taken={"duration"}) == {
        "meta_duration": [90],
        "cast": ["x"],
        "cast_2": ["y"],
        "column_5": ["z"],
        "dc:title": ["t"],
        "empty": [None],
        "start": [date(2019, 1, 1)],
    }


def test_an_object_within_a_record_is_spread_over_fields(saved):
    file = saved('{"video": "a", "Rights": {"Status": "cleared", "Fee": 1e-7}}\n{"Video": "b"}\n', "a.jsonl")
    assert fields(file) == {"rights.status": ["cleared", None], "rights.fee": [1e-7, None]}


def test_the_column_that_names_videos_is_found_among_lookalikes(saved):
    file = saved("Video ID;File Name;Start;End;Type\n0012;a.mp4;0:10;12,5;news, video\n")
    (record,) = read_metadata_file(str(file), names_a_video="a.mp4".__eq__, taken={"video_id"}).records
    assert (record.video, record.start_s, record.end_s) == ("a.mp4", 10, 12.5)
    assert record.cells == {"meta_video_id": "0012", "type": "news, video"}


@pytest.mark.parametrize(
    ("text", "complaint"),
    [
        ("Asset,Title,Type\na,b,Video\nc,d,Video\n", "no header row.*--video-column"),
        ("video,rights\n", "no rows"),
        ("video,start\na,1\n", "no column but"),
        ("video,title\na,b,c\n", "line 2: it has more cells"),
        ('video,title\na,"b\nc,d\n', "line 2: a quote opens"),
        ("video,start,end,x\na,10:00:05:12,10:00:09:00,y\n", "line 2.*not a time"),
    ],
)
def test_a_file_that_cannot_be_used_is_refused(saved, text, complaint):
    with pytest.raises(InputError, match=f"export.csv.*{complaint}"):
        read_metadata_file(str(saved(text)))
