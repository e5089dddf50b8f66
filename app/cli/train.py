"""`reelmill train`, `ablate` and `import-features`. Their options go to the Python API as they are."""

import shlex
from enum import StrEnum
from typing import Annotated, Any

import typer

import reelmill
from reelmill.cli.live import run_flow
from reelmill.cli.output import (
    CatalogOption,
    JsonOption,
    SchedulerOption,
    TextColumnOption,
    VideoColumnOption,
    WorkersOption,
    option,
    print_json,
    say,
)
from reelmill.data_catalog.wording import counted

train = typer.Typer(
    description="Train a model on a catalog's stored features.\n\n"
    "Example: reelmill train w2vvpp --captions captions.csv",
    no_args_is_help=True,
)

SPLIT = "labels of their own, or a list of videos"
Captions = Annotated[str | None, option("FILE", "Videos and their captions. Default: the catalog's sentences.")]
Annotations = Annotated[str | None, option("FILE", "Thumbnail annotations, in place of captions.")]
Train = Annotated[str | None, option("FILE", f"Train only on these: {SPLIT}.")]
Validation = Annotated[str | None, option("FILE", f"Validate on these: {SPLIT}. Default: a tenth.")]
Test = Annotated[str | None, option("FILE", f"Score on these at the end: {SPLIT}.")]
Name = Annotated[str | None, typer.Option("--name", metavar="NAME", description="What to call the model.")]
Features = Annotated[list[str] | None, option("NAME", "Stored features to join. Default: the recipe's.")]
WordVectors = Annotated[str | None, option("FILE", "GloVe or word2vec: a path, or a hub repository and file.")]
Bert = Annotated[str | None, option("MODEL", "A RoBERTa: a hub name or a folder.")]
FreezeBert = Annotated[bool | None, typer.Option("--freeze-bert", description="Do not fine-tune RoBERTa.")]
Seed = Annotated[int | None, option("N", "Default: 0.")]
Epochs = Annotated[int | None, option("N", "At most this many. Default: 50.")]
Patience = Annotated[int | None, option("N", "Stop after this many epochs with no gain. Default: 5.")]
MaxMinutes = Annotated[float | None, option("N", "Stop after this long.")]
BatchSize = Annotated[int | None, option("N", "Default: the paper's.")]
LearningRate = Annotated[float | None, option("RATE", "Default: the paper's.")]
BertLearningRate = Annotated[float | None, option("RATE", "For RoBERTa's own weights. Default: --learning-rate.")]
Device = Annotated[str | None, option("auto|cpu|gpu", "Default: auto.")]
Dim = Annotated[int | None, option("N", "Of the joint space. Default: 2048.")]
Loss = Annotated[str | None, option("NAME", "margin, softmax or symmetric. Default: margin, or softmax over SigLIP.")]
FeatureDropout = Annotated[float | None, option("SHARE", "Of the video features. Default: 0.")]
MinCount = Annotated[int | None, option("N", "Words seen less often are left out. Default: 5.")]
Width = Annotated[float | None, option("SHARE", "Of FCSN's layers. Default: 1.")]


class Kind(StrEnum):
    w2vvpp = "w2vvpp"
    guided_dvtg = "guided-dvtg"


@train.command()
def w2vvpp(
    captions: Captions = None,
    catalog: CatalogOption = "catalog",
    name: Name = None,
    features: Features = None,
    text: Annotated[str | None, option("PARTS", "Of bow, w2v, gru, bert and siglip, as in bow-w2v.")] = None,
    pca: Annotated[int | None, option("N", "Reduce the joint space to this many dimensions.")] = None,
    hubness: Annotated[
        bool | None, typer.Option("--hubness", description="Hold back clips that match any caption.")
    ] = None,
    train: Train = None,
    validation: Validation = None,
    test: Test = None,
    video_column: VideoColumnOption = None,
    text_column: TextColumnOption = None,
    word_vectors: WordVectors = None,
    bert: Bert = None,
    freeze_bert: FreezeBert = None,
    bert_learning_rate: BertLearningRate = None,
    loss: Loss = None,
    feature_dropout: FeatureDropout = None,
    dim: Dim = None,
    min_count: MinCount = None,
    seed: Seed = None,
    epochs: Epochs = None,
    patience: Patience = None,
    max_minutes: MaxMinutes = None,
    batch_size: BatchSize = None,
    learning_rate: LearningRate = None,
    device: Device = None,
    scheduler: SchedulerOption = None,
    workers: WorkersOption = None,
    as_json: JsonOption = False,
) -> None:
    """Train text-to-video search.

    Example: reelmill train w2vvpp --captions captions.csv --text bow --pca 128
    """
    _train(Kind.w2vvpp, **locals())


@train.command()
def guided_dvtg(
    captions: Captions = None,
    annotations: Annotations = None,
    catalog: CatalogOption = "catalog",
    name: Name = None,
    features: Features = None,
    variant: Annotated[str | None, option("NAME", "joint, guided, fcsn and more: see docs/training.md.")] = None,
    train: Train = None,
    validation: Validation = None,
    test: Test = None,
    video_column: VideoColumnOption = None,
    text_column: TextColumnOption = None,
    word_vectors: WordVectors = None,
    bert: Bert = None,
    width: Width = None,
    seed: Seed = None,
    epochs: Epochs = None,
    patience: Patience = None,
    max_minutes: MaxMinutes = None,
    batch_size: BatchSize = None,
    learning_rate: LearningRate = None,
    device: Device = None,
    scheduler: SchedulerOption = None,
    workers: WorkersOption = None,
    as_json: JsonOption = False,
) -> None:
    """Train thumbnails, from titles alone or from annotations.

    Example: reelmill train guided-dvtg --captions titles.csv
    """
    _train(Kind.guided_dvtg, **locals())


def ablate(
    kind: Annotated[Kind, typer.Argument(case_sensitive=False)],
    captions: Captions = None,
    annotations: Annotations = None,
    catalog: CatalogOption = "catalog",
    features: Annotated[list[str] | None, option("NAMES", "The grid's features, as in a,b,a+b.")] = None,
    variants: Annotated[list[str] | None, option("NAMES", "Text encoders or variants. Default: the paper's.")] = None,
    seeds: Annotated[int, option("N", "Each model is trained this often.")] = 3,
    train: Train = None,
    validation: Validation = None,
    test: Test = None,
    topics: Annotated[list[str] | None, option("FILE", "Topics, for infAP. Repeatable.")] = None,
    qrels: Annotated[list[str] | None, option("FILE", "Their judgements, once for each --topics.")] = None,
    collections: Annotated[
        list[str] | None, typer.Option("--collection", metavar="FILE", description="Ids to rank.")
    ] = None,
    topic_prefix: Annotated[str, option("TEXT", "Put before each topic id.")] = "",
    video_column: VideoColumnOption = None,
    text_column: TextColumnOption = None,
    word_vectors: WordVectors = None,
    bert: Bert = None,
    freeze_bert: FreezeBert = None,
    bert_learning_rate: BertLearningRate = None,
    loss: Loss = None,
    feature_dropout: FeatureDropout = None,
    dim: Dim = None,
    min_count: MinCount = None,
    width: Width = None,
    epochs: Epochs = None,
    patience: Patience = None,
    max_minutes: MaxMinutes = None,
    batch_size: BatchSize = None,
    learning_rate: LearningRate = None,
    device: Device = None,
    scheduler: SchedulerOption = None,
    workers: WorkersOption = None,
    as_json: JsonOption = False,
) -> None:
    """Train a grid of models, and print the papers' tables.

    Example: reelmill ablate w2vvpp --captions captions.csv --test test.txt --word-vectors glove.txt
    """
    report = run_flow("ablate", **locals())
    if as_json:
        print_json(report)
        return
    for line in [*report["tables"].splitlines(), "", *report["notes"]]:
        say(line)
    say(f"Tables, figure and every model's scores: {report['folder']}")


def import_features(
    path: Annotated[str, typer.Argument(metavar="DIR", description="A BigFile's folder, or ActivityNet's HDF5 file.")],
    catalog: CatalogOption = "catalog",
    name: Annotated[
        str | None, typer.Option("--name", metavar="NAME", description="Default: the folder's name.")
    ] = None,
    durations: Annotated[list[str] | None, option("FILE", "ActivityNet's JSON. Default: any beside the HDF5.")] = None,
    fps: Annotated[float | None, option("N", "The frame rate of videos without a duration.")] = None,
    as_json: JsonOption = False,
) -> None:
    """Catalog published features, without their videos.

    Example: reelmill import-features msrvtt/resnext101 --catalog msrvtt-catalog
    """
    counts = reelmill.Catalog(catalog).import_features(path, name=name, durations=durations or (), fps=fps)
    if as_json:
        print_json(counts)
    else:
        added = (
            f"{counted(counts['videos'], 'video')} ({counted(counts['clips'], 'clip')} of {counts['dim']} dimensions)"
        )
        say(f"Imported {added} as {counts['features']}, skipped {counts['skipped']:,}.")
    if unknown := counts["without_duration"]:
        say(f"No duration for {counted(unknown, 'video')}: took 30 frames a second. See --durations.", error=True)


def _train(kind: Kind, *, as_json: bool, **options: Any) -> None:
    card = run_flow("train", kind=kind, **options)
    if as_json:
        print_json(card)
        return
    data = card["data"]
    epochs = card["history"][-1]["epoch"]
    say(f"Trained {card['name']} on {counted(data['train'], 'sentence')} for {epochs:.3g} epochs.")
    for note in card["notes"]:
        say(note)
    if data["left_for_time"]:
        say(f"Left out {counted(data['left_for_time'], 'sentence')} that --max-minutes gave no time to encode.")
    if data["absent"]:
        say(f"Left out {counted(data['absent'], 'sentence')} whose videos are not in the catalog with these features.")
    titles = {
        split: f"{split.capitalize()}, {counted(data[f'{split}_videos'], 'video')}" for split in ("validation", "test")
    }
    for key, title in {"zero_shot": "Validation before training", **titles}.items():
        if card[key]:
            say(f"{title}: " + ", ".join(f"{name} {value:.3g}" for name, value in card[key].items()))
    for option_name, parts in (("word_vectors", ("w2v", "gru")), ("bert", ("bert",))):
        if options[option_name] and (text := card["settings"].get("text")) and not set(parts) & set(text.split("-")):
            say(f"--{option_name.replace('_', '-')} was not used: --text has no {' or '.join(parts)}.")
    say(f"Plot: {card['plot']}")
    if card["problems"]:
        say(f"It is not fit to use: {', and '.join(card['problems'])}. Train it on more captions, or for longer.")
        return
    if card["zero_shot"] and card["validation"]["MRR"] <= card["zero_shot"]["MRR"]:
        say("It does no better than SigLIP alone, so keep to that, or train on more captions.")
        return
    where = "" if options["catalog"] == "catalog" else f" --catalog {shlex.quote(options['catalog'])}"
    say(f"Next: reelmill use {card['name']}{where}")
