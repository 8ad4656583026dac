"""The command line's entry: finds a command without importing the rest, and turns errors into exits."""

from __future__ import annotations

import gc
import importlib
import io
import os
import sys
import traceback
from keyword import iskeyword
from typing import Any, NoReturn

import click

from evalfarm.embedded.reach import remember
from evalfarm.output.result import Output, json_option, show, show_error
from evalfarm.repeated_flags import refuse_repeats
from evalfarm_core.errors import BadInput, EvalfarmError, did_you_mean

# Section -> command -> (module, summary). The summaries are here so that --help imports no command.
COMMANDS = {
    "Start": {
        "demo": ("demo", "Run a whole experiment on a simulated provider."),
        "try": ("trying", "Score a prompt on a sheet of questions."),
        "init": ("init", "Write starter settings, instructions and a pack."),
        "doctor": ("doctor", "Try the settings, store, broker and providers."),
        "pack": ("pack", "Check, convert, import, split and register case packs."),
        "revision": ("revision", "Show, list, compare, lint and roll back instructions."),
    },
    "Experiment": {
        "plan": ("plan", "Estimate a run's calls, cost, time and chances."),
        "teaching-bench": ("experiments", "Run the training cases, fresh. Never activates."),
        "compare": ("experiments", "Test a candidate on validation. Never activates."),
        "promote": ("experiments", "Test on validation, then the holdout, then activate."),
        "auto-improve": ("auto_improve", "Propose one skill from training failures, then promote."),
        "runs": ("runs", "List, show, watch, pause, resume, cancel and export runs."),
        "trend": ("trend", "Follow a pack's benches over time, and test for drift."),
        "holdout": ("holdout", "See which holdouts are left; unseal a consumed one."),
    },
    "Diagnose": {
        "judge": ("judge", "Compare the judge with people's labels."),
        "sweep": ("sweep", "Try actor parameters on training cases."),
        "check-transcript": ("check_transcript", "Check a Socratic tutor's transcript against its rules."),
        "knowledge": ("knowledge", "Read what auto-improve has learned."),
        "verify": ("verify", "Check every stored byte and re-derive every verdict."),
    },
    "Learners": {
        "session": ("session", "Pin a learner's session to the active revision."),
        "learning-check": ("learning_check", "Measure what a real learner can do, over a week."),
        "learner": ("learner", "Erase what is stored about a learner."),
        "bench": ("bench", "Summarise recorded evidence by revision. Calls no model."),
    },
    "Operate": {
        "up": ("up", "Start the whole farm on this machine."),
        "view": ("view", "Open the web pages of an embedded farm."),
        "gate": ("services", "Serve the API and the pages."),
        "scheduler": ("services", "Pace and dispatch jobs."),
        "worker": ("services", "Call providers."),
        "flower": ("flower", "Watch the fleet's tasks, behind a login."),
        "prune": ("prune", "Delete the replies and judgments of old runs."),
        "token": ("token", "Create, list and revoke access tokens."),
    },
}
_MODULES = {
    name: f"evalfarm.commands.{title.lower()}.{module}"
    for title, section in COMMANDS.items()
    for name, (module, _) in section.items()
}


class _LazyGroup(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(_MODULES)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command:
        if cmd_name not in _MODULES:
            ctx.fail(f'There is no command "{cmd_name}".{did_you_mean(cmd_name, _MODULES)}')
        module = importlib.import_module(_MODULES[cmd_name])
        command: click.Command = getattr(module, cmd_name.replace("-", "_") + "_" * iskeyword(cmd_name))
        return command

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        refuse_repeats(ctx, args)
        return super().parse_args(ctx, args)

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except BrokenPipeError:
            # Click would exit 1, which here means a rejection.
            raise EvalfarmError(
                "A pipe was closed before the command had finished.", code="interrupted"
            ) from None

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        for title, section in COMMANDS.items():
            with formatter.section(title):
                formatter.write_dl([(name.ljust(16), summary) for name, (_, summary) in section.items()])


@click.group("evalfarm", cls=_LazyGroup, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="evalfarm")
@json_option
@click.option("--config", hidden=True, expose_value=False, callback=remember)
@click.option("--url", hidden=True, expose_value=False, callback=remember)
@click.option("--project", hidden=True, expose_value=False, callback=remember)
def root() -> None:
    """Know whether a change to a model's instructions is better before it ships.

    Every command takes --json. New here? Try `evalfarm demo`.
    """


def run(arguments: list[str]) -> int:
    """Run one command line and return its exit code."""
    as_json = "--json" in arguments
    try:
        result = root.main(arguments, prog_name="evalfarm", standalone_mode=False)
        return show(result, as_json) if isinstance(result, Output) else int(result or 0)
    except click.ClickException as error:
        usage = error.ctx if isinstance(error, click.UsageError) else None
        hint = f" See `{usage.command_path} --help`." if usage else ""
        if isinstance(error, click.exceptions.NoArgsIsHelpError):
            error.show()
            return BadInput.exit_code
        return show_error(BadInput(error.format_message() + hint), as_json)
    except (click.Abort, KeyboardInterrupt):
        return show_error(EvalfarmError("Interrupted.", code="interrupted"), as_json)
    except EvalfarmError as error:
        return show_error(error, as_json)
    except OSError as error:
        return show_error(_system_error(error), as_json)
    except Exception as error:
        # Python would exit 1, which a script takes for a rejection.
        traceback.print_exc()
        return show_error(EvalfarmError(f"evalfarm failed unexpectedly ({type(error).__name__})."), as_json)


def _system_error(error: OSError) -> EvalfarmError:
    place = f" ({error.filename})" if error.filename else ""
    return EvalfarmError(
        f"The system refused: {error.strerror or type(error).__name__}{place}. "
        "Check that the disk has room and that the current folder still exists.",
        code="system_error",
    )


def _prepare_streams() -> None:
    for name in ("stdin", "stdout", "stderr"):
        # Python gives None for a stream that the caller has closed.
        if getattr(sys, name) is None:
            setattr(sys, name, os.fdopen(os.open(os.devnull, os.O_RDWR), "r" if name == "stdin" else "w"))
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")


def main() -> NoReturn:
    # Imports and jobs make many objects and few cycles, so collecting as often as usual is wasted time.
    gc.set_threshold(400_000, 20, 20)
    _prepare_streams()
    code = EvalfarmError.exit_code
    try:
        code = run(sys.argv[1:])
        sys.stdout.flush()
    except OSError as error:
        from evalfarm.output.terminal import discard

        discard(sys.stdout)
        # A closed pipe, as with `| head`, keeps the exit code. Any other lost output is an error.
        if not isinstance(error, BrokenPipeError):
            code = show_error(_system_error(error), as_json=False)
    # Skip the final garbage collection, which would walk every imported object.
    gc.freeze()
    sys.exit(code)
