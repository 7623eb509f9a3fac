"""Container images: written by hand, and then read by skopeo and umoci."""

import gzip
import hashlib
import io
import json
import os
import stat
import tarfile

from support import provenance
from support.tools import run, sha256

OCI = "application/vnd.oci.image"
ROOTLESS = ["--rootless"] * (os.geteuid() != 0)


def entry(name, content=None, **fields):
    """A directory if the name ends in a slash, and a link if `linkname` and `type` are given."""
    info = tarfile.TarInfo(name)
    info.type = tarfile.DIRTYPE if name.endswith("/") else tarfile.REGTYPE
    info.mode, info.mtime, info.size = 0o755, 1_600_000_000, len(content or b"")
    for field, value in fields.items():
        setattr(info, field, value)
    return info, content or b""


def link(name, target, kind=tarfile.SYMTYPE):
    return entry(name, type=kind, linkname=target)


def layer(*entries):
    stream = io.BytesIO()
    with tarfile.open(fileobj=stream, mode="w", format=tarfile.PAX_FORMAT) as archive:
        for info, content in entries:
            archive.addfile(info, io.BytesIO(content))
    return stream.getvalue()


def digest(content):
    return f"sha256:{hashlib.sha256(content).hexdigest()}"


class Layout:
    def __init__(self, path):
        self.path = path

    def blob(self, descriptor):
        return self.path / "blobs" / descriptor["digest"].replace(":", "/")

    def add(self, kind, content, **more):
        content = content if isinstance(content, bytes) else json.dumps(content).encode()
        descriptor = {"mediaType": kind, "digest": digest(content), "size": len(content), **more}
        self.blob(descriptor).parent.mkdir(parents=True, exist_ok=True)
        self.blob(descriptor).write_bytes(content)
        return descriptor

    def add_manifest(self, config, layers, **more):
        config = self.add(f"{OCI}.config.v1+json", config)
        kind = f"{OCI}.manifest.v1+json"
        manifest = {"schemaVersion": 2, "mediaType": kind, "config": config, "layers": layers}
        return self.add(kind, manifest, **more)

    def add_image(self, *layers, architecture="amd64"):
        platform = {"architecture": architecture, "os": "linux"}
        config = platform | {
            "created": "2020-01-02T03:04:05Z",
            "config": {"Env": ["PATH=/bin", "GREETING=grüß"], "Cmd": ["/bin/sh"]},
            "rootfs": {"type": "layers", "diff_ids": [digest(each) for each in layers]},
            "history": [{"created_by": f"step {n}"} for n in range(len(layers))],
        }
        kind = f"{OCI}.layer.v1.tar+gzip"
        stored = [self.add(kind, gzip.compress(each, 1, mtime=0)) for each in layers]
        return self.add_manifest(config, stored, platform=platform)

    def finish(self, descriptor):
        tagged = descriptor | {"annotations": {"org.opencontainers.image.ref.name": "v1"}}
        (self.path / "oci-layout").write_text('{"imageLayoutVersion": "1.0.0"}')
        index = {"schemaVersion": 2, "manifests": [tagged]}
        (self.path / "index.json").write_text(json.dumps(index))
        return self

    def read(self, descriptor=None):
        """By default, what its tag leads to."""
        descriptor = (
            descriptor or json.loads((self.path / "index.json").read_text())["manifests"][0]
        )
        return json.loads(self.blob(descriptor).read_text())

    def unpack(self):
        bundle = self.path.with_name(f"{self.path.name}-bundle")
        run("umoci", "unpack", *ROOTLESS, "--image", f"{self.path}:v1", bundle)
        return bundle / "rootfs"


def write(path, *layers):
    layout = Layout(path)
    return layout.finish(layout.add_image(*layers))


def copy(source, target, *options):
    run("skopeo", "--insecure-policy", "copy", "--quiet", *options, source, target)


def listing(root):
    """From each name to all that a file system says of it, with its content last."""
    first_names, found = {}, {}
    for path in sorted(root.rglob("*")):
        info = path.lstat()
        names = sorted(os.listxattr(path, follow_symlinks=False))
        found[str(path.relative_to(root))] = (
            (info.st_mode, info.st_uid, info.st_gid, path.is_symlink() and path.readlink()),
            [(name, os.getxattr(path, name, follow_symlinks=False)) for name in names],
            first_names.setdefault(info.st_ino, path.relative_to(root)),
            stat.S_ISREG(info.st_mode) and (info.st_mtime, sha256(path)),
        )
    return found


def changed_files(before, after):
    """Checks that nothing but contents differs, apart from the provenance record."""
    before, after = listing(before), listing(after)
    before.pop(provenance.NAME, None)
    after.pop(provenance.NAME, None)
    assert {name: facts[:-1] for name, facts in before.items()} == {
        name: facts[:-1] for name, facts in after.items()
    }
    return {name for name in before if before[name] != after[name]}
