"""Starts Streamlit: on loopback, and with nothing sent anywhere."""

import gc
import os
import socket
import threading
import time
from contextlib import suppress
from pathlib import Path

from streamlit.web import bootstrap

from agentsan.dashboard import selection, snapshot, trends
from agentsan.model import attributes

_HOST = "127.0.0.1"
_OBJECTS_A_COLLECTION = 100_000
#: These win over the user's own Streamlit settings.
_OPTIONS = {
    "server.address": _HOST,
    "server.allowedHosts": [_HOST, "localhost"],  # Or a web page could reach it by rebinding its own name.
    "server.headless": True,
    "server.fileWatcherType": "none",
    "server.enableCORS": True,
    "server.enableXsrfProtection": True,
    "server.baseUrlPath": "",
    "browser.serverAddress": _HOST,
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


def serve(store: str | None, port: int) -> None:
    """Returns when the server is stopped."""
    if store:
        os.environ[attributes.ENV_STORE] = store
    _prepare()
    # Reading a wide run makes a million objects, and at the default threshold a quarter of that time is collection.
    gc.set_threshold(_OBJECTS_A_COLLECTION)
    options = _OPTIONS | {"server.port": port}
    bootstrap.load_config_options(options)
    threading.Thread(target=_announce, args=(port,), daemon=True).start()
    bootstrap.run(str(Path(__file__).with_name("script") / "app.py"), False, [], options)


def _prepare() -> None:
    """A store that cannot be used is an error of the command, and the first visitor does not wait for a large one."""
    whole = snapshot.of_store(None).current()
    if len(whole.runs) or len(whole.decisions):
        trends.summarise(selection.select(whole, selection.Filters()))


def _announce(port: int) -> None:
    """The address is printed only once it answers, so that a person or a script can go straight to it."""
    while True:
        with suppress(OSError), socket.create_connection((_HOST, port)):
            break
        time.sleep(0.05)
    print(f"The dashboard is at http://{_HOST}:{port} (Ctrl-C stops it)", flush=True)
