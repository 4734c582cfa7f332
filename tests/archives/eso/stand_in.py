"""A stand-in for ESO on loopback: TAP, the data portal and the paper's lists.

Queries run in SQLite, after TOP has become LIMIT. The form of the replies follows recordings of
the real service. The overflow marker and all the faults are our own invention.
"""

import contextlib
import math
import re
import sqlite3
import threading
import time
from collections import defaultdict
from dataclasses import dataclass, field
from datetime import UTC, datetime
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, unquote, urlsplit
from xml.sax.saxutils import escape

DEFAULTS = {
    "dp_id": None,
    "target_name": "HD10700",
    "obs_collection": "HARPS",
    "instrument_name": "HARPS",
    "dataproduct_type": "spectrum",
    "s_ra": 26.0,
    "s_dec": -16.0,
    "snr": 150.0,
    "t_min": 56000.5,
    "proposal_id": "072.C-0488(E)",
    "is_solar": 0,
    "obs_release_date": "2014-11-13T13:53:35.087Z",
    "publication_date": "2015-03-09T10:57:00Z",
}
TOKEN = "eyJhbGciOi.c2VjcmV0.dG9rZW4"


def dp_id(number):
    minutes, seconds = divmod(number // 1000, 60)
    return f"ADP.2014-09-16T11:{minutes:02}:{seconds:02}.{number % 1000:03}"


def source(number):
    return f"eso:id={dp_id(number)}"


@dataclass
class Reply:
    status: int = 200
    body: bytes = b""
    headers: dict = field(default_factory=dict)
    cut: int | None = None
    """Close the connection after this many bytes."""
    has_length: bool = True
    delay: float = 0.0


@dataclass
class Request:
    method: str
    path: str
    values: dict
    authorization: str | None
    time: float


class StandIn:
    def __init__(self):
        self.files, self.lists, self.requests, self.jobs = {}, {}, [], {}
        self.faults = defaultdict(list)
        """By id, `sync`, `async` or `file`: replies to give first. None lets a request pass."""
        self.always = {}
        """The same, for good."""
        self.row_limit, self.marks_overflow = 20_000, True
        self.crowd = 0
        """Hold the first downloads until so many overlap, and leave time for more to join."""
        self._overlapped = threading.Event()
        self.most_downloads = self._downloads = 0
        self._lock = threading.RLock()
        self._db = sqlite3.connect(":memory:", check_same_thread=False)
        self._db.executescript(
            "ATTACH ':memory:' AS ivoa; PRAGMA case_sensitive_like = ON;"
            f"CREATE TABLE ivoa.ObsCore ({', '.join(DEFAULTS)}, PRIMARY KEY (dp_id))"
        )
        for shape in "POINT", "CIRCLE":
            self._db.create_function(shape, -1, lambda _, *numbers: " ".join(map(str, numbers)))
        self._db.create_function("CONTAINS", 2, _contains)
        self._server = ThreadingHTTPServer(("127.0.0.1", 0), _Handler)
        self._server.stand_in = self
        self.url = f"http://127.0.0.1:{self._server.server_port}"
        self.environment = {
            "ESO_TAP_URL": f"{self.url}/tap_obs",
            "ESO_FILE_URL": f"{self.url}/file",
            "PAPER_LISTS_URL": f"{self.url}/lists",
        }

    def __enter__(self):
        threading.Thread(target=self._server.serve_forever, args=[0.01], daemon=True).start()
        return self

    def __exit__(self, *_):
        self._server.shutdown()
        self._server.server_close()

    def add(self, number, content=b"", **columns):
        row = DEFAULTS | {"dp_id": dp_id(number)} | columns
        marks = ", ".join("?" * len(row))
        self._sql(f"INSERT OR REPLACE INTO ivoa.ObsCore VALUES ({marks})", *row.values())
        self.files[row["dp_id"]] = content

    def withdraw(self, number):
        self._sql("DELETE FROM ivoa.ObsCore WHERE dp_id = ?", dp_id(number))
        del self.files[dp_id(number)]

    @property
    def downloads(self):
        return [request for request in self.requests if request.path.startswith("/file/")]

    @property
    def queries(self):
        return [request.values["QUERY"] for request in self.requests if "QUERY" in request.values]

    def answer(self, request):
        parts = request.path.strip("/").split("/")
        with self._lock:
            self.requests.append(request)
            for part in parts:
                fault = self.faults[part].pop(0) if self.faults[part] else self.always.get(part)
                if fault:
                    return fault
        match parts:
            case ["file", name] if name in self.files:
                return self._file(name, request)
            case ["lists", name] if name in self.lists:
                return Reply(body=self.lists[name])
            case ["tap_obs", "sync"]:
                return self._query(request.values)
            case ["tap_obs", "async"]:
                name = f"job{len(self.requests)}"
                self.jobs[name] = request.values | {"PHASE": "PENDING"}  # whatever was asked
                return Reply(303, headers={"Location": f"{self.url}/tap_obs/async/{name}"})
            case ["tap_obs", "async", name, *rest]:
                return self._job(name, rest, request)
        return Reply(404, b"<html>Not found</html>")

    def _file(self, name, request):
        [(release,)] = self._sql("SELECT obs_release_date FROM ivoa.ObsCore WHERE dp_id = ?", name)
        public = datetime.fromisoformat(release) <= datetime.now(UTC)
        if request.authorization != f"Bearer {TOKEN}" and (request.authorization or not public):
            return Reply(401)
        with self._lock:
            self._downloads += 1
            self.most_downloads = max(self.most_downloads, self._downloads)
            if self._downloads >= self.crowd:
                self._overlapped.set()
        self._overlapped.wait(60)
        time.sleep(0.2 if self.crowd else 0)
        with self._lock:
            self._downloads -= 1
        unsafe_name = {"Content-Disposition": 'attachment; filename="../elsewhere.fits"'}
        return Reply(body=self.files[name], headers=unsafe_name)

    def _query(self, values):
        limit = min(int(values.get("MAXREC", self.row_limit)), self.row_limit)
        try:
            top = re.fullmatch(r"SELECT TOP (\d+) (.+?) (FROM .+)", values["QUERY"], re.DOTALL)
            rows = self._sql(f"SELECT {top[2]} {top[3]} LIMIT {top[1]}")
        except (sqlite3.Error, TypeError) as error:
            return Reply(400, votable(status("ERROR", str(error))))
        fields = "".join(
            f'<FIELD arraysize="*" datatype="char" name="{name}"/>' for name in top[2].split(", ")
        )
        cells = ("".join(f"<TD>{escape(cell or '')}</TD>" for cell in row) for row in rows[:limit])
        data = "".join(f"<TR>{row}</TR>" for row in cells)
        table = f"<TABLE>{fields}<DATA><TABLEDATA>{data}</TABLEDATA></DATA></TABLE>"
        overflow = status("OVERFLOW") if len(rows) > limit and self.marks_overflow else ""
        return Reply(body=votable(status("OK") + table + overflow))

    def _job(self, name, rest, request):
        job, url = self.jobs[name], f"{self.url}/tap_obs/async/{name}"
        if request.method == "DELETE":
            job["PHASE"] = "DELETED"
            return Reply(303, headers={"Location": f"{self.url}/tap_obs/async"})
        if request.method == "POST":
            job |= request.values
            return Reply(303, headers={"Location": url})
        if rest:
            return self._query(job)
        phase = "COMPLETED" if job["PHASE"] == "RUN" else job["PHASE"]
        result = f'<result id="result" xlink:href="{url}/results/result"/>' * (phase == "COMPLETED")
        return Reply(
            body='<?xml version="1.0"?><job version="1.1" xmlns="http://www.ivoa.net/xml/UWS/v1.0" '
            f'xmlns:xlink="http://www.w3.org/1999/xlink"><jobId>{name}</jobId>'
            f"<phase>{phase}</phase><results>{result}</results></job>".encode()
        )

    def _sql(self, statement, *values):
        with self._lock:
            return self._db.execute(statement, values).fetchall()


def status(value, text=""):
    return f'<INFO name="QUERY_STATUS" value="{value}">{escape(text)}</INFO>'


def votable(content):
    return (
        '<?xml version="1.0"?><VOTABLE version="1.3" xmlns="http://www.ivoa.net/xml/VOTable/v1.3">'
        f'<RESOURCE type="results">{content}</RESOURCE></VOTABLE>'
    ).encode()


def _contains(point, circle):
    ra, dec, ra0, dec0, radius = (math.radians(float(n)) for n in f"{point} {circle}".split())
    cosine = math.sin(dec) * math.sin(dec0) + math.cos(dec) * math.cos(dec0) * math.cos(ra - ra0)
    return cosine >= math.cos(radius)


class _Handler(BaseHTTPRequestHandler):
    def respond(self):
        url = urlsplit(self.path)
        form = self.rfile.read(int(self.headers.get("Content-Length", 0))).decode()
        values, login = dict(parse_qsl(f"{url.query}&{form}")), self.headers["Authorization"]
        request = Request(self.command, unquote(url.path), values, login, time.monotonic())
        reply = self.server.stand_in.answer(request)
        time.sleep(reply.delay)
        length = {"Content-Length": len(reply.body)} if reply.has_length else {}
        with contextlib.suppress(ConnectionError):
            if reply.status:  # 0 drops the connection
                self.send_response(reply.status)
                for name, value in (length | reply.headers).items():
                    self.send_header(name, value)
                self.end_headers()
                self.wfile.write(reply.body[: reply.cut])

    do_GET = do_POST = do_DELETE = respond

    def log_message(self, *_):
        pass
