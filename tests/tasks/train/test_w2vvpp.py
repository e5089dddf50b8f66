"""Each video's features are the sum of two topics' directions, and its captions name those topics."""

import itertools
import json
import subprocess
import sys
from concurrent.futures import CancelledError
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import safetensors.numpy
from support.made_catalog import add_videos
from support.processes import cli, cli_json
from support.stand_ins import TOPICS, write_bigfile, write_glove, write_roberta

import reelmill
from reelmill.data_catalog.model_store import find_model, read_weights
from reelmill.data_catalog.store import open_store
from reelmill.models.encoders.contract import EncoderId
from reelmill.models.roberta import Roberta
from reelmill.models.runtime import hub
from reelmill.models.w2vvpp.network import read_sentences
from reelmill.models.w2vvpp.space import read_frozen
from reelmill.tasks.lifecycle import recipes
from reelmill.tasks.search.recipe_features import encoder_of
from reelmill.tasks.search.spaces import encode_texts
from reelmill.tasks.train.examples import Labels, read_splits, videos_of
from reelmill.tasks.train.job import TrainingContext, plan_training
from reelmill.tasks.train.run import learn, train_model
from reelmill.tasks.train.word_files import located

PAIRS = list(itertools.combinations(range(len(TOPICS)), 2))
QUICK = {"dim": 32, "learning_rate": 0.01, "epochs": 12, "batch_size": 64}


@pytest.fixture
def data(tmp_path, folder):
    """Six copies of each pair: four to train on, one to validate on and one to test on."""
    random = np.random.default_rng(0)
    ids = [f"v{copy}_{a}{b}" for copy in range(6) for a, b in PAIRS]
    for name, dim in (("wide", 24), ("narrow", 10)):
        directions = random.normal(size=(len(TOPICS), dim))
        vectors = np.tile(directions[PAIRS].sum(axis=1), (6, 1)) + random.normal(0, 0.1, (len(ids), dim))
        reelmill.Catalog(folder).import_features(write_bigfile(tmp_path / name, ids, vectors))
    lines = (f"{i}#enc#{n} a {TOPICS[int(i[-1 - n])]} and a {TOPICS[int(i[-2 + n])]}\n" for i in ids for n in (0, 1))
    (tmp_path / "captions.txt").write_text("".join(lines))
    for name, copy in (("validation", 4), ("test", 5)):
        (tmp_path / f"{name}.txt").write_text("\n".join(i for i in ids if i.startswith(f"v{copy}")))
    return {name: str(tmp_path / f"{name}.txt") for name in ("captions", "validation", "test")}


def job(folder, data, **settings):
    return plan_training(open_store(folder), "w2vvpp", Labels(**data), QUICK | settings, None)


@pytest.mark.parametrize("text", ["bow", "w2v", "gru", "bow-w2v-gru", "bert", "frozen bow-w2v-gru-bert"])
def test_every_text_encoder_learns_and_its_stored_form_scores_as_it_did_in_training(folder, data, tmp_path, text):
    files = {"word_vectors": str(write_glove(tmp_path / "glove.txt")), "bert": str(write_roberta(tmp_path / "bert"))}
    planned = job(folder, data, text=text.removeprefix("frozen "), freeze_bert="frozen" in text, **files)
    learned = learn(planned, TrainingContext())
    assert learned.card.test["R@1"] > 0.8
    assert learned.trainer.score(learned.arrays, planned.splits.validation) == pytest.approx(
        learned.card.validation, abs=0.02
    )
    if "bert" in text:
        name = "encoder.layer.0.output.dense.weight"
        before = safetensors.numpy.load_file(tmp_path / "bert" / "model.safetensors")[name]
        assert np.array_equal(learned.arrays[f"readers.bert.network.{name}"], before) == ("frozen" in text)


def test_roberta_can_learn_more_slowly_than_the_new_layers(folder, data, tmp_path):
    bert = str(write_roberta(tmp_path / "bert"))
    name = "encoder.layer.0.output.dense.weight"
    before = safetensors.numpy.load_file(f"{bert}/model.safetensors")[name]
    learned = learn(job(folder, data, text="bow-bert", bert=bert, epochs=3, bert_learning_rate=1e-5), TrainingContext())
    assert 0 < np.abs(learned.arrays[f"readers.bert.network.{name}"] - before).max() < 2e-4  # 12 steps of Adam
    assert np.abs(learned.arrays["text_bias"]).max() > 0.01
    with pytest.raises(reelmill.InputError, match="is for a RoBERTa that learns"):
        job(folder, data, text="bow", bert_learning_rate=1e-5)


def test_roberta_reads_a_sentence_alike_in_any_batch(tmp_path):
    reader = Roberta.pretrained(str(write_roberta(tmp_path / "bert"))).eval()
    sentences = [" ".join(TOPICS[n % 3 : 3 + n * 7 % 6]) for n in range(70)]
    alone = np.concatenate([read_frozen(reader, [sentence]) for sentence in sentences])
    np.testing.assert_allclose(read_sentences(reader, sentences).detach(), alone, atol=1e-5)


def test_a_training_that_was_cut_short_resumes_to_the_very_same_model(folder, data):
    whole = train_model(job(folder, data, text="bow-gru", epochs=3), TrainingContext())
    steps = itertools.count()
    with pytest.raises(CancelledError):
        train_model(job(folder, data, text="bow-gru", epochs=3), TrainingContext(is_cancelled=lambda: next(steps) == 5))
    reports = []
    resumed = train_model(
        job(folder, data, text="bow-gru", epochs=3), TrainingContext(report=lambda epochs, _: reports.append(epochs))
    )
    assert reports[0] == 7 / 4
    assert (
        resumed.revision
        == whole.revision
        != train_model(job(folder, data, text="bow-gru", epochs=3, seed=1), TrainingContext()).revision
    )
    assert not list(folder.glob("_training/*"))


def test_training_stops_early_and_keeps_its_best_epoch(folder, data):
    card = train_model(job(folder, data, epochs=50, patience=2), TrainingContext())
    assert (card.stopped_by, card.validation["MRR"]) == ("patience", max(row["MRR"] for row in card.history))
    assert card.validation["MRR"] == card.history[-3]["MRR"]


def test_no_video_is_on_two_sides_of_a_split(folder, data):
    for labels in (Labels(**data), Labels(data["captions"], train=data["captions"], test=data["test"])):
        splits = read_splits(open_store(folder), labels, ["wide"])
        sides = [set(videos_of(side)) for side in (splits.train, splits.validation, splits.test)]
        assert all(sides)
        assert sum(map(len, sides)) == len(set.union(*sides)) == 6 * len(PAIRS)


@pytest.mark.parametrize(
    "typed", ["v5_01\n\nv5_02,\n", "Video;split\nV5_01;test\nv5_02;test\n", "v5_01 v5_02", "v5_01\nv5_02.mp4"]
)
def test_a_list_of_videos_is_read_as_people_save_it_or_refused(folder, data, typed):
    Path(data["test"]).write_text(typed)
    if "mp4" in typed:
        with pytest.raises(reelmill.InputError, match=r"'v5_02\.mp4' names no video"):
            job(folder, data)
    else:
        assert videos_of(job(folder, data).splits.test) == ["v5_01", "v5_02"]


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"text": "lstm"}, "join some of"),
        ({"text": "w2v"}, "--word-vectors"),
        ({"text": "siglip"}, "needs SigLIP"),
        ({"features": "vit"}, "name one of wide, narrow"),
        ({"pca": 32}, "not below"),
        ({"epoch": 3}, "did you mean `epochs`"),
    ],
)
def test_a_mistake_in_the_settings_is_named(folder, data, settings, message):
    with pytest.raises(reelmill.InputError, match=message):
        job(folder, data, **settings)


def test_the_lightweight_model_serves_without_torch_and_never_mixes_with_another(catalog, folder, data):
    options = [f"--{key.replace('_', '-')}={value}" for key, value in (QUICK | data).items()]
    card = cli_json("train", "w2vvpp", "--catalog", folder, "--pca", 8, "--name", "light", *options)
    assert card["validation"]["R@1"] > 0.8
    assert Path(card["plot"]).read_bytes().startswith(b"\x89PNG")
    catalog.use("light")
    script = "import reelmill, sys, json; hits = reelmill.Catalog(sys.argv[1]).search('The CAT, a dog!', top=6); "
    script += "print(json.dumps([hits, 'torch' in sys.modules]))"
    hits, has_torch = json.loads(subprocess.check_output([sys.executable, "-c", script, folder]))
    assert ({hit["video_id"][-2:] for hit in hits}, has_torch) == ({"01"}, False)
    assert "knows no word of 'the zebra'" in cli("search", "the zebra", "--catalog", folder, status=2).stderr
    with pytest.raises(reelmill.InputError, match="have no colours"):
        catalog.search("a cat colour:red")
    assert [prompt["word"] for prompt in catalog.prompts("c")] == ["car", "cat"]

    catalog.train("w2vvpp", name="light", seed=1, **QUICK, **data)
    assert catalog.search("The CAT, a dog!", top=6) == hits
    catalog.use("light")
    assert catalog.search("The CAT, a dog!", top=6) != hits
    catalog.rollback()
    assert catalog.search("The CAT, a dog!", top=6) == hits
    assert catalog.verify()["ok"]

    (weights := folder / "models" / "light" / f"{card['revision']}.safetensors").write_bytes(
        weights.read_bytes()[:-1] + b"?"
    )
    with pytest.raises(reelmill.InputError, match="not the weights that were trained"):
        read_weights(open_store(folder), find_model(open_store(folder), "light", card["revision"]))


def test_an_adapted_siglip_is_compared_with_siglip_and_keeps_its_scores_through_pca(catalog, folder, tiny, tmp_path):
    texts = [f"{TOPICS[a]} {TOPICS[b]}" for a, b in PAIRS]
    recipe = recipes.choose_recipe(open_store(folder), str(tiny))
    true = encode_texts(open_store(folder), encoder_of(recipe), texts)
    add_videos(folder, tiny, {f"v{number}": vector[None] for number, vector in enumerate(true)})
    pd.DataFrame({"video": [f"v{n}" for n in range(len(texts))], "text": texts}).to_csv(tmp_path / "captions.csv")
    options = ["--captions", tmp_path / "captions.csv", "--epochs", 1, "--pca", true.shape[1] - 1]
    said = cli("train", "w2vvpp", "--catalog", folder, *options).stdout
    assert "Validation before training: R@1 1," in said
    assert "no better than SigLIP alone" in said
    card = find_model(open_store(folder), "w2vvpp")
    reduced = encode_texts(open_store(folder), EncoderId("w2vvpp", card.name, card.revision), texts)
    np.testing.assert_allclose(reduced @ reduced.T, true @ true.T, atol=0.02)


def test_the_ablation_trains_the_papers_nineteen_models_once(catalog, data, tmp_path):
    (tmp_path / "tv.topics.txt").write_text("1 a dog\n2 a piano\n")
    judged = (f"{t} 0 v5_{a}{b} 1 {int(topic in (a, b))}\n" for t, topic in ((1, 0), (2, 7)) for a, b in PAIRS)
    (tmp_path / "qrels.txt").write_text("".join(judged))
    options = {
        **(QUICK | data | {"dim": 130, "epochs": 3, "seeds": 1}),
        "topics": [tmp_path / "tv.topics.txt"],
        "qrels": [tmp_path / "qrels.txt"],
        "collections": [data["test"]],
        "word_vectors": write_glove(tmp_path / "glove.txt"),
        "bert": write_roberta(tmp_path / "bert"),
    }
    report = catalog.ablate("w2vvpp", **options)
    table = pd.DataFrame(report["variants"]).set_index(["features", "variant"])
    assert len(table) == 19
    assert table.loc["wide+narrow", "bow"][["R@20", "infAP tv", "PCA-128 R@10"]].min() > 0.9
    assert Path(report["folder"], "tables.md").read_text().count("wide+narrow") == 2 * 7
    assert Path(report["folder"], "recall-by-rank.png").stat().st_size > 10_000
    finished = {path: path.stat().st_mtime_ns for path in Path(report["folder"]).parents[1].glob("_training/*")}
    assert catalog.ablate("w2vvpp", **options)["variants"] == report["variants"]
    assert finished == {path: path.stat().st_mtime_ns for path in finished}
    write_glove(tmp_path / "glove.txt", dim=1)
    (poorer,) = catalog.ablate("w2vvpp", features=["wide"], variants=["w2v"], **options)["variants"]
    assert poorer["R@1"] < table.loc["wide", "w2v"]["R@1"]


def test_word_vectors_may_be_a_member_of_a_zip_on_the_hub(monkeypatch):
    monkeypatch.setattr(hub, "_from_hub", lambda repository, revision, name: f"/cache/{repository}:{name}:file")
    assert located("stanfordnlp/glove/6B.zip/300d.txt") == "/cache/stanfordnlp/glove:6B.zip:file/300d.txt"
