import io
import os
from concurrent.futures import ThreadPoolExecutor

import av
import numpy as np
import pytest
from support.media import colour, main_colour, pixels, write_video
from support.processes import cli, cli_json
from support.tables import read


def video_id(site, name):
    return site.catalog.summary(name)[0]["video_id"]


def test_http_answers_as_the_command_does_even_to_eight_at_once(site):
    expected = cli_json("search", "a dog >> a cat", "--top", 4, "--diverse", "--catalog", site.folder)
    keys = {"q": "a dog >> a cat", "top": 4, "per_video": 3, "per_shot": 1}
    with ThreadPoolExecutor(8) as pool:
        assert (
            list(pool.map(lambda _: site.client.get("/api/search", params=keys).json(), range(32))) == [expected] * 32
        )
    assert site.client.post("/api/search", json=keys).json() == expected
    assert not (site.folder / "logs").exists() or read(site.folder, "logs/lists").task_id.notna().all()


def test_keyframes_originals_excerpts_and_uploads(site):
    talk = video_id(site, site.hostile)
    old = video_id(site, "old")
    jpeg = site.client.get(f"/api/videos/{old}/keyframes/3").content
    assert np.abs(main_colour(pixels(jpeg)) - colour(23)).max() < 8
    best = site.client.post("/api/search?top=1", content=jpeg, headers={"content-type": "image/jpeg"}).json()[0]
    assert colour(best["clip"] + 20 * (best["video_id"] == old)) == colour(23)
    part = site.client.get(f"/api/videos/{talk}/original", headers={"range": "bytes=4-7"})
    assert (part.status_code, part.content) == (206, b"ftyp")
    with av.open(io.BytesIO(site.client.get(f"/api/videos/{old}/excerpt?start_s=6").content)) as excerpt:
        assert np.abs(main_colour(next(excerpt.decode()).to_ndarray(format="rgb24")) - colour(23)).max() < 8


@pytest.mark.parametrize(
    ("path", "status"),
    [
        ("/api/search", 400),
        ("/api/search?q=a&top=0", 400),
        ("/api/search?q=a+man+rights:cleared", 400),
        ("/api/search?q=a&top=10001", 400),
        ("/api/search?q=a&since=yesterday", 400),
        ("/api/search?q=" + "a" * 10_001, 400),
        ("/api/search?q=a&since=0001-01-01", 400),
        ("/api/context?video=old&clip=x", 400),
        ("/api/videos/old.ts/original", 404),
        ("/api/videos/..%2F..%2Freelmill.json/original", 404),
        ("/api/videos/{old}/keyframes/8", 404),
        ("/api/videos/{old}/excerpt?start_s=nan", 400),
        ("/api/videos/{old}/excerpt?start_s=16", 416),
        ("/%2e%2e/guard.py", 404),
        ("/docs", 404),
    ],
    ids=lambda value: str(value)[:40],
)
def test_what_is_senseless_or_not_catalogued_is_refused_with_a_reason(site, path, status):
    response = site.client.get(path.format(old=video_id(site, "old")))
    assert (response.status_code, bool(response.json()["error"])) == (status, True)


def test_bodies_are_bounded(site):
    assert site.client.post("/api/search", content=bytes(29 * 1024**2)).status_code == 413
    assert site.client.post("/api/search", content=iter([b"{}"])).status_code == 411
    for body in ("[" * 100_000, "[]", '{"q": "a", "picture": "!"}', '{"q": "a", "steps": 3}', '{"q": "a", "text": 3}'):
        assert (
            site.client.post("/api/search", content=body, headers={"content-type": "application/json"}).status_code
            == 400
        )


@pytest.mark.parametrize(
    ("headers", "status"),
    [
        ({"host": "rebound.example"}, 403),
        ({"host": "localhost.example"}, 403),
        ({"x-forwarded-for": "127.0.0.1"}, 401),
        ({"forwarded": "for=192.0.2.1", "authorization": "Bearer wrong"}, 401),
    ],
)
def test_another_host_or_a_proxy_needs_the_token_and_sees_no_location(site, headers, status):
    old = video_id(site, "old")
    paths = [
        "/",
        "/api/search?q=a",
        "/api/map",
        "/api/status",
        f"/api/summary?video={old}",
        "/api/summary?video=old",
        "/api/search?q=like:x",
    ]
    assert {site.client.get(path, headers={"authorization": ""} | headers).status_code for path in paths} == {status}
    guest = headers | {"authorization": f"Bearer {site.token}"}
    assert not [path for path in paths if str(site.root) in site.client.get(path, headers=guest).text]
    found = site.client.get("/api/search?q=a&by=video", headers=guest).json()
    assert {hit["path"] for hit in found} == {"old.ts", f"talks/{site.hostile}.mp4"}
    assert site.client.get("/api/search?q=a&path=archive", headers=guest).json() == []


def test_another_sites_page_is_turned_away(site):
    assert site.client.get("/api/search?q=a", headers={"sec-fetch-site": "cross-site"}).status_code == 403


def test_an_address_other_than_loopback_needs_the_token_even_from_this_machine(site):
    from fastapi.testclient import TestClient

    from reelmill.tasks.study.task_registry import TaskRegistry
    from reelmill.web.guard import Access
    from reelmill.web.server import create_app
    from reelmill.web.site import Site

    store = site.catalog._store
    app = create_app(Site(store, TaskRegistry(store, None, log_searches=True)), Access("secret", on_loopback=False))
    client = TestClient(app, "http://localhost", client=("127.0.0.1", 1))
    assert client.get("/api/search?q=a").status_code == 401
    assert str(client.get("/?q=a+dog&token=secret").url) == "http://localhost/?q=a+dog"
    assert len(client.get("/api/search?q=a+dog").json()) == 10
    assert list(read(site.folder, "logs/lists").query("task_id.isna()")["query"]) == ['{"q":"a dog"}']


def test_a_busy_port_is_explained(site):
    assert (
        "--port"
        in cli("serve", "--no-token", "--catalog", site.folder, "--port", site.client.base_url.port, status=2).stderr
    )


def test_a_task_hides_its_answer_judges_submissions_and_is_analysed(site):
    old = video_id(site, "old")
    task = site.client.post("/api/tasks", json={"kind": "textual"}).json()
    assert (task["hints"], task["answer"], old in str(task)) == (["first hint"], None, False)
    address = f"/api/tasks/{task['task_id']}"
    for text in ("a dog", "a dog >> a cat", "colour:red"):
        site.client.get("/api/map", params=(keys := {"q": text, "top": 20, "task": task["task_id"]}))
    hits = site.client.get("/api/search", params=keys).json()
    site.client.post(f"{address}/actions", json={"action": "scroll"})
    verdicts = [site.client.post(f"{address}/submissions", json={"video_id": old, "clip": clip}) for clip in (4, 3, 3)]
    assert [v.json().get("correct", v.status_code) for v in verdicts] == [False, True, 409]
    assert 85 < verdicts[1].json()["points"] < 90

    lists = read(site.folder, "logs/lists").dropna(subset="task_id")
    rank = 1 + [hit["video_id"] == old and hit["clip"] in (2, 3) for hit in hits].index(True)
    assert (list(lists.type), lists.scene_rank.iloc[-1]) == (["t", "T", "O"], rank)
    result = site.catalog.analyse()
    assert (result["simulated"], result["solved"][0]["solved"]) == (False, 1)
    assert list(read(site.folder, "logs/analysis/query_types.parquet").before_submission) == ["O"]


def test_a_nightly_run_shows_without_a_restart_and_a_swapped_file_is_not_served(site):
    new = write_video(site.archive / "tonight.mp4", [77])
    site.catalog.run(site.archive)
    (hit,) = site.client.get("/api/search?q=a&path=tonight").json()
    assert site.client.get(f"/api/videos/{hit['video_id']}/keyframes/0").status_code == 200
    new.unlink()
    os.symlink(site.root / "hints.csv", new)
    assert site.client.get(f"/api/videos/{hit['video_id']}/original").status_code == 400
    site.catalog.remove(hit["video_id"])
    assert site.client.get(f"/api/videos/{hit['video_id']}/keyframes/0").status_code == 404
