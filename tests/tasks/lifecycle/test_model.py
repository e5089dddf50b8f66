"""Random histories of an archive, played against reelmill and against a small model of what it promises.

`MODEL_HISTORIES=400 MODEL_SEED=1 pytest tests/tasks/lifecycle/test_model.py` plays more of them.
"""

import hashlib
import itertools
import os
import shutil
from collections import defaultdict
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import hypothesis
import pytest
from hypothesis import strategies as st
from hypothesis.stateful import (
    RuleBasedStateMachine,
    initialize,
    invariant,
    precondition,
    rule,
    run_state_machine_as_test,
)
from support.media import write_video
from support.mirror import Mirror
from support.tables import read

import reelmill
from reelmill.data_catalog import gathered, stamps
from reelmill.data_catalog.location import Folder
from reelmill.data_catalog.runs import RunFailedError
from reelmill.tasks.decode.contract import UnusableError
from reelmill.tasks.ingest import batches, commit_buffer, extract
from reelmill.tasks.lifecycle import missing

RUBBISH = "rubbish"
ENCODER = {"first": "tiny", "second": "other", "starved": "other"}
ALWAYS_ALLOWED = 1
STEPS_AN_EXPORT = 5

sources = st.sampled_from("AAB")
names = st.sampled_from([f"{name}.mp4" for name in "abcdef"])
choices = st.integers(0, 5)
rarely = st.sampled_from([False, False, False, True])


class Killed(BaseException):
    pass


def id_of(data):
    return hashlib.sha256(data).hexdigest()[:32]


def starves(recipe, video):
    """Under its memory limit, half of the videos cannot be decoded."""
    return recipe == "starved" and video < "8"


@dataclass
class Row:
    video: str
    missing: bool = False
    moved: bool = False


class Model:
    """What the catalog should hold. Videos go by their ids."""

    def __init__(self):
        self.rows = {}  # by path
        self.encoded = {}  # each known video's encoders
        self.removed = set()
        self.active = self.next = self.previous = None

    def copies(self, video):
        return {path for path, row in self.rows.items() if row.video == video and not (row.missing or row.moved)}

    def live(self):
        return set(filter(self.copies, self.encoded))

    def searchable(self):
        return {video for video in self.live() if ENCODER[self.active] in self.encoded[video]}

    def begin(self, recipe):
        recipe = recipe or self.next or self.active
        if self.encoded:
            self.next = None if recipe == self.active else recipe
        else:
            self.active = recipe
            self.next = None
            self.previous = None
        return recipe

    def extract(self, source, files, recipe):
        """Returns how many videos are encoded."""
        needed = {ENCODER[recipe], ENCODER[self.active]}
        had = {row.video for path, row in self.rows.items() if path.parent == source}
        encoded = 0
        for path, video in files.items():
            if video == RUBBISH or video in self.removed:
                continue
            if not needed <= self.encoded.get(video, set()) and not starves(recipe, video):
                self.encoded[video] = needed | self.encoded.get(video, set())
                encoded += 1
            if video in self.encoded:
                for elsewhere in self.copies(video) if video not in had else ():
                    self.rows[elsewhere].moved = not elsewhere.exists()
                self.rows[path] = Row(video)
        return encoded

    def mark_missing(self, source, files, confirmed):
        """Returns how many videos leave search, or None if that is too many."""
        own = {path: row for path, row in self.rows.items() if path.parent == source and not row.missing}
        gone = {path for path, row in own.items() if files.get(path) != row.video}
        lost = [video for video in self.live() if self.copies(video) <= gone]
        if not confirmed and len(lost) > max(ALWAYS_ALLOWED, 0.2 * len({row.video for row in own.values()})):
            return None
        for path in gone:
            self.rows[path].missing = True
        return len(lost)

    def purge(self, videos):
        self.rows = {path: row for path, row in self.rows.items() if row.video not in videos}
        self.encoded = {video: encoders for video, encoders in self.encoded.items() if video not in videos}


class Archive(RuleBasedStateMachine):
    def __init__(self, root, footage, recipes, killer):
        super().__init__()
        self.root = root
        self.footage = iter(footage)
        self.recipes = recipes
        self.killer = killer
        self.folder = root / "catalog"
        self.catalog = reelmill.Catalog(self.folder)
        self.model = Model()
        self.numbers = itertools.count(1)
        self.mounts = {name: root / name for name in "AB"}
        self.old_mounts = []
        self.occupants = defaultdict(set)  # every video that each path has held
        self.sentences = {}  # as they were last seen
        self.may_say = defaultdict(set)
        self.must_say = {}
        self.heirs = {}  # by path: the sentence that its edited file must inherit
        self.titles = None
        self.steps = itertools.count(1)
        for mount in self.mounts.values():
            mount.mkdir()

    # The archive changes.

    @initialize(copies=st.integers(0, 3))
    def fill(self, copies):
        for name in "abc":
            self.write("A", f"{name}.mp4")
        self.run("A", recipe="first", title=0)
        self.mirror = Mirror(self.catalog, self.root / "export")
        for number in range(copies):
            self.copy("A", number, "B", f"{'abc'[number]}.mp4")
        if copies:
            self.run("B")

    @rule(source=sources, name=names)
    def write(self, source, name):
        """It adds a file, or edits one."""
        path = self.mounts[source] / name
        row = self.model.rows.get(path)
        if row and self.on_disk().get(path) == row.video and self.is_catalogued(row.video):
            self.heirs[path] = self.sentences.get(row.video)
        self.put(path, next(self.footage))

    @rule(source=sources, which=choices)
    def ruin(self, source, which):
        if path := self.pick(source, which):
            self.heirs = {}
            self.put(path, b"not a video")

    @rule(source=sources, which=choices, to=sources, name=names)
    def copy(self, source, which, to, name):
        if path := self.pick(source, which):
            self.heirs = {}
            self.put(self.mounts[to] / name, path.read_bytes())

    @rule(source=sources, which=choices, to=sources, name=names)
    def rename(self, source, which, to, name):
        if (path := self.pick(source, which)) and self.mounts[to].exists():
            self.heirs = {}
            path.replace(self.mounts[to] / name)

    @rule(source=sources, one=choices, other=choices)
    def swap(self, source, one, other):
        if (first := self.pick(source, one)) != (second := self.pick(source, other)):
            self.heirs = {}
            first.rename(self.root / "held")
            second.rename(first)
            (self.root / "held").rename(second)

    @rule(source=sources, which=st.lists(choices, min_size=1, max_size=3))
    def delete(self, source, which):
        for number in which:
            if path := self.pick(source, number):
                self.heirs.pop(path, None)
                path.unlink()

    @rule(source=st.sampled_from("BBA"))
    def unplug_or_plug_in(self, source):
        mount = self.mounts[source]
        shelf = self.root / f"shelf-{source}"
        self.heirs = {}
        mount.rename(shelf) if mount.exists() else shelf.rename(mount)

    @rule(source=sources, leave_folder=st.booleans())
    def remount(self, source, leave_folder):
        if (old := self.mounts[source]).exists():
            self.heirs = {}
            self.mounts[source] = old.rename(self.root / f"{source}{next(self.numbers)}")
            self.old_mounts.append(old)
            if leave_folder:
                old.mkdir()

    # reelmill is used.

    @rule(source=sources, prune=st.booleans(), confirmed=rarely, title=st.sampled_from([None, None, "again", 0, 1, 2]))
    def run(self, source, prune=False, confirmed=False, title=None, recipe=None, accept=False):
        model = self.model
        mount = self.mounts[source]
        files = self.on_disk(source)
        options = {"prune": prune, "allow_missing": confirmed, "accept_losses": accept}
        options |= {"recipe": self.recipes.get(recipe), "sentences": self.give_title(source, title)}
        if not files:
            with pytest.raises(reelmill.InputError, match="check the path"):
                self.catalog.run(mount, **options)
            assert self.catalog.status()["runs"][0]["outcome"] == "failed"
            return
        others = self.stored_rows(but=mount)
        recipe = model.begin(recipe)
        encoded = model.extract(mount, files, recipe)
        lost = model.mark_missing(mount, files, confirmed)
        with suppress(RunFailedError):
            self.catalog.run(mount, **options)
        run = self.catalog.status()["runs"][0]
        is_empty = run["rejected"] and not model.encoded
        assert run["outcome"] == ("failed" if lost is None or is_empty else "ok"), run["failures"]
        assert (run["processed"], run["missing"], run["pending"]) == (encoded, lost or 0, 0)
        assert run["processed"] + run["skipped"] + run["rejected"] == len(files)
        assert self.stored_rows(but=mount) == others
        if model.next:
            self.check_switch(model.next, accept)
        self.check_pruned(mount, run, prune and not run["failures"])
        if lost is None:
            self.adopt_moves()
        for video, path in self.hits().items():
            assert path.exists() or video not in files.values()
        self.expect_sentences(files, title)

    @rule(recipe=st.sampled_from(list(ENCODER)), accept=rarely)
    def change_recipe(self, recipe, accept):
        self.run("A", recipe=recipe, accept=accept)

    @rule(source=sources, at_write=st.integers(0, 24), recipe=st.sampled_from([None, None, "second"]))
    def kill(self, source, at_write, recipe):
        mount = self.mounts[source]
        files = self.on_disk(source)
        if not files:
            return
        others = self.stored_rows(but=mount)
        rows = self.model.rows
        untouched = {
            v
            for v in self.model.searchable()
            for p in self.model.copies(v)
            if files.get(p, p.parent != mount and p.exists() and v) == v
        }
        anywhere = {row.video for path, row in rows.items() if path.parent != mount} | set(files.values())
        known = set(self.model.encoded)
        self.killer.arm(at_write)
        with suppress(Killed, RunFailedError):
            self.catalog.run(mount, recipe=self.recipes.get(recipe), prune=True)
        was_killed = self.killer.disarm()
        assert (self.catalog.status()["runs"][0]["outcome"] == "died") == was_killed
        assert self.stored_rows(but=mount) == others
        assert untouched <= self.hits().keys()
        self.adopt_catalog()
        assert known & anywhere <= self.model.encoded.keys()

    @rule()
    def rollback(self):
        model = self.model
        if not (model.next or model.previous):
            with pytest.raises(reelmill.InputError, match="none to go back to"):
                self.catalog.rollback()
            return
        self.catalog.rollback()
        if model.next:
            model.next = None
        else:
            model.next = model.previous
            self.check_switch(model.previous, accept=False)

    @precondition(lambda self: self.model.encoded)
    @rule(which=choices)
    def remove(self, which):
        video = sorted(self.model.encoded)[which % len(self.model.encoded)]
        self.catalog.remove(video)
        self.heirs = {}
        gone = self.model.encoded.keys() - set(read(self.folder, "videos").video_id)
        assert video in gone
        assert not (gone - {video}) & self.model.live()  # only what its files held before goes with it
        self.model.removed.add(video)
        self.model.purge(gone)

    @precondition(lambda self: self.old_mounts)
    @rule()
    def retire(self):
        old = self.old_mounts[0]
        model = self.model
        rows = {path: row for path, row in model.rows.items() if path.parent != old}
        if any(model.copies(video).isdisjoint(rows) for video in model.live()):
            with pytest.raises(reelmill.InputError, match="would leave search"):
                self.catalog.retire(old)
        elif len(rows) < len(model.rows):
            self.catalog.retire(self.old_mounts.pop(0))
            model.rows = rows

    # What must hold.

    @invariant()
    def search_sees_what_the_model_does(self):
        hits = self.hits()
        status = self.catalog.status()
        assert hits.keys() == self.model.searchable()
        assert all(path in self.model.copies(video) for video, path in hits.items())
        assert (status["recipe"], (status["next_recipe"] or {}).get("name")) == (self.model.active, self.model.next)
        assert (status["videos"], status["missing"]) == (
            len(live := self.model.live()),
            len(self.model.encoded) - len(live),
        )
        assert self.catalog.verify()["problems"] == []

    @invariant()
    def the_exported_changes_add_up_to_a_full_export(self):
        if next(self.steps) % STEPS_AN_EXPORT == 0:
            self.mirror.catch_up()
            self.mirror.assert_equals_a_full_export()

    @invariant()
    def no_sentence_is_lost_or_strays(self):
        self.on_disk()
        for _ in range(3):  # a sentence can pass to whatever takes a path of its video
            for videos in self.occupants.values():
                texts = set().union(*(self.may_say[video] for video in videos))
                self.may_say |= {video: texts | self.may_say[video] for video in videos}
        rows = read(self.folder, "given_sentences").dropna(subset="video_id")
        now = dict(zip(rows.video_id, rows.sentence, strict=True))
        assert len(now) == len(rows)
        assert self.sentences.keys() & self.model.encoded.keys() <= now.keys()
        assert all(text in self.may_say[video] for video, text in now.items())
        assert {video: now.get(video) for video in self.must_say} == self.must_say
        self.sentences = now
        self.must_say = {}

    def check_switch(self, recipe, accept):
        """A video that is out of search already may or may not hold a recipe back."""
        model = self.model
        lacking = {video for video in model.live() if ENCODER[recipe] not in model.encoded[video]}
        switched = self.catalog.status()["recipe"] == recipe
        if accept or not lacking:
            assert switched
        elif lacking & model.searchable():
            assert not switched
        if switched:
            model.active, model.next, model.previous = recipe, None, model.active

    def check_pruned(self, mount, run, was_due):
        model = self.model
        elsewhere = {row.video for path, row in model.rows.items() if path.parent != mount}
        allowed = model.encoded.keys() - model.live() - elsewhere if was_due else set()
        pruned = model.encoded.keys() - set(read(self.folder, "videos").video_id)
        assert pruned <= allowed
        assert run["pruned"] == len(pruned) == len(run["examples"].get("pruned", []))
        if read(self.folder, "rejects").empty:
            assert pruned >= allowed & {row.video for row in model.rows.values()}
        model.purge(pruned)
        stored = self.stored_rows()
        assert {
            p: (r.video, r.missing) for p, r in model.rows.items() if p in stored or not (was_due and r.missing)
        } == stored
        model.rows = {path: row for path, row in model.rows.items() if path in stored}

    def expect_sentences(self, files, title):
        for path in files.keys() & self.heirs.keys():
            if (text := self.heirs.pop(path)) and files[path] in self.model.encoded and title is None:
                self.must_say[files[path]] = text
        if title is not None and self.titles and (video := files.get(self.titles[0])) in self.model.encoded:
            self.must_say[video] = self.titles[1]

    # The rest.

    def put(self, path, data):
        if path.parent.exists():
            path.write_bytes(data)
            os.utime(path, (10**9 + next(self.numbers),) * 2)

    def pick(self, source, which):
        paths = sorted(self.mounts[source].glob("*"))
        return paths[which % len(paths)] if paths else None

    def on_disk(self, source=None):
        paths = [path for name in source or self.mounts for path in sorted(self.mounts[name].glob("*"))]
        files = {path: id_of(data) if len(data := path.read_bytes()) > 20 else RUBBISH for path in paths}
        for path, video in files.items():
            self.occupants[path].add(video)
        return files

    def is_catalogued(self, video):
        """In every place where it now is, and long enough for its sentence to know that."""
        places = {path for path, held in self.on_disk().items() if held == video}
        return places == self.model.copies(video) and not list(self.root.glob("shelf-*"))

    def give_title(self, source, which):
        if isinstance(which, int):
            path = self.pick(source, which)
            self.titles = path and (path, f"title {next(self.numbers)}")
        if which is None or not self.titles:
            return None
        path, text = self.titles
        self.occupants[path].add(text)
        self.may_say[text] = {text}
        (self.root / "titles.csv").write_text(f"video,title\n{path},{text}\n")
        return self.root / "titles.csv"

    def hits(self):
        return {hit["video_id"]: Path(hit["path"]) for hit in self.catalog.search("a dog", by="video", top=999)}

    def stored_rows(self, but=None):
        known = set(read(self.folder, "videos").video_id) if self.folder.exists() else ()
        rows = read(self.folder, "files").itertuples() if known else ()
        return {
            Path(r.path): (r.video_id, r.missing) for r in rows if Path(r.path).parent != but and r.video_id in known
        }

    def adopt_moves(self):
        moved = {
            (v.video_id, Path(path))
            for v in read(self.folder, "videos").dropna(subset="moved_from").itertuples()
            for path in v.moved_from
        }
        for path, row in self.model.rows.items():
            row.moved = (row.video, path) in moved

    def adopt_catalog(self):
        """A killed run may have got anywhere. The model goes on from where the next command finds it."""
        self.killer.settle(self.folder)
        model = self.model
        manifest = self.catalog._store.manifest()
        model.rows = {path: Row(*row) for path, row in self.stored_rows().items()}
        videos = read(self.folder, "videos").itertuples()
        model.encoded = {video.video_id: {name.partition("-")[0] for name in video.encoders} for video in videos}
        model.active, model.next, model.previous = (
            r and r.name for r in (manifest.active, manifest.next, manifest.previous)
        )
        self.adopt_moves()

    def teardown(self):
        shutil.rmtree(self.root)


class Killer:
    """After the chosen write, nothing more reaches the catalog. Its heartbeat stops, as a dead process's does."""

    def __init__(self, monkeypatch):
        self._writes_left = None
        for name in ("move", "delete", "delete_tree"):
            monkeypatch.setattr(Folder, name, self._guarded(getattr(Folder, name)))

    def _guarded(self, change):
        def guarded(folder, *names):
            if self._writes_left is not None and not names[-1].startswith("_writers"):
                self._writes_left -= change.__name__ == "move" and not names[-1].startswith(
                    ("_runs", "_changes", "reports")
                )
                if self._writes_left < 0:
                    raise Killed
            change(folder, *names)

        return guarded

    def arm(self, at_write):
        self._writes_left = at_write

    def disarm(self):
        was_killed = self._writes_left < 0
        self._writes_left = None
        return was_killed

    @staticmethod
    def settle(folder):
        from reelmill.data_catalog.store import open_store
        from reelmill.data_catalog.writer import open_writer

        with open_writer(open_store(folder)) as writer, writer.transaction():
            pass


def test_no_history_loses_or_misstates_anything(tmp_path, tiny, other, prefect_server, monkeypatch):
    def decode(request, real=extract.decode, **limits):
        if limits["memory_gib"] < 1 and starves("starved", id_of(Path(request.path).read_bytes())):
            raise UnusableError("out_of_memory", "the decoder needed more")
        return real(request, **limits)

    monkeypatch.setattr(extract, "decode", decode)
    monkeypatch.setattr(batches, "SHARD_CLIPS", 4)
    monkeypatch.setattr(gathered, "SCANS", 0)
    monkeypatch.setattr(stamps, "FEW_SHARDS", 0)
    monkeypatch.setattr(commit_buffer, "COMMIT_EVERY_S", 0)
    monkeypatch.setattr(missing, "LOSS_ALWAYS_ALLOWED", ALWAYS_ALLOWED)
    recipes = {name: tmp_path / f"{name}.yaml" for name in ENCODER}
    for name, file in recipes.items():
        limits = f"limits: {{max_reject_share: 1, decoder_memory_gib: {0.5 if name == 'starved' else 4}}}"
        file.write_text((tiny if name == "first" else other).read_text() + limits)
    footage = [write_video(tmp_path / "made.mp4", range(n, n + 1 + n % 2), rate=1).read_bytes() for n in range(40)]
    killer = Killer(monkeypatch)
    numbers = itertools.count()

    @hypothesis.seed(int(os.environ.get("MODEL_SEED", 0)))
    def archive():
        (root := tmp_path / str(next(numbers))).mkdir()
        return Archive(root, footage, recipes, killer)

    settings = hypothesis.settings(
        max_examples=int(os.environ.get("MODEL_HISTORIES", 5)),
        stateful_step_count=30,
        deadline=None,
        database=None,
        phases=[hypothesis.Phase.generate],  # shrinking would take hours
        suppress_health_check=list(hypothesis.HealthCheck),
    )
    run_state_machine_as_test(archive, settings=settings)
