"""Fetch the programs that the stack and its tests run, into the cache that all homes share."""

import asyncio
import hashlib
import os
import re
import shutil
import subprocess
import sys
from collections.abc import Callable
from functools import cache, partial
from pathlib import Path

from timetabler_bridge.launcher.output import LauncherError, run, step
from timetabler_bridge.paths import ROOT, cache_dir, locked, readable_by_all

POSTGRESQL = "postgresql 18.*"
REDIS = "redis-server 8.*"
JAVA = "openjdk 21.*"
MAVEN = "maven 3.*"
KAFKA_VERSION = "4.3.0"
OLDEST_JAVA = 17
SYSTEM_TRUST_STORES = ("/etc/ssl/certs/java/cacerts", "/etc/pki/java/cacerts")

COPY_JARS = "org.apache.maven.plugins:maven-dependency-plugin:3.6.1:copy-dependencies"
POM = """\
<project>
  <modelVersion>4.0.0</modelVersion>
  <groupId>local</groupId><artifactId>program</artifactId><version>1</version>
  <dependencies>{}</dependencies>
</project>
"""
DEPENDENCY = "<dependency><groupId>{}</groupId><artifactId>{}</artifactId><version>{}</version></dependency>"
JAVA_LOGGER = "org.slf4j:slf4j-simple:1.7.36"

# What the tests need and conda-forge lacks: the program's file, and the Debian packages it is in.
DEBIAN_PROGRAMS = {
    "chromium": ("usr/lib/chromium/chromium-headless-shell", ["chromium-headless-shell", "chromium-common"]),
    "promtool": ("usr/bin/promtool", ["prometheus"]),
}
UNPACKED_PROGRAM_SCRIPT = """\
#!/bin/sh
root=$(dirname "$0")/..
for folder in "$root"/usr/lib/*-linux-gnu "$root"/usr/lib/*-linux-gnu/pulseaudio; do
    export LD_LIBRARY_PATH="$folder${LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH}"
done
exec "$root/%s" "$@"
"""


def conda_program(package: str, program: str) -> Path:
    """Return a program of a conda-forge package, installing the package on first use."""
    return _cached(package.removesuffix(".*"), partial(_install, package)) / "bin" / program


@cache
def java() -> Path:
    """Return the `java` on the PATH if Kafka can run on it, and otherwise conda-forge's."""
    if found := shutil.which("java"):
        banner = subprocess.run([found, "-version"], capture_output=True, text=True).stderr
        if (version := re.search(r'version "(\d+)', banner)) and int(version[1]) >= OLDEST_JAVA:
            return Path(found)
    return conda_program(JAVA, "java")


def kafka_classpath() -> str:
    """Return the class path of Apache's own build of the broker, fetching it on first use."""
    return maven_classpath(f"kafka {KAFKA_VERSION}", f"org.apache.kafka:kafka_2.13:{KAFKA_VERSION}")


def maven_classpath(name: str, *artifacts: str) -> str:
    """Return the class path of some `GROUP:ARTIFACT:VERSION` and all that they need, fetched on first use."""
    return str(_cached(name, partial(_resolve, name, [*artifacts, JAVA_LOGGER])) / "libs" / "*")


def debian_program(program: str) -> Path:
    """Return a program from Debian, unpacked into the cache. The system itself is not changed."""
    return _cached(program, partial(_unpack, program)) / "path" / program


def python_packages(*pins: str) -> Path:
    """Return a folder for the import path that holds these packages, without any that they need."""

    def install(folder: Path) -> None:
        pip = [sys.executable, "-I", "-m", "pip", "install", "-q", "--no-deps", "--no-compile"]
        run(f"download {', '.join(pins)}", [*pip, "--target", folder / "packages", *pins])

    identity = hashlib.sha256(f"{pins} {sys.version}".encode()).hexdigest()[:12]
    return _cached(f"packages {identity}", install) / "packages"


def source_of(commit: str) -> Path:
    """Return the files of a commit in this checkout's history."""

    def export(folder: Path) -> None:
        archive = folder / "source.zip"
        run(f"read {commit} from the history", ["git", "archive", f"--output={archive}", commit], cwd=ROOT)
        shutil.unpack_archive(archive, folder / "source")
        archive.unlink()

    return _cached(f"release {commit}", export) / "source"


def _cached(name: str, fill: Callable[[Path], None]) -> Path:
    folder = cache_dir() / name.replace(" ", "-")
    complete = folder / "complete"
    with locked(cache_dir() / f"{folder.name}.lock"):
        if not complete.exists():
            shutil.rmtree(folder, ignore_errors=True)
            with step(f"Downloading {name}"), readable_by_all():
                folder.mkdir()
                fill(folder)
                complete.touch()
    return folder


def _install(package: str, folder: Path) -> None:
    import rattler  # Slow to load, and needed only while the cache is cold.

    async def install() -> None:
        records = await rattler.solve(
            ["conda-forge"],
            [package],
            gateway=rattler.Gateway(cache_dir=cache_dir() / "conda-index"),
            virtual_packages=rattler.VirtualPackage.detect(),
        )
        await rattler.install(records, folder, cache_dir=cache_dir() / "conda-packages", show_progress=False)

    try:
        asyncio.run(install())
    except Exception as error:  # rattler's errors have no common base class.
        raise LauncherError(f"Could not install {package} from conda-forge: {error}") from error


def _resolve(name: str, artifacts: list[str], folder: Path) -> None:
    maven, environment = shutil.which("mvn"), dict(os.environ)
    options = ["-Dmaven.repo.local=repository", "-DincludeScope=runtime", "-DoutputDirectory=libs"]
    if maven is None:
        maven = str(conda_program(MAVEN, "mvn"))
        environment["JAVA_HOME"] = str(conda_program(MAVEN, "java").resolve().parents[1])
        # conda-forge's Java does not know the certificate authorities that a site has added.
        if store := next(filter(os.path.exists, SYSTEM_TRUST_STORES), None):
            options.append(f"-Djavax.net.ssl.trustStore={store}")
    dependencies = "".join(DEPENDENCY.format(*artifact.split(":")) for artifact in artifacts)
    (folder / "pom.xml").write_text(POM.format(dependencies))
    run(f"download {name}", [maven, "-B", "-q", *options, COPY_JARS], cwd=folder, env=environment)
    shutil.rmtree(folder / "repository")


def _unpack(program: str, folder: Path) -> None:
    file, packages = DEBIAN_PROGRAMS[program]
    apt_folder = folder / "apt"
    for name in ("lists", "archives"):
        (apt_folder / name / "partial").mkdir(parents=True)
    apt = ["apt-get", "-qq", "-o", "Debug::NoLocking=1", "-o", f"Dir::Cache={apt_folder}"]
    apt += ["-o", f"Dir::State::Lists={apt_folder / 'lists'}"]
    # apt works out which of the program's libraries this system lacks, and fetches those too.
    fetch = ["install", "--download-only", "--reinstall", "--no-install-recommends"]
    run("read Debian's package lists", [*apt, "update"])
    run(f"download {program}", [*apt, *fetch, *packages])
    for archive in apt_folder.glob("archives/*.deb"):
        run(f"unpack {program}", ["dpkg-deb", "--extract", archive, folder])
    shutil.rmtree(apt_folder)
    script = folder / "path" / program
    script.parent.mkdir()
    script.write_text(UNPACKED_PROGRAM_SCRIPT % file)
    script.chmod(0o755)
    run(f"start {program}", [script, "--version"])
