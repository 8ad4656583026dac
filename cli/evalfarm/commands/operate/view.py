"""view: the web pages, of an embedded farm or a remote one."""

from __future__ import annotations

import os
import subprocess
import sys

import click

from evalfarm.embedded.reach import chosen, farm_options, reach, settings_file
from evalfarm.output.result import Output, show, wants_json

# The link is the only way into this gate, and its token dies with the process.
_LOCAL_LINK_SECONDS = 365 * 24 * 3600


@click.command()
@click.argument("run_id", metavar="[RUN]", required=False)
@click.option("--port", type=click.IntRange(0, 65535), default=0, help="[default: any free one]")
@click.option("--no-browser", is_flag=True, help="Only print the address.")
@farm_options
def view(run_id: str | None, port: int, no_browser: bool) -> Output | int:
    """Serve this farm's pages until Ctrl-C, and open them, at RUN if it is given.

    It spends nothing and drives no run. With --url it opens that gate's pages, and returns.
    """
    if chosen("url"):
        return _remote(run_id, browse=not no_browser)
    _serve(run_id, port, browse=not no_browser)
    return 0


def _remote(run_id: str | None, *, browse: bool) -> Output:
    from evalfarm.client import runs
    from evalfarm_gate.auth.tickets import sign_in_url

    with reach() as farm:
        # Asking first turns a wrong address, token or id into an error here, and not in the browser.
        run = runs.fetch(farm.gate, run_id).id if run_id else None
        if run is None:
            farm.gate.get("runs", limit=1)
        path = _path(farm.gate.project, run)
    if browse:
        token = os.environ.get("EVALFARM_TOKEN", "").strip()
        _browse(sign_in_url(farm.gate.url, token, path=path, seconds=300))
    # This may land in a CI log, so it signs nobody in.
    address = farm.gate.url + path
    return Output({"url": address}, lambda terminal: terminal.line(address))


def _serve(run_id: str | None, port: int, *, browse: bool) -> None:
    from evalfarm.commands.operate.services import stop_on_signal
    from evalfarm.embedded.farm import LocalGate
    from evalfarm_gate.auth.tickets import sign_in_url
    from evalfarm_gate.runs.state import load_run

    settings, stop = settings_file(), stop_on_signal()
    with LocalGate(settings, writing=False, port=port) as gate:
        project = gate.farm.project(chosen("project") or settings().farm.project)
        path = _path(project.name, load_run(project, run_id).id if run_id else None)
        link = sign_in_url(gate.url, gate.token, path=path, seconds=_LOCAL_LINK_SECONDS)
        words = ("The pages are at ", (link, "bold"), "\nThe link signs you in. Ctrl-C stops serving them.")
        show(Output({"url": link, "gate": gate.url}, lambda terminal: terminal.line(*words)), wants_json())
        sys.stdout.flush()
        if browse:
            _browse(link)
        stop.wait()


def _path(project: str, run: str | None) -> str:
    return f"/projects/{project}/runs" + (f"/{run}" if run else "")


def _browse(link: str) -> None:
    """In a process of its own: a browser may chatter on stdout, or not return until it is closed."""
    has_display = os.environ.get("DISPLAY") or os.environ.get("WAYLAND_DISPLAY")
    if has_display or os.environ.get("BROWSER") or sys.platform in ("darwin", "win32"):
        quiet = subprocess.DEVNULL
        opener = [sys.executable, "-I", "-m", "webbrowser", "-t", link]
        subprocess.Popen(opener, stdin=quiet, stdout=quiet, stderr=quiet, start_new_session=True)
