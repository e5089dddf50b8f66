"""The command line. It imports little until a command runs, so that --help is quick."""

import atexit
import gc
import os
import sys
import warnings
from typing import Annotated

import typer

import reelmill
from reelmill.cli import commands, evaluate, export, fields, operate, run, search, study, train
from reelmill.cli.output import fail, say
from reelmill.cli.query_command import QueryCommand
from reelmill.data_catalog.errors import InputError

app = typer.Typer(
    description="Turn a video archive into a Parquet catalog with search by sentence and thumbnails.\n\n"
    "Example: reelmill run ~/videos",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
for command in (
    run.run,
    search.search,
    search.serve,
    commands.thumbnail,
    export.cut,
    export.export,
    commands.status,
    commands.verify,
    commands.remove,
    commands.retire,
    commands.rollback,
    commands.init,
    operate.doctor,
    operate.alert,
    run.use,
    train.import_features,
    train.ablate,
    search.browse,
    search.prompts,
    fields.fields,
    study.simulate,
    study.analyse,
):
    app.command(cls=QueryCommand if command in (search.search, fields.fields) else None)(command)
app.add_typer(train.train, name="train")
app.add_typer(evaluate.app, name="evaluate")


def _print_version(is_wanted: bool) -> None:
    if is_wanted:
        say(f"reelmill {reelmill.__version__}")
        raise typer.Exit


@app.callback()
def _options(
    _: Annotated[bool, typer.Option("--version", callback=_print_version, description="Show the version.")] = False,
) -> None:
    pass


def _skip_last_collection() -> None:
    """It takes half a second. But triton, which transformers imports, would print all it holds as leaks."""
    if "triton" not in sys.modules:
        gc.freeze()


def main() -> None:
    gc.set_threshold(50_000, 20)  # collecting as often as by default slows the imports
    atexit.register(_skip_last_collection)
    warnings.showwarning = lambda message, *_, **__: say(f"warning: {message}", error=True)
    try:
        app(prog_name="reelmill")
    except Exception as error:
        from reelmill.data_catalog.errors import SurroundingsError
        from reelmill.models.encoders.contract import ModelError, UnmetNeedsError

        if os.environ.get("REELMILL_DEBUG"):
            raise
        if isinstance(error, UnmetNeedsError):
            fail(error.lines[0], 2, *error.lines[1:])
        if isinstance(error, InputError | ModelError):
            fail(str(error), 2)
        if isinstance(error, SurroundingsError):
            fail(str(error), 1)
        remedy = "mend that and run again" if isinstance(error, OSError) else "set REELMILL_DEBUG=1 for the traceback"
        fail(f"{type(error).__name__}: {error}; {remedy}", 1)
