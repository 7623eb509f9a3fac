"""Sources for a mirror, a static web server on loopback, and the clients that install from it."""

import asyncio
import contextlib
import functools
import http.server
import json
import os
import shutil
import threading

import rattler

from devkit import channels, corpus, fatbins
from support import condas, wheels
from support.tools import snapshot

KERNELS = "demo/kernels.fatbin"
WHEEL = "demo-1.0-py3-none-any.whl"
CONDA = "demo-1.0-cuda_h123_4.conda"
FIRST = "demo-1.0-0fatpatch001-py3-none-any.whl"
SECOND = "demo-1.0-0fatpatch002-py3-none-any.whl"
JSON_TYPE = "application/vnd.pypi.simple.v1+json"


class Mirror:
    def __init__(self, fatpatch):
        # A stand-in is quicker to hash than the program.
        self.runs = fatpatch.use_counting_ptxas()
        self.program = fatpatch["mirror"]
        self.source, self.root = fatpatch.directory / "source", fatpatch.directory / "public"

    def update(self, gpus="sm_120", *options, status=0, ptxas=None):
        """`ptxas` is the directory of another one."""
        program = self.program["mirror"]
        program.ptxas = [ptxas / "ptxas"] if ptxas else program.ptxas
        return program.json(gpus, "source", "-o", "public", *options, status=status)

    def read(self, *arguments, **options):
        """The names of the packages that a run reports on, and what it did with them."""
        *packages, _ = self.update(*arguments, **options)["inputs"]
        return {each["path"].rpartition("/")[2]: each["action"] for each in packages}

    def findings(self, *arguments, **options):
        """The evidence of each finding of a run."""
        whole = self.update(*arguments, **options)["inputs"][-1]
        return {finding["name"]: finding["evidence"] for finding in whole["findings"]}

    def files(self, project="demo"):
        page = json.loads((self.root / f"simple/{project}/index.json").read_text())
        return {file["filename"]: file for file in page["files"]}

    def listed(self, project="demo"):
        return list(self.files(project))

    def packages(self):
        """The hash of each package that has its public name."""
        return {
            name: digest
            for name, digest in snapshot(self.root).items()
            if name.endswith((".whl", ".conda", ".bz2", ".metadata")) and not name.startswith(".")
        }


class Channel:
    """A subdirectory of a conda channel. Its repodata is kept up to date."""

    def __init__(self, directory):
        self.directory = directory
        self.records = {}

    def add(self, name, files, corrections=None, **fields):
        """`corrections` are in the repodata, and not in the package."""
        record = channels.conda_package(self.directory / name, files, **fields)
        self.records[name] = record | (corrections or {})
        self.save()
        return self.directory / name

    def save(self):
        return channels.write_repodata(self.directory, self.records)


def wheel_source(directory):
    """`app` has no GPU code, and pins `demo`, which has."""
    channels.wheel(directory / WHEEL, {KERNELS: channels.kernels()}, "Requires-Python: >=3.8\n")
    app = directory / "My_App-2.0+local-py3-none-any.whl"
    channels.wheel(app, {"app.py": b""}, "Requires-Dist: demo==1.0\n")
    return directory


def conda_source(directory, name=CONDA):
    """The same, where `my-app` solves only with the correction in its record."""
    channel = Channel(directory / "linux-64")
    channel.add(name, {KERNELS: channels.kernels()}, build_number=4)
    pin = {"depends": ["demo 1.0 cuda_h123_4"]}
    channel.add("my-app-2.0-0.tar.bz2", {"app.py": b""}, pin, depends=["no-such-package"])
    return channel


def repodata(subdirectory):
    return json.loads((subdirectory / "repodata.json").read_text())


def records(subdirectory):
    document = repodata(subdirectory)
    return document["packages"] | document["packages.conda"]


def cubins_in(content):
    entries = (entry for each in fatbins.containers(content) for entry in fatbins.entries(each))
    return [entry.arch for entry in entries if entry.kind == fatbins.CUBIN]


def without_label(path, directory):
    """A copy of a variant wheel, under a name that tools take."""
    directory.mkdir(exist_ok=True)
    return shutil.copyfile(path, directory / f"{path.stem.rpartition('-')[0]}.whl")


class Handler(http.server.SimpleHTTPRequestHandler):
    """With the server's `negotiates`, it answers as the manual asks of one for PEP 691."""

    def send_head(self):
        # Its times are in whole seconds, in which a test changes an index twice.
        del self.headers["If-Modified-Since"]
        if self.server.negotiates and self.path.endswith("/"):
            assert JSON_TYPE in self.headers["Accept"]
            self.path += "index.json"
        self.server.requests.append(self.path)
        return super().send_head()

    def guess_type(self, path):
        return JSON_TYPE if path.endswith("/index.json") else super().guess_type(path)

    def log_message(self, *_):
        pass


@contextlib.contextmanager
def serve(directory, negotiates=False):
    handler = functools.partial(Handler, directory=directory)
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        server.negotiates, server.requests = negotiates, []
        server.url = f"http://127.0.0.1:{server.server_port}"
        thread = threading.Thread(target=server.serve_forever, args=(0.02,))
        thread.start()
        try:
            yield server
        finally:
            server.shutdown()
            thread.join()


class PythonClient:
    """pip or uv. Each install goes into an empty directory, and keeps the client's cache."""

    def __init__(self, name, directory, url):
        self.name, self.url = name, f"{url}/simple/"
        self.target, self.lock_file = directory / "target", directory / "requirements.txt"
        self.environment = wheels.Environment(directory / "venv")
        for variable in ("PIP_NO_INDEX", "UV_OFFLINE", "PIP_PYTHON", "PIP_NO_CACHE_DIR"):
            del self.environment.variables[variable]
        self.environment.variables |= {
            "PIP_CONFIG_FILE": os.devnull,
            "PIP_CACHE_DIR": str(directory / "pip-cache"),
            "PIP_DISABLE_PIP_VERSION_CHECK": "1",
            "UV_NO_CONFIG": "1",
        }

    def install(self, what="my-app"):
        """Gives the architectures of the installed SASS."""
        shutil.rmtree(self.target, ignore_errors=True)
        command = "uv pip install --refresh" if self.name == "uv" else "pip install"
        self.environment.shell(f"{command} --index-url {self.url} --target {self.target} {what}")
        return cubins_in((self.target / KERNELS).read_bytes())

    def forget_packages(self):
        for variable in ("PIP_CACHE_DIR", "UV_CACHE_DIR"):
            shutil.rmtree(self.environment.variables[variable], ignore_errors=True)

    def lock(self):
        """Gives what `install` takes to get today's files again."""
        compile_ = f"uv pip compile --refresh --generate-hashes --index-url {self.url}"
        self.environment.shell(f"echo my-app | {compile_} -o {self.lock_file} -")
        return [f"--require-hashes -r {self.lock_file}"]


class CondaClient:
    """conda, with either solver, or micromamba."""

    def __init__(self, name, directory, url):
        self.name, _, solver = name.partition("-")
        self.url, self.directory = url, directory
        self.clients = condas.Clients(directory)
        self.clients.variables["CONDA_SOLVER"] = solver or "libmamba"
        self.prefix = self.clients.prefix

    def forget_packages(self):
        shutil.rmtree(self.clients.cache)

    def use_driver(self, cuda):
        """Empty for a machine that has none."""
        self.clients.variables["CONDA_OVERRIDE_CUDA"] = cuda

    def install(self, what="my-app"):
        """As if its copy of the index had expired. It keeps its cache of packages."""
        for directory in (self.clients.prefix, self.clients.cache / "cache"):
            shutil.rmtree(directory, ignore_errors=True)
        self.clients.create(self.name, "--override-channels", "-c", self.url, *what.split())
        return cubins_in((self.clients.prefix / KERNELS).read_bytes())

    def lock(self):
        """One file of URLs and hashes, and one of build strings, which goes through the solver."""
        urls, builds = self.directory / "explicit.txt", self.directory / "builds.txt"
        prefix = self.clients.prefix
        listing = "conda list" if self.name == "conda" else "micromamba env export"
        urls.write_text(self.clients.shell(f"{listing} --explicit --md5 --prefix {prefix}"))
        installed = (json.loads(path.read_text()) for path in prefix.glob("conda-meta/*.json"))
        builds.write_text("".join(f"{r['name']}={r['version']}={r['build']}\n" for r in installed))
        return [f"--file {urls}", f"--file {builds}"]


class PixiClient:
    """It solves for the machine that its manifest describes."""

    def __init__(self, directory, url):
        self.url, self.project, self.cuda = url, directory / "project", ""
        self.clients = condas.Clients(directory)
        self.clients.variables["PATH"] += f":{corpus.pixi().parent}"
        self.prefix = self.project / ".pixi/envs/default"
        self.cache = self.clients.cache.with_name(".cache")
        self.project.mkdir()

    def forget_packages(self):
        for directory in (self.cache, self.project / ".pixi"):
            shutil.rmtree(directory)

    def use_driver(self, cuda):
        self.cuda = self.clients.variables["CONDA_OVERRIDE_CUDA"] = cuda

    def shell(self, command):
        """Gives the architectures of the installed SASS."""
        shutil.rmtree(self.cache / "rattler/cache/repodata", ignore_errors=True)
        self.clients.shell(f"cd {self.project} && {command}")
        return cubins_in((self.prefix / KERNELS).read_bytes())

    def install(self, what="my-app"):
        manifest = f'[workspace]\nchannels = ["{self.url}"]\nplatforms = ["linux-64"]\n'
        manifest += f'[system-requirements]\ncuda = "{self.cuda}"\n' * bool(self.cuda)
        (self.project / "pixi.toml").write_text(f'{manifest}[dependencies]\n{what} = "*"\n')
        (self.project / "pixi.lock").unlink(missing_ok=True)
        shutil.rmtree(self.project / ".pixi", ignore_errors=True)
        return self.shell("pixi install")


class UvProject:
    """A project with a uv.lock."""

    def __init__(self, directory, url):
        self.client = PythonClient("uv", directory, url)
        self.environment = self.client.environment
        self.environment.variables |= {
            "UV_DEFAULT_INDEX": f"{url}/simple/",
            "UV_PROJECT_ENVIRONMENT": str(self.environment.path),
        }
        self.project = directory / "project"
        self.project.mkdir()
        (self.project / "pyproject.toml").write_text(
            '[project]\nname = "a"\nversion = "1"\ndependencies = ["my-app"]\n'
        )

    def install(self):
        return self.shell("uv sync")

    def forget_packages(self):
        self.environment.shell("uv pip uninstall demo")
        self.client.forget_packages()

    def shell(self, command):
        self.environment.shell(f"cd {self.project} && {command}")
        return cubins_in((self.environment.site / KERNELS).read_bytes())


def solve_with_rattler(url, name, cuda, directory):
    """The build of each package. The library follows the newest CEPs before the clients do."""
    driver = rattler.GenericVirtualPackage(
        rattler.PackageName("__cuda"), rattler.Version(cuda), rattler.BuildString("0")
    )
    solving = rattler.solve(
        [url],
        [name],
        gateway=rattler.Gateway(cache_dir=directory / "rattler"),
        platforms=["linux-64", "noarch"],
        virtual_packages=[driver],
    )
    return {record.name.normalized: str(record.build) for record in asyncio.run(solving)}


def client_for(name, mirror, server):
    if name == "pixi":
        return PixiClient(mirror.program.directory, server.url)
    kind = PythonClient if name in ("pip", "uv") else CondaClient
    return kind(name, mirror.program.directory, server.url)
