"""A bundle: a folder of ONNX files and the manifest that describes them."""

import hashlib
import json
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path

from survey_scorer.errors import UsageError
from survey_scorer.locations import local_path
from survey_scorer.model.manifest import FORMAT_VERSION, Manifest

MANIFEST_FILE = "manifest.json"
ENSEMBLE_FILE = "ensemble.onnx"
DOMAIN_FILE = "domain.npz"
#: The name by which users choose the bundle that ships. For a folder so named, write `./starter`.
STARTER_NAME = "starter"
STARTER = Path(__file__).with_name(STARTER_NAME)


@dataclass(frozen=True)
class Bundle:
    """A model with all that scoring needs, held in memory so that it can be sent to workers.

    Attributes
    ----------
    model_id
        The bundle's name, and a digest that changes with its manifest and its weights.
    manifest
        What the model takes and gives, and what its scores mean.
    files
        The bytes of the manifest and of each file that scoring reads, by the file's name.
    """

    model_id: str
    manifest: Manifest = field(repr=False)
    files: Mapping[str, bytes] = field(repr=False)

    @property
    def graph(self) -> bytes:
        """The whole ensemble, as ONNX."""
        return self.files[ENSEMBLE_FILE]


def load_bundle(folder: Bundle | str | Path | None = None) -> Bundle:
    """Read a model, and check its files against their hashes.

    Parameters
    ----------
    folder
        The folder of a bundle. By default, or as `"starter"`, it is the model that ships.
        A `Bundle` is returned as it is.

    Returns
    -------
    The `Bundle`, which `score`, `run` and `evaluate` take as their model. Its `manifest` says what
    its scores mean, and its `manifest.preprocessing` can be passed to `preprocess`.

    Raises
    ------
    UsageError
        If the folder is not a bundle, is damaged, or was written by a later version.
    """
    if isinstance(folder, Bundle):
        return folder
    path = bundle_folder(folder)
    return read_bundle(lambda name: (path / name).read_bytes(), origin=str(path))


def bundle_folder(folder: str | Path | None) -> Path:
    """The folder of the bundle that a user has named, which by default is the starter."""
    return STARTER if folder in (None, STARTER_NAME) else local_path(str(folder))


def read_bundle(read: Callable[[str], bytes], *, origin: str) -> Bundle:
    """Read and check a bundle, wherever it lies.

    `read` gives the content of a file from its name, and `origin` names the bundle in messages.
    """
    try:
        text = read(MANIFEST_FILE)
        values = json.loads(text)
        if values["format_version"] > FORMAT_VERSION:
            raise UsageError(f"{origin} was made by a later survey-scorer; upgrade to read it")
        manifest = Manifest.parse(values, origin=f"{origin}/{MANIFEST_FILE}")
        files = {name: read(name) for name in {ENSEMBLE_FILE, *manifest.files}}
    except OSError as error:
        raise UsageError(f"{origin} is not a bundle: {error}") from None
    except (json.JSONDecodeError, UnicodeDecodeError, KeyError, TypeError) as error:
        raise UsageError(f"{origin}/{MANIFEST_FILE} is not a manifest: {error!r}") from None
    for name, content in files.items():
        if _sha256(content) != manifest.files.get(name):
            raise UsageError(f"{origin}/{name} does not match its hash; copy the bundle again")
    digest = _sha256(json.dumps(values, sort_keys=True).encode())
    return Bundle(f"{manifest.name}-{digest[:12]}", manifest, files | {MANIFEST_FILE: text})


def seal_bundle(folder: Path, manifest: Manifest) -> Bundle:
    """Hash the files that scoring reads and write the manifest, which makes `folder` a bundle."""
    names = [name for name in (ENSEMBLE_FILE, DOMAIN_FILE) if (folder / name).exists()]
    hashes = {name: _sha256((folder / name).read_bytes()) for name in names}
    sealed = manifest.model_copy(update={"files": hashes})
    # A null `shortfall` is left out, or a bundle from before that field would get a new id when it
    # is sealed again, and every archive would be rescored.
    text = sealed.model_dump_json(indent=1, exclude=None if sealed.shortfall else {"shortfall"})
    (folder / MANIFEST_FILE).write_text(text + "\n", encoding="utf-8")
    return load_bundle(folder)


def _sha256(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()
