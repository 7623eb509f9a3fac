"""Small environments for the doctor, on a machine that holds only what a test puts there."""

from functools import cache

from support import windows
from support.builds import FILLER
from support.tools import TESTDATA

CUDA_ROOT = "usr/local/cuda"
KEPT_VARIABLES = ("TMPDIR", "ASAN_OPTIONS", "UBSAN_OPTIONS", "TSAN_OPTIONS", "LLVM_PROFILE_FILE")


@cache
def sass(build, *gpus):
    """Like older cubins, these do not name their ptxas, which is a faulty one."""
    made = build.fatbin(*(f"-gencode=arch=compute_{gpu},code=sm_{gpu}" for gpu in gpus))
    return build.write(made.name, made.read_bytes().replace(b", release 12.9", b" " * 14))


@cache
def ptx(build, target="52", label="52", version="7.0"):
    text = build.ptx().replace("sm_52", f"sm_{target}").replace("version 7.0", f"version {version}")
    return build.pack(text, label)


@cache
def slow_ptx(build, target="52"):
    return build.pack(build.ptx().replace("sm_52", f"sm_{target}") + FILLER, target)


def modern(build):
    return sass(build, 60, 70, 80, 90, 120)


@cache
def binary(build, fatbin, needs=(), options=(), texts=(), for_windows=False):
    """The bytes of a library that imports the named libraries, with one module or none."""
    compiler = windows.MINGW if for_windows else "gcc"
    common = (compiler, "-shared", "-nostdlib", "-fPIC", "-Wl,--no-as-needed")
    imports = []
    for number, name in enumerate(needs):
        source = build.write("needed.c", f"void needed{number}(void) {{}}")
        user = build.write(
            "user.c", f"void needed{number}(void); void use{number}(void) {{ needed{number}(); }}"
        )
        naming = () if for_windows else (f"-Wl,-soname,{name}",)
        imports += [user, build.make(name, *common, *naming, source)]
    constants = "".join(f'const char text{i}[] = "\\0{text}";\n' for i, text in enumerate(texts))
    module = (f'-DBLOB="{fatbin}"', TESTDATA / "wrapper.S") if fatbin else ()
    strings = [build.write("texts.c", constants)] * bool(texts or not fatbin)
    parts = (*module, *strings, *imports, *options)
    return build.make("library.dll", *common, *parts).read_bytes()


def compiler(release):
    """As much of a ptxas or an NVRTC as the doctor reads. Running it would leave a trace."""
    return (
        f'#!/bin/sh\n: > "$0.ran"\necho Cuda compilation tools, release {release}, V{release}.1\n'
    )


def nvidia_directories(prefix):
    """For LD_LIBRARY_PATH: those of NVIDIA's wheels in a real environment."""
    return ":".join(map(str, sorted(prefix.glob("lib/*/site-packages/nvidia/*/lib"))))


class Tree:
    def __init__(self, path):
        self.path = path
        path.mkdir(parents=True)

    def write(self, name, content=b""):
        path = self.path / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        path.chmod(0o755)
        return path


class Findings(dict):
    """By name, each with all its words as `text`."""

    def __init__(self, report):
        findings = report.input["findings"]
        super().__init__({finding["name"]: finding for finding in findings})
        assert len(self) == len(findings)
        for finding in findings:
            words = (
                finding["summary"],
                finding["symptom"],
                *finding["evidence"],
                finding["remedy"],
            )
            finding["text"] = "\n".join(filter(None, words))
            finding["commands"] = [step["arguments"] for step in finding["next_steps"]]
        self.faults = {name for name, finding in self.items() if finding["fault"]}


class Doctor:
    """Sees none of this machine's variables, toolkits or GPUs."""

    def __init__(self, fatpatch):
        self.system = Tree(fatpatch.directory / "system")
        self.program = fatpatch["doctor"]
        self.program.variables = self.variables = {
            "FATPATCH_SYSTEM_ROOT": str(self.system.path),
            "HOME": str(self.system.path / "home"),
            "CUDA_VISIBLE_DEVICES": "",
        } | {name: value for name, value in fatpatch.variables.items() if name in KEPT_VARIABLES}

    def findings(self, path, arch, *arguments, status):
        chosen = [f"--arch={arch}"] if arch else []
        return Findings(self.program.json(*chosen, *arguments, path, status=status))

    def expect(self, path, arch, *arguments, faults=(), notes=()):
        """Checks that there are exactly these findings, and gives the first of them."""
        found = self.findings(path, arch, *arguments, status=int(bool(faults)))
        assert (found.faults, set(found) - found.faults) == (set(faults), set(notes)), found
        return next((found[name] for name in (*faults, *notes)), None)

    def enter_wsl(self):
        """Gives the directory that stands for all of Windows's PATH."""
        directory = self.system.write("mnt/c/Windows/System32/kernel32.dll").parent
        self.variables["PATH"] = str(directory)
        return directory


class Environment(Tree):
    def __init__(self, path, build, for_windows=False, conda=False, with_pip=True):
        super().__init__(path)
        self.build = build
        self.for_windows = for_windows
        self.site = "Lib/site-packages" if for_windows else "lib/python3.11/site-packages"
        self.write("conda-meta/history" if conda else "pyvenv.cfg")
        self.write("python.exe" if for_windows else "bin/python")
        if with_pip:
            self.package("pip", "25.0")

    def library(self, name, fatbin, needs=(), options=(), texts=()):
        return self.write(name, binary(self.build, fatbin, needs, options, texts, self.for_windows))

    def package(self, name, version, *requirements):
        lines = "".join(f"Requires-Dist: {requirement}\n" for requirement in requirements)
        self.write(f"{self.site}/{name}-{version}.dist-info/METADATA", f"Name: {name}\n{lines}")

    def tensorflow(self, fatbin, version="2.18.0", cuda="12.8", cudnn="9", options=()):
        self.package("tensorflow", version, *["nvidia-cudnn-cu12<10.0,>=9.3.0.75"] * (cudnn == "9"))
        facts = [("cuda_version", cuda), ("cudnn_version", cudnn), ("is_cuda_build", True)]
        self.write(f"{self.site}/tensorflow/python/platform/build_info.py", f"info = {facts}\n")
        name = (
            "python/_pywrap_tensorflow_internal.pyd"
            if self.for_windows
            else "libtensorflow_cc.so.2"
        )
        return self.library(f"{self.site}/tensorflow/{name}", fatbin, options=options)

    def nvidia(self, *names):
        for name in names:
            self.write(f"Library/bin/{name}" if self.for_windows else f"lib/{name}")

    def cudnn(self, version, directory="lib"):
        real = self.write(f"{directory}/libcudnn.so.{version}")
        link = real.with_name(f"libcudnn.so.{version.split('.')[0]}")
        link.unlink(missing_ok=True)
        link.symlink_to(real.name)

    def whole_tensorflow(self, fatbin, version="2.18.0", cuda="12.8", cudnn="9.7.1"):
        """With all that it needs, found as conda's builds find it."""
        options = ("-Wl,--disable-new-dtags,-rpath,$ORIGIN/../../..",)
        self.nvidia(
            {"12": "libcudart.so.12", "11": "libcudart.so.11.0"}.get(
                cuda[:2], f"libcudart.so.{cuda}"
            )
        )
        self.cudnn(cudnn)
        self.write("bin/ptxas", compiler("12.9"))
        return self.tensorflow(fatbin, version, cuda, cudnn.split(".")[0], options)

    def torch(self, fatbin, version="2.8.0", cuda="12.8", needs=()):
        self.package("torch", version, "nvidia-cudnn-cu12 (==9.10.2.21) ; os_name == 'posix'")
        self.write(
            f"{self.site}/torch/version.py", f"debug = False\ncuda: Optional[str] = {cuda!r}\n"
        )
        return fatbin and self.library(f"{self.site}/torch/lib/libtorch_cuda.so", fatbin, needs)
