"""Files read the same in the forms that people save them in."""

import json

import openpyxl
import pandas as pd
import pytest

from reelmill import InputError
from reelmill.data_catalog.captions import Caption, CaptionFile, read_captions
from reelmill.data_catalog.location import normalise
from reelmill.data_catalog.recipe import load_recipe

EXPECTED = [Caption("007", "a dog, then a café"), Caption("NA", "null")]
CLEAN = 'video_id,sentence\n007,"a dog, then a café"\nNA,null\n'


def captions(tmp_path, content, name="captions.csv", **columns):
    (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
    return read_captions(CaptionFile(str(tmp_path / name), **columns))


@pytest.mark.parametrize(
    "content",
    [
        CLEAN,
        CLEAN.encode("utf-8-sig"),
        CLEAN.encode("utf-16"),
        CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        "video;title\n007;a dog, then a café\nNA;null",
        "sep=;\nVideo ID ; CAPTION\n007 ; a dog, then a café\n;\n\nNA;null\n",
        "Titles, autumn\t\n\n\tpath\ttext\tnotes\n\t007\ta dog, then a café\tok\n\tNA\tnull\n",
        'video, sentence\n007, "a dog,\n then a café"\nvideo, sentence\nNA, null,,\n',
    ],
)
def test_every_form_of_csv_gives_the_same_captions(tmp_path, content):
    assert captions(tmp_path, content) == EXPECTED


def test_json_lines_parquet_and_xlsx_give_the_same_captions(tmp_path):
    records = [{"Video": caption.video, "caption": caption.text} for caption in EXPECTED]
    assert captions(tmp_path, "\n\n".join(map(json.dumps, records)), "c.jsonl") == EXPECTED
    assert captions(tmp_path, pd.DataFrame(records).to_parquet(), "c.parquet") == EXPECTED
    book = openpyxl.Workbook()
    book.active.append(["Notes only"])
    sheet = book.create_sheet()
    for row in (["Titles"], [], list(records[0]), *(list(record.values()) for record in records), [12, 1984]):
        sheet.append(row)
    book.save(tmp_path / "c.XLSX")
    assert read_captions(CaptionFile(str(tmp_path / "c.XLSX"))) == [*EXPECTED, Caption("12", "1984")]
    book.copy_worksheet(sheet)
    book.save(tmp_path / "c.xlsx")
    with pytest.raises(InputError, match="2 of its sheets have these columns"):
        read_captions(CaptionFile(str(tmp_path / "c.xlsx")))


def test_a_list_of_texts_gives_a_caption_for_each(tmp_path):
    record = {"video": "a", "caption": ["a dog", "a cat"]}
    expected = [Caption("a", "a dog"), Caption("a", "a cat")]
    assert captions(tmp_path, json.dumps(record), "c.jsonl") == expected
    assert captions(tmp_path, pd.DataFrame([record]).to_parquet(), "c.parquet") == expected


def test_columns_can_be_named_and_times_typed_in_any_usual_way(tmp_path):
    content = 'clip;what;start;end\na;"Jaws" trailer;1,5;0:01:02.5\n'
    assert captions(tmp_path, content, video_column="Clip", text_column="what") == [
        Caption("a", '"Jaws" trailer', 1.5, 62.5)
    ]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("name,words\na,b\n", "no header row.*found: name, words"),
        ("video,text\na,one, two\n", "line 2: it has more cells"),
        ('video,text\na,"open\nb,next\n', "line 2: a quote opens"),
        ("video,text,Text\na,b,c\n", "two columns are called"),
        ("video,text\n,b\n", "line 2: it names no video"),
        ("video;text;start\na;b;1,234\n", "line 2: 1,234 could be"),
        ("video,text,start,end\na,b,5,2\n", "line 2: the segment ends"),
        ("video,text\na,café\n".encode("cp1252"), "line 2: this is not UTF-8"),
        ("video,text\n", "no rows"),
    ],
)
def test_an_ambiguous_file_is_refused_with_its_line(tmp_path, content, message):
    with pytest.raises(InputError, match=f"captions.csv.*{message}"):
        captions(tmp_path, content)


def recipe(tmp_path, text):
    (tmp_path / "mine.yaml").write_bytes(text.encode())
    return load_recipe(str(tmp_path / "mine.yaml"))


def test_a_recipe_reads_the_same_as_typed(tmp_path):
    typed = recipe(
        tmp_path,
        "\ufeff# mine\r\n\r\nDecoder: DECORD\r\nthumbnails:\r\n  Max-Clips: 3\r\nlimits:\r\nencoder: {model: ./m}",
    )
    assert (typed.name, typed.decoder, typed.thumbnails.max_clips) == ("mine", "decord", 3)
    assert typed.encoder.model == str(tmp_path / "m")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("decodr: pyav", "unknown key `decodr`; did you mean `decoder`"),
        ("encoder: {modle: x}", "`encoder.modle`; did you mean `encoder.model`"),
        ("precision: fp32", "did you mean `encoder.precision`"),
        ("benchmarks: [{name: a, caption: x}]", "did you mean `benchmarks.captions`"),
        ("benchmarks: [{name: a, kind: avs}]", "needs `topics: FILE`"),
        ("decoder: ffmpeg", "`decoder`: .*'pyav' or 'decord', not 'ffmpeg'"),
        ("decoder: pyav\ndecoder: decord", "line 2: `decoder` is set twice"),
        ("encoder:\n\tmodel: x", "line 2"),
        ("[" * 5000, "not valid YAML"),
    ],
    ids=lambda value: value[:20],
)
def test_a_mistake_in_a_recipe_names_the_key_and_the_fix(tmp_path, text, message):
    with pytest.raises(InputError, match=f"mine.yaml.*{message}"):
        recipe(tmp_path, text)


@pytest.mark.parametrize(
    "url", ["s3://key:hunter2@bucket/x", "s3://key:hun/ter2@bucket", "https://host/a.mp4?Signature=hunter2"]
)
def test_a_url_with_credentials_is_refused_without_repeating_them(url):
    with pytest.raises(InputError, match="credentials") as refusal:
        normalise(url)
    assert "ter2" not in str(refusal.value)
