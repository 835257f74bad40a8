"""A run's evidence on disk. Files are written once and logs only grow, so nothing replaces a failure."""

import threading
from pathlib import Path
from typing import TypeVar

import msgspec

from timetabler_bridge.acceptance.errors import AcceptanceError

T = TypeVar("T")


class Folder:
    def __init__(self, path: Path) -> None:
        self.path = path
        self._appending = threading.Lock()

    @classmethod
    def create(cls, path: Path) -> "Folder":
        path.mkdir(parents=True, exist_ok=True)
        if any(path.iterdir()):
            raise AcceptanceError(f"{path} is not empty. Evidence is never overwritten: choose a new folder.")
        return cls(path)

    @property
    def logs(self) -> Path:
        (self.path / "logs").mkdir(exist_ok=True)
        return self.path / "logs"

    def write(self, name: str, content: object) -> Path:
        """Write bytes as they are, and anything else as JSON."""
        if not isinstance(content, bytes):
            content = msgspec.json.format(msgspec.json.encode(content)) + b"\n"
        self.refuse_existing(name)
        with (self.path / name).open("xb") as file:
            file.write(content)
        return self.path / name

    def refuse_existing(self, *names: str) -> None:
        for name in names:
            if (self.path / name).exists():
                raise AcceptanceError(f"{self.path / name} exists already, and is never replaced.")

    def read(self, name: str, shape: type[T]) -> T:
        try:
            return msgspec.json.decode((self.path / name).read_bytes(), type=shape)
        except (FileNotFoundError, msgspec.DecodeError) as error:
            raise AcceptanceError(f"{self.path} holds no usable {name}: {error}") from error

    def append(self, name: str, entry: object) -> None:
        with self._appending, (self.path / name).open("ab") as file:
            file.write(msgspec.json.encode(entry) + b"\n")

    def entries(self, name: str, shape: type[T]) -> list[T]:
        """Read a log. A last line that a kill cut short is no entry."""
        path = self.path / name
        lines = path.read_bytes().split(b"\n")[:-1] if path.exists() else []
        return [msgspec.json.decode(line, type=shape) for line in lines]
