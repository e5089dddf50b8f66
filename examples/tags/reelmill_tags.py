"""Tags each clip with the label that suits it best, from the vectors that the catalog has already."""

import pyarrow as pa
from pydantic import Field

import reelmill


class Tags(reelmill.Step):
    name = "tags"
    version = 1
    needs = ("vectors",)
    schema = pa.schema({"clip": pa.int32(), "tag": pa.string(), "score": pa.float32()})
    text_column = "tag"

    class Settings(reelmill.Step.Settings):
        labels: list[str] = Field(min_length=1)
        min_score: float = 0.07  # a cosine; below it, a clip gets no tag

    def load(self, context):
        self.label_vectors = context.embed([f"a photo of a {label}." for label in self.settings.labels])

    def process(self, video):
        scores = video.vectors() @ self.label_vectors.T  # (clips, labels)
        for clip, best in enumerate(scores.argmax(axis=1)):
            if scores[clip, best] >= self.settings.min_score:
                yield {"clip": clip, "tag": self.settings.labels[best], "score": scores[clip, best]}
