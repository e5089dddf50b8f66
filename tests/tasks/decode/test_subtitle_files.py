"""Subtitle files as tools and people write them."""

import pytest

from reelmill.data_catalog.languages import are_alike, language_code
from reelmill.tasks.decode.contract import UnusableError
from reelmill.tasks.decode.subtitle_files import read_subtitles
from reelmill.tasks.ingest.discover import discover
from reelmill.tasks.ingest.sidecars import Sidecar, paired

LINES = [(1, 2.5, "Fish & chips, please"), (3, 4, "Is 2 < 3?")]
TT = '<?xml version="1.0" encoding="UTF-16"?>\n<tt xmlns="{0}" xmlns:ttp="{0}#parameter" {1}><body>{2}</body></tt>'
TTML = "http://www.w3.org/ns/ttml"
FILES = {
    "srt": '1\n00:00:01,000 --> 00:00:02,500\n{\\an8}<i>Fish</i> &amp; <font color="red">chips,\nplease</font>\n\n'
    "2\n00:00:03,000 --> 00:00:04,000\nIs 2 < 3?\n\n3\n00:00:05,000 --> 00:00:06,000\n♪ ♪",
    "sloppy srt": "\n\n0:00:03.000 --> 0:00:04.000 X1:1 X2:2 Y1:3 Y2:4\r\r\nIs 2 < 3?\r\r\n"
    "7\r0:00:01.000-->0:00:02.500\rFish & chips, please",
    "vtt": "WEBVTT - lunch\n\nSTYLE\n::cue { color: red }\n\nREGION\nid:low\n\nintro\n"
    "00:01.000 --> 00:02.500 align:start\n<v Ann><c.loud>Fish</c> &amp;<00:01.500> chips,<00:02.000>&nbsp;please\n\n"
    "NOTE check this\n\nsecond-cue\n00:00:03.000 --> 00:00:04.000\n<ruby>Is<rt>iz</rt></ruby> 2 &lt; 3?\n",
    "rolling vtt": "WEBVTT\nKind: captions\n\n00:01.000 --> 00:02.490\n \nFish &amp; chips, please\n\n"
    "00:02.490 --> 00:02.500\nFish &amp; chips, please\n \n\n00:03.000 --> 00:04.000\nIs 2 &lt; 3?\n",
    "ass": "[Script Info]\nScriptType: v4.00+\n\n[Events]\n"
    "Format: Layer, Start, End, Style, Name, MarginL, MarginR, MarginV, Effect, Text\n"
    "Comment: 0,0:00:00.00,0:00:01.00,Default,,0,0,0,,timed by hand\n"
    "Dialogue: 0,0:00:00.00,0:00:01.00,Default,,0,0,0,,{\\p1}m 0 0 l 100 0 100 100{\\p0}\n"
    "Dialogue: 0,0:00:01.00,0:00:02.50,Default,Ann,0,0,0,,{\\pos(1,2)\\k20}Fi{\\i1}sh\\h& chips,\\Nplease{a note}\n"
    "Dialogue: 1,0:00:01.00,0:00:02.50,Glow,Ann,0,0,0,,{\\blur5}Fish & chips,\\Nplease\n"
    "Dialogue: 0,0:00:03.00,0:00:04.00,Default,,0,0,0,,Is 2 < 3?\n",
    "ttml in ticks": TT.format(
        TTML,
        'ttp:tickRate="10000000"',
        '<div><p begin="10000000t" end="25000000t"><span>Fish</span> &amp;\n  chips,<br/>please</p>'
        '<p begin="3s" dur="1000ms">Is 2 &lt; 3?</p></div>',
    ),
    "dfxp in frames": TT.format(
        "http://www.w3.org/2006/10/ttaf1",
        'ttp:frameRate="50"',
        '<div begin="1s"><p begin="00:00:00:00" end="00:00:01:25">Fish &amp; chips, please</p></div>'
        '<div><p><span begin="3s" end="3.5s">Is 2</span> <span begin="3.5s" end="4s">&lt; 3?</span></p></div>',
    ),
}


def srt(text):
    return f"1\r\n00:00:01,000 --> 00:00:02,000\r\n{text}\r\n"


@pytest.mark.parametrize("kind", FILES)
def test_markup_is_dropped_and_times_are_kept(kind):
    assert read_subtitles(FILES[kind].encode(), "a", []).cues == LINES


@pytest.mark.parametrize(
    ("encoding", "text", "tags"),
    [
        *((name, "Grüße, 東京", []) for name in "utf-8 utf-8-sig utf-16 utf-16-le utf-16-be utf-32".split()),
        ("cp1252", "café", []),
        ("cp1252", "Grüße aus München", ["de"]),
        ("cp1252", "Le café est très bon, “déjà”", []),
        ("cp1252", "Crème brûlée à Zürich", ["en"]),
        ("cp1250", "Příliš žluťoučký kůň", []),
        ("iso8859-2", "Zażółć gęślą jaźń", ["pl"]),
        ("cp1250", "Děkuji", ["cze"]),
        ("cp1251", "Доброе утро", []),
        ("cp1251", "Привет, как дела сегодня", ["en"]),
        ("cp1256", "مرحبا بالعالم", ["ar"]),
        ("shift_jis", "東京駅へ行きます", []),
        ("gbk", "我们今天去北京", ["zh-Hans"]),
        ("big5", "我們今天去台北", []),
        ("euc_kr", "안녕하세요 서울입니다", []),
    ],
)
def test_the_encoding_is_found(encoding, text, tags):
    assert read_subtitles(srt(text).encode(encoding), "a", tags).cues == [(1, 2, text)]


@pytest.mark.parametrize(
    "data",
    [
        b"",
        b"<html>404</html>",
        bytes(range(256)) * 9,
        b"1\n00:00 -> never\nHello\n",
        FILES["ttml in ticks"][:-30].encode(),
        b'<!DOCTYPE tt [<!ENTITY a "b">]><tt><body><div><p begin="1s" end="2s">&a;</p></div></body></tt>',
    ],
    ids=["empty", "page", "bytes", "no times", "cut xml", "entities"],
)
def test_a_broken_file_is_refused_with_a_remedy(data):
    with pytest.raises(UnusableError, match="again"):
        read_subtitles(data, "a", [])


@pytest.mark.parametrize(
    ("name", "language", "is_forced"),
    [
        ("It.Is.srt", None, False),
        ("It.Is.mp4.de.srt", "de", False),
        ("It.Is.GER.forced.srt", "de", True),
        ("It.Is.Forced.French.srt", "fr", True),
        ("It.Is.pt_br.srt", "pt-BR", False),
        ("It.Is.en-orig.srt", "en", False),
        ("It.Is.en.hi.srt", "en", False),
        ("It.Is.hi.srt", "hi", False),
        ("It.Is.sdh.srt", None, False),
        ("It.Is.new.v2.srt", None, False),
    ],
)
def test_a_name_tells_the_language_and_whether_it_is_forced(name, language, is_forced):
    track = read_subtitles(srt("Hi").encode(), name, Sidecar(f"/v/{name}", "/v/It.Is.mp4", 1).tags)
    assert (track.language, track.is_forced) == (language, is_forced)


def test_forms_of_one_language_are_alike():
    assert all(are_alike(language_code(a), b) for a, b in [("nob", "no"), ("en-GB", "en"), ("iw", "he"), ("chi", "zh")])
    assert not are_alike("de", "nl")


def test_a_sidecar_goes_with_the_longest_name_that_fits(tmp_path):
    for (
        name
    ) in "a.mp4 a.b.mkv ab.mp4 [é].mp4 A.SRT a.b.de.vtt a.mp4.srt abc.srt [e\u0301].srt [é].de.srt ._a.srt".split():
        (tmp_path / name).touch()

    def pairs(source):
        listing = discover(str(source), sidecars=frozenset({".srt", ".vtt"}))
        return {file.path.rpartition("/")[2]: video.rpartition("/")[2] for file, video in paired(listing)}

    accented = {"[e\u0301].srt": "[é].mp4", "[é].de.srt": "[é].mp4"}
    assert pairs(tmp_path) == {"A.SRT": "a.mp4", "a.mp4.srt": "a.mp4", "a.b.de.vtt": "a.b.mkv", **accented}
    assert pairs(tmp_path / "[é].mp4") == accented
    assert pairs(tmp_path / "a.mp4") == {"A.SRT": "a.mp4", "a.mp4.srt": "a.mp4"}
