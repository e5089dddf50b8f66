"""Metadata over HTTP, and the operator's limit on it."""

import numpy as np
import pytest
from fastapi.testclient import TestClient
from support.given_metadata import give
from support.made_catalog import add_videos

import reelmill
from reelmill.data_catalog.runs import RunSummary
from reelmill.tasks.report.recording import recorded
from reelmill.tasks.search import engine
from reelmill.tasks.study.task_registry import TaskRegistry
from reelmill.web.guard import Access
from reelmill.web.server import create_app
from reelmill.web.site import Site

EXPORT = "video,Programme,Contract,Contract Date\na,News,zanzibar,03/04/2019\nb,Sport,yucatan,\n"
SECRETS = ("contract", "zanzibar", "yucatan", "03/04")
RUN_ID = "20260101-000000-000000"


@pytest.fixture(scope="module")
def store(tmp_path_factory, tiny):
    store = add_videos(tmp_path_factory.mktemp("fields") / "catalog", tiny, {name: np.ones((3, 8)) for name in "ab"})
    with recorded(store, RunSummary(run_id=RUN_ID, notes=give(store, EXPORT).notes)):
        return store


@pytest.fixture
def client(store, monkeypatch):
    monkeypatch.setattr(engine, "_encoded", lambda *_: np.ones(8, np.float32))

    def made(fields, *, guest):
        app = create_app(Site(store, TaskRegistry(store, None, log_searches=False), fields), Access("t", True, guest))
        return TestClient(app, "http://localhost", headers={"authorization": "Bearer t"}, client=("127.0.0.1", 1))

    return made


def test_a_local_user_filters_and_counts_as_python_does(client, store):
    local = client(None, guest=False)
    catalog = reelmill.Catalog(store.url)
    assert local.get("/api/search?q=contract:zanzibar").json() == catalog.search("contract:zanzibar")
    assert [hit["video_id"] for hit in local.post("/api/search", json={"q": "dog -programme:news"}).json()] == ["b"] * 3
    assert local.get("/api/fields?q=programme:news&values=1").json() == catalog.fields("programme:news", values=1)
    assert local.get("/api/search?q=Yucatan").json()[0]["words"][0]["field"] == "contract"
    assert [span["clips"] for span in local.get("/api/search?q=dog&spans=true").json()] == [[0, 1, 2]] * 2
    assert local.get("/api/fields?values=many").status_code == 400


@pytest.mark.parametrize(("fields", "guest"), [(None, True), (["programme"], True), (["pro*"], False)])
def test_no_answer_tells_of_a_hidden_field(client, fields, guest):
    visitor = client(fields, guest=guest)
    for path in (
        *(f"/api/{route}?q=dog" for route in ("search", "map", "fields")),
        *("/api/summary?video=a", "/api/context?video=a&clip=0", "/api/prompts?start=z", "/api/fields?start=z"),
        *("/api/status", "/metrics", f"/reports/{RUN_ID}.html"),
    ):
        answer = visitor.get(path)
        assert answer.status_code == 200, path
        assert not [secret for secret in SECRETS if secret in answer.text.lower()], path
    assert "contract" not in visitor.get("/api/search?q=contrct:x").text
    assert visitor.get("/api/search?q=Yucatan").json() == visitor.get("/api/search?q=Timbuktu").json()
    for ask in (
        lambda name: visitor.get(f"/api/search?q={name}:zanzibar"),
        lambda name: visitor.get(f"/api/map?q=-{name}:*x"),
        lambda name: visitor.get(f"/api/fields?field={name}"),
        lambda name: visitor.post("/api/search", json={"steps": [{"filters": [{"field": name, "value": "*"}]}]}),
    ):
        assert ask("contract").status_code == 400
        assert ask("contract").text.replace("contract", "nonesuch") == ask("nonesuch").text
    shown = {"programme": "News"} if fields else {}
    assert visitor.get("/api/summary?video=a").json()[0]["metadata"] == shown
    assert visitor.get("/api/search?q=programme:news").status_code == (200 if fields else 400)


def test_a_mistyped_limit_is_refused(store):
    with pytest.raises(reelmill.InputError, match="did you mean programme"):
        reelmill.Catalog(store.url).serve(port=0, fields="Contract Date,programe")
