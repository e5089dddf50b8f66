"""Qrels, runs, annotations and predictions: clean results, or the file, line and cause."""

import pytest

import reelmill

QRELS = "1661 0 a 1 1\n1661 0 b 1 0\n1662 0 a 1 1\n"
RUN = "1661 Q0 b 1 0.9 x\n1661 Q0 a 2 0.5 x\n"
ANNOTATIONS = "v\t[0,20]\tA dog.\t[[1, 2], [9]]\t0.5\nw\t[4,12]\tA cat.\t[[1]]\t1\n"


def avs(tmp_path, qrels=QRELS, run=RUN, name="run.txt", **options):
    (tmp_path / "qrels").write_bytes(qrels.encode())
    (tmp_path / name).write_bytes(run.encode())
    return reelmill.evaluate_avs(tmp_path / "qrels", tmp_path / name, **options)


def thumbnails(tmp_path, annotations=ANNOTATIONS, predictions="v,0,20.0,a dog.,0 1 2"):
    (tmp_path / "labels.txt").write_bytes(annotations.encode())
    (tmp_path / "mine.csv").write_text(f"video_id,start_s,end_s,sentence,clips\n{predictions}\n")
    return reelmill.evaluate_thumbnails(tmp_path / "labels.txt", predictions=tmp_path / "mine.csv")["methods"]


@pytest.mark.parametrize(
    "form",
    [
        str,
        lambda t: "\ufeff" + t.replace("\n", "\r\n\r\n"),
        lambda t: t.replace(" ", ";"),
        lambda t: t.replace(" ", "\t"),
    ],
)
def test_a_relevant_shot_in_second_place_scores_a_half(tmp_path, form):
    result = avs(tmp_path, form(QRELS), form(RUN))
    assert (result["infAP"], result["topics_not_in_run"]) == (pytest.approx(0.5, abs=1e-4), ["1662"])


def test_topics_that_match_no_qrels_are_an_error_with_the_fix(tmp_path):
    with pytest.raises(reelmill.InputError, match=r"no topic 661.*topic prefix 1"):
        avs(tmp_path, run=RUN.replace("1661", "661"))
    assert avs(tmp_path, run=RUN.replace("1661", "661"), topic_prefix="1")["infAP"] == pytest.approx(0.5, abs=1e-4)


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ({"qrels": QRELS + "1661 0 c 1\n"}, "qrels, line 4: it has 4 columns"),
        ({"qrels": QRELS + "1661 0 c 1 yes\n"}, "qrels, line 4: the judgement is 'yes'"),
        ({"qrels": QRELS + "1661 0 a 1 0\n"}, "qrels, line 4: a is judged twice"),
        ({"qrels": "\n"}, "qrels: the file is empty"),
        ({"run": RUN + "1661 Q0 c 3 nan x\n"}, "run.txt, line 3: the score"),
        ({"run": RUN + "1661 Q0 a 3 0.1 x\n"}, "run.txt, line 3: a is listed twice"),
        ({"run": "1661 Q0 zzz 1 1 x\n"}, "none of its shots is in the qrels"),
        ({"run": "<a>\n<item shotId='a'/></a>", "name": "run.xml"}, "run.xml, line 2: a topic needs"),
        ({"run": "<a>\n<b></a>", "name": "run.xml"}, "run.xml, line 2: mismatched tag"),
    ],
)
def test_a_malformed_qrels_or_run_is_refused(tmp_path, files, message):
    with pytest.raises(reelmill.InputError, match=message):
        avs(tmp_path, **files)


def test_annotations_count_from_one_and_an_unanswered_one_scores_zero(tmp_path):
    mine = thumbnails(tmp_path, "\ufeff" + ANNOTATIONS.replace("\n", "\r\n\t\r\n"))["predictions"]
    assert (mine["F1"], mine["IoU"]) == pytest.approx((0.8 / 2, 2 / 3 / 2))
    assert mine["absent_videos"] == ["w"]


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ({"annotations": ANNOTATIONS + "x\t[0,9]\n"}, "labels.txt, line 3: it has 2 columns"),
        ({"annotations": "x\t[9,1]\ts\t[[1]]"}, "line 1: the segment"),
        ({"annotations": "x\t[0,9]\ts\t[1, 2]"}, "line 1: the clips"),
        ({"annotations": "x\t[0,9]\ts\t[[0]]"}, "line 1: .*count clips from 1"),
        ({"predictions": "v,0,20,a dog.,0 1 2 3 4 5"}, "mine.csv, line 2: .*at most 5"),
        ({"predictions": "v,0,20,a dog.,-1"}, "mine.csv, line 2"),
        ({"predictions": "z,0,20,a dog.,1"}, "answers none"),
    ],
)
def test_malformed_annotations_or_predictions_are_refused(tmp_path, files, message):
    with pytest.raises(reelmill.InputError, match=message):
        thumbnails(tmp_path, **files)
