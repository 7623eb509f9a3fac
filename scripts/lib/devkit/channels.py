"""Tiny wheels, conda packages and channels, quick enough to make by the thousand."""

import base64
import hashlib
import io
import json
import tarfile
import zipfile
from collections.abc import Mapping
from pathlib import Path

import zstandard

from devkit import synthetic

Files = Mapping[str, bytes]
TIMESTAMP = 1_600_000_000_000


def kernels(number: int = 0) -> bytes:
    """A fatbin with PTX alone."""
    return synthetic.container(synthetic.entry(synthetic.ptx(number)))


def wheel(path: Path, files: Files, metadata: str = "") -> Path:
    """Its name and version are those of the path. `metadata` is further lines of the header."""
    name, version, *build, python, abi, platform = path.stem.split("-")
    info = f"{name}-{version}.dist-info"
    header = f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}\n{metadata}"
    tags = f"Wheel-Version: 1.0\nRoot-Is-Purelib: false\nTag: {python}-{abi}-{platform}\n"
    tags += "".join(f"Build: {tag}\n" for tag in build)
    members = {**files, f"{info}/METADATA": header.encode(), f"{info}/WHEEL": tags.encode()}
    record = f"{info}/RECORD,,\n"
    path.parent.mkdir(parents=True, exist_ok=True)
    with zipfile.ZipFile(path, "w") as archive:
        for member, content in members.items():
            digest = base64.urlsafe_b64encode(hashlib.sha256(content).digest()).rstrip(b"=")
            record += f"{member},sha256={digest.decode()},{len(content)}\n"
            archive.writestr(zipfile.ZipInfo(member), content)
        archive.writestr(zipfile.ZipInfo(f"{info}/RECORD"), record)
    return path


def usual_files(number: int) -> Files:
    """Each tenth package has GPU code."""
    return {"text": b""} if number % 10 else {"kernels.fatbin": kernels()}


def wheels(source: Path, count: int) -> None:
    for i in range(count):
        wheel(source / f"p{i // 10}-{i}-py3-none-any.whl", usual_files(i))


def tar(files: Files, compressed: bool = False) -> bytes:
    stream = io.BytesIO()
    with tarfile.open(fileobj=stream, mode="w:bz2" if compressed else "w") as archive:
        for name, content in files.items():
            member = tarfile.TarInfo(name)
            member.size = len(content)
            archive.addfile(member, io.BytesIO(content))
    return stream.getvalue()


def conda_package(path: Path, files: Files, **fields: object) -> dict[str, object]:
    """Writes CHANNEL/SUBDIR/NAME-VERSION-BUILD.conda or .tar.bz2, and gives its record."""
    stem = path.name.removesuffix(".conda").removesuffix(".tar.bz2")
    name, version, build = stem.rsplit("-", 2)
    index: dict[str, object] = {"name": name, "version": version, "build": build}
    index |= {
        "build_number": 0,
        "depends": [],
        "subdir": path.parent.name,
        "timestamp": TIMESTAMP,
    } | fields
    paths = [
        {"_path": member, "path_type": "hardlink", "size_in_bytes": len(content)}
        | {"sha256": hashlib.sha256(content).hexdigest()}
        for member, content in files.items()
    ]
    info = {
        "info/index.json": json.dumps(index).encode(),
        "info/paths.json": json.dumps({"paths": paths, "paths_version": 1}).encode(),
        "info/files": "".join(f"{member}\n" for member in files).encode(),
    }
    path.parent.mkdir(parents=True, exist_ok=True)
    if path.suffix == ".conda":
        with zipfile.ZipFile(path, "w") as archive:
            archive.writestr(zipfile.ZipInfo("metadata.json"), '{"conda_pkg_format_version": 2}')
            for kind, members in (("pkg", files), ("info", info)):
                member = zipfile.ZipInfo(f"{kind}-{stem}.tar.zst")
                archive.writestr(member, zstandard.compress(tar(members)))
    else:
        path.write_bytes(tar({**info, **files}, compressed=True))
    content = path.read_bytes()
    hashes = {kind: hashlib.new(kind, content).hexdigest() for kind in ("md5", "sha256")}
    return index | hashes | {"size": len(content)}


def write_repodata(directory: Path, records: Mapping[str, object]) -> Path:
    """`records` is by file name."""
    sections = {
        key: {name: record for name, record in records.items() if name.endswith(ending)}
        for key, ending in (("packages", ".tar.bz2"), ("packages.conda", ".conda"))
    }
    path = directory / "repodata.json"
    path.write_text(json.dumps({"info": {"subdir": directory.name}} | sections, indent=1))
    return path


def conda_packages(source: Path, count: int) -> None:
    paths = (source / f"linux-64/p{i // 10}-{i}-h0_0.conda" for i in range(count))
    records = {path.name: conda_package(path, usual_files(i)) for i, path in enumerate(paths)}
    write_repodata(source / "linux-64", records)
