"""Which recipe is live."""

import pytest
from support.tables import counts, names

from reelmill.tasks.decode.contract import UnusableError
from reelmill.tasks.ingest import extract
from reelmill.tasks.lifecycle import survey


@pytest.fixture
def starved(other, tmp_path, monkeypatch):
    """A recipe under whose limit only a.mp4 can be decoded."""

    def decode(request, real=extract.decode, **limits):
        if limits["memory_gib"] < 1 and not request.path.endswith("a.mp4"):
            raise UnusableError("out_of_memory", "the decoder needed more")
        return real(request, **limits)

    monkeypatch.setattr(extract, "decode", decode)
    (recipe := tmp_path / "starved.yaml").write_text(other.read_text() + "limits: {decoder_memory_gib: 0.5}")
    return recipe


def found(catalog):
    return names(hit["path"] for hit in catalog.search("a dog", by="video"))


def test_a_recipe_that_lacks_videos_waits_and_its_rejects_are_tried_when_the_limit_changes(
    filled, archive, starved, other
):
    (archive / "b.mp4").rename(archive / "renamed.mp4")
    summary = filled.run(archive, recipe=starved)
    assert (counts(summary), summary["missing"], summary["waiting"]) == ((1, 0, 2), 0, {"recipe starved": 2})
    assert names(text.partition(":")[0] for text in summary["examples"]["without_new_vectors"]) == [
        "c.mkv",
        "renamed.mp4",
    ]
    assert counts(filled.run(archive)) == (0, 3, 0)
    assert (filled.status()["recipe"], len(found(filled))) == ("tiny", 3)
    assert counts(filled.run(archive, recipe=other)) == (2, 1, 0)
    assert (filled.status()["recipe"], filled.status()["rejects"], len(found(filled))) == ("other", {}, 3)
    assert filled.rollback()["recipe"] == "tiny"


def test_accepted_losses_are_named_and_counted(filled, archive, starved):
    summary = filled.run(archive, recipe=starved, accept_losses=True)
    assert names(text.partition(":")[0] for text in summary["examples"]["out_of_search"]) == ["b.mp4", "c.mkv"]
    assert (filled.status()["recipe"], filled.status()["out_of_search"], found(filled)) == ("starved", 2, ["a.mp4"])


@pytest.mark.parametrize("named", [False, True])
def test_a_rollback_while_a_run_lists_its_source_stands(filled, archive, other, monkeypatch, named):
    def discover(*arguments, real=survey.discover):
        filled.rollback()
        return real(*arguments)

    filled.run(archive, recipe=other)
    monkeypatch.setattr(survey, "discover", discover)
    summary = filled.run(archive, recipe=other if named else None)
    assert (filled.status()["recipe"], filled.status()["next_recipe"], summary["recipe"]) == ("tiny", None, "tiny")
    assert "turned to recipe tiny" in summary["notes"][0]
