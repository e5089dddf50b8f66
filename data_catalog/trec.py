"""TRECVID's files: qrels, runs, topics and shot references."""

import itertools
import math
import re
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path, PurePath
from xml.etree import ElementTree
from xml.parsers import expat

from reelmill.data_catalog.captions import SEGMENT_COLUMNS, TEXT_COLUMNS, VIDEO_COLUMNS, segment_of
from reelmill.data_catalog.errors import InputError
from reelmill.data_catalog.text_file import numbered_lines, read_bytes
from reelmill.data_catalog.typed_table import NoHeaderError, read_table

Qrels = dict[str, dict[str, tuple[str, int]]]  # topic -> shot -> stratum, judgement
Run = dict[str, dict[str, float]]  # topic -> shot -> score

DEPTH = 1000
TOPIC_COLUMNS = ("topic", "topic_id", "query_id", "qid", "id")
SHOT_COLUMNS = ("shot_id", "shot", "doc_id")
RUN_FORMATS = {".parquet": "parquet", ".xml": "xml", ".trec": "trec", ".txt": "trec", ".run": "trec"}


@dataclass(frozen=True)
class Shot:
    id: str
    video: str  # as the file names it
    start_s: float
    end_s: float


def read_qrels(path: str) -> Qrels:
    """Five columns, or trec's usual four, which make one stratum."""
    qrels: Qrels = defaultdict(dict)
    for number, cells in _records(path, (5, 4), "topic, 0, shot, stratum, judgement"):
        try:
            entry = cells[3] if len(cells) == 5 else "1", int(cells[-1])
        except ValueError:
            raise InputError(f"{path}, line {number}: the judgement is {cells[-1]!r}; write -1, 0 or 1") from None
        if qrels[cells[0]].setdefault(cells[2], entry) != entry:
            raise InputError(f"{path}, line {number}: {cells[2]} is judged twice, and differently; keep one line")
    return dict(qrels)


def read_run(path: str) -> Run:
    suffix = PurePath(path).suffix.lower()
    entries = {".xml": _xml_entries, ".parquet": _table_entries}.get(suffix, _trec_entries)(path)
    run: Run = defaultdict(dict)
    for number, topic, shot, text in entries:
        try:
            score = float(text)
        except ValueError:
            score = math.nan
        if not math.isfinite(score):
            raise InputError(f"{path}, line {number}: the score or rank is {text!r}; write a number, as in 0.25")
        if shot in run[topic]:
            raise InputError(f"{path}, line {number}: {shot} is listed twice for topic {topic}; keep one")
        run[topic][shot] = score
    if not run:
        raise InputError(f"{path}: it lists no results; give a run in trec, NIST XML or Parquet form")
    return dict(run)


def in_order(scores: Mapping[str, float]) -> list[str]:
    """By score, with ties in reverse order of id, as trec_eval has it. The rank column plays no part."""
    return sorted(scores, key=lambda shot: (scores[shot], shot), reverse=True)


def read_topics(path: str) -> dict[str, str]:
    """Lines of `<id> sentence`, or a table with an id and a text column."""
    try:
        rows = read_table(path, {"id": TOPIC_COLUMNS, "text": ("query", *TEXT_COLUMNS)})
        entries = [(row.line, row["id"], row["text"]) for row in rows]
    except NoHeaderError:
        lines = numbered_lines(path)
        entries = [(n, *[*re.split(r"[\s,;]+", line.strip(), maxsplit=1), ""][:2]) for n, line in lines if line.strip()]  # type: ignore[misc]
    topics: dict[str, str] = {}
    for number, topic, text in entries:
        if not text or not re.fullmatch(r"\S*\d\S*", topic):
            raise InputError(f"{path}, line {number}: write an id with a digit in it, then the query: `661 a dog`")
        if topics.setdefault(topic, text) != text:
            raise InputError(f"{path}, line {number}: topic {topic} is given twice; keep one")
    if not topics:
        raise InputError(f"{path}: it has no topics; write one on each line, as in `661 a dog`")
    return topics


def read_shots(path: str) -> list[Shot]:
    shots: dict[str, Shot] = {}
    for row in read_table(path, {"shot": SHOT_COLUMNS, "video": VIDEO_COLUMNS, **SEGMENT_COLUMNS}):
        start_s, end_s = segment_of(row)
        if start_s is None or end_s is None or not row["video"] or len(row["shot"].split()) != 1:
            raise row.error("a shot needs an id without spaces, a video, a start and an end")
        if row["shot"] in shots:
            raise row.error(f"shot {row['shot']} is listed twice; keep one")
        shots[row["shot"]] = Shot(row["shot"], row["video"], start_s, end_s)
    return list(shots.values())


def run_format(path: Path) -> str:
    if path.suffix.lower() not in RUN_FORMATS or not path.parent.is_dir():
        raise InputError(f"{path}: give a file in a folder that exists, ending in {', '.join(RUN_FORMATS)}")
    return RUN_FORMATS[path.suffix.lower()]


def trec_line(result: Mapping[str, object]) -> str:
    return "{topic} Q0 {shot_id} {rank} {score} reelmill".format_map(result)


def write_run(path: Path, results: Sequence[Mapping[str, object]]) -> None:
    """`results` have at least topic, shot_id, rank and score, and stand in rank order within a topic."""
    match run_format(path):
        case "parquet":
            import pyarrow as pa
            import pyarrow.parquet as pq

            flat = [{key: value for key, value in result.items() if key != "metadata"} for result in results]
            pq.write_table(pa.Table.from_pylist(flat), path)
        case "trec":
            path.write_text("".join(f"{trec_line(result)}\n" for result in results), encoding="utf-8")
        case "xml":
            root = ElementTree.Element("videoAdhocSearchResults")
            about = {"trType": "D", "class": "F", "pid": "reelmill", "priority": "1", "desc": "reelmill"}
            run = ElementTree.SubElement(root, "videoAdhocSearchRunResult", about)
            for topic, items in itertools.groupby(results, lambda result: str(result["topic"])):
                parent = ElementTree.SubElement(run, "videoAdhocSearchTopicResult", tNum=topic, elapsedTime="0")
                for item in items:
                    ElementTree.SubElement(parent, "item", seqNum=str(item["rank"]), shotId=str(item["shot_id"]))
            ElementTree.indent(root)
            ElementTree.ElementTree(root).write(path, "utf-8", xml_declaration=True)


def _records(path: str, widths: tuple[int, ...], layout: str) -> Iterator[tuple[int, list[str]]]:
    """Every line has as many columns as the first, so that a line with one left out cannot be misread."""
    width = 0
    for number, line in numbered_lines(path):
        cells = line.split()
        if len(cells) == 1:
            cells = [cell for cell in re.split("[,;]", cells[0]) if cell]
        if not cells or cells[0].startswith("#") or (not width and cells[0].lower() in TOPIC_COLUMNS):
            continue
        if len(cells) != width:
            if width or len(cells) not in widths:
                raise InputError(f"{path}, line {number}: it has {len(cells)} columns; write {layout}")
            width = len(cells)
        yield number, cells
    if not width:
        raise InputError(f"{path}: the file is empty; write lines of {layout}")


def _trec_entries(path: str) -> Iterator[tuple[int, str, str, str]]:
    for number, cells in _records(path, (6,), "topic, Q0, shot, rank, score, tag"):
        yield number, cells[0], cells[2], cells[4]


def _table_entries(path: str) -> Iterator[tuple[int, str, str, str]]:
    for row in read_table(path, {"topic": TOPIC_COLUMNS, "shot": SHOT_COLUMNS, "score": ("score",)}):
        yield row.line, row["topic"], row["shot"], row["score"]


def _xml_entries(path: str) -> Iterator[tuple[int, str, str, str]]:
    """With expat itself, which knows line numbers and fetches no DTD."""
    parser = expat.ParserCreate()
    entries = []
    topics = []

    def start(tag: str, attributes: dict[str, str]) -> None:
        try:
            if tag == "videoAdhocSearchTopicResult":
                topics.append(attributes["tNum"])
            elif tag == "item":
                entries.append((parser.CurrentLineNumber, topics[-1], attributes["shotId"], f"-{attributes['seqNum']}"))
        except LookupError:
            where = f"{path}, line {parser.CurrentLineNumber}"
            raise InputError(f"{where}: a topic needs tNum, and each item in it seqNum and shotId") from None

    parser.StartElementHandler = start
    try:
        parser.Parse(read_bytes(path), True)
    except expat.ExpatError as error:
        raise InputError(f"{path}, line {error.lineno}: {expat.ErrorString(error.code)}; mend the XML") from error
    return iter(entries)
