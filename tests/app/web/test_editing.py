"""What the player, the basket and a shared address ask of the server."""

import csv
import io
import threading
import zipfile
from types import SimpleNamespace

import av
import pytest
from fastapi.testclient import TestClient
from support.given_metadata import give
from support.media import aged, ffmpeg, write_video

import reelmill
from reelmill.data_catalog.search_log import read_log
from reelmill.tasks.search import keywords
from reelmill.tasks.study.task_registry import TaskRegistry
from reelmill.web import status_routes, turns
from reelmill.web.guard import Access
from reelmill.web.server import create_app
from reelmill.web.site import Site

TAPE = "tapes/=a; $(b) é.mov"


@pytest.fixture(scope="module")
def desk(tmp_path_factory, tiny, prefect_server):
    root = tmp_path_factory.mktemp("hidden")
    archive = root / "archive"
    plain = write_video(archive / "web" / "plain.mp4", [(200, 30, 30)] * 2 + [(30, 30, 200)] * 2, rate=25)
    (archive / "tapes").mkdir()
    sound = "-f", "lavfi", "-i", "sine=d=8", "-c:a", "pcm_s16le"
    ffmpeg("-i", plain, *sound, "-c:v", "copy", "-timecode", "10:00:00:00", archive / TAPE)
    aged(archive / TAPE)
    for number in range(3):
        (archive / f"empty{number}.mp4").touch()
    catalog = reelmill.Catalog(root / "catalog")
    run = catalog.run(archive, recipe=tiny)
    store = catalog._store
    tape, web = (catalog.summary(name)[0]["video_id"] for name in (TAPE, "plain"))
    give(store, f"video,Programme,Contract\n{tape},News,zanzibar\n")

    def client(fields, *, guest):
        app = create_app(Site(store, TaskRegistry(store, None, log_searches=False), fields), Access("t", True, guest))
        return TestClient(app, "http://localhost", headers={"authorization": "Bearer t"}, client=("127.0.0.1", 1))

    local = client(None, guest=False)
    guest = client(["programme"], guest=True)
    return SimpleNamespace(**locals())


@pytest.fixture
def unmounted(desk):
    desk.archive.rename(desk.root / "away")
    yield
    (desk.root / "away").rename(desk.archive)


def basket(client, kind, *spans, **more):
    keys = [dict(zip(("video_id", "start_s", "end_s"), span, strict=True)) for span in spans]
    return client.post(f"/api/basket.{kind}", json={"spans": keys, **more})


def test_a_player_is_told_the_timecode_the_shots_and_how_to_play(desk):
    tape = desk.guest.get(f"/api/videos/{desk.tape}").json()
    assert (tape["path"], tape["metadata"], tape["fps"]) == (TAPE, {"programme": "News"}, 25)
    assert (tape["timecode"], tape["frame_count"]["first_frame"]) == ("10:00:00:00", 900_000)
    assert tape["shots"] == [{"start_s": 0, "end_s": 4}, {"start_s": 4, "end_s": 8}]
    assert (tape["has_sound"], tape["original"], tape["converted"]["segments"]) == (True, None, 2)
    web = desk.local.get(f"/api/videos/{desk.web}").json()
    assert web["original"] == {"picture": 'video/mp4; codecs="avc1.64001f"', "sound": None}
    assert ("mp4a" in tape["converted"]["type"], "mp4a" in web["converted"]["type"]) == (True, False)
    for route, start_s in (("segments/1", 4), ("excerpt?start_s=4", 0)):
        with av.open(io.BytesIO(desk.guest.get(f"/api/videos/{desk.tape}/{route}").content)) as converted:
            assert (len(converted.streams.audio), next(converted.decode(video=0)).time) == (1, start_s)
    assert desk.guest.get(f"/api/videos/{desk.tape}/segments/2").status_code == 416


@pytest.mark.parametrize("kind", ["otio", "edl", "xml", "csv", "zip"])
def test_a_guests_basket_holds_no_location_and_no_hidden_field(desk, kind):
    answer = basket(desk.guest, kind, (desk.tape, 1, 2.4), (desk.web, 7, 99))
    assert answer.headers["content-disposition"] == f'attachment; filename="basket.{kind}"'
    assert b"plain" in answer.content
    assert not [secret for secret in (desk.root.name, "zanzibar") if secret.encode() in answer.content]


def test_a_basket_is_exact_to_the_frame(desk):
    spans = (desk.tape, 1, 2.4), (desk.web, 7, 99)
    rows = list(csv.DictReader(io.StringIO(basket(desk.local, "csv", *spans).text)))
    assert [(row["source_in"], row["source_out"]) for row in rows] == [
        ("10:00:01:00", "10:00:02:10"),
        ("00:00:07:00", "00:00:08:00"),
    ]
    assert (rows[0]["path"], rows[0]["contract"]) == (str(desk.archive / TAPE), "zanzibar")
    files = zipfile.ZipFile(io.BytesIO(basket(desk.local, "zip", *spans, handles_s=0.2).content))
    assert files.namelist() == ["01_a_b_é_10-00-00-20.mp4", "02_plain_00-00-06-20.mp4"]
    for name, expected in zip(files.namelist(), [(45, 1), (30, 0)], strict=True):
        with av.open(io.BytesIO(files.read(name))) as made:
            assert (len(list(made.decode(video=0))), len(made.streams.audio)) == expected


@pytest.mark.parametrize(
    ("kind", "times", "count", "words"),
    [
        ("edl", (0, 1), 0, "`spans`: give 1 or more of them"),
        ("edl", (0, 1), 501, "`spans`: give at most 500 of them"),
        ("zip", (0, 1), 51, "cut files take 50"),
        ("zip", (2, 1), 1, "span 1, web/plain.mp4: 2 s to 1 s is no span"),
        ("edl", (1e300, 1e301), 1, "it ends at 8 s"),
        ("edl", ("soon", 1), 1, "`start_s`: give a number, not 'soon'"),
        ("aaf", (0, 1), 1, "the formats are otio, edl, xml, csv, zip"),
    ],
)
def test_a_basket_that_cannot_be_made_says_why(desk, kind, times, count, words):
    assert words in basket(desk.guest, kind, *[(desk.web, *times)] * count).json()["error"]


@pytest.mark.filterwarnings("ignore:.*Its events have no sound")
def test_without_its_file_a_video_has_facts_and_an_edit_list_but_starts_no_task(desk, unmounted):
    facts = desk.guest.get(f"/api/videos/{desk.tape}")
    assert (facts.json()["converted"], facts.json()["timecode"]) == (None, "10:00:00:00")
    listed = basket(desk.guest, "edl", (desk.web, 0, 1))
    assert "web/plain.mp4" in listed.headers["reelmill-warning"]
    logged = len(read_log(desk.store.side_files, "logs")["tasks"])
    task = desk.guest.post("/api/tasks", json={"kind": "visual"})
    assert (task.status_code, len(read_log(desk.store.side_files, "logs")["tasks"])) == (400, logged)
    for answer in (facts, task, basket(desk.guest, "zip", (desk.web, 0, 1))):
        assert ("has gone" in answer.text, desk.root.name in answer.text) == (True, False)


def test_a_double_click_starts_one_task_and_costs_one_penalty(desk, monkeypatch):
    first, second, other = (desk.local.post("/api/tasks", json={"kind": "visual", "key": k}).json() for k in "aab")
    assert first["task_id"] == second["task_id"] != other["task_id"]
    address = f"/api/tasks/{first['task_id']}"
    wrong = {"video_id": desk.web, "clip": 99}
    assert [desk.local.post(f"{address}/submissions", json=wrong).json()["wrong"] for _ in range(2)] == [1, 1]
    monkeypatch.setattr(turns.RENDERING, "_in_line", threading.Semaphore(0))
    assert desk.local.get(f"{address}/scene").status_code == 200
    assert desk.local.get(f"/api/videos/{desk.web}/segments/0").status_code == 429


def test_a_shared_address_finds_the_same_for_a_guest(desk):
    path = desk.archive / "web" / "plain.mp4"
    likes = [{"q": f"like:{name}#1"} for name in (path, "web/plain.mp4", "plain")]
    for keys in (*likes, *({"q": "a", "path": each} for each in (str(path.parent), "web ", "archive/web"))):
        local, guest = (each.get("/api/search", params=keys).json() for each in (desk.local, desk.guest))
        assert [(hit["video_id"], hit["clip"]) for hit in guest] == [(hit["video_id"], hit["clip"]) for hit in local]
        assert guest


def test_a_token_after_a_second_question_mark_returns_to_the_search(desk):
    browser = desk.client(None, guest=True)
    browser.headers = {"accept": "text/html"}
    form = browser.get("/?q=a+dog&liked=a&liked=b?token=wrong").text
    assert ('name="q" value="a dog"' in form, form.count('name="liked"'), "=wrong" in form) == (True, 2, False)
    assert str(browser.get("/?q=a+dog?token=t").url) == "http://localhost/?q=a+dog"


def test_runs_have_times_and_reports_and_rejects_say_how_many_are_left_out(desk, monkeypatch):
    monkeypatch.setattr(status_routes, "REJECTS_OF_A_REASON", 2)
    status = desk.guest.get("/api/status")
    (run,) = [run for run in status.json()["runs"] if run["run_id"] == desk.run["run_id"]]
    assert run["started_at"].replace("-", "").replace(":", "") == run["run_id"][:15].replace("-", "T") + "+0000"
    assert run["duration_s"] > 0
    report = desk.guest.get(run["report"])
    assert (report.status_code, desk.root.name in status.text + report.text) == (200, False)
    assert (len(status.json()["rejected_files"]), status.json()["rejects_left_out"]) == (2, 1)


def test_each_group_of_a_map_opens_to_its_clips(desk):
    for tile in desk.guest.get("/api/map?q=a").json():
        group = desk.guest.post("/api/map", json={"q": "a", "cell": 8 * tile["row"] + tile["column"]}).json()
        assert (len(group), group[0].items() <= tile.items()) == (tile["size"], True)


def test_a_prompt_of_several_words_comes_quoted(desk, monkeypatch):
    monkeypatch.setattr(keywords, "keywords", lambda _: ["traffic light", "traffic"])
    for start, expected in (("tra", ['"traffic light"', "traffic"]), ('"Traffic_l', ['"traffic light"'])):
        assert [each["insert"] for each in desk.local.get("/api/prompts", params={"start": start}).json()] == expected


@pytest.mark.parametrize(
    ("path", "error"),
    [
        ("search?q=a&per_video=-1", "the search: `per_video`: give 0 or more, not '-1'"),
        ("search?q=a&context=1.5", "the search: `context`: give a whole number, not '1.5'"),
        ("search?q=a&spans=maybe", "the search: `spans`: give true or false, not 'maybe'"),
        ("search?q=a&path=" + "a" * 1001, "the search: `path`: give at most 1,000 characters"),
        ("map?cell=64", "the map: `cell`: give less than 64, not '64'"),
        ("context?video=a", "`clip`: it is missing; give it"),
    ],
    ids=lambda text: text[:24],
)
def test_a_bad_value_is_explained_in_plain_words(desk, path, error):
    assert desk.local.get(f"/api/{path}").json() == {"error": error}
