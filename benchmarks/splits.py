"""The real data's splits, as caption files in a work folder, and its catalogs."""

from pathlib import Path

import pandas as pd
from measure import DATA, reelmill

FLICKR = DATA / "flickr8k"
MSRVTT = DATA / "msrvtt"
MSRVTT_VIDEOS = {"train": slice(600), "validation": slice(600, 700), "test": slice(700, None)}
FLICKR_LISTS = {"train": "train", "validation": "dev", "test": "test"}


def flickr_catalog(work: Path) -> Path:
    if not (catalog := work / "flickr").exists():
        (recipe := work / "resnets.yaml").write_text(
            "features: {resnet50: timm/resnet50.a1_in1k, resnet18: timm/resnet18.a1_in1k}"
        )
        reelmill("run", FLICKR / "images", "--images", "--recipe", recipe, "--catalog", catalog)
    return catalog


def msrvtt_catalog(work: Path) -> Path:
    if not (catalog := work / "msrvtt").exists():
        reelmill("run", MSRVTT / "videos", "--catalog", catalog)
    return catalog


def flickr_captions(work: Path, split: str, each: int = 5) -> Path:
    captions = pd.read_csv(FLICKR / "captions.txt")
    images = (FLICKR / f"Flickr_8k.{FLICKR_LISTS[split]}Images.txt").read_text().split()
    return _saved(
        captions[captions.image.isin(images)].groupby("image").head(each), work / f"flickr-{split}-{each}.csv"
    )


def msrvtt_table(split: str, each: int) -> pd.DataFrame:
    captions = pd.read_csv(MSRVTT / "captions.csv").drop_duplicates(["video_id", "caption"])
    videos = sorted(captions.video_id.unique())[MSRVTT_VIDEOS[split]]
    return captions[captions.video_id.isin(videos)].groupby("video_id").head(each)


def msrvtt_captions(work: Path, split: str) -> Path:
    """Ten captions a video, but for the test split, which has its 1k-A queries."""
    table = msrvtt_table(split, 10)
    queries = pd.read_csv(MSRVTT / "MSRVTT_JSFUSION_test.csv")
    return _saved(
        queries[queries.video_id.isin(table.video_id)] if split == "test" else table, work / f"msrvtt-{split}.csv"
    )


def stand_in_word_vectors(work: Path, dim: int) -> Path:
    """RoBERTa's input embeddings of the captions' words, reduced by PCA, in word2vec's binary form."""
    if (path := work / f"words-{dim}.bin").exists():
        return path
    import numpy as np
    import safetensors
    import tokenizers

    from reelmill.models import roberta
    from reelmill.models.runtime import hub
    from reelmill.models.vectors import Pca
    from reelmill.models.words import Vocabulary

    folder = hub.model_folder("FacebookAI/roberta-base", None, roberta.FILES)
    table = safetensors.safe_open(f"{folder}/model.safetensors", "numpy").get_tensor(
        "roberta.embeddings.word_embeddings.weight"
    )
    tokenizer = tokenizers.Tokenizer.from_file(f"{folder}/tokenizer.json")
    texts = pd.concat(pd.read_csv(file).caption for file in (FLICKR / "captions.txt", MSRVTT / "captions.csv"))
    words = Vocabulary.counted(texts.dropna(), 1, stop_words=True).words
    vectors = np.stack(
        [table[tokenizer.encode(f" {word}", add_special_tokens=False).ids].mean(axis=0) for word in words]
    )
    rows = (
        f"{w} ".encode() + v.astype("<f4").tobytes() for w, v in zip(words, Pca.fit(vectors, dim)(vectors), strict=True)
    )
    path.write_bytes(b"\n".join([f"{len(words)} {dim}".encode(), *rows]))
    return path


def split_options(files: dict[str, Path]) -> list:
    return ["--captions", files["train"], "--validation", files["validation"], "--test", files["test"]]


def _saved(table: pd.DataFrame, path: Path) -> Path:
    table.to_csv(path, index=False)
    return path
