import json
import re

import numpy as np
import pytest
from support.made_catalog import add_videos
from support.manual import commands_in
from support.media import DATA, needs_data
from support.processes import cli
from support.stand_ins import TOPICS, write_activitynet, write_glove, write_roberta
from support.tables import read

import reelmill
from reelmill.data_catalog.store import open_store
from reelmill.models.encoders.siglip import Siglip
from reelmill.tasks.lifecycle import recipes
from reelmill.tasks.search import spaces
from reelmill.tasks.thumbnails.choosing import ClipSequence, chooser_of
from reelmill.tasks.train.dvtg import most_consistent
from reelmill.tasks.train.examples import Labels
from reelmill.tasks.train.job import TrainingContext, plan_training
from reelmill.tasks.train.run import train_model


@pytest.fixture(scope="module")
def planted(tmp_path_factory):
    """Each video has three scenes of 16 clips. The thumbnail is the middle of the scene that the sentence names."""
    folder = tmp_path_factory.mktemp("planted")
    random = np.random.default_rng(0)
    features = {}
    lines = []
    for number in range(150):
        topics = random.permutation(3)
        features[f"v_{number}"] = np.repeat(np.eye(8)[topics], 32, axis=0)[:-1] + random.normal(0, 0.1, (95, 8))
        for place, topic in enumerate(topics):
            clips = list(range(16 * place + 6, 16 * place + 11))
            lines.append(f"v_{number}\t[0,96]\ta {TOPICS[topic]}\t{json.dumps([clips, clips, [1]])}\n")
    reelmill.Catalog(folder / "catalog").import_features(write_activitynet(folder / "c3d.hdf5", features), fps=8)
    (folder / "annotations.txt").write_text("".join(lines))
    return folder


def trained(planted, **settings):
    settings = {"width": 1 / 16, "learning_rate": 2e-3, "batch_size": 16, "epochs": 18, "patience": 18} | settings
    labels = Labels(annotations=str(planted / "annotations.txt"))
    return train_model(
        plan_training(open_store(planted / "catalog"), "guided-dvtg", labels, settings, None), TrainingContext()
    )


def test_the_guided_model_clearly_beats_the_sentence_blind_ones_and_serves(planted, prefect_server):
    blind = [trained(planted, variant=variant, epochs=8).validation["F1"] for variant in ("fcsn", "in-fcsn")]
    guided = trained(planted, word_vectors=str(write_glove(planted / "glove.txt")))
    assert guided.validation["F1"] > 0.8 > 0.45 > max(blind)
    (catalog := reelmill.Catalog(planted / "catalog")).use("guided-dvtg")
    assert catalog.evaluate_thumbnails(planted / "annotations.txt")["methods"]["guided-dvtg"]["F1"] > 0.8
    with pytest.raises(reelmill.InputError, match="knows no word"):
        catalog.thumbnail("v_0", "zebra")


def test_finer_skip_connections_choose_single_clips(tmp_path):
    """Five scattered clips of 40 show each topic."""
    random = np.random.default_rng(0)
    topics = {f"v_{number}": random.permutation(np.arange(40) % 8) for number in range(100)}
    features = {name: np.repeat(np.eye(8)[order], 2, axis=0)[:-1] for name, order in topics.items()}
    reelmill.Catalog(tmp_path / "catalog").import_features(write_activitynet(tmp_path / "c3d.hdf5", features), fps=8)
    lines = (
        f"{name}\t[0,80]\ta {TOPICS[topic]}\t[{(np.flatnonzero(order == topic) + 1).tolist()}]\n"
        for name, order in topics.items()
        for topic in (0, 1)
    )
    (tmp_path / "annotations.txt").write_text("".join(lines))
    glove = str(write_glove(tmp_path / "glove.txt"))
    card = trained(tmp_path, variant="guided-fine", word_vectors=glove, epochs=8, learning_rate=0.01)
    assert (card.validation["F1"] > 0.8, card.problems) == (True, [])


def test_roberta_can_stand_in_for_glove(planted):
    card = trained(planted, bert=str(write_roberta(planted / "bert")), epochs=1)
    store = open_store(planted / "catalog")
    model = spaces.EncoderId(card.kind, card.name, card.revision)
    alone, together = (spaces.encode_texts(store, model, texts) for texts in (["a dog"], ["a dog", "a cat and a car"]))
    assert alone[0] == pytest.approx(together[0], abs=1e-5)
    assert np.abs(together[0] - together[1]).max() > 0.01


def test_the_annotation_that_agrees_most_with_the_others_is_learnt():
    assert most_consistent([{9}, {1, 2}, {1, 2, 3}, {2, 3}, set()]) == {1, 2, 3}


def test_titles_alone_train_the_joint_variant_which_picks_a_scene_and_no_more(
    catalog, folder, tmp_path, tiny, monkeypatch
):
    random = np.random.default_rng(0)
    meanings = {f"title {n}": vector / np.linalg.norm(vector) for n, vector in enumerate(random.normal(size=(120, 32)))}
    meanings = {text: vector.astype(np.float32) for text, vector in meanings.items()}
    monkeypatch.setattr(
        Siglip,
        "encode_sentences",
        lambda _, texts, in_bulk: np.stack([meanings.get(t, np.zeros(32, np.float32)) for t in texts]),
    )
    videos = {f"v{n}": vector + random.normal(0, 0.1, (6, 32)) for n, vector in enumerate(meanings.values())}
    store = add_videos(folder, tiny, videos)
    (tmp_path / "titles.csv").write_text("video,title\n" + "".join(f"v{n},title {n}\n" for n in range(120)))
    catalog.run(recipe=tiny, sentences=tmp_path / "titles.csv")
    card = catalog.train("guided-dvtg", epochs=10, batch_size=8)
    assert (card["settings"]["variant"], card["validation"]["F1"] > 0.9) == ("joint", True)
    catalog.use("guided-dvtg")
    assert read(folder, "thumbnails").model.str.startswith("guided-dvtg-").all()

    vectors = np.concatenate([videos["v1"], videos["v2"][:3], *(videos[f"v{n}"] for n in range(3, 30))])
    vectors /= np.linalg.norm(vectors, axis=1, keepdims=True)
    reel = ClipSequence(vectors, np.zeros(len(vectors)), np.zeros((len(vectors), 192)))
    assert chooser_of(store, recipes.choose_recipe(store, None)).choose(reel, meanings["title 2"]).clips == [6, 7, 8]


@needs_data
def test_the_documented_commands_give_the_papers_three_tables(tmp_path, prefect_server):
    durations = {}
    random = np.random.default_rng(0)
    for split in ("train", "val", "test"):
        lines = (DATA / "dvtg" / f"filtered_anno_{split}.txt").read_text().splitlines()[:40]
        (tmp_path / f"filtered_anno_{split}.txt").write_text("\n".join(lines))
        for video, segment, *_ in (line.split("\t") for line in lines):
            durations[video] = max(durations.get(video, 0), json.loads(segment)[1])
    features = {video: random.normal(size=(int(seconds * 30 / 8), 20)) for video, seconds in durations.items()}
    write_activitynet(tmp_path / "sub_activitynet_v1-3.c3d.hdf5", features)
    (tmp_path / "activity_net.v1-3.min.json").write_text(json.dumps({v: {"duration": s} for v, s in durations.items()}))
    write_glove(tmp_path / "glove.840B.300d.txt")
    importing, ablating = commands_in("docs/training.md", having="filtered_anno")
    cli(*importing, cwd=tmp_path)
    printed = cli(*ablating, "--width", 0.02, "--epochs", 1, "--seeds", 1, cwd=tmp_path).stdout
    tables = [re.findall(r"^\| ([a-z][\w-]+) .*\| 0\.\d{3} ", table, re.M) for table in printed.split("## Table")[1:]]
    assert set(tables[0]) == {"fcsn", "in-fcsn", "in-fcsn-concat", "guided", "random", "first-5", "position-prior"}
    assert (len(tables[1]), tables[2]) == (5, ["guided", "guided-no-aux", "guided-unsupervised"])
