"""A real TAP server on loopback: GAVO's DaCHS, on a PostgreSQL cluster of its own."""

import contextlib
import grp
import json
import os
import pwd
import socket
import subprocess
import tempfile
import time
from pathlib import Path

PACKAGES = "python3-gavo postgresql-15-pgsphere postgresql-15-q3c"
TYPES = {
    **dict.fromkeys(("s_ra", "s_dec", "snr", "t_min"), "double precision"),
    **dict.fromkeys(("obs_release_date", "publication_date"), "timestamp"),
    "is_solar": "smallint",
}
SETTINGS = """
[general]
rootDir: {root}/dachs
group: {group}
user: {user}
[web]
bindAddress: 127.0.0.1
serverPort: {port}
serverURL: http://127.0.0.1:{port}
"""
RESOURCE = """
<resource schema="ivoa" resdir=".">
  <table id="ObsCore" onDisk="True" adql="True">{columns}</table>
  <data id="import">
    <sources pattern="rows.json"/>
    <embeddedGrammar><iterator><code>
      import json
      yield from json.load(open(self.sourceToken))
    </code></iterator></embeddedGrammar>
    <make table="ObsCore"/>
  </data>
</resource>
"""


@contextlib.contextmanager
def serving(rows):
    """Gives the address of a TAP service whose `ivoa.ObsCore` holds `rows`."""
    postgres = max(Path("/usr/lib/postgresql").glob("*/bin/postgres"), default=None)
    assert postgres and Path("/usr/bin/dachs").exists(), f"apt-get install {PACKAGES}"  # noqa: PT018
    user = pwd.getpwuid(os.getuid()) if os.getuid() else pwd.getpwnam("postgres")  # never root
    with tempfile.TemporaryDirectory() as name, contextlib.ExitStack() as servers:
        root, web_port, db_port = Path(name), _free_port(), _free_port()
        os.chown(root, user.pw_uid, user.pw_gid)
        group = grp.getgrgid(user.pw_gid).gr_name
        settings = SETTINGS.format(root=root, group=group, user=user.pw_name, port=web_port)
        (root / "gavo.rc").write_text(settings)
        environment = {"PATH": "/usr/bin:/bin", "HOME": name, "LANG": "C.UTF-8"}
        options = {"cwd": root, "env": environment | {"GAVOSETTINGS": f"{root}/gavo.rc"}}
        options |= {} if os.getuid() else {"user": user.pw_uid, "group": user.pw_gid}

        def start(port, *command):
            server = servers.enter_context(subprocess.Popen(command, **options))
            servers.callback(server.terminate)
            _wait_for(port, server)

        def run(*command):
            subprocess.run(command, check=True, **options)

        run(postgres.with_name("initdb"), "--auth=trust", "--no-sync", "db")
        start(
            db_port, postgres, "-D", "db", "-h", "127.0.0.1", "-p", str(db_port), "-k", root, "-F"
        )
        run("dachs", "init", "-d", f"host=127.0.0.1 port={db_port} dbname=postgres")
        columns = "".join(f'<column name="{n}" type="{TYPES.get(n, "text")}"/>' for n in rows[0])
        (root / "dachs/inputs/q.rd").write_text(RESOURCE.format(columns=columns))
        (root / "dachs/inputs/rows.json").write_text(json.dumps(rows))
        run("dachs", "imp", "q")
        start(web_port, "dachs", "serve", "debug")
        yield f"http://127.0.0.1:{web_port}/tap"


def _free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


def _wait_for(port, server):
    deadline = time.monotonic() + 120
    while server.poll() is None and time.monotonic() < deadline:
        with contextlib.suppress(ConnectionError), socket.create_connection(("127.0.0.1", port)):
            return
        time.sleep(0.2)
    raise RuntimeError(f"{server.args[0]} did not start")
