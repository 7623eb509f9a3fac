"""Libraries with relocatable device code, built by nvcc."""

from functools import cache

from devkit import corpus
from support.tools import TESTDATA

OLD = "-gencode=arch=compute_60,code=[sm_60,compute_60]"
ONLY_PTX = "-gencode=arch=compute_60,code=compute_60"


def nvcc(build, name, *options):
    return build.make(name, corpus.cuda12() / "nvcc", "-Xcompiler=-fPIC", *options)


@cache
def member(build, kernel, *options):
    return nvcc(build, "member.o", "-dc", f"-DKERNEL={kernel}", TESTDATA / "linked.cu", *options)


@cache
def objects(build, kernel, code=OLD, *options):
    """The two members, and the object of their link."""
    members = (member(build, kernel, code, *options), member(build, kernel, code, "-DCALLEE"))
    # nvcc makes all of cudadevrt a member of a link that is only PTX, and two such links clash.
    runtime = ["--cudadevrt=none"] * (code == ONLY_PTX)
    return *members, nvcc(build, "link.o", "-dlink", code, *runtime, *members)


def library(build, *parts):
    return build.link("liblinks.so", "-shared", "-fPIC", "loads.c", *parts)


@cache
def simple(build):
    return library(build, *objects(build, "first"))
