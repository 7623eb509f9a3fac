"""Reads provenance records, each checked against CycloneDX's schema by CycloneDX's own library."""

import json
from dataclasses import dataclass
from functools import cache

from cyclonedx.schema import SchemaVersion
from cyclonedx.validation.json import JsonStrictValidator

NAME = "fatpatch.cdx.json"


@cache
def validator():
    return JsonStrictValidator(SchemaVersion.V1_6)


def hash_of(component):
    hashes = {each["alg"]: each["content"] for each in component.get("hashes", [])}
    return hashes.get("SHA-256")


def ancestors_of(component):
    return component.get("pedigree", {}).get("ancestors", [])


@dataclass
class File:
    before: str | None
    after: str | None
    targets: str | None
    ptxas: str | None


def describe(component):
    properties = {each["name"]: each["value"] for each in component["properties"]}
    before = next(map(hash_of, ancestors_of(component)), None)
    code = (properties.get(f"fatpatch:{name}") for name in ("targets", "ptxas"))
    return File(before, hash_of(component), *code)


class Record:
    """`inputs` are names and hashes, the first original's first. `files` goes by name."""

    def __init__(self, content):
        fault = validator().validate_str(content.decode())
        assert fault is None, fault
        self.document = json.loads(content)
        metadata = self.document["metadata"]
        self.subject = metadata["component"]
        self.inputs = [(each["name"], hash_of(each)) for each in ancestors_of(self.subject)]
        self.tools = {(each["name"], each["version"]) for each in metadata["tools"]["components"]}
        self.files = {each["name"]: describe(each) for each in self.document["components"]}


def of_store(store):
    """By their roots."""
    records = [Record(path.read_bytes()) for path in store.glob("v2/sboms/*")]
    return {record.subject["name"]: record for record in records}
