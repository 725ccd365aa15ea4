"""Starts Streamlit: on loopback unless told otherwise, and with nothing sent anywhere."""

import gc
import ipaddress
import os
import socket
import sys
import threading
import time
from contextlib import redirect_stdout, suppress
from pathlib import Path
from typing import TextIO

import streamlit
from streamlit.web import bootstrap

from agentsan.dashboard import policy, selection, snapshot, trends
from agentsan.model import attributes
from agentsan.model.errors import UsageError, installing

_HOST = "127.0.0.1"
_OBJECTS_A_COLLECTION = 100_000
#: These win over the user's own Streamlit settings.
_OPTIONS = {
    "server.headless": True,
    "server.fileWatcherType": "none",
    "server.enableCORS": True,
    "server.enableXsrfProtection": True,
    "server.baseUrlPath": "",
    "browser.gatherUsageStats": False,
    "client.toolbarMode": "viewer",
    "client.showErrorLinks": False,
    "global.developmentMode": False,
    "logger.hideWelcomeMessage": True,
    "logger.level": "warning",
    "runner.magicEnabled": False,
    "runner.postScriptGC": False,
    "theme.light.primaryColor": "#3b6fd4",
    "theme.dark.primaryColor": "#5b8def",
}
_NOTES = {policy.Policy.READ_ONLY: ", read-only", policy.Policy.LOGIN: ", behind Streamlit's login"}


def serve(store: str | None, port: int, host: str = _HOST) -> None:
    """Returns when the server is stopped. `host` is an address in figures."""
    if store:
        os.environ[attributes.ENV_STORE] = store
    address = ipaddress.ip_address(host)
    options = _OPTIONS | {"server.address": host, "server.port": port}
    options["browser.serverAddress"] = _HOST if address.is_unspecified else host
    if address.is_loopback:  # Or a web page could reach it by rebinding its own name.
        options["server.allowedHosts"] = [host, "localhost"]
    bootstrap.load_config_options(options)
    _require_host_check()
    note = _NOTES.get(policy.settle(loopback=address.is_loopback), "")
    _prepare()
    # Reading a wide run makes a million objects, and at the default threshold a quarter of that time is collection.
    gc.set_threshold(_OBJECTS_A_COLLECTION)
    threading.Thread(target=_announce, args=(host, port, note, sys.stdout), daemon=True).start()
    # Streamlit prints as it stops, and does not stop if that fails, as it does once a pipe's reader has gone.
    with open(os.devnull, "w") as nowhere, redirect_stdout(nowhere):
        bootstrap.run(str(Path(__file__).with_name("script") / "app.py"), False, [], options)


def _require_host_check() -> None:
    """The program's own Streamlit may be older than the extra asks for, and would only warn of the unknown option."""
    try:
        streamlit.get_option("server.allowedHosts")
    except RuntimeError:
        raise UsageError(f"Streamlit {streamlit.__version__} is too old: {installing('dashboard')}") from None


def _prepare() -> None:
    """A store that cannot be used is an error of the command, and the first visitor does not wait for a large one."""
    whole = snapshot.of_store(None).current()
    if len(whole.runs) or len(whole.decisions):
        trends.summarise(selection.select(whole, selection.Filters()))


def _announce(host: str, port: int, note: str, stream: TextIO) -> None:
    """The address is printed only once it answers, so that a person or a script can go straight to it."""
    while True:
        with suppress(OSError), socket.create_connection((host, port)):
            break
        time.sleep(0.05)
    shown = f"[{host}]" if ":" in host else host
    print(f"The dashboard is at http://{shown}:{port}{note} (Ctrl-C stops it)", file=stream, flush=True)
