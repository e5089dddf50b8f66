from reelmill.data_catalog.recipe import Recipe
from reelmill.data_catalog.writer import Writer
from reelmill.tasks.looks import add_looks
from reelmill.tasks.project import project


def build_index(writer: Writer, recipe: Recipe) -> None:
    project(writer, recipe)
    add_looks(writer)
