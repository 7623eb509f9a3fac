"""squashfs and SIF, made and read by squashfs-tools and Apptainer."""

import re

from devkit import corpus
from support.tools import run

# What `enroot import` and `enroot export` give mksquashfs, unless they are told otherwise.
ENROOT = ("-all-root", "-comp", "lzo", "-noD", "-exit-on-error")


def make(root, path, *options):
    run("mksquashfs", root, path, "-quiet", "-no-progress", "-noappend", *options)
    return path


def unpack(path, directory=None):
    directory = directory or path.with_name(f"{path.name}-root")
    run("unsquashfs", "-quiet", "-no-progress", "-d", directory, path)
    return directory


def listing(path):
    """Each name with its mode, owner, time and link, but not its size."""
    text = run("unsquashfs", "-lln", path)
    return [re.sub(r" +\d+ (\d{4}-)", r" \1", line) for line in text.splitlines()]


def settings(path):
    varying = ("Found a valid", "Filesystem size", "Number of fragments", "Number of inodes")
    return [x for x in run("unsquashfs", "-s", path).splitlines() if not x.startswith(varying)]


def apptainer(*arguments, **options):
    return run(corpus.apptainer(), *arguments, **options)


def add_object(sif, path, *options):
    apptainer("sif", "add", "--groupid=1", *options, sif, path)


def make_sif(root_image, path, file_system=1):
    """The root lies between two other objects."""
    note = path.with_name("note.txt")
    note.write_text("Bootstrap: scratch\n")
    apptainer("sif", "new", path)
    add_object(path, note, "--datatype=1")
    root = ("--datatype=4", "--parttype=2", f"--partfs={file_system}", "--partarch=2")
    add_object(path, root_image, *root)
    add_object(path, note, "--datatype=7")
    return path


def dump(sif, number, path):
    run("sh", "-c", '"$@" >"$0"', path, corpus.apptainer(), "sif", "dump", str(number), sif)
    return path
