"""A run trains what its recipe lacks, and lets only a model that works go live."""

import itertools
import time

import huggingface_hub
import numpy as np
import pytest
from support.made_catalog import add_videos
from support.processes import cli
from support.stand_ins import TOPICS, write_timm
from support.tables import read

import reelmill
from reelmill.data_catalog.model_store import held_out_of, list_models
from reelmill.data_catalog.recipe import load_recipe
from reelmill.models.encoders.siglip import Siglip
from reelmill.models.vectors import unit
from reelmill.tasks.train.examples import Labels
from reelmill.tasks.train.job import TrainingContext, plan_training
from reelmill.tasks.train.run import learn

PAIRS = list(itertools.combinations(range(len(TOPICS)), 2))
VIDEOS = 10 * len(PAIRS)
INDEX = "index: {model: words, train: {text: bow, dim: 32, learning_rate: 0.01, epochs: 8, batch_size: 64}}\n"
THUMBNAILS = "thumbnails: {model: picks, train: {epochs: 3, batch_size: 8}}\n"


@pytest.fixture
def store(folder, tiny):
    """Each video shows two of the topics."""
    random = np.random.default_rng(0)
    shown = np.eye(32)[PAIRS].sum(axis=1)
    return add_videos(
        folder, tiny, {f"v{n}": shown[n % len(PAIRS)] + random.normal(0, 0.05, (4, 32)) for n in range(VIDEOS)}
    )


def captions(folder, count=VIDEOS, *, wrong=0, ending=""):
    """The first `wrong` are of random topics. With an `ending`, the words are new ones."""
    pairs = [PAIRS[n % len(PAIRS)] for n in range(count)]
    pairs[:wrong] = [PAIRS[n] for n in np.random.default_rng(0).integers(len(PAIRS), size=wrong)]
    rows = (f"v{n},a {TOPICS[one]}{ending} and a {TOPICS[other]}{ending}\n" for n, (one, other) in enumerate(pairs))
    (file := folder / "captions.csv").write_text("video,caption\n" + "".join(rows))
    return file


def recipe_with(text, tiny, folder):
    (file := folder / "trained.yaml").write_text(tiny.read_text() + text)
    return file


def test_one_run_trains_both_models_and_later_ones_do_not(catalog, folder, store, tiny, tmp_path):
    recipe = recipe_with(INDEX + THUMBNAILS, tiny, tmp_path)
    summary = catalog.run(recipe=recipe, sentences=captions(tmp_path))
    assert summary["made"]["models"] == 2
    assert {
        int(hit["path"].rpartition("v")[2].partition(".")[0]) % len(PAIRS) for hit in catalog.search("cat, dog", top=8)
    } == {0}
    assert read(folder, "thumbnails").model.str.startswith("picks-").all()
    for again in ({}, {"recipe": recipe}):
        assert catalog.run(sentences=captions(tmp_path), **again or {"model": "words"})["made"] == {}

    recipe.write_text(recipe.read_text().replace("dim: 32", "dim: 24"))
    assert catalog.run(recipe=recipe)["made"]["models"] == 1
    assert len(read(folder, f"features/{catalog.status()['encoder']}").vector[0]) == 24


def test_more_captions_bring_a_new_revision_only_if_it_wins_on_the_same_videos(catalog, store, tiny, tmp_path):
    def night(count, ending=""):
        summary = catalog.run(recipe=recipe, sentences=captions(tmp_path, count, ending=ending))
        return summary["made"].get("models", 0), store.manifest().active.index.revision, " ".join(summary["notes"])

    recipe = recipe_with(INDEX + "retrain_at_growth: 15%\n", tiny, tmp_path)
    trained, first, _ = night(200, "s")
    assert trained == 1
    assert night(220, "s")[:2] == (0, first)
    trained, second, notes = night(240)
    assert (trained, second != first, "is no worse than words" in notes) == (1, True, True)
    trained, third, notes = night(280)
    assert (trained, third) == (1, second)
    assert f"it is not used: it does not clearly beat words ({second})" in notes
    assert night(280)[:2] == (0, second)
    assert len({frozenset(held_out_of(store, card)) for card in list_models(store, "words")}) == 1

    # It works, though it is no better. So the user may ask for it, and gets that very one.
    assert "models" not in catalog.use("words")["made"]
    assert store.manifest().active.index.revision == list_models(store, "words")[0].revision != second


def test_a_growth_that_may_be_per_cent_is_refused(tmp_path):
    (file := tmp_path / "recipe.yaml").write_text("retrain_at_growth: 25")
    with pytest.raises(reelmill.InputError, match="write 25% or 2500%"):
        load_recipe(str(file))


def test_an_index_at_chance_fails_the_run_once_and_serves_only_if_forced(catalog, folder, store, tiny, tmp_path):
    recipe = recipe_with(INDEX, tiny, tmp_path)
    with pytest.raises(reelmill.RunFailedError, match="does not clearly beat chance"):
        catalog.run(recipe=recipe, sentences=captions(tmp_path, wrong=VIDEOS))
    assert "models" not in catalog.run(recipe=recipe)["made"]
    assert store.manifest().active.index is None
    assert "--force" in cli("use", "words", "--catalog", folder, status=2).stderr
    assert any("words is" in note and "MRR" in note for note in catalog.use("words", force=True)["notes"])
    catalog.run(recipe=recipe)
    assert store.manifest().active.index.revision == list_models(store, "words")[0].revision


def test_thumbnails_that_ignore_the_sentence_are_refused(catalog, store, tmp_path):
    card = catalog.train("guided-dvtg", captions=captions(tmp_path), variant="fcsn", width=1 / 64, epochs=1)
    assert any("its own choices for shuffled sentences" in problem for problem in card["problems"])
    with pytest.raises(reelmill.InputError, match="shuffled sentences"):
        catalog.use("guided-dvtg")


def test_all_that_is_missing_is_listed_before_any_decoding(catalog, folder, archive, tmp_path):
    write_timm(tmp_path / "resnet", 0)
    (recipe := tmp_path / "mine.yaml").write_text(
        "extends: paper\nfeatures: {resnext: ./absent, resnet: ./resnet}\n"
        "index: {train: {word_vectors: ./glove.txt, bert: ./roberta}}\n"
    )
    with pytest.raises(reelmill.ModelError) as refusal:
        catalog.run(archive, recipe=recipe)
    missing = ["absent", "no C3D weights", "nlp.stanford.edu", "roberta", "--sentences"]
    assert [words for words in missing if words not in str(refusal.value)] == []
    assert not (folder / "features").exists()
    printed = cli("run", archive, "--recipe", recipe, "--catalog", folder, "--dry-run", status=2).stderr.splitlines()
    assert (len(printed), printed[1][:17]) == (1 + len(missing), "(1) for `resnext`")


@pytest.mark.parametrize("name", ["paper", "lightweight"])
def test_the_published_settings_are_one_key_away(tmp_path, name):
    (file := tmp_path / "exact.yaml").write_text(f"extends: {name}\nas_published: true\nindex: {{train: {{seed: 3}}}}")
    ours, theirs = load_recipe(name), load_recipe(str(file))
    assert (ours.index.train.loss, ours.thumbnails.train.variant) == ("softmax", "joint")
    assert (theirs.index.train.loss, theirs.index.train.seed, theirs.thumbnails.train.variant) == (None, 3, "guided")
    file.write_text("as_published: true")
    with pytest.raises(reelmill.InputError, match="extends: paper"):
        load_recipe(str(file))


@pytest.fixture
def skewed_sentences(monkeypatch):
    """A text tower that sees a dog in everything, and whose vectors lie apart from the pictures', as SigLIP's do."""

    def encode(_, texts, in_bulk=False):
        topics = [[TOPICS.index(word) for word in text.split() if word in TOPICS] for text in texts]
        axes = np.eye(32, dtype=np.float32)
        return unit(np.stack([axes[rows].sum(axis=0) + 1.2 * axes[0] + 8 * axes[31] for rows in topics]))

    monkeypatch.setattr(Siglip, "encode_sentences", encode)


def test_adapt_searches_as_before_until_captions_lift_it(catalog, store, tiny, tmp_path, skewed_sentences):
    def found():
        return catalog.evaluate_retrieval(captions(tmp_path))["R@10"]

    catalog.run(recipe=recipe_with("adapt: true\n", tiny, tmp_path))
    before = found()
    summary = catalog.run(recipe=tmp_path / "trained.yaml", sentences=captions(tmp_path))
    assert "adapter is no worse than" in " ".join(summary["notes"])
    assert found() > before + 0.1


def test_the_time_limit_holds_while_sentences_are_encoded(store, tmp_path, skewed_sentences):
    job = plan_training(store, "w2vvpp", Labels(str(captions(tmp_path))), {"max_minutes": 1}, None)
    counts = []
    late = TrainingContext(began=time.monotonic() - 61, count=lambda *news: counts.append(news))
    card = learn(job, late).card
    assert (card.stopped_by, len(card.history)) == ("max_minutes", 1)
    assert counts == [("sentences", 0, VIDEOS), ("sentences", VIDEOS // 2, VIDEOS)]
    assert card.data["left_for_time"] == card.data["train"] // 2


def test_rows_without_text_count_as_no_growth(catalog, store, tiny, tmp_path):
    file = captions(tmp_path, 200)
    file.write_text(file.read_text() + "".join(f"v{n},\n" for n in range(200, VIDEOS)))
    recipe = recipe_with(INDEX + "retrain_at_growth: 15%\n", tiny, tmp_path)
    assert [catalog.run(recipe=recipe, sentences=file)["made"].get("models", 0) for _ in range(2)] == [1, 0]


def test_too_few_captions_to_train_on_fail_no_night(catalog, store, tiny, tmp_path):
    summary = catalog.run(recipe=recipe_with("adapt: true\n", tiny, tmp_path), sentences=captions(tmp_path, 3))
    assert "Search is not adapted" in " ".join(summary["notes"])


def test_a_dry_run_downloads_no_word_vectors(catalog, archive, tiny, tmp_path, monkeypatch):
    asked = []
    monkeypatch.setattr(huggingface_hub, "hf_hub_download", None)
    monkeypatch.setattr(huggingface_hub, "file_exists", lambda *name: asked.append(name) or "absent" not in name[1])
    index = "index: {model: words, train: {text: w2v, word_vectors: owner/vectors/%s.zip/300d.txt}}\n"
    options = {"sentences": captions(tmp_path), "dry_run": True}
    catalog.run(archive, recipe=recipe_with(index % "there", tiny, tmp_path), **options)
    assert asked == [("owner/vectors", "there.zip")]
    with pytest.raises(reelmill.ModelError, match=r"absent\.zip.*GloVe is at"):
        catalog.run(archive, recipe=recipe_with(index % "absent", tiny, tmp_path), **options)
